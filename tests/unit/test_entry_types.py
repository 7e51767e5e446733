"""Each type of journal entry has one class, which alone knows its stored keys and says how it is undone."""

import ast
import json
import re
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.typed_entry import TypedEntry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.undo import (
    CannotUndo,
    LeftAsItIs,
    UndoFirst,
    UndoneTogether,
    UndoPolicy,
    UndoSteps,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PV
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.rollback.entry_types import ENTRY_TYPES, typed
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.managers.records import ManagerPauseEntry

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
TREES = {str(path.relative_to(PLUGINS)): ast.parse(path.read_text()) for path in PLUGINS.rglob("*.py")}
BASES = {"TypedEntry", "IrreversibleEntry", "FieldChangeEntry", "UnknownEntry"}
# Other things have `data` too: findings, steps' outcomes, actions and HTTP replies. Any other name counts as an entry.
NOT_ENTRIES = {"finding", "found", "outcome", "reply", "taken"}
OWN_DATA = {"module_utils/_engine/entry.py", "module_utils/_engine/report.py"}
# The word is also used for what a folder of manifests holds.
OTHER_ENTRY = "module_utils/_manifests/sources.py"

REF = Ref(PV, "", "data")
FIELDS = [{"path": ["spec", "replicas"], "before": 2, "after": 0}]
REASON = {"cannot_undo": "It has gone."}
ON_DELETE = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
ON_RETAIN = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
# The type and the keys are written out, since journals in clusters hold them.
STORED = [
    ("reset", "open", {"progress": "changing", "saved_in": "20270101-000000-abcdef"}, UndoneTogether),
    ("appliers", "done", {"groups": []}, LeftAsItIs),
    ("bypass", "open", {"fields": FIELDS}, UndoFirst),
    ("bypass", "done", {"fields": FIELDS}, LeftAsItIs),
    ("delete_snapshot", "done", REASON, CannotUndo),
    ("former", "done", {"time": 0, "assigned": {}, "ended": {}, "volumes": []}, LeftAsItIs),
    ("keep", "open", {}, UndoFirst),
    ("keep", "done", {}, LeftAsItIs),
    ("manager_pause", "open", {"fields": FIELDS}, UndoneTogether),
    ("outlive_claim", "done", {"object": {}}, LeftAsItIs),
    ("pause", "open", {"fields": FIELDS}, UndoSteps),
    ("pause", "open", {"object": {}}, UndoSteps),
    ("pause", "done", {"fields": FIELDS}, LeftAsItIs),
    ("pause", "done", {"fields": FIELDS, "moves": {"data": "shop/new"}}, UndoSteps),
    ("rebind", "done", {}, UndoneTogether),
    ("recreate_namespace", "done", REASON, CannotUndo),
    ("release", "done", REASON, CannotUndo),
    ("removed_blocker", "done", {"fields": FIELDS}, UndoSteps),
    ("removed_blocker", "done", {"object": {}}, UndoSteps),
    ("removed_hook", "done", {"object": {}}, UndoneTogether),
    ("retain", "done", {"volume": ON_DELETE}, UndoPolicy),
    ("retain", "done", {"volume": ON_RETAIN}, LeftAsItIs),
    ("seed", "done", REASON, CannotUndo),
    ("teardown", "done", REASON, CannotUndo),
    ("template_replacement", "open", {}, UndoneTogether),
    ("undelete", "done", REASON, CannotUndo),
]


def is_entry_class(node):
    return isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Entry") for base in node.bases)


def outside_entry_classes(node):
    for child in ast.iter_child_nodes(node):
        if not is_entry_class(child):
            yield child
            yield from outside_entry_classes(child)


def raw_uses(tree):
    """Return the code that touches an entry's data, or makes an entry, outside the classes of the entry types."""
    uses = []
    for node in outside_entry_classes(tree):
        if isinstance(node, ast.Attribute) and node.attr == "data" and ast.unparse(node.value) not in NOT_ENTRIES:
            uses.append(ast.unparse(node))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Entry":
            uses.append(ast.unparse(node))
    return uses


def test_only_the_entry_classes_touch_stored_data():
    allowed = {*OWN_DATA, OTHER_ENTRY, "module_utils/_engine/typed_entry.py"}
    uses = {path: raw_uses(tree) for path, tree in TREES.items() if path not in allowed}
    assert {path: found for path, found in uses.items() if found} == {}


@pytest.mark.parametrize(
    "code", ["entry.data['by']", "goal.entry.data.get('by')", "'by' in e.data", "Entry('a', (), {})"]
)
def test_a_raw_use_is_noticed(code):
    assert raw_uses(ast.parse(f"def function():\n    {code}"))
    assert not raw_uses(ast.parse(f"class NewEntry(TypedEntry):\n    {code}"))


def test_no_comment_stands_in_for_a_schema():
    schema = re.compile(r"#.*\b(Subjects|Data): ")
    assert [path for path in TREES if schema.search((PLUGINS / path).read_text())] == []


def test_rollback_knows_every_entry_class():
    written = {node.name for tree in TREES.values() for node in ast.walk(tree) if is_entry_class(node)}
    assert written - BASES == {entry_type.__name__ for entry_type in ENTRY_TYPES}
    assert sorted(entry_type.TYPE for entry_type in ENTRY_TYPES) == sorted({row[0] for row in STORED})


def test_a_type_that_does_not_say_how_it_is_undone_cannot_be_used():
    class ForgetfulEntry(TypedEntry):
        TYPE = "forgetful"

    with pytest.raises(TypeError, match="undo"):
        ForgetfulEntry(Entry("forgetful", (REF,), {}))


@pytest.mark.parametrize(("entry_type", "state", "data", "answer"), STORED)
def test_an_entry_says_how_it_is_undone(entry_type, state, data, answer):
    view = typed(Entry(entry_type, (REF,), data, state))
    assert entry_type == view.TYPE
    assert type(view.undo()) is answer


def test_an_entry_of_another_version_still_gives_its_reason():
    assert typed(Entry("later", (REF,), REASON)).undo() == CannotUndo("It has gone.")
    assert isinstance(typed(Entry("later", (REF,), {})).undo(), LeftAsItIs)


def test_a_view_writes_to_its_entry_and_reading_adds_no_key():
    entry = ManagerPauseEntry.new(REF, "teardown")
    [view] = ManagerPauseEntry.among([Entry("pause", (REF,), {}), entry], "open")
    assert view.entry is entry
    assert (view.awaits, view.renamed) == (None, {})

    view.height = 2
    view.await_rebuild("shop", ["web"])
    view.await_rebuild("shop", ["db"])

    stored = json.loads(entry.encode())["data"]
    assert stored == {"fields": [], "height": 2, "by": "teardown", "awaits": {"shop": ["db", "web"]}}
