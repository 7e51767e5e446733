"""One function creates a PV, one reserves it, and one chooses among a PVC's PVs. These rules read the source."""

import ast
import functools
from pathlib import Path

import pytest

UTILS = Path(__file__).resolve().parents[2] / "plugins" / "module_utils"
JUDGED = (ast.Call, ast.Subscript, ast.Dict, ast.keyword, ast.FunctionDef)


def name_of(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def is_claim_ref(node):
    return isinstance(node, ast.Constant) and node.value == "claimRef"


def is_real_write(node):
    """Tell whether this call creates or applies an object, directly or through `partial`, and is no dry run."""
    if not isinstance(node, ast.Call) or any(keyword.arg == "dry_run" for keyword in node.keywords):
        return False
    called = node.args[0] if name_of(node.func) == "partial" else node.func
    return name_of(called) in ("create", "_create", "create_or_find", "apply")


def creates_a_pv(node):
    return is_real_write(node) and "PV" in map(name_of, [*node.args, *(keyword.value for keyword in node.keywords)])


def applies_any_kind(node):
    return is_real_write(node) and any(keyword.arg == "manager" for keyword in node.keywords)


def spells_a_claim_ref(node):
    if isinstance(node, ast.Subscript):
        return isinstance(node.ctx, ast.Store | ast.Del) and is_claim_ref(node.slice)
    if isinstance(node, ast.Dict):
        return any(map(is_claim_ref, node.keys))
    return isinstance(node, ast.keyword) and node.arg == "claimRef"


def patches_a_claim_ref(node):
    if not isinstance(node, ast.FunctionDef):
        return False
    used = set(map(name_of, ast.walk(node)))
    return bool(used & {"edit", "edit_on_retain"} and used & {"reserve", "unbind", "keep_released"})


def builds_a_choice(node):
    return isinstance(node, ast.Call) and name_of(node.func) == "Choice"


def asks_the_chooser(node):
    return isinstance(node, ast.Call) and name_of(node.func) == "choose_volume"


@functools.cache
def definitions():
    """Return the nodes of each top-level function or class that the rules look at, by file:name."""
    found = {}
    for path in UTILS.rglob("*.py"):
        for top in ast.parse(path.read_text()).body:
            nodes = found.setdefault(f"{path.stem}:{getattr(top, 'name', '')}", [])
            nodes += [node for node in ast.walk(top) if isinstance(node, JUDGED)]
    return found


def places(rule):
    return {place for place, nodes in definitions().items() if any(map(rule, nodes))}


def test_one_function_creates_a_pv():
    assert places(creates_a_pv) == {"binding:create_volume"}
    # The other hands a PV that does not exist to the first.
    assert places(applies_any_kind) == {"binding:create_volume", "apply:_apply_once"}


def test_one_function_spells_a_claim_ref():
    # A snapshot's record is written and read below the layer that knows PVs, and reaches the cluster as a Binding.
    assert places(spells_a_claim_ref) == {"pairs:reserve", "record:build", "record:manifests"}


def test_one_function_reserves_a_live_pv():
    # The first write of a run has to set Retain and take the uid away in one patch, whatever the server makes of it.
    assert places(patches_a_claim_ref) == {"writes:reserve_volume", "retain:_retain"}


def test_one_file_chooses_among_a_pvcs_pvs():
    assert {place.partition(":")[0] for place in places(builds_a_choice)} == {"choice"}
    assert {place.partition(":")[0] for place in places(asks_the_chooser)} >= {
        "namespace_claims",
        "ownership",
        "selected_volumes",
    }


@pytest.mark.parametrize(
    ("rule", "source"),
    [
        (creates_a_pv, "context.client.create(PV, manifest)"),
        (creates_a_pv, "create_or_find(context, PV, manifest)"),
        (creates_a_pv, "partial(create_or_find, kind=PV, manifest=manifest)"),
        (applies_any_kind, "client.apply(kind, manifest, manager=manager)"),
        (spells_a_claim_ref, "volume['spec']['claimRef'] = ref"),
        (spells_a_claim_ref, "volume['spec'] |= {'claimRef': ref}"),
        (spells_a_claim_ref, "volume['spec'].update(claimRef=ref)"),
        (patches_a_claim_ref, "def step(): client.edit(PV, volume, unbind)"),
        (builds_a_choice, "Choice(volumes[:1])"),
    ],
)
def test_each_rule_sees_a_second_way(rule, source):
    assert any(rule(node) for node in ast.walk(ast.parse(source)) if isinstance(node, JUDGED))
