"""A teardown's deletes pass the guard as a repair's do, so it asks first whether a person's would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..._command import Command
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, PV, SECRET
from ..._kube.objects import Obj, Ref
from ..._kube.view import View
from ..._resources.guard.gaps import is_held
from ..._resources.guard.policy import DENY, WARN, Unreadable, guarded, guarded_as, namespace_ref
from ..._resources.guard.probe import answer_to_delete, exempt_command
from ..._resources.guard.reach import belongs_to_a_replica, keys_of
from ..._resources.volumes.pairs import original_policy, reserved_for
from ..._text import listed


def held_by_guard(run: Run, seen: View, to_delete: Iterable[tuple[Ref, Obj]]) -> dict[Ref, Ref]:
    """Those whose deletion is refused, each with the namespace or CRD that it is guarded under."""
    objects = {ref: obj for ref, obj in to_delete if ref.kind == SECRET or guarded_as(ref.kind, obj)}
    # A namespace that is let go takes its PVCs and keys along, and a PVC its PV, unless that is a StatefulSet's.
    let_go = {ref for ref, obj in objects.items() if not is_held(obj)}
    let_go |= {ref for ref in objects if ref.namespace and namespace_ref(ref.namespace) in let_go}
    for ref, obj in objects.items():
        if ref.kind != PV or let_go.isdisjoint({reserved_for(obj), guarded_as(PV, obj)}):
            continue
        # By the policy that a teardown would put back, since a Retain of ours does not keep the disk from it.
        if original_policy(obj) == "Retain" or not belongs_to_a_replica(obj):
            let_go.add(ref)
    homes = _homes(seen, {ref: obj for ref, obj in objects.items() if ref not in let_go})
    asked = list(homes)
    with ThreadPoolExecutor(run.settings.concurrency) as pool:
        answers = dict(zip(asked, pool.map(partial(answer_to_delete, run.client), asked), strict=True))
    if warned := [ref for ref in asked if answers[ref] == WARN and ref.kind != PV]:
        run.report.notes.append(f"The guard warns about deleting {listed(warned)}.")
    return {ref: homes[ref] for ref in asked if answers[ref] == DENY}


def guard_refusals(held: dict[Ref, Ref], *, keep_data: bool) -> list[Refusal]:
    by_home = defaultdict(list)
    for ref, home in held.items():
        if not (keep_data and ref.kind == PV):
            by_home[home].append(ref)
    return [_refusal(home, refs) for home, refs in by_home.items()]


def _homes(seen: View, objects: dict[Ref, Obj]) -> dict[Ref, Ref]:
    """Those that the guard may hold, each with the namespace or CRD that it would be guarded under."""
    if not objects:
        return {}
    homes = {ref: home for ref, obj in objects.items() if (home := guarded_as(ref.kind, obj))}
    try:
        names = guarded(seen, (DENY, WARN))
        homes = {ref: home for ref, home in homes.items() if home in names}
    except (Forbidden, Unreadable):
        # The dry runs then tell.
        names = frozenset(home for volume in seen.list(PV) if (home := guarded_as(PV, volume)))
    if names:
        for key, home in keys_of(seen.list(PV), names).items():
            for ref in objects.keys() & {key, namespace_ref(key.namespace)}:
                homes.setdefault(ref, home)
    return homes


def _refusal(home: Ref, held: list[Ref]) -> Refusal:
    lift = Command("guard", **{"namespaces" if home.kind == NAMESPACE else "crds": home.name}, state="absent")
    first = home if home in held else held[0]
    detail = f"The guard refuses to delete {listed(held)}. Lift it, or let one object past: `{exempt_command(first)}`."
    return Refusal(home, detail, lift)
