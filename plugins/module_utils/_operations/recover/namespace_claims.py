"""Which PV each PVC of a deleted namespace gets back. A doubt is a refusal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.kinds import PV, PVC, STATEFUL_SET
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, name_of, uid_of
from ..._procedures.volumes.choice import Recorded, choose_volume
from ..._procedures.volumes.replaced import REPLACED
from ..._resources.checkpoints.model import Saved
from ..._resources.contents import created_at
from ..._resources.disks.disks import Disks
from ..._resources.volumes.copies import Copy, copies_in
from ..._resources.volumes.giving import Handover, obstacles
from ..._resources.volumes.pairs import reserved_for, volume_name_of
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.templates import replica_ordinals
from .namespace_origin import Origin


@dataclass
class Claims:
    # By PVC: its PV, and its manifest where one is known.
    to_bring_back: dict[Ref, Copy] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)


def claims_of(seen: Observation, name: str, live: Obj | None, origin: Origin, named: Collection[Ref]) -> Claims:
    """`live` is the namespace, if it has been made again. PVs that are younger than it are no part of the deletion."""
    saved = origin.contents.objects
    manifests = {each.ref: each for each in saved if each.ref.kind == PVC}
    present = {Ref.of(PVC, claim): claim for claim in seen.list(PVC, name)} if live else {}
    copies = [copy for copy in copies_in(seen.history) if copy.claim_ref and copy.claim_ref.namespace == name]
    had = {volume_name_of(each.manifest) for each in manifests.values()}
    candidates = defaultdict(list)
    for volume in seen.list(PV):
        claim = reserved_for(volume)
        is_older = live is None or created_at(volume) < created_at(live) or name_of(volume) in had
        if claim and claim.namespace == name and is_older and REPLACED not in annotations_of(volume):
            candidates[claim].append(volume)
    claims, named_volumes = Claims(), {ref.name for ref in named if ref.kind == PV}
    for ref in sorted({*candidates, *manifests}, key=str):
        target, known, volumes = Ref(PVC, name, ref.name), manifests.get(ref), candidates[ref]
        if known is None and all(name_of(volume) in origin.foreign for volume in volumes):
            continue
        holder = None if is_terminating(present.get(ref)) else present.get(ref)
        if holder and not (known and volume_name_of(known.manifest)) and _is_settled(holder, volumes):
            continue
        recorded = _recorded(known, origin)
        if recorded is None and any(name_of(volume) in origin.foreign for volume in volumes):
            # That an earlier namespace's PV is still reserved for this name says nothing of the later one's data.
            recorded = Recorded(frozenset(map(name_of, volumes)))
        choice = choose_volume(volumes, holder, named=named_volumes, recorded=recorded)
        if choice.doubt:
            way = "Run the same command, with the right one in lifeboat_volumes."
            claims.refusals.append(Refusal(target, choice.doubt, way))
        elif chosen := choice.volumes:
            earlier = (copy.claim for copy in copies if copy.claim and uid_of(copy.volume) == uid_of(chosen[0]))
            manifest = known.manifest if known else next(earlier, None)
            if not is_ephemeral(manifest):
                claims.to_bring_back[target] = Copy(chosen[0], manifest)
        elif known and volume_name_of(known.manifest) and not (holder or is_ephemeral(known.manifest)):
            claims.refusals.append(_without_volume(seen, target, volume_name_of(known.manifest)))
    names = {ref.name for ref in (*candidates, *manifests, *present)}
    for stateful_set in (each for each in saved if each.ref.kind == STATEFUL_SET):
        claims.refusals += (_untraced(Ref(PVC, name, lost)) for lost in _lost_claims(stateful_set.manifest, names))
    return claims


def refuse_taken_disks(seen: Observation, disks: Disks | None, claims: Claims, live: Obj | None) -> None:
    """Before any PV is reserved, since a PVC that someone else creates would then bind it.

    A missing disk is left to the repair, which can bring it back. So is a PVC that has a PV again.
    """
    due = {
        ref: copy.volume for ref, copy in claims.to_bring_back.items() if not (live and volume_name_of(seen.find(ref)))
    }
    states = disks.states(due.values()) if disks else {}
    # An application may give several of its PVCs one folder.
    folders = frozenset(
        name_of(copy.volume) for copy in claims.to_bring_back.values() if "hostPath" in copy.volume["spec"]
    )
    handovers = []
    for ref, volume in due.items():
        state, beside = states.get(name_of(volume)), folders if name_of(volume) in folders else frozenset()
        handovers.append(Handover(volume, ref, beside=beside, is_made=state is not None and state.status == "missing"))
    for ref, refusal in zip(due, obstacles(seen, disks, handovers), strict=True):
        if refusal:
            del claims.to_bring_back[ref]
            claims.refusals.append(replace(refusal, target=ref))


def _lost_claims(stateful_set: Obj, known: set[str]) -> Iterator[str]:
    """The PVCs that it must have had. Replicas start in order, so those past the last known one may never have."""
    for template in dig(stateful_set, "spec", "volumeClaimTemplates") or ():
        names = [f"{name_of(template)}-{name_of(stateful_set)}-{each}" for each in replica_ordinals(stateful_set)]
        last = max((index for index, name in enumerate(names) if name in known), default=0)
        yield from (name for name in names[: last + 1] if name not in known)


def _untraced(claim: Ref) -> Refusal:
    detail = (
        "It and its PV had gone before the save, so its StatefulSet would start on an empty disk. If the disk or a "
        "snapshot is still there, adopt or restore brings it back. To start empty, create the PVC yourself. "
        "Then run the same command again."
    )
    return Refusal(claim, detail)


def _is_settled(holder: Obj, volumes: list[Obj]) -> bool:
    return not volumes or (len(volumes) > 1 and volume_name_of(holder) in map(name_of, volumes))


def _recorded(claim: Saved | None, origin: Origin) -> Recorded | None:
    """Return the PV that the PVC had when it was saved, if it had one."""
    if claim is None or origin.checkpoint is None or not volume_name_of(claim.manifest):
        return None
    # A PV's creation time has whole seconds, and one from the second of the save may be the later of the two.
    return Recorded(frozenset([volume_name_of(claim.manifest)]), int(origin.checkpoint.time) - 0.5)


def _without_volume(seen: Observation, claim: Ref, volume: str) -> Refusal:
    state = "belongs to another PVC now" if seen.find(Ref(PV, "", volume)) else "is gone"
    detail = (
        f"Its PV {volume} {state}, so it is not created: it would be empty. If the disk is still there, "
        f"`{Command('recover', volumes=volume)}` brings it back; if it has a snapshot, restore does. "
        "To start empty, create the PVC yourself. Then run the same command again."
    )
    return Refusal(claim, detail)
