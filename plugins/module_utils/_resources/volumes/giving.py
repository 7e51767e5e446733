"""The one check before a disk is given to a PVC: it exists, nobody else has it, and no old PV of it will return.

Planners call `obstacles`. `LastLook` makes the same call again, on the live cluster, before the step that gives it.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

from ..._command import Command, NextStep
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD, PV
from ..._kube.objects import Obj, Ref, name_of, phase_of
from ..._kube.view import View
from ..._text import listed
from ..disks.disks import Disks, DiskState
from ..disks.providers import is_scaffold
from ..managers.sources import is_discovered, sources_forcing, sources_listing, sources_of, way_out_of
from ..workloads.templates import is_finished, is_scheduled
from ..workloads.users import pods_using
from .copies import copies_in
from .disk_users import DiskUsers
from .pairs import is_erased_on_release, policy_of, reserved_for, unbind
from .sharing import ByDisk, may_be_shared


@dataclass(frozen=True)
class Handover:
    """A disk that is about to be given to a PVC."""

    # The PV as it will be.
    volume: Obj
    claim: Ref | None
    # The PVC that had the disk under this PV's name until now.
    former_claim: Ref | None = None
    # The PV of this name is on another disk so far.
    changes_disk: bool = False
    # That PV, unless the operation goes back to what a manager would have of it.
    replaces: Obj | None = None
    # The disk is not made yet, so `volume` does not name it, and nobody can have it.
    is_unmade: bool = False
    # The uid of the PV that has gone, if `volume` is made from the journal's copy of it.
    copy_of: str = ""
    # The PVs that name the disk now, and that the operation deletes.
    retired: tuple[Obj, ...] = ()
    # The names of the PVs that shared the disk with this one before, so that the operation adds no user.
    beside: frozenset[str] = frozenset()
    # The operation itself makes the disk or brings it back, so no cloud is asked for it.
    is_made: bool = False
    # If the PVC gives up its data for this disk, the disk must be shown to exist. This PV would show it.
    proof: Obj | None = None


def obstacles(
    seen: Observation, disks: Disks | None, handovers: Sequence[Handover], live: View | None = None
) -> list[Refusal | None]:
    """For each handover, why it must not be made, or None. Pass all at once: they share their reads.

    `disks` is None when no cloud may be asked. With `live`, the cluster is read from that, and the cloud is asked anew.
    """
    check = _Check(seen, live or seen, disks)
    states = check.states(handovers, anew=live is not None)
    return [check.obstacle(handover, state) for handover, state in zip(handovers, states, strict=True)]


class _Obstacle(Exception):
    def __init__(self, cause: str, next_step: NextStep) -> None:
        self.cause, self.next_step = cause, next_step


class _Check:
    def __init__(self, planned: Observation, seen: View, disks: Disks | None) -> None:
        self._planned, self._seen, self._disks, self._users = planned, seen, disks, DiskUsers(seen)
        self._given: ByDisk[Handover] = ByDisk(())

    def states(self, handovers: Sequence[Handover], *, anew: bool) -> list[DiskState | None]:
        """What the cloud says of each disk, in one batch."""
        disks = self._disks
        if disks is None:
            return [None] * len(handovers)
        disks.states(each.volume for each in handovers if not each.is_made)
        states = [None if each.is_made else disks.states([each.volume])[name_of(each.volume)] for each in handovers]
        return self._asked_again(states) if anew else states

    def obstacle(self, handover: Handover, state: DiskState | None) -> Refusal | None:
        ref = Ref.of(PV, handover.volume)
        try:
            self._require_that_the_change_stays(handover)
            if handover.is_unmade:
                return None
            self._require_no_other_volume(handover)
            self._require_that_it_exists(handover, state)
            if not may_be_shared(handover.volume):
                self._require_no_other_pod(handover)
                self._require_no_other_node(handover, state)
            self._require_that_no_volume_returns(handover)
        except _Obstacle as obstacle:
            cause, next_step = obstacle.cause, obstacle.next_step
        except Forbidden as error:
            cause, next_step = f"Who else has it is unknown. {error}", "Apply rbac/repair.yml, and run again."
        else:
            self._given.add(handover.volume, handover)
            return None
        who = f"{handover.claim} is not" if handover.claim else "No PVC is"
        disk = f"the disk of PV {name}" if (name := _present_name(handover)) else "the other disk"
        return Refusal(ref, f"{who} given {disk}. {cause}", next_step)

    def _require_no_other_volume(self, handover: Handover) -> None:
        volume = handover.volume
        others = [other for other in self._volumes.on_disk_of(volume) if not self._is_accounted_for(handover, other)]
        others += (
            each.volume for each in self._given.on_disk_of(volume) if name_of(each.volume) not in handover.beside
        )
        rivals = {name_of(other): other for other in others if not may_be_shared(volume, other)}
        rivals.pop(name_of(volume), None)
        if not rivals:
            return
        names = sorted(rivals)
        owners = [str(reserved_for(other)) for other in rivals.values() if phase_of(other) == "Bound"]
        steps = []
        if exposed := [name for name in names if policy_of(rivals[name]) != "Retain"]:
            steps.append(f"First set Retain: `{Command('protect', volumes=','.join(exposed))}`.")
        if owners:
            steps.append(f"Stop the pods of {listed(owners)}, and delete that PVC.")
        delete = shlex.join(["kubectl", "delete", "pv", *names])
        steps.append(f"Delete the other PV, which keeps the disk: `{delete}`. Then run the same command again.")
        in_use = f", which {listed(owners)} has" if owners else ""
        raise _Obstacle(f"It is also that of {listed(names)}{in_use}, and two writers can corrupt it.", " ".join(steps))

    def _is_accounted_for(self, handover: Handover, other: Obj) -> bool:
        if name_of(other) in handover.beside or is_scaffold(reserved_for(other)):
            return True
        for retired in handover.retired:
            if name_of(retired) == name_of(other):
                return phase_of(other) != "Bound" and reserved_for(other) == reserved_for(retired)
        return False

    def _require_that_it_exists(self, handover: Handover, state: DiskState | None) -> None:
        if state and state.status == "missing":
            if name := _present_name(handover):
                raise _Obstacle(f"That PV has lost its disk. {state.reason}", Command("diagnose", volumes=name))
            restore = Command("restore", volumes=name_of(handover.volume), allow_downtime=True)
            raise _Obstacle(f"It is gone, so only a snapshot can have its data. {state.reason}", restore)
        if handover.is_made or (state and state.status == "present"):
            return
        if handover.copy_of and (operation := self._erased_by(handover.copy_of)):
            bare = {**deepcopy(handover.volume), "metadata": {"name": name_of(handover.volume)}}
            unbind(bare)
            raise _Obstacle(
                f"Operation {operation} was told to erase it, and its PV has gone. A snapshot may have its data.",
                _if_it_is_there(bare),
            )
        if handover.proof is None:
            return
        keepers = [each for each in self._volumes.on_disk_of(handover.volume) if not is_erased_on_release(each)]
        is_kept = any(name_of(each) in map(name_of, handover.retired) for each in keepers)
        stays = "The PVC would leave its data for it, and"
        if state and state.status == "unknown":
            way = ", or add -e lifeboat_cloud=false to go by the PV that keeps it" * is_kept
            raise _Obstacle(
                f"{stays} the cloud cannot say whether it exists. {state.reason}",
                f"Run the same command with credentials that may read the disk{way}.",
            )
        if not is_kept:
            raise _Obstacle(
                f"{stays} nothing shows that it still exists: no PV on Retain keeps it, and no cloud was asked.",
                _if_it_is_there(handover.proof),
            )

    def _erased_by(self, uid: str) -> str:
        operations = (each for each in self._planned.history.operations if uid in (each.consent or ()))
        return next((operation.id for operation in operations), "")

    def _require_no_other_pod(self, handover: Handover) -> None:
        if pods := self._users.pods_naming(handover.volume):
            cause = f"It is an inline volume of {listed(pods)}"
        elif pods := self._pods_left_on_it(handover):
            cause = f"{handover.former_claim} has gone, but {listed(pods)} still has it mounted"
        else:
            return
        delete = shlex.join(["kubectl", "-n", pods[0].namespace, "delete", "pod", pods[0].name])
        raise _Obstacle(
            f"{cause}, and two writers can corrupt it.",
            f"Stop whatever runs that pod, or delete it: `{delete}`. Then run the same command again.",
        )

    def _pods_left_on_it(self, handover: Handover) -> list[Ref]:
        """A pod keeps its mount when the finalizer of its PVC is forced off."""
        former = handover.former_claim
        if former is None or former == handover.claim or self._seen.find(former):
            return []
        return [Ref.of(POD, pod) for pod in self._placed_pods(former)]

    def _require_no_other_node(self, handover: Handover, state: DiskState | None) -> None:
        volume, users = handover.volume, self._users
        # Kubernetes itself keeps two nodes from attaching the PV that is handed over.
        own = set() if handover.changes_disk else set(users.nodes_attaching(name_of(volume)))
        for name in handover.beside:
            own |= users.nodes_attaching(name)
        holding = users.nodes_holding(volume)
        if holding - own and not handover.changes_disk:
            for claim in filter(None, (handover.claim, handover.former_claim)):
                own |= {pod["spec"]["nodeName"] for pod in self._placed_pods(claim)}
        nodes = {node for node in holding - own if users.still_holds(node, volume)}
        for retired in handover.retired:
            nodes |= users.nodes_attaching(name_of(retired))
        if nodes:
            raise _Obstacle(
                f"It is still attached to node {listed(sorted(nodes))}, where a pod may be writing to it.",
                "Stop the pod that has it there, and run the same command again when it is detached.",
            )
        if state and state.disk and state.disk.attached and not own:
            [now] = self._asked_again([state])
            if now and now.disk and now.disk.attached:
                raise _Obstacle(
                    f"The cloud says that it is attached to {listed(now.disk.machines) or 'a machine'}, and not by "
                    "this cluster. That machine may be writing to it.",
                    "Detach it there, and run the same command again.",
                )

    def _require_that_the_change_stays(self, handover: Handover) -> None:
        """Without force, a manager only fails to apply a PV whose disk has changed."""
        if handover.replaces is None:
            return
        current = self._seen.find(Ref.of(PV, handover.replaces)) or handover.replaces
        if sources := sources_forcing(self._seen, current):
            raise _Obstacle(
                f"PV {name_of(current)} is applied with force by {listed(source.manager for source in sources)}, which "
                "would delete it and create it again on its present disk, even after a pause.",
                f"Turn that force off, and run again. Or: {way_out_of(sources, current)}",
            )

    def _require_that_no_volume_returns(self, handover: Handover) -> None:
        """A PV that is created again from its manifest is Available, so any PVC that fits can bind the disk."""
        danger = "Any PVC could then bind the disk, and that PV's policy could erase it."
        for retired in handover.retired:
            name = name_of(retired)
            if is_discovered(retired) and handover.claim:
                raise _Obstacle(
                    f"That PV would be deleted, and the local static provisioner would create it again. {danger} "
                    "Give the old data a PVC of its own, and copy it.",
                    Command("move", volumes=name, to_claim=f"{handover.claim.full_name}-earlier"),
                )
            # By a request of its own, since a list has no managedFields, which show Argo CD.
            current = self._seen.get(Ref.of(PV, retired)) or retired
            if sources := sources_of(self._seen, current):
                managers = listed(source.manager for source in sources)
                raise _Obstacle(
                    f"That PV would be deleted, and {managers} would create it again, even after a pause. {danger}",
                    way_out_of(sources, current),
                )
        for former in self._former_volumes.on_disk_of(handover.volume):
            name = name_of(former)
            is_absent = name != name_of(handover.volume) and not self._seen.find(Ref(PV, "", name))
            if (
                is_absent
                and not may_be_shared(handover.volume, former)
                and (sources := sources_listing(self._seen, name))
            ):
                managers = listed(source.manager for source in sources)
                raise _Obstacle(
                    f"It was that of PV {name}, which {managers} would create again. {danger}",
                    f"Take PV {name} out of Git, let that be applied, and run the same command again.",
                )

    def _placed_pods(self, claim: Ref) -> list[Obj]:
        return [pod for pod in pods_using(self._seen, {claim}) if is_scheduled(pod) and not is_finished(pod)]

    def _asked_again(self, states: Sequence[DiskState | None]) -> list[DiskState | None]:
        """Only for the disks that were present: the plan has dealt with the others."""
        refs = [state.ref for state in states if state and state.ref and state.status == "present"]
        if self._disks is None or not refs:
            return list(states)
        checks = self._disks.clouds.check(refs, self._disks.located(self._seen.list(PV)).values)
        current: list[DiskState | None] = []
        for state in states:
            if state and state.ref and (check := checks.get(state.ref)):
                current.append(replace(state, status=check.status, disk=check.disk, reason=check.reason))
            else:
                current.append(state)
        return current

    @cached_property
    def _volumes(self) -> ByDisk[Obj]:
        return ByDisk((volume, volume) for volume in self._seen.list(PV))

    @cached_property
    def _former_volumes(self) -> ByDisk[Obj]:
        return ByDisk((copy.volume, copy.volume) for copy in copies_in(self._planned.history))


def _if_it_is_there(manifest: Obj) -> str:
    create = f"echo {shlex.quote(json.dumps(manifest, separators=(',', ':')))} | kubectl create -f -"
    return f"Look for the disk in your storage. Only if it is there, give it a PV and run again: `{create}`"


def _present_name(handover: Handover) -> str:
    """The name of the PV by which the user knows the disk, if there is one."""
    if handover.retired:
        return name_of(handover.retired[0])
    return "" if handover.changes_disk else name_of(handover.volume)
