"""Turn the names that a user gave into deletions to finish, and refuse what nobody has deleted."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from ..._command import Command
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.discovery import discover
from ..._kube.errors import Forbidden
from ..._kube.kinds import CRD, NAMESPACE, PV, Kind
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._options import TargetOptions
from ..._resources.absent import mistyped_among
from ..._resources.contents import Contents, by_namespace, instances_of, is_event, look_up, scan
from ..._resources.system import is_system
from ..._text import did_you_mean, split_list
from .cases import is_revived
from .findings import is_ghost

MOST_NAMES = 1000
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
# By option: the type, the form of a name, and an example.
_OPTIONS = {
    "namespaces": (NAMESPACE, re.compile(rf"(?=.{{1,63}}$){_LABEL}"), "shop"),
    "crds": (CRD, re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL}){{2,}}"), "widgets.example.com"),
    "volumes": (PV, re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*"), "pvc-0a1b2c"),
}
_SHORT_NAMES = {NAMESPACE: ("ns",), CRD: ("crd", "crds"), PV: ("pv",)}


def named(options: TargetOptions) -> list[Ref]:
    """Return the targets that the options name. Names may come as `kubectl get -o name` prints them."""
    given = {"namespaces": options.namespaces, "crds": options.crds, "volumes": options.volumes}
    refs = []
    for option, (kind, form, example) in _OPTIONS.items():
        texts = split_list(given[option])
        if len(texts) > MOST_NAMES:
            raise BadInput(f"lifeboat_{option} has {len(texts)} names; give at most {MOST_NAMES} in one run.")
        for text in texts:
            prefix, _, name = text.lower().rpartition("/")
            prefixes = ("", kind.name.lower(), kind.plural, *_SHORT_NAMES[kind])
            if prefix.partition(".")[0] not in prefixes or not form.fullmatch(name):
                raise BadInput(
                    f"{text!r} in lifeboat_{option} is not the name of a {kind.name}. Give full names, such as "
                    f"{example}, separated by commas."
                )
            refs.append(Ref(kind, "", name))
    return list(dict.fromkeys(refs))


def select(run: Run, refs: list[Ref]) -> list[Ref]:
    """Return the targets, with their uids. Refusals and notes go into the report."""
    live = look_up(run.client, refs)
    targets = []
    for ref in refs:
        obj = live.get(ref)
        if cause := why_protected(ref, run.settings.journal_namespace):
            run.results.refusals.append(Refusal(ref, cause))
        elif obj is None:
            if ref.kind == NAMESPACE:
                targets.append(ref)  # It may have left orphans.
        elif is_terminating(obj) or is_revived(obj):
            targets.append(Ref.of(ref.kind, obj))
        else:
            targets += _left_by_predecessor(run, ref, obj)
    gone = [ref for ref in refs if ref not in live]
    mistyped = mistyped_among(run, gone, refs)
    run.results.refusals += mistyped
    _note_gone(run, [ref for ref in gone if all(each.target != ref for each in mistyped)])
    return list(dict.fromkeys([*targets, *_lost_namespaces(run, refs, targets)]))


def why_protected(ref: Ref, journal_namespace: str = "") -> str:
    """Return why this deletion is never finished, or nothing if it may be."""
    if ref.kind == NAMESPACE and is_system(ref.name):
        return "It is a system namespace, which is never finalized."
    if ref == Ref(NAMESPACE, "", journal_namespace):
        return "It holds the journal. To finish deleting it, keep the journal elsewhere: lifeboat_journal_namespace."
    return ""


def _note_gone(run: Run, gone: list[Ref]) -> None:
    known: dict[Kind, list[str]] = {kind: [] for kind in {ref.kind for ref in gone}}
    for kind, names in known.items():
        with contextlib.suppress(Forbidden):
            names += map(name_of, run.client.list(kind, metadata_only=True))
    run.report.notes += (f"{ref} is already gone.{did_you_mean(ref.name, known[ref.kind])}" for ref in gone)


def _left_by_predecessor(run: Run, ref: Ref, obj: Obj) -> list[Ref]:
    """Return the orphans that an earlier namespace or CRD left in this live one. Refuse it if there are none."""
    found = Contents()
    if ref.kind == NAMESPACE:
        found = scan(run.client, discover(run.client).holding_content(), [ref.name], wanted=is_terminating)
    elif ref.kind == CRD:
        found = _instances(run, ref)
    ghosts = [item.ref for item in found.items if is_ghost(item.obj, obj)]
    if ghosts:
        run.report.notes.append(f"{ref} is not being deleted. Only the orphans of an earlier one are cleared.")
    else:
        detail = "It is not being deleted, and this only finishes deletions. To delete things, use teardown."
        run.results.refusals.append(Refusal(ref, detail, Command("teardown", manifests="MANIFESTS")))
    return ghosts


def _instances(run: Run, crd: Ref) -> Contents:
    obj = run.client.get(crd)
    return instances_of(run.client, obj) if obj else Contents()


def _lost_namespaces(run: Run, refs: list[Ref], targets: list[Ref]) -> Iterable[Ref]:
    """Yield the namespaces that are gone, where all that is left belongs to the CRDs being finished."""
    crds = [ref for ref in targets if ref.kind == CRD]
    spaces = {item.ref.namespace for crd in crds for item in _instances(run, crd).items}
    wanted = {Ref(NAMESPACE, "", name) for name in spaces if name and not is_system(name)} - set(refs)
    live = look_up(run.client, wanted)
    lost = {ref.name for ref in wanted if ref not in live}
    # A killed run may have left one that it created for this purpose.
    yield from (ref for ref, obj in live.items() if is_revived(obj))
    if lost:
        ours = {crd.name for crd in crds}
        found = scan(run.client, discover(run.client).holding_content(), lost)
        for name, contents in by_namespace(found, lost).items():
            kinds = {item.ref.kind for item in contents.items}
            if not contents.unlisted and all(kind.resource in ours or is_event(kind) for kind in kinds):
                yield Ref(NAMESPACE, "", name)
