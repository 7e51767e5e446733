"""What is removed, updated and created, so that a namespace's objects are those of a checkpoint."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property

from ..._engine.observation import Observation
from ..._kube.kinds import (
    CONFIG_MAP,
    DAEMON_SET,
    JOB,
    POD,
    PV,
    PVC,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    SECRET,
    STATEFUL_SET,
)
from ..._kube.objects import Obj, Ref, controller_of, dig, is_terminating, owners_of
from ..._resources.cascade.walk import IfDeleted
from ..._resources.checkpoints.difference import Difference, Match, comparable, how_it_has_run
from ..._resources.checkpoints.model import Saved
from ..._resources.managers.description import type_among
from ..._resources.managers.interim import differing, identity_of
from ..._resources.volumes.operator_claims import belongs_to
from ..._resources.volumes.pairs import reserved_for, volume_name_of
from ..._resources.workloads.ended import has_ended, why_not_to_start
from ..._resources.workloads.secrets import config_maps_in, secrets_in
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_finished, named_claims
from ..._resources.workloads.users import claims_of_pod
from .point import Means, ResetPoint
from .updates import can_be_updated


class Changes:
    def __init__(self, seen: Observation, point: ResetPoint, difference: Difference, means: Means) -> None:
        self._seen, self._point, self._difference = seen, point, difference
        self._types, self._disks = means.managers.types, means.repair.disks
        self._name = point.namespace.name
        # The PVCs that are to be on the checkpoint's data, and all whose pods have to stop.
        wanted = [*difference.deleted, *(match.saved for match in difference.matches)]
        self.saved_claims = {each.ref: each for each in wanted if each.kind == PVC and volume_name_of(each.live)}
        self.replaced = [match for match in difference.matches if self._must_be_replaced(match)]
        self._replace_dependents()
        self.claims = {*self.saved_claims, *(each.ref for each in self.removed if each.kind == PVC)}
        self._replace_bare_pods()
        gone = {match.saved.key for match in self.replaced}
        # Those that stay, whether or not they are updated.
        self.staying = {match.saved.key: match for match in difference.matches if match.saved.key not in gone}
        self.updated = [match for match in self.staying.values() if match.differences]
        again = [match.saved for match in self.replaced if not why_not_to_start(match.saved.kind, match.saved.live)]
        self.created = [*difference.deleted, *again]
        self.derived = list(self._derived_that_go())

    @property
    def removed(self) -> list[Saved]:
        """The live objects that are deleted, for good or to be created again."""
        return [*self._difference.added, *(match.live for match in self.replaced)]

    def stale_pods(self, earlier: Collection[str]) -> list[Obj]:
        """Return the pods that are not stopped for their disks, and that no rollout would replace.

        `earlier` are the uids of those that an unfinished reset had found.
        """
        going, stale = {each.ref.uid for each in self.derived}, []
        # These controllers wait for a pod that is not Ready, or roll out nothing by themselves.
        slow = {
            match.live.ref.uid
            for match in self.updated
            if match.saved.kind in (STATEFUL_SET, DAEMON_SET, REPLICA_SET, REPLICATION_CONTROLLER)
            and dig(match.saved.live, "spec", "template") != dig(match.live.live, "spec", "template")
        }
        for pod in self._seen.list(POD, self._name):
            owner, uid = controller_of(pod), pod["metadata"]["uid"]
            if owner is None or owner["kind"] == JOB.name or uid in going or is_finished(pod) or is_terminating(pod):
                continue
            is_stale = uid in earlier or owner["uid"] in slow or self._reads_what_changes(pod)
            if is_stale and not claims_of_pod(pod) & self.claims:
                stale.append(pod)
        return stale

    def _must_be_replaced(self, match: Match) -> bool:
        saved, live = match.saved, match.live
        if is_terminating(live.live) or how_it_has_run(saved, live):
            return True
        if saved.kind == PVC:
            return comparable(saved)["spec"] != comparable(live)["spec"] or not self._has_a_fit_volume(match)
        known = type_among(self._types, saved.kind.group, saved.kind.name) if saved.kind.is_custom else None
        if known and live.ref.uid != saved.ref.uid and differing(live.live, identity_of(known, saved.live)):
            return True
        return bool(match.differences) and not can_be_updated(self._seen, match)

    def _has_a_fit_volume(self, match: Match) -> bool:
        then, now = volume_name_of(match.saved.live), volume_name_of(match.live.live)
        if not (then and now) or (self._point.keeps_volumes and then != now):
            return then == now
        volume = self._seen.find(Ref(PV, "", now))
        if volume and then != now and self._is_out_of_reach(match.saved.ref.name, volume):
            return False
        # A PV that is absent is the repair's to create, perhaps in the middle of a swap.
        return volume is None or reserved_for(volume) == match.live.ref

    def _is_out_of_reach(self, claim: str, volume: Obj) -> bool:
        """Tell whether the PVC was made again on other nodes than its copy of files, which does not leave its own."""
        member = self._point.checkpoint.member(claim)
        if member is None or self._disks is None:
            return False
        if not any(self._disks.in_place(provider.name) for provider, _ in self._disks.cluster_disks(member.volume)):
            return False
        return bool(dig(member.volume, "spec", "nodeAffinity") != dig(volume, "spec", "nodeAffinity"))

    def _replace_dependents(self) -> None:
        """Add what would go with the objects that are removed, by the garbage collector or by an operator."""
        if not self.removed:
            return
        cascade = IfDeleted(self._seen, (each.ref for each in self.removed))
        resources = [match.live for match in self.replaced if match.live.kind.is_custom]
        replaced = {match.live.key for match in self.replaced}
        for match in self._difference.matches:
            live = match.live
            if live.key in replaced:
                continue
            is_operated = live.kind == PVC and any(belongs_to(live.live, each.ref, each.live) for each in resources)
            if is_operated or ((owners_of(live.live) or live.kind == PVC) and cascade.cause(live.kind, live.live)):
                self.replaced.append(match)

    def _replace_bare_pods(self) -> None:
        replaced = {match.live.key for match in self.replaced}
        for match in self._difference.matches:
            pod = match.live.live
            if match.live.kind != POD or match.live.key in replaced:
                continue
            if claims_of_pod(pod) & self.claims or (self._reads_what_changes(pod) and not is_finished(pod)):
                self.replaced.append(match)

    def _reads_what_changes(self, pod: Obj) -> bool:
        keys = [(SECRET.resource, name) for name in secrets_in({**pod["spec"], "imagePullSecrets": ()})]
        keys += [(CONFIG_MAP.resource, name) for name in config_maps_in(pod["spec"])]
        return not self._configuration.isdisjoint(keys)

    @cached_property
    def _configuration(self) -> set[tuple[str, str]]:
        """The keys of the objects whose values change. Their labels and annotations do not reach a pod."""
        keys = {each.key for each in (*self._difference.added, *self._difference.deleted)}
        for match in self._difference.changed:
            if any(match.saved.live.get(key) != match.live.live.get(key) for key in ("data", "binaryData")):
                keys.add(match.saved.key)
        return keys

    def _derived_that_go(self) -> Iterator[Saved]:
        """Yield the workloads and pods that go with their owners, and the scheduled Jobs that are at work on a PVC."""
        if not (self.removed or self.claims):
            return
        names, jobs = {claim.name for claim in self.claims}, []
        for job in self._seen.list(JOB, self._name):
            if (
                dig(controller_of(job), "kind") == "CronJob"
                and named_claims(JOB, job) & names
                and not has_ended(JOB, job)
            ):
                jobs.append(Ref.of(JOB, job))
        cascade = IfDeleted(self._seen, [*(each.ref for each in self.removed), *jobs])
        for kind in WORKLOAD_KINDS:
            for obj in self._seen.list(kind, self._name):
                if controller_of(obj) and cascade.cause(kind, obj):
                    yield Saved(kind, obj)
