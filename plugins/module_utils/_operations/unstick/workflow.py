"""The workflows of ns_force_finalize and crd_force_delete."""

from __future__ import annotations

from ..._engine.link import Link
from ..._engine.phases import Phases, Protect
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj, Ref, is_terminating
from ..._procedures.deletions.cluster import remove_dead_blockers
from ..._procedures.deletions.finish import finish_deletions
from ..._procedures.deletions.policy import Policy
from ..._procedures.deletions.secret_keeper import CHECKPOINTS
from ..._procedures.deletions.targets import named, select
from ..._procedures.disks.retain_snapshots import plan_keep_snapshots
from ..._procedures.volumes.retain import retain
from ..._resources.cascade.consent import erasable
from ..._resources.cascade.dependents import dependents_of
from ..._resources.cascade.operated import left_to_operators, operated_by, resources_among
from ..._resources.cascade.walk import IfDeleted
from ..._resources.volumes.pairs import Pair
from .options import UnstickOptions

# The key of Link.facts for the targets that this link has dealt with.
HANDLED = "handled"


def unstick(run: Run, options: UnstickOptions) -> Phases[Obj]:
    """Finish the named deletions, or with none named, remove the dead webhooks and APIServices."""
    policy, refs = Policy.from_options(options.deletion), named(options.targets)
    run.link.facts[HANDLED] = [str(ref) for ref in refs]
    if refs:
        remaining = yield from finish_named(run, refs, policy)
        return {"remaining": [str(ref) for ref in remaining], "checkpoints": run.link.facts.get(CHECKPOINTS, [])}
    if not policy.fix_cluster_blockers:
        raise BadInput(
            "Nothing is selected. Name what is stuck in lifeboat_namespaces, lifeboat_crds or lifeboat_volumes; "
            "`ansible-playbook lifeboat.k8s.diagnose` lists it."
        )
    yield from remove_dead_blockers(run, policy)
    return {"remaining": []}


def finish_named(run: Run, refs: list[Ref], policy: Policy) -> Phases[list[Ref]]:
    """Finish these deletions, and return the targets that are still there."""
    targets, erase = select(run, refs), None
    if not policy.keep_data:
        seen = run.observe()
        pairs = (pair for group in dependents_of(seen, targets, only_theirs=True).values() for pair in group)
        erase = erasable(seen, targets, [pair.volume for pair in pairs if pair.volume])
        erase += (resource.obj for _, resource in resources_among(seen, targets) if resource.obj)
        run.tie_approval_to([*erase, *left_to_operators(seen, targets)])
    run.consent(erase=erase, force=policy.force)
    return (yield from finish_deletions(run, targets, policy))


def retain_for_unstick(run: Run, options: UnstickOptions) -> Phases[list[Pair]]:
    """Set Retain on the PVs that these deletions would release, and return them. This is a chain's first link."""
    if not Policy.from_options(options.deletion).keep_data:
        return []
    seen = run.observe()
    found = ((ref, seen.get(ref)) for ref in named(options.targets))
    going = [Ref.of(ref.kind, obj) for ref, obj in found if obj and is_terminating(obj)]
    pairs: list[Pair] = []
    if going:
        for group in dependents_of(seen, going).values():
            pairs += group
    yield from retain(run, pairs)
    yield Protect(plan_keep_snapshots(IfDeleted(seen, going), seen.consent))
    known = {pair.volume_ref for pair in pairs}
    operated = operated_by(seen, going, seen.consent).values()
    yield from retain(run, [pair for group in operated for pair in group if pair.volume_ref not in known])
    # What fails here may be a dead webhook's doing. The next link can bypass that, so it tries again and reports.
    run.results.drop_failures()
    return pairs


def has_no_crd_left(link: Link, options: UnstickOptions) -> bool:
    """Tell whether an earlier link of the chain has dealt with every named CRD."""
    return HANDLED in link.facts and not _left(link, options)


def finish_crds(run: Run, options: UnstickOptions) -> Phases[Obj]:
    """Finish the deletion of the named CRDs that no earlier link has dealt with."""
    policy, refs = Policy.from_options(options.deletion), _left(run.link, options)
    if not refs:
        raise BadInput("Nothing is selected. Name the stuck CRDs in lifeboat_crds, such as widgets.example.com.")
    remaining = yield from finish_named(run, refs, policy)
    names = [*run.link.returned.get("remaining", ()), *map(str, remaining)]
    return {"remaining": names, "checkpoints": run.link.facts.get(CHECKPOINTS, [])}


def _left(link: Link, options: UnstickOptions) -> list[Ref]:
    return [ref for ref in named(options.targets) if str(ref) not in link.facts.get(HANDLED, ())]
