"""The last phase of a run: make safe each PV whose PVC has gone or is going by then."""

from __future__ import annotations

from collections.abc import Collection

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.phases import CleanUp, Phases
from ..._engine.plan import Job, Plan, Stage
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, name_of, uid_of
from ..._resources.cascade.walk import UnderWay
from ..._resources.volumes.copies import copies_in
from ..._resources.volumes.pairs import Pair, can_be_released, pair_up, policy_of, reserved_for
from ..._resources.workloads.ephemeral import is_ephemeral
from .retain import RETAIN_STAGE, has_no_running_pod, only_retain_keeps, operator_warning, reserve_step, retain_step


def leave_safe(run: Run, pairs: Collection[Pair]) -> Phases[None]:
    """At the end of a run, make safe each of these PVs whose PVC is going or has gone, and name those left exposed.

    The first write leaves a Terminating PV bound, a repair binds the PV that it has replaced, and PVCs go meanwhile.
    """
    if run.results.has_planned or not pairs:
        return  # In check mode the cluster is not as the run would have left it.
    # A PVC that was Terminating has had no warning of its operator. This is asked first, as the resource goes last.
    threats = {pair.volume_ref: pair.suspect(pair.claim) for pair in pairs if pair.claim and is_terminating(pair.claim)}
    seen = run.observe()
    deletions, plan = UnderWay(seen), Plan([stage := Stage(RETAIN_STAGE)])
    for volume_ref in dict.fromkeys(pair.volume_ref for pair in pairs):
        volume = seen.read(volume_ref) if volume_ref else None
        ref = reserved_for(volume)
        if volume is None or ref is None or not can_be_released(volume):
            continue
        claim = seen.read(ref)
        # The jobs have no subjects, since a PV whose own job has failed needs this most.
        if claim is None or uid_of(claim) != ref.uid:
            if policy_of(volume) == "Retain" and (step := retain_step(volume, Pair(volume_ref, ref, volume), False)):
                stage.jobs.append(Job((), [step]))
        elif is_ephemeral(claim) or not deletions.cause(PVC, claim):
            if threat := threats.get(volume_ref):
                plan.notes.append(operator_warning(threat, ref, volume))
        elif is_terminating(volume) and not _may_vanish(seen, volume, ref):
            recover = Command("recover", claims=ref.full_name)
            plan.notes.append(f"{ref} and its PV are both going. {only_retain_keeps(name_of(volume))} Next: {recover}")
        else:
            stage.jobs.append(Job((), [reserve_step(volume)]))
    yield CleanUp(plan)


def leave_retained_safe(run: Run, volumes: Collection[Ref]) -> Phases[None]:
    """Make those of these PVs safe that were to get their policy back, and are still on Retain."""
    if volumes:
        retained = [each for each in run.observe().list(PV) if policy_of(each) == "Retain"]
        yield from leave_safe(run, [pair for pair in pair_up(retained, ()) if pair.volume_ref in volumes])


def _may_vanish(seen: Observation, volume: Obj, claim: Ref) -> bool:
    """Tell whether a Terminating PV can go now: its pods are stopping, and the journal can bring it back."""
    try:
        is_copied = any(uid_of(copy.volume) == uid_of(volume) for copy in copies_in(seen.history))
    except LifeboatError:
        return False
    return is_copied and has_no_running_pod(seen, claim)
