"""Name what a selection asks for and the cluster does not have, so that a run on the rest is no success."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from ..._command import Command, NextStep
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import NAMESPACE, POD, PVC
from ..._kube.objects import Ref, dig, is_terminating, phase_of
from ..._text import did_you_mean, listed
from ..workloads.templates import named_claims
from ..workloads.users import claims_of_pod
from .pairs import volume_name_of
from .selection import Selected, left_in_journal


def refuse_missing(run: Run, seen: Observation, selected: Selected, handled: Collection[Ref] = ()) -> None:
    """Refuse each name that selects nothing, and each absent PVC that a selected pod or workload needs.

    `handled` are the PVCs that this run brings back, and the namespaces in which it has other work.
    """
    refused = run.results.refused
    for refusal in (*_unmatched(seen, selected, handled), *_needed(seen, selected, handled)):
        if refusal.target not in refused:
            refused.add(refusal.target)
            run.results.refusals.append(refusal)


def refuse_gone(run: Run, selected: Selected) -> None:
    """For a run that brings nothing back: refuse each PVC that has lost its PV, and what only the journal has."""
    for pair in selected.pairs:
        if pair.volume is None and pair.claim is None and pair.volume_ref:
            target = pair.volume_ref if selected.names(pair.volume_ref) else pair.subjects[0]
            detail = "It is gone from the cluster, and only the journal has a copy."
            run.results.refusals.append(Refusal(target, detail, Command("recover", volumes=pair.volume_ref.name)))
        elif pair.volume is None and pair.claim_ref and phase_of(pair.claim) in ("Bound", "Lost"):
            detail = f"Its PV {volume_name_of(pair.claim)} is gone."
            way = Command("recover", claims=pair.claim_ref.full_name)
            run.results.refusals.append(Refusal(pair.claim_ref, detail, way))


def point_out_gone(run: Run, seen: Observation, selected: Selected, handled: Collection[Ref] = ()) -> None:
    """Name the selection's PVCs that are known and absent. Nothing waits for them, so they may be meant to be gone."""
    live = {pair.claim_ref for pair in selected.all_pairs if pair.claim}
    gone = {pair.claim_ref: pair.volume_ref for pair in selected.pairs if pair.volume and pair.claim is None}
    with suppress(LifeboatError):  # Whatever needs the journal fails with the cause.
        gone = {copy.claim_ref: copy.volume_ref for copy in left_in_journal(selected, seen.history)} | gone
    names = []
    for claim, volume in gone.items():
        if claim and volume and claim not in live and claim not in handled:
            names.append(f"{claim.full_name} (PV {volume.name})")
    if names:
        run.report.notes.append(
            f"These PVCs are not in the cluster: {listed(sorted(names))}. If its disk is still there, this brings "
            f"one back: `{Command('recover', volumes='PV')}`"
        )


def _unmatched(seen: Observation, selected: Selected, handled: Collection[Ref]) -> Iterator[Refusal]:
    selection = selected.selection
    matched = {*handled, *(ref for pair in selected.pairs for ref in pair.subjects)}
    namespaces = {ref.name if ref.kind == NAMESPACE else ref.namespace for ref in matched}
    for name in sorted(selection.namespaces - namespaces):
        ref = Ref(NAMESPACE, "", name)
        if seen.get(ref) is None:
            known = (pair.claim_ref.namespace for pair in selected.all_pairs if pair.claim_ref)
            detail = f"It does not exist, and no PV is of it.{did_you_mean(name, known)}"
        else:
            detail = "None of its PVCs matches lifeboat_selector." if selection.selector else "It has no PVC."
        yield Refusal(ref, detail, "If that is as it should be, take it out of lifeboat_namespaces.")
    if selection.selector:
        for ref in sorted((selection.claims | selection.volumes) - matched, key=str):
            yield Refusal(ref, "It is named, but lifeboat_selector leaves it out.", "Unset one of the two.")
    for ref in sorted(selection.workloads, key=str):
        workload = seen.find(ref)
        if workload and not (named_claims(ref.kind, workload) or dig(workload, "spec", "volumeClaimTemplates")):
            yield Refusal(ref, "It has no PVC.", "If that is as it should be, take it out of lifeboat_workloads.")


def _needed(seen: Observation, selected: Selected, handled: Collection[Ref]) -> Iterator[Refusal]:
    live = {pair.claim_ref for pair in selected.all_pairs if pair.claim}
    for claim, user in sorted(_users(seen, selected).items(), key=str):
        # The PVCs were listed first, so only the server can say that one has not been made since.
        if claim not in live and claim not in handled and seen.client.get(claim) is None:
            yield Refusal(claim, f"It does not exist, and {user} needs it.", _way_back(selected, claim))


def _users(seen: Observation, selected: Selected) -> dict[Ref, Ref]:
    """Return a user of each PVC that the named workloads, or the pods of the named namespaces, mount."""
    selection = selected.selection
    users: dict[Ref, Ref] = {}
    if selection.selector:
        return {}  # A PVC that is absent has no labels to match.
    for namespace in sorted(selection.namespaces):
        with suppress(Forbidden):
            for pod in seen.list(POD, namespace):
                if not is_terminating(pod) and phase_of(pod) not in ("Succeeded", "Failed"):
                    users |= dict.fromkeys(claims_of_pod(pod), Ref.of(POD, pod))
    for ref in selection.workloads:
        if workload := seen.find(ref):
            users |= {Ref(PVC, ref.namespace, name): ref for name in named_claims(ref.kind, workload)}
    return users


def _way_back(selected: Selected, claim: Ref) -> NextStep:
    volumes = [pair.volume_ref for pair in selected.all_pairs if pair.claim_ref == claim and pair.volume_ref]
    if len(volumes) == 1:
        return Command("recover", volumes=volumes[0].name)
    return (
        f"If it had a PV: `{Command('recover', claims=claim.full_name)}`. If it has a snapshot: "
        f"`{Command('restore', claims=claim.full_name, allow_downtime=True)}`. Else create it."
    )
