"""Which checkpoints a user's words and a namespace's identity allow. Each operation takes the newest that serves it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from ..._cloud import tags
from ..._errors import BadInput
from ..._kube.objects import Obj, annotations_of, dig, parse_time, uid_of
from ..._text import did_you_mean, listed
from ..disks.targets import age_in_seconds
from .manifests import RECREATED_FROM
from .model import Checkpoint

_ID = re.compile(r"(\d{8}-\d{6})-[0-9a-f]{6}")


@dataclass(frozen=True)
class Wish:
    """What lifeboat_snapshot_name and lifeboat_before ask for. With neither, it is the newest."""

    # A checkpoint's name or ID.
    name: str = ""
    before: float | None = None
    # Set where lifeboat_before is a checkpoint's ID, which stands for that checkpoint's time.
    before_id: str = ""

    @classmethod
    def typed(cls, name: str, before: str, now: float) -> Wish:
        before = before.strip()
        if not before:
            return cls(name.strip())
        if match := _ID.fullmatch(before):
            return cls(name.strip(), datetime.strptime(f"{match[1]}Z", "%Y%m%d-%H%M%S%z").timestamp(), before)
        return cls(name.strip(), _time_meant(before, now))

    def is_id_of(self, checkpoint: Checkpoint) -> bool:
        """Tell whether it gives this checkpoint's ID. Only that asks for another namespace's or cluster's."""
        return self.name.lower() == checkpoint.id

    def among(self, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        """Return those that it allows, in the same order."""
        limit = next((each.time for each in checkpoints if each.id == self.before_id), self.before)
        allowed = []
        for checkpoint in checkpoints:
            is_called = not self.name or self.is_id_of(checkpoint) or tags.same_name(checkpoint.name, self.name)
            if is_called and (limit is None or checkpoint.time < limit):
                allowed.append(checkpoint)
        return allowed

    def why_none(self, checkpoints: list[Checkpoint], now: float) -> str:
        """Say that none of a namespace's checkpoints serves, and which there are."""
        if not checkpoints:
            return "It has no checkpoint."
        there = f"It has: {listed(each.describe(now) for each in checkpoints)}."
        if self.name and not Wish(self.name).among(checkpoints):
            near = did_you_mean(self.name, (each.name for each in checkpoints if each.name))
            return f"It has no checkpoint called {self.name!r}.{near} {there}"
        if not self.among(checkpoints):
            return f"It has no such checkpoint from before lifeboat_before. {there}"
        return f"None of its checkpoints is whole. {there}"


def ask_which(checkpoints: list[Checkpoint], cluster: str, now: float) -> str:
    """Say that only a name ties these checkpoints to the application, and how to ask for one all the same."""
    choices = []
    for each in checkpoints:
        whose = "an earlier installation" if each.cluster == cluster else f"cluster {each.cluster}"
        choices.append(f"{each.describe(now)}, of {whose}")
    return (
        "Only its name is in a checkpoint, and that may hold unrelated data. If you mean one of these, set "
        f"lifeboat_snapshot_name to its ID: {listed(choices)}."
    )


def _time_meant(text: str, now: float) -> float:
    """Read an age or a time. A time without a zone is in UTC, as the times in reports are."""
    try:
        return now - age_in_seconds(text.lower().removesuffix("ago"))
    except BadInput:
        pass
    try:
        time = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
    except ValueError:
        raise BadInput(
            f"lifeboat_before is {text[:40]!r}. Write a time such as 2026-03-01T14:30Z, an age such as 90m or 2d, or "
            "a checkpoint's ID."
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def lives_of(namespace: Obj, checkpoints: Iterable[Checkpoint]) -> set[str]:
    """Return the uid of this namespace, and those of the earlier ones that it was brought back from."""
    lives = {uid_of(namespace), annotations_of(namespace).get(RECREATED_FROM, "")} - {""}
    for checkpoint in checkpoints:  # Newest first, so that each life is known before its own checkpoints are met.
        if checkpoint.namespace.uid in lives:
            lives.update(checkpoint.continues)
    return lives


def of_this_application(checkpoints: list[Checkpoint], namespace: Obj, volumes: list[Obj]) -> list[Checkpoint]:
    """Leave out the checkpoints of other namespaces that had this name. `volumes` are the PVs of its PVCs.

    A namespace that has the disks of an earlier one is that one's application, whoever has created it.
    """
    lives = lives_of(namespace, checkpoints)
    for checkpoint in checkpoints:
        if checkpoint.namespace.uid in lives or any(map(checkpoint.has_data_of, volumes)):
            lives.update([checkpoint.namespace.uid, *checkpoint.continues])
    lives.discard("")
    created = dig(namespace, "metadata", "creationTimestamp")
    own = []
    for checkpoint in checkpoints:
        if checkpoint.namespace.uid:
            is_own = checkpoint.namespace.uid in lives
        else:  # Only snapshots tell of it. Those that were taken since this namespace was created are of its PVCs.
            is_own = bool(created and checkpoint.time >= parse_time(created)) or any(
                map(checkpoint.has_data_of, volumes)
            )
        if is_own:
            own.append(checkpoint)
    return own
