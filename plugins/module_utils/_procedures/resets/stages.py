"""The stages in which one namespace loses what was added, and gets back what was changed or deleted."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TypeAlias

from ..._engine.context import Context
from ..._engine.plan import Job, Step
from ..._engine.recreate import rehearse
from ..._errors import LifeboatError
from ..._kube.kinds import NAMESPACE, POD, PVC
from ..._kube.objects import Ref, is_terminating, owners_of
from ..._resources.assigned import assigned_to
from ..._resources.checkpoints.model import Saved, content_of
from ..._resources.managers.description import matches, type_among
from ..._resources.volumes.operator_claims import Awaited
from ..._resources.workloads.ended import has_ended
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._text import listed
from ..deletions.removal import Remover, remaining
from ..objects.asking import ADDRESSES, report_changes, withdrawal_steps
from ..objects.interim import sparing_step
from ..objects.object_set import ObjectSet
from ..objects.operated import Operated
from ..objects.operator_claims import OPERATOR_CLAIMS, Taking
from ..objects.order import NAMESPACES, WORKLOADS, in_stages
from ..objects.readiness import ReadinessWait, shortfall
from ..objects.restore import asks_of, create_step, has_owners, relink_step
from .namespace import NamespaceReset
from .point import Means
from .updates import handing_over_step, has_fields_of_ours, restart_step, update_step

# Each stage's title and jobs. Every namespace has the same titles in the same order, so that they go side by side.
Stages: TypeAlias = list[tuple[str, list[Job]]]
# How long a load balancer has to give its address, and an operator to adopt a PVC that has no pod.
_GRACE_SECONDS = 30


class ObjectStages:
    def __init__(self, reset: NamespaceReset, means: Means, remover: Remover) -> None:
        self._reset, self._changes, self._means, self._remover = reset, reset.changes, means, remover
        changes, self._types = reset.changes, means.managers.types
        self.objects = ObjectSet.from_save([*reset.point.contents.all, *changes.created])
        self.operated = Operated(reset.point.contents.objects, self._types)
        # The repair creates the PVCs that have data.
        self._created = [each for each in changes.created if each.ref not in changes.saved_claims]
        self._details = {match.saved.key: f"Put back {listed(match.differences)}" for match in changes.updated}
        for ref in reset.stopping.stopped:
            if (ref.kind.resource, ref.name) in changes.staying:
                self._details.setdefault((ref.kind.resource, ref.name), "Start it again")
        self._updated = [changes.staying[key].saved for key in self._details]

    def preparation(self) -> Stages:
        """Return the stages that change nothing of a running application."""
        namespace = [create_step(each) for each in self._created if each.kind == NAMESPACE]
        rehearsals = [_rehearsal(match.saved) for match in self._changes.replaced if match.saved in self._created]
        return [(NAMESPACES, _jobs(namespace)), ("Rehearse", _jobs(rehearsals))]

    def removal(self) -> Stages:
        """Return the stages that delete, with the stop of the pods among them."""
        changes, stages = self._changes, [("Keep the data inside disks", _jobs(self._sparing_steps()))]
        going = [*changes.removed, *changes.derived]
        uids = {each.ref.uid for each in going}
        for title, members in in_stages(going, ObjectSet.from_save(going), deleting=True).items():
            first = [each for each in members if each.kind == PVC or not _follows_its_owner(each, uids)]
            stages.append((f"Remove: {title}", _jobs(map(self._deletion, first))))
            if title == WORKLOADS:
                stages.append(("Stop the pods", self._reset.stopping.stop_jobs()))
            wait = self._remover.wait_step(self._reset.ref, [each.ref for each in members])
            stages.append((f"Remove: {title}", _jobs([wait] if members else [])))
        return stages

    def putting_back(self) -> Stages:
        stages: Stages = []
        written = [*self._updated, *(each for each in self._created if each.kind != NAMESPACE)]
        for title, members in in_stages(written, self.objects).items():
            stages.append((title, _jobs(map(self._writing, members))))
        unfinished = [each for each in self._changes.staying.values() if each.saved.key not in self._details]
        stages.append(("Field managers", _jobs(map(handing_over_step, filter(has_fields_of_ours, unfinished)))))
        return [*stages, ("Restart", _jobs(map(restart_step, self._reset.stale_pods)))]

    def starting(self) -> Stages:
        """Return the stages after which only the managers are still paused."""
        changes = self._changes
        lives = {match.saved.ref: match.live.live for match in changes.staying.values()}
        ending = self.operated.ending_steps([*self._created, *(each.saved for each in changes.staying.values())], lives)
        stages = [(title, _jobs(steps)) for title, steps in ending.items()]
        to_take = self._claims_to_take()
        orphans = [match.saved for match in changes.staying.values() if not owners_of(match.live.live)]
        owned = [each for each in (*changes.created, *orphans) if has_owners(each) and each.ref not in to_take]
        return [*stages, ("Owners", _jobs(map(relink_step, owned))), ("Start", self._reset.stopping.start_jobs())]

    def readiness(self) -> Stages:
        reset, addresses = self._reset, []
        for saved in (*self._created, *(match.saved for match in self._changes.staying.values())):
            match = self._changes.staying.get(saved.key)
            asks = [] if match else asks_of(saved)
            addresses += withdrawal_steps(saved.ref, asks, match.live.live if match else None, _GRACE_SECONDS)
        checkpoint, to_take = reset.point.checkpoint, self._claims_to_take()
        in_service = [each for ref, each in self._changes.saved_claims.items() if ref.name not in checkpoint.idle]
        stayed = {ref: its for ref, its in self.operated.to_take(in_service).items() if ref not in to_take}
        taking = Taking(to_take, _GRACE_SECONDS, force=self._means.deletion.force, stayed=stayed)
        wait = Step("verify", reset.ref, "Wait until all is ready", self._wait, writes=False)
        return [
            (ADDRESSES, _jobs(addresses)),
            (OPERATOR_CLAIMS, _jobs(taking.waiting_steps(reset.ref))),
            (OPERATOR_CLAIMS, _jobs(taking.linking_steps())),
            ("Readiness", _jobs([wait])),
        ]

    def _claims_to_take(self) -> dict[Ref, Ref]:
        """Return the resource of each PVC that is created, or that a killed run has created, before that is at work."""
        claims = [each for each in self._changes.created if each.ref in self._changes.saved_claims]
        claims += [match.saved for match in self._changes.staying.values() if Awaited.on(match.live.live)]
        return self.operated.to_take(claims)

    def _sparing_steps(self) -> Iterable[Step]:
        """Mark the resources whose operator would erase a topic, a queue or a database inside a disk that is kept."""
        for each in self._changes.removed if self._means.deletion.keep_data else ():
            known = type_among(self._types, each.kind.group, each.kind.name)
            if known and known.before_deletion and not matches(each.live, known.before_deletion):
                yield sparing_step(each.ref, each.live, known.before_deletion)

    def _deletion(self, obj: Saved) -> Step:
        if is_terminating(obj.live):
            return self._remover.finish_step(obj.ref)
        match = next((each for each in self._changes.replaced if each.live is obj), None)
        if match is None:
            return self._remover.delete_step(obj.ref, obj.live, "Delete it: it was added")
        cause = f", since {listed(match.differences)} cannot go back in place" if match.differences else ""
        return self._remover.delete_step(obj.ref, obj.live, f"Delete it, to create it again{cause}")

    def _writing(self, saved: Saved) -> Step:
        if detail := self._details.get(saved.key):
            return update_step(saved, detail, self._reset.stopping.pause_of(saved.ref))
        return create_step(saved, self.operated.asks(saved))

    def _wait(self, context: Context) -> None:
        """Wait for what was ready in the checkpoint. A demo may well begin with something broken."""
        stale = [Ref.of(POD, pod) for pod in self._reset.stale_pods]
        context.wait(lambda: f"{listed(stale)} to go", lambda: not remaining(context, stale), pace=0.25)
        touched = {each.key for each in (*self._updated, *self._created)}
        due = []
        for saved in self._reset.point.contents.objects:
            is_counted = saved.key in touched or (saved.key in self._changes.staying and saved.kind in WORKLOAD_KINDS)
            if is_counted and (saved.kind in WORKLOAD_KINDS or saved.kind.is_custom) and _was_ready(saved):
                due.append(saved.ref)
        ReadinessWait(context, [*due, *self._changes.saved_claims]).wait()
        assigned = {each.ref: assigned_to(each.kind, each.live) for each in self._created}
        report_changes(context, self.objects, assigned, _GRACE_SECONDS)


def _jobs(steps: Iterable[Step]) -> list[Job]:
    return [Job((step.target,), [step]) for step in steps]


def _follows_its_owner(obj: Saved, going: set[str]) -> bool:
    return bool(owners_of(obj.live)) and all(owner["uid"] in going for owner in owners_of(obj.live))


def _rehearsal(saved: Saved) -> Step:
    manifest = content_of(saved.manifest)
    manifest["metadata"].pop("ownerReferences", None)
    check = partial(rehearse, kind=saved.kind, manifest=manifest)
    return Step("check", saved.ref, "Rehearse its creation", check, writes=False)


def _was_ready(saved: Saved) -> bool:
    try:
        return not has_ended(saved.kind, saved.live) and not shortfall(saved.kind, saved.live)
    except LifeboatError:
        return False
