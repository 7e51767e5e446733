"""Copies of files as a provider, for the hostPath, local and NFS PVs, which have no snapshots."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from ...._cloud import tags
from ...._cloud.model import Disk, DiskRef, NewSnapshot, Record, Snapshot
from ...._cloud.patience import Deadline
from ...._engine.context import Context
from ...._engine.letting_go import deleting
from ...._engine.plan import Step
from ...._errors import BadInput, LifeboatError, TimedOut
from ...._kube.access import may
from ...._kube.errors import Forbidden
from ...._kube.kinds import CONFIG_MAP, NODE, POD, PVC
from ...._kube.objects import Obj, Ref, condition_holds, is_terminating, name_of
from ...._kube.view import View
from ...workloads.templates import is_finished
from ...workloads.users import pods_using
from ..providers import FolderWork, InPlaceProvider
from . import folders
from .pods import DEFAULT_IMAGE, CopyingPods, Task
from .records import CopyRecords
from .room import require_room

_CHECKSUM = r"[0-9a-f]{64}"


class FileCopies(InPlaceProvider):
    name = folders.NAME
    snapshot_id_form = r"files-[0-9a-f]{20}"

    def __init__(self, context: Context, image: str, patience: float, *, takes_copies: bool) -> None:
        """`patience` is how long one pod may copy. Without `takes_copies`, it only serves those that there are."""
        self._context, self._image, self._patience = context, image.strip(), patience
        self._takes_copies, self._records = takes_copies, CopyRecords(context)

    @cached_property
    def is_installed(self) -> bool:
        if self._takes_copies:
            return True
        with suppress(Forbidden):
            return bool(self._context.cluster and self._records.every())
        return False

    def locate(self, volume: Obj) -> DiskRef | None:
        return folders.ref_of(volume)

    def disk_of(self, volume: Obj) -> Disk:
        return folders.folder_of(volume)

    def place(self, seen: View, volume: Obj, copy: Snapshot | None = None) -> Disk:
        if re.search(r"\s", self._image):
            raise BadInput(
                f"lifeboat_copy_image is {self._image!r:.80}, which is no image's name, as {DEFAULT_IMAGE} is."
            )
        if copy and self.locate(volume) is None:
            raise BadInput(f"Snapshot {copy.id} is a copy of files, which serves only a hostPath, local or NFS PV.")
        if copy and copy.state != "ready":
            raise LifeboatError(f"Snapshot {copy.id} cannot be used: {copy.detail}.")
        return folders.place(seen, volume, copy)

    def why_no_snapshot(self, ref: DiskRef) -> str:
        if self._takes_copies:
            return ""
        return (
            "It is not an EBS, Compute Engine or Azure disk, and its files are copied only by protect with "
            "lifeboat_snapshot_name."
        )

    def why_no_snapshot_now(self, claim: Obj | None, *, is_bound: bool) -> str:
        if is_terminating(claim):
            return "Its files are copied with its pods stopped, and its PVC, which is Terminating, would go then."
        return "" if is_bound else "Files are copied only for a Bound PVC."

    def why_no_disk_alone(self, snapshot: Snapshot) -> str:
        return f"Snapshot {snapshot.id} is a copy of files. The playbook restore uses those."

    def working(self, step: Step) -> Step:
        home = self._context.journal.namespace
        needs = may("get list create delete", POD, home) + may("get list create patch delete", CONFIG_MAP, home)
        going = deleting(Ref(POD, home, ""), Ref(CONFIG_MAP, home, ""))
        return replace(step, needs=step.needs + needs + may("get", NODE), lets_go=step.lets_go + going)

    def taking(self, step: Step, namespace: str) -> Step:
        return self.working(step)

    def deleting(self, step: Step, snapshot: Snapshot) -> Step:
        return self.working(step)

    def snapshots_of(self, refs: Sequence[DiskRef]) -> list[Snapshot]:
        return self._records.every()

    def own_snapshots(self, near: DiskRef) -> list[Snapshot]:
        return self._records.every()

    def get_snapshot(self, snapshot_id: str, near: DiskRef) -> Snapshot | None:
        is_id = re.fullmatch(self.snapshot_id_form, snapshot_id.lower())
        return self._records.get(snapshot_id.lower()) if is_id else None

    def create_snapshot(self, record: Record, key: str, extra_tags: Mapping[str, str], deadline: Deadline) -> Snapshot:
        return self._copy([NewSnapshot(record, key, extra_tags)])[0]

    def prepare_group(self, wanted: Sequence[NewSnapshot], deadline: Deadline) -> Callable[[], list[Snapshot]]:
        group = tags.digest(*sorted(each.key for each in wanted))
        return partial(self._copy, [replace(each, record=replace(each.record, group=group)) for each in wanted])

    def keep(self, wanted: Sequence[NewSnapshot], work: Sequence[FolderWork]) -> list[Snapshot]:
        return self._copy(wanted, [each.copy for each in work], is_replaced_data=True)

    def rehearse(self, work: Sequence[FolderWork]) -> None:
        reported = self._pods([each.copy for each in work]).run("measure", list(map(_task, work)))
        if not all(re.fullmatch(r"\d+( \d+){4}", " ".join(words)) for words in reported):
            raise _unreadable(reported)
        require_room(work, [list(map(int, words)) for words in reported])

    def fill(self, work: Sequence[FolderWork]) -> None:
        self._pods([each.copy for each in work]).run("fill", list(map(_task, work)))

    def withdraw(self, snapshot: Snapshot) -> bool:
        """Delete what a killed run has left of a copy. A record that a later version wrote is not that."""
        return snapshot.record is not None and self.delete_snapshot(snapshot, Deadline(self._patience))

    def delete_snapshot(self, snapshot: Snapshot, deadline: Deadline) -> bool:
        name = snapshot.settings["node"]
        node = self._context.client.get(Ref(NODE, "", name)) if name else None
        if node and not condition_holds(node, "Ready"):
            raise LifeboatError(f"Its files are on node {name}, which is not Ready. Bring it back, or delete the Node.")
        if not self._records.revoke(snapshot.id):
            return False
        if node:
            self._remove([Task(name, snapshot.id)], [snapshot])
        else:
            self._records.drop(snapshot.id)
            note = f"Node {name} has gone. If its machine still exists, it has {folders.STORE}/{snapshot.id}."
            self._context.report.notes.append(note)
        return True

    def _remove(self, tasks: Sequence[Task], near: Sequence[Snapshot | None]) -> None:
        """Delete the files of these copies, which do not count, and then their records."""
        self._pods(near).run("remove", [Task(task.node, task.copy_id) for task in tasks])
        for task in tasks:
            self._records.drop(task.copy_id)

    def _copy(
        self, wanted: Sequence[NewSnapshot], near: Sequence[Snapshot | None] = (), *, is_replaced_data: bool = False
    ) -> list[Snapshot]:
        """Copy these folders, and return the copies once they are verified and no pod has had a chance to write."""
        tasks = [Task(each.record.disk.settings["node"], f"files-{each.key}", each.record.disk) for each in wanted]
        self._require_no_pods(wanted)
        for each, task in zip(wanted, tasks, strict=True):
            self._records.begin(task.copy_id, each.record, self._image_for(near), is_replaced_data=is_replaced_data)
        try:
            reported = self._pods(near).run("copy", tasks)
            if not all(re.fullmatch(rf"\d+ {_CHECKSUM} {_CHECKSUM}", " ".join(words)) for words in reported):
                raise _unreadable(reported)
            self._require_no_pods(wanted)
        except TimedOut:
            raise  # The application is not to wait as long again. What is left goes with its checkpoint.
        except LifeboatError:
            with suppress(LifeboatError):
                self._remove(tasks, near)
            raise
        copies = []
        for task, proof in zip(tasks, reported, strict=True):
            copy = self._records.complete(task.copy_id, proof)
            if copy is None:
                raise LifeboatError(f"The record of copy {task.copy_id} was deleted meanwhile. Run the command again.")
            copies.append(copy)
        return copies

    def _require_no_pods(self, wanted: Sequence[NewSnapshot]) -> None:
        claims = {Ref(PVC, *each.record.claim_name.split("/", 1)) for each in wanted if each.record.claim_name}
        for pod in pods_using(View(self._context.client), claims):
            if not is_finished(pod):
                raise LifeboatError(
                    f"Pod {name_of(pod)} has been started on the PVC, so a copy would not be of one time. Stop what "
                    "starts it, and run the same command again."
                )

    def _pods(self, copies: Sequence[Snapshot | None]) -> CopyingPods:
        return CopyingPods(self._context, self._image_for(copies), self._patience)

    def _image_for(self, copies: Sequence[Snapshot | None]) -> str:
        """Return the user's image, else one that has made these copies, since their node was able to pull that."""
        earlier = (copy.settings["image"] for copy in copies if copy)
        return self._image or next(filter(None, earlier), DEFAULT_IMAGE)


def _task(work: FolderWork) -> Task:
    node, copy = work.folder.settings["node"], work.copy
    if copy is None:
        return Task(node, folder=work.folder)
    return Task(node, copy.id, work.folder, tuple(copy.settings["checksums"]))


def _unreadable(reported: list[list[str]]) -> LifeboatError:
    return LifeboatError(
        f"The copying pod has reported {reported!r:.200}. Set lifeboat_copy_image to an image with GNU's tar, "
        "coreutils and findutils."
    )
