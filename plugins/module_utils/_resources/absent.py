"""Tell a name that a deletion has taken from one that was mistyped. Neither is in the cluster."""

from __future__ import annotations

from collections.abc import Collection

from .._engine.report import Refusal
from .._engine.run import Run
from .._kube.errors import Forbidden
from .._kube.kinds import CRD, NAMESPACE, PV, Kind
from .._kube.objects import Obj, Ref, is_terminating, name_of
from .._text import did_you_mean, split_list
from .contents import look_up

_OPTIONS = {NAMESPACE: "namespaces", CRD: "crds", PV: "volumes"}


def unknown_among(run: Run, named: Collection[Ref]) -> list[Refusal]:
    """Refuse the names to delete that do not exist while others do, unless an earlier operation had them too."""
    live = look_up(run.client, named) if len(named) > 1 else {}
    absent = _never_named(run, [ref for ref in named if ref not in live]) if live else []
    others = {kind: _others(run, kind, named) for kind in {ref.kind for ref in absent}}
    return [_refusal(ref, did_you_mean(ref.name, map(name_of, others[ref.kind]))) for ref in absent]


def mistyped_among(run: Run, gone: Collection[Ref], named: Collection[Ref]) -> list[Refusal]:
    """Refuse the names that are gone while one much like them is stuck. Any other deletion may have just ended."""
    stuck = {}
    for kind in {ref.kind for ref in gone}:
        stuck[kind] = [name_of(obj) for obj in _others(run, kind, named) if is_terminating(obj)]
    near = {ref: did_you_mean(ref.name, stuck[ref.kind]) for ref in gone}
    return [_refusal(ref, near[ref]) for ref in _never_named(run, [ref for ref in gone if near[ref]])]


def _never_named(run: Run, refs: list[Ref]) -> list[Ref]:
    if not refs:
        return []
    earlier: set[Ref] = set()
    for operation in run.observe().history.operations:
        earlier.update(subject for entry in operation.entries for subject in entry.subjects)
        for kind, option in _OPTIONS.items():
            names = split_list(operation.arguments.get(option))
            earlier.update(Ref(kind, "", name.rpartition("/")[2]) for name in names)
    return [ref for ref in refs if ref not in earlier]


def _others(run: Run, kind: Kind, named: Collection[Ref]) -> list[Obj]:
    try:
        return [obj for obj in run.client.list(kind, metadata_only=True) if Ref.of(kind, obj) not in named]
    except Forbidden:
        return []


def _refusal(ref: Ref, near: str) -> Refusal:
    way = f"Correct the name, or take it out of lifeboat_{_OPTIONS[ref.kind]}."
    return Refusal(ref, f"It does not exist, and the journal does not know of it.{near}", way)
