"""What is guarded by name, and could lose its data all the same."""

from __future__ import annotations

from collections.abc import Iterator

from ..._command import Command
from ..._engine.report import Finding
from ..._kube.guard_pass import ALLOW_DELETE
from ..._kube.objects import Ref, is_terminating, phase_of
from ..._resources.guard.gaps import goes_with_its_owner, is_exempt
from ..._resources.guard.policy import namespace_ref
from ..._resources.guard.probe import unexempt_command
from ..._resources.guard.reach import GuardCoverage, is_kept_from_release
from ..._resources.volumes.pairs import Pair, is_erased_on_release, policy_of
from ..._resources.workloads.ephemeral import is_ephemeral

_TOO_LATE = "It was deleted before it was guarded, or past the guard, and the guard cannot hold it now."


def exemptions(reach: GuardCoverage) -> Iterator[Finding]:
    for ref, obj in reach.objects.items():
        if is_exempt(obj):
            detail = f"It has the annotation {ALLOW_DELETE}, so the guard lets anyone delete it."
            yield Finding("guard_exempt", "warning", ref, detail, unexempt_command(ref))


def too_late(reach: GuardCoverage) -> Iterator[Finding]:
    """Report the deletions that are under way, which no admission policy can stop."""
    for pair in reach.pairs:
        if pair.claim_ref and not is_ephemeral(pair.claim):
            yield from _too_late_for(pair, pair.claim_ref)
    for key in reach.keys:
        home = reach.objects.get(namespace_ref(key.namespace))
        if is_terminating(reach.objects.get(key)) or (key in reach.objects and is_terminating(home)):
            detail = "A guarded PV names it, and it or its namespace is being deleted, which the guard cannot stop."
            save = f"kubectl -n {key.namespace} get secret {key.name} -o yaml"
            yield Finding("guard_too_late", "critical", key, detail, f"Save it (`{save}`), and create it again.")


def _too_late_for(pair: Pair, claim: Ref) -> Iterator[Finding]:
    consent = {"allow_downtime": True} if is_terminating(pair.claim) else {}
    recover = Command("recover", claims=claim.full_name, **consent)
    if pair.claim and is_terminating(pair.claim):
        keeps_disk = pair.volume is None or policy_of(pair.volume) == "Retain" or is_kept_from_release(pair.volume)
        if not (keeps_disk and goes_with_its_owner(pair.claim)):
            yield Finding("guard_too_late", "critical", claim, _TOO_LATE, recover)
    if pair.volume is None or pair.volume_ref is None:
        return
    if is_terminating(pair.volume):
        yield Finding("guard_too_late", "critical", pair.volume_ref, _TOO_LATE, recover)
    elif pair.is_released and is_erased_on_release(pair.volume) and not is_kept_from_release(pair.volume):
        detail = (
            f"Its PVC has gone, and it is {phase_of(pair.volume)} with the policy {policy_of(pair.volume)}, so the "
            "guard cannot keep its disk. If that is meant to go, run the same command again once it has."
        )
        step = Command("recover", volumes=pair.volume_ref.name)
        yield Finding("guard_too_late", "critical", pair.volume_ref, detail, step)
