"""The one verdict: can each pod that needs these PVCs run, on its own data? If not, why, and what would help."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..._command import Command
from ..._engine.context import Context
from ..._engine.report import Finding
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, phase_of
from ..chains import Users, chains_of, subjects_of
from ..disks.disks import Disks
from ..volumes.pairs import Pair
from .advice import kubectl, selecting
from .facts import Facts, Scope
from .partial_view import PartialView
from .registry import CHECKS

_MOST_NAMED = 20


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    facts: Facts

    @property
    def starting(self) -> dict[Ref, str]:
        """By PVC, what does not run yet though no finding says why."""
        facts = self.facts
        lacking = {demand.claim: f"{demand.workload} to create its pod" for demand in facts.unmet_demands}
        waiting = {claim: f"{pod.ref} to start" for pod in facts.pods or () if pod.waits for claim in pod.claims}
        return {
            claim: what
            for claim, what in (lacking | waiting).items()
            if facts.covers(claim) and claim not in facts.explained
        }

    def chains(self, pairs: Iterable[Pair] | None = None) -> list[Obj]:
        """Return the report's chains for these pairs, or by default for those that have more than advice."""
        facts = self.facts
        pairs = [pair for pair, _ in _affected(facts.pairs, self.findings)] if pairs is None else list(pairs)
        users, disks, hidden = _users(facts, pairs), facts.disks, facts.view.hidden
        if disks is None:
            return chains_of(pairs, self.findings, users=users, hidden=hidden)
        states = disks.states(pair.volume for pair in pairs if pair.volume)
        checked = {name: state.ref for name, state in states.items() if state.ref and state.status != "unknown"}
        of_disk = disks.snapshots(checked.values())
        snapshots = {name: found for name, ref in checked.items() if isinstance(found := of_disk[ref], list)}
        if failures := [found for found in of_disk.values() if not isinstance(found, list)]:
            facts.view.unseen.append(f"Could not see the snapshots of {len(failures)} of the disks. {failures[0]}")
        return chains_of(pairs, self.findings, users=users, disks=states, snapshots=snapshots, hidden=hidden)


def judge(view: PartialView, scope: Scope, disks: Disks | None = None) -> Verdict:
    """Run every check once, which only reads. Without `disks`, no cloud is called."""
    facts = Facts(view, scope, view.version, disks)
    claim_of = {pair.volume_ref: pair.claim_ref for pair in scope.pairs if pair.claim and not pair.contested}
    findings: list[Finding] = []
    for check in CHECKS:
        found = list(check(facts))
        findings += found
        for subject in (ref for finding in found if stands_in_the_way(finding) for ref in subjects_of(finding)):
            facts.explained.update(filter(None, (subject, claim_of.get(subject))))
    agreed = {
        id(old): new
        for pair, own in _affected(scope.pairs, findings)
        for old, new in zip(own, _agreed(facts, pair, own), strict=True)
        if new is not old
    }
    return Verdict([agreed.get(id(finding), finding) for finding in findings], facts)


def stands_in_the_way(finding: Finding) -> bool:
    """Whether a repair that leaves this finding has not succeeded, or not yet."""
    return finding.severity in ("critical", "error") or bool(finding.data.get("passing"))


def _affected(pairs: list[Pair], findings: list[Finding]) -> list[tuple[Pair, list[Finding]]]:
    """Return the pairs that have more than advice, each with those findings."""
    by_subject: dict[Ref, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.severity != "advice":
            for subject in subjects_of(finding):
                by_subject[subject].append(finding)
    affected = []
    for pair in pairs:
        subjects = (pair.claim_ref if pair.claim else None, None if pair.contested else pair.volume_ref)
        if own := {id(finding): finding for ref in subjects if ref for finding in by_subject.get(ref, ())}:
            affected.append((pair, list(own.values())))
    return affected


def _agreed(facts: Facts, pair: Pair, findings: list[Finding]) -> list[Finding]:
    """Give the pair's findings one command, since one run of recover repairs all that is wrong with a pair."""
    commands = [each.next for each in findings if isinstance(each.next, Command) and each.target.kind in (PV, PVC)]
    repairs = [each for each in commands if each.playbook == "recover"]
    consents = {name: value for each in repairs for name, value in each.variables if name.startswith("allow_")}
    is_beyond_repair = any(finding.code == "disk_missing" and not finding.data["restorable"] for finding in findings)
    is_abandoned = pair.claim is None and phase_of(pair.volume) != "Bound" and not is_terminating(pair.volume)
    if is_beyond_repair and is_abandoned and pair.volume_ref:
        # Nothing is left to save or to bind: the object only records a disk that has gone.
        return [replace(finding, next=kubectl("delete", "pv", pair.volume_ref.name)) for finding in findings]
    command = next((each for each in commands if each.playbook == "unstick"), None)
    plain = [each for each in repairs if all(n in ("claims", "volumes", *consents) for n, _ in each.variables)]
    selection = _selecting_its_workloads(facts, pair) if "allow_downtime" in consents else selecting(pair)
    command = command or Command("recover", **selection, **dict(sorted(consents.items(), reverse=True)))
    return [replace(finding, next=command) if finding.next in plain else finding for finding in findings]


def _selecting_its_workloads(facts: Facts, pair: Pair) -> dict[str, str]:
    """Return the variable that selects this pair and the other damaged PVCs of its workloads.

    A stop is refused unless it repairs every damaged PVC that the workload's pods let go of.
    """
    workloads = {(pod.ref.namespace, pod.workload) for pod in facts.pods_of(pair)}
    groups = [facts.damaged_by_workload.get(workload, set()) for workload in workloads]
    if pair.claim_ref is None or not any(groups):
        return selecting(pair)
    if sum(map(len, groups)) > _MOST_NAMED:
        return {"namespaces": pair.claim_ref.namespace}
    return {"claims": ",".join(sorted(claim.full_name for claim in {pair.claim_ref}.union(*groups)))}


def _users(facts: Facts, pairs: list[Pair]) -> Users | None:
    if facts.pods is None:
        return None
    users: Users = {pair.claim_ref: defaultdict(Counter) for pair in pairs if pair.claim_ref}
    for claim, workloads in users.items():
        for pod in facts.pods_naming(claim):
            workloads[pod.workload][pod.state] += 1
    return users


def look(context: Context, subjects: Iterable[Ref]) -> Verdict:
    """Return the verdict on these PVs and PVCs as they are now."""
    wanted = set(subjects)
    view = PartialView(context, {ref.namespace for ref in wanted} - {""})
    # A PVC does not stand for the Released PVs that it had before.
    pairs = [pair for pair in view.pairs if pair.volume_ref in wanted or (pair.claim and pair.claim_ref in wanted)]
    return judge(view, Scope(pairs))
