"""The gate's rules: every way in which letting go of something can end data."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Iterator

from ..._command import Command
from ..._engine.home import DEFAULT_NAMESPACE
from ..._engine.letting_go import Consent, Hazard, LetGo
from ..._kube.changes import SNAPSHOT_CONTENTS
from ..._kube.errors import Forbidden, ServerError
from ..._kube.kinds import ATTACHMENT, POD, PV, PVC
from ..._kube.objects import Obj, Ref, is_terminating, name_of, owners_of, uid_of
from ..._kube.view import View
from ..._text import listed
from ..disks.disks import SNAPSHOT
from ..volumes.pairs import (
    Pair,
    is_erased_on_release,
    may_erase,
    original_policy,
    policy_of,
    reserved_for,
    volume_bound_to,
    volume_name_of,
)
from ..volumes.sharing import Sharing
from ..workloads.ephemeral import is_ephemeral
from ..workloads.users import claims_of_pod
from .collateral import collateral
from .operated import operated_by
from .operator_reach import threat_in_words
from .reach import DeletionReach
from .risk import foresight, suspicion
from .snapshots import snapshot_hazards
from .walk import IfDeleted

# Nothing that holds data hangs from these, other than PVCs and their disks.
_LEAVES = (PV, POD, ATTACHMENT)


def hazards(seen: View, let_go: Collection[LetGo], consent: Consent) -> Iterator[Hazard]:
    # A cloud's snapshot is no object of the cluster, and takes nothing along.
    let_go = [each for each in let_go if each.ref.kind != SNAPSHOT]
    going = [each for each in let_go if each.how in ("delete", "finalizer", "cause")]
    cascade = IfDeleted(seen, (each.ref for each in going))
    for volume in _released(cascade, going):
        yield from _erasure(seen, volume, consent)
    yield from _operated(seen, [each.ref for each in going if each.how == "delete"], consent)
    for each in let_go:
        if each.how == "policy" and each.ref.kind.resource == SNAPSHOT_CONTENTS:
            yield from _content_policy(each, consent)
        elif each.how == "policy":
            yield from _policy(seen, each, consent)
        elif each.how == "orphan":
            yield from _orphan(seen, each.ref)
        elif each.how == "stop":
            yield from _stop(seen, each.ref, consent, is_expected_to_go=each.ref in cascade.roots)
    if any(each.how == "stop" for each in let_go):
        yield from claims_taken_along(seen, (each.ref for each in going if each.how == "cause"))
    yield from _beyond_pvs(cascade, going, consent)


def _beyond_pvs(cascade: IfDeleted, going: Collection[LetGo], consent: Consent) -> Iterator[Hazard]:
    """Judge what else the deletions take along. Force passes what cannot be read."""
    # A finalizer is removed to let a deletion go on, and that deletion is declared as a whole.
    deleted = [each.ref for each in going if each.how != "finalizer" and each.ref.kind not in _LEAVES]
    if not deleted:
        return
    try:
        yield from DeletionReach(cascade).hazards(consent, DEFAULT_NAMESPACE)
        yield from snapshot_hazards(cascade, consent)
        if not consent.force:
            yield from collateral(cascade, going, consent)
    except Forbidden:
        if not consent.force:
            raise
    except ServerError as error:
        if not consent.force:
            yield Hazard(deleted[0], f"What it takes along is unknown: {error}", Command("diagnose"), may_pass=True)


def claims_taken_along(seen: View, roots: Iterable[Ref]) -> Iterator[Hazard]:
    """Pods and PVCs that are to come back do so with new uids, and what they owned is not brought back."""
    cascade = IfDeleted(seen, roots)
    for claim in _owned_claims(cascade):
        if not is_terminating(claim):
            ref = Ref.of(PVC, claim)
            patch = ["patch", "pvc", ref.name, "--type=merge", "-p", '{"metadata":{"ownerReferences":null}}']
            yield Hazard(
                ref,
                f"{ref} would be deleted along with {cascade.cause(PVC, claim)}, which owns it.",
                f"Free it of its owner, and run again: `{shlex.join(['kubectl', '-n', ref.namespace, *patch])}`",
            )


def _operated(seen: View, deleted: list[Ref], consent: Consent) -> Iterator[Hazard]:
    """Judge the PVs that an operator could release once it sees these resources go."""
    resources = [ref for ref in deleted if ref.kind.is_custom]
    for pairs in operated_by(seen, resources, consent, widely=False).values():
        for pair in pairs:
            yield from _erasure(seen, pair.volume or {}, consent)


def _owned_claims(cascade: IfDeleted) -> Iterator[Obj]:
    for claim in (claim for namespace in cascade.namespaces for claim in cascade.seen.list(PVC, namespace)):
        is_other = owners_of(claim) and not is_ephemeral(claim) and Ref.of(PVC, claim) not in cascade.roots
        if is_other and cascade.cause(PVC, claim):
            yield claim


def _released(cascade: IfDeleted, going: Collection[LetGo]) -> Iterator[Obj]:
    """The PVs that lose their PVC, or are themselves deleted."""
    seen = cascade.seen
    yield from filter(None, (each.obj or seen.read(each.ref) for each in going if each.ref.kind == PV))
    if cascade.namespaces == [""]:
        yield from (volume for volume in seen.list(PV) if owners_of(volume) and cascade.cause(PV, volume))
    for claim in _claims(cascade, going):
        if volume := volume_bound_to(seen, claim):
            yield volume


def _claims(cascade: IfDeleted, going: Collection[LetGo]) -> Iterator[Obj]:
    seen, named = cascade.seen, [each for each in going if each.ref.kind in (PVC, POD)]
    if any(each.ref.kind not in (PVC, *_LEAVES) for each in going):
        found = (claim for namespace in cascade.namespaces for claim in seen.list(PVC, namespace))
        yield from (claim for claim in found if cascade.releases(claim) and not is_ephemeral(claim))
        return
    if any(each.how != "finalizer" for each in named):
        yield from _owned_claims(cascade)
    for each in named:
        obj = each.obj or seen.read(each.ref)
        if obj and each.ref.kind == PVC:
            yield from () if is_ephemeral(obj) else (obj,)
        elif obj:
            used = filter(None, map(seen.read, claims_of_pod(obj)))
            yield from (c for c in used if not is_ephemeral(c) and (is_terminating(c) or _is_owned_by(c, obj)))


def _is_owned_by(claim: Obj, pod: Obj) -> bool:
    return any(owner["uid"] == uid_of(pod) for owner in owners_of(claim))


def _erasure(seen: View, volume: Obj, consent: Consent) -> Iterator[Hazard]:
    if not is_erased_on_release(volume):
        return
    if may_erase(consent, volume):
        yield from _sharers(seen, volume, consent)
        return
    detail = (
        f"It is not on Retain: it is new, or something has set its policy to {policy_of(volume)} again. "
        "This step could erase its disk, so it was not taken."
    )
    advice = "Pause whatever applies it (Argo CD, Flux, a webhook, an operator), and run the same command again."
    yield Hazard(Ref.of(PV, volume), detail, advice, may_pass=True)


def _sharers(seen: View, volume: Obj, consent: Consent) -> Iterator[Hazard]:
    others = Sharing(seen.list(PV)).erased_with(volume)
    if staying := [name_of(other) for other in others if not may_erase(consent, other)]:
        detail = f"Its disk is also that of {listed(staying)}, whose data is to stay."
        yield Hazard(Ref.of(PV, volume), detail, "Run the same command again: it keeps that disk.", True)


def _policy(seen: View, let_go: LetGo, consent: Consent) -> Iterator[Hazard]:
    volume = let_go.obj or seen.read(let_go.ref)
    if volume is None:
        return
    if may_erase(consent, volume):
        yield from _sharers(seen, volume, consent)
        return
    owner = reserved_for(volume)
    pair = Pair(let_go.ref, owner, volume, seen.read(owner) if owner else None, foresee=foresight(seen))
    if not pair.is_bound:
        cause = "it is not Bound to a live PVC"
    elif pair.is_marked:
        cause = f"{'it' if is_terminating(volume) else 'its PVC'} is being deleted"
    elif pair.why_condemned:
        cause = f"its PVC will be deleted, since {pair.why_condemned}"
    else:
        threat = suspicion(seen)(pair.claim or {})
        cause = f"{threat_in_words(threat)}, and its operator may delete the PVC" if threat else ""
    if cause:
        detail = f"It stays on Retain: {cause}, so {original_policy(volume)} could destroy its disk."
        yield Hazard(let_go.ref, detail, Command("recover", volumes=let_go.ref.name, reclaim_policy="original"))


def _content_policy(let_go: LetGo, consent: Consent) -> Iterator[Hazard]:
    """A VolumeSnapshotContent goes on Delete only in order to erase a snapshot that the user has given up."""
    if let_go.obj and uid_of(let_go.obj) not in consent.uids:
        detail = "It stays on Retain: with Delete, its snapshot would be erased when its VolumeSnapshot goes."
        yield Hazard(let_go.ref, detail, "If that is meant, set its deletionPolicy with kubectl.")


def _orphan(seen: View, ref: Ref) -> Iterator[Hazard]:
    """The garbage collector orphans only what it has seen by then, and collects the rest."""
    for claim in seen.list(PVC, ref.namespace):
        if any(owner["uid"] == ref.uid for owner in owners_of(claim)):
            detail = f"It names {ref} as its owner, and could be collected with it, so that was not deleted."
            yield Hazard(Ref.of(PVC, claim), detail, "Pause whatever sets that owner, and run again.", may_pass=True)


def _stop(seen: View, ref: Ref, consent: Consent, *, is_expected_to_go: bool) -> Iterator[Hazard]:
    """A pod that stops lets go of all its PVCs, and cannot mount a Terminating PVC or PV again."""
    claim = seen.read(ref)
    volume = seen.read(Ref(PV, "", name)) if (name := volume_name_of(claim)) else None
    if claim is None or volume is None or is_ephemeral(claim):
        return
    if is_terminating(volume) or (is_terminating(claim) and not is_expected_to_go):
        yield Hazard(ref, "It or its PV was deleted meanwhile, so no pod was stopped.", "Run the same command again.")
    elif is_erased_on_release(volume) and not is_expected_to_go and foresight(seen)(claim):
        yield from _erasure(seen, volume, consent)
