"""How each kind of user is stopped, and what is noted in the journal to start it again."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._engine.entry import Entry
from ..._engine.fields import Field, FieldChange, Path, read
from ..._engine.journal import JournalContents
from ..._kube.kinds import CRON_JOB, DAEMON_SET, JOB, POD, STATEFUL_SET
from ..._kube.objects import Obj, Ref, controller_of, dig, name_of
from ..._kube.view import View
from ..._resources.managers.autoscalers import autoscaler_of
from ..._resources.managers.patches import fields_of, in_words
from ..._resources.workloads.templates import pod_manifest
from ..._resources.workloads.users import WHEN_SCALED, User, position_of, replicas_of
from ..._text import listed
from .resume import PauseEntry

_REPLICAS = ("spec", "replicas")
_NO_NODE = ("spec", "template", "spec", "nodeSelector", "lifeboat.k8s/paused")


@dataclass(frozen=True)
class Pause:
    user: User
    # None for a pod, which is deleted instead.
    change: FieldChange | None
    # None when there is nothing for us to put back.
    entry: Entry | None

    @property
    def is_in_effect(self) -> bool:
        return self.change is not None and self.change.is_in_effect(self.user.obj)

    @property
    def stopped_pods(self) -> list[Obj]:
        if self.change is None or self.user.ref.kind != STATEFUL_SET:
            return self.user.pods
        kept = self.change.fields[0].after + (dig(self.user.obj, "spec", "ordinals", "start") or 0)
        return [pod for pod in self.user.pods if int(name_of(pod).rpartition("-")[2]) >= kept]

    @property
    def description(self) -> str:
        if self.change is None:
            return "Delete the pod" + ("; it is created again afterwards" if self.entry else "; its operator owns it")
        if self.user.stop_by is not None:
            return f"Have its operator stop {listed(map(name_of, self.user.pods))}: {in_words(self.change.fields)}"
        first = self.change.fields[0]
        if first.path == _REPLICAS:
            guard = ", with whenScaled set to Retain" if len(self.change.fields) > 1 else ""
            return f"Scale from {first.before} to {first.after}{guard}"
        return "Take it off every node" if first.path == _NO_NODE else "Suspend it"


def pause_of(view: View, user: User, earlier: Entry | None, by: str) -> Pause:
    """Work out how to stop this workload or pod, and the journal entry that starts it again.

    `earlier` is this user's open entry, if it has one. Its originals count, and it is brought up to date.
    """
    all_claims = set(user.claims)
    if earlier:
        all_claims.update(earlier.subjects[1:])
    claims = sorted(all_claims, key=str)
    if user.ref.kind == POD:
        if controller_of(user.obj):
            return Pause(user, None, None)
        change, paused = None, PauseEntry.of_pod(pod_manifest(view.get(user.ref) or user.obj), user.ref, *claims)
    else:
        fields = {item.path: item for item in _fields(view, user)}
        if earlier:
            for old in PauseEntry(earlier).change.fields:
                if read(user.obj, old.path) == old.after:
                    fields[old.path] = replace(fields.get(old.path, old), before=old.before)
        change = FieldChange(user.ref, tuple(fields.values()))
        if all(item.before == item.after for item in change.fields):
            return Pause(user, change, None)
        paused = PauseEntry.of_change(change, *claims)
    paused.by = by
    volumes = {claim.name: name for claim in claims if (name := dig(view.find(claim), "spec", "volumeName"))}
    # For the claims being repaired now, the present volume is the right one.
    fixed = {claim.name for claim in user.claims} & volumes.keys()
    earlier_volumes = PauseEntry(earlier).volumes if earlier else {}
    paused.volumes = volumes | {claim: volume for claim, volume in earlier_volumes.items() if claim not in fixed}
    return Pause(user, change, paused.merged_into(earlier) if earlier else paused.entry)


def open_pauses(journal: JournalContents, by: str) -> list[Entry]:
    return [paused.entry for paused in PauseEntry.in_journal(journal, "open") if paused.by == by]


def earlier_entry(entries: list[Entry], user: Ref) -> Entry | None:
    """Return the entry for this workload or pod, if there is one.

    A pod that has the name of one that we deleted takes that one's place.
    """
    own = (entry for entry in entries if entry.subjects[0] == user)
    return next((entry for entry in own if user.kind == POD or entry.subjects[0].uid == user.uid), None)


def _fields(view: View, user: User) -> list[Field]:
    def to(path: Path, value: object) -> Field:
        return Field(path, read(user.obj, path), value)

    if user.stop_by is not None:
        return list(fields_of(user.obj, user.stop_by))
    if user.ref.kind in (JOB, CRON_JOB):
        return [to(("spec", "suspend"), True)]
    if user.ref.kind == DAEMON_SET:
        return [to(_NO_NODE, "true")]
    fields = [to(_REPLICAS, _replicas_to_keep(view, user))]
    if read(user.obj, WHEN_SCALED) == "Delete":
        # In the same write as the count, or scaling down would delete the claims.
        fields.append(to(WHEN_SCALED, "Retain"))
    return fields


def _replicas_to_keep(view: View, user: User) -> int:
    """Return the number of replicas to scale down to.

    A StatefulSet's replicas below the first affected one keep running, unless an autoscaler would fight that.
    """
    if user.ref.kind != STATEFUL_SET or autoscaler_of(view, user.ref):
        return 0
    return max(0, min(replicas_of(user.obj), *(position_of(claim.name, user.obj) or 0 for claim in user.claims)))
