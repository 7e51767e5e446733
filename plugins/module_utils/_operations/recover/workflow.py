"""`recover`: with lifeboat_recreate_namespace, deleted namespaces come back before the others are repaired."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj
from ..._procedures.chain import TO_SNAPSHOT
from ..._procedures.checkpoints.deletion import checkpoint_deletions
from ..._procedures.disks.retain_snapshots import retain_condemned_snapshots
from ..._procedures.volumes.retain import retain_at_risk
from ..._procedures.volumes.verification import note_for_verification, verify
from ..._resources.cascade.risk import pairs_at_stake
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selection
from ..._text import is_namespace_name, listed
from .in_place import desired_from, rebind, retain_for_repair
from .options import RecoverOptions

if TYPE_CHECKING:
    from .namespaces import Namespaces


def retain_for_recovery(run: Run, options: RecoverOptions) -> Phases[list[Pair]]:
    """The first link of a chain. A deleted namespace's disks get their snapshots later, once its pods have stopped."""
    if not options.recreate_namespace:
        return (yield from retain_for_repair(run, options))
    endangered, namespaces = yield from _begin(run, options)
    run.link.facts[TO_SNAPSHOT] = []
    if rest := namespaces.the_rest():
        return endangered + (yield from retain_for_repair(run, rest))
    run.require_approval()
    return endangered


def recover(run: Run, options: RecoverOptions) -> Phases[Obj]:
    if not options.recreate_namespace:
        return (yield from rebind(run, options))
    _, namespaces = yield from _begin(run, options)
    note_for_verification(run.link, [], [], [])
    result: Obj = {"volumes": [], "chains": []}
    # The others first, since they need not wait for a deletion to end.
    if rest := namespaces.the_rest():
        result = yield from rebind(run, rest)
    result["volumes"] += yield from namespaces.bring_back()
    result["checkpoints"] = [*result.get("checkpoints", ()), *namespaces.checkpoints()]
    if options.verify:
        result |= yield from verify(run)
    return result


def _begin(run: Run, options: RecoverOptions) -> Phases[tuple[list[Pair], Namespaces]]:
    """Set Retain, and save what is still there."""
    selection = Selection.from_options(options.selection)
    names = selection.namespaces
    if not names or selection.selector or selection.everything or selection.claims or selection.workloads:
        raise BadInput(
            "lifeboat_recreate_namespace brings whole namespaces back. Name them in lifeboat_namespaces, without "
            "lifeboat_claims, lifeboat_workloads, lifeboat_selector or lifeboat_all."
        )
    if desired_from(options).changes_something or options.repair.from_snapshot:
        raise BadInput("lifeboat_recreate_namespace is for recover. Run that first, and then restore or move.")
    for name in sorted(name for name in names if not is_namespace_name(name)):
        raise BadInput(f"lifeboat_namespaces has {name!r}, which cannot be the name of a namespace.")
    seen = run.observe()
    pairs = pairs_at_stake(seen, seen.list(PV), seen.list(PVC))
    inside = [pair for pair in pairs if pair.claim_ref and pair.claim_ref.namespace in names]
    endangered = yield from retain_at_risk(run, inside)
    yield from retain_condemned_snapshots(run, seen, names)
    going = yield from checkpoint_deletions(run, seen, names)
    outside = selection.volumes.intersection(pair.volume_ref for pair in pairs) - {pair.volume_ref for pair in inside}
    if outside:
        raise BadInput(f"lifeboat_volumes has {listed(sorted(outside, key=str))}, which is of none of the namespaces.")
    from .namespaces import Namespaces  # It brings all of rebuild along, which Retain is not to wait for.

    return endangered, Namespaces(run, options, seen, inside, going)
