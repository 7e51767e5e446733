"""The ConfigMap, in the journal's namespace, that stands for one copy on a node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from ...._cloud import record as records
from ...._cloud.model import DiskRef, Record, Snapshot
from ...._engine.context import Context
from ...._kube.errors import AlreadyExists
from ...._kube.kinds import CONFIG_MAP
from ...._kube.objects import Obj, Ref, annotations_of, format_time, labels_of, name_of, parse_time
from .folders import NAME

_LABEL, _TIME = "lifeboat.k8s/file-copy", "lifeboat.k8s/time"
# The label's values.
_ASKED_FOR, _REPLACED = "snapshot", "replaced"
_RECORD_BYTES = 256_000
# What the script reports of a copy that it has verified.
_PROOF = ("kib", "archive-sha256", "listing-sha256")


class CopyRecords:
    """A record is there before the first byte of its copy and after the last, so no kill leaves a copy unknown."""

    def __init__(self, context: Context) -> None:
        self._client, self._home = context.client, context.journal.home

    def every(self) -> list[Snapshot]:
        return [_snapshot(each) for each in self._client.list(CONFIG_MAP, self._home.namespace, labels=_LABEL)]

    def get(self, copy_id: str) -> Snapshot | None:
        holder = self._holder(copy_id)
        return _snapshot(holder) if holder else None

    def begin(self, copy_id: str, record: Record, image: str, *, is_replaced_data: bool) -> None:
        """Record a copy that does not count yet, in the place of any earlier try."""
        data = {"node": record.disk.settings["node"], "image": image, "record": records.to_text(record, _RECORD_BYTES)}
        labels = {_LABEL: _REPLACED if is_replaced_data else _ASKED_FOR}
        manifest = self._home.manifest(CONFIG_MAP, copy_id, labels, data=data)
        manifest["metadata"]["annotations"] = {_TIME: format_time(self._client.now(), "milliseconds")}
        with suppress(AlreadyExists):
            self._home.create_anyhow(CONFIG_MAP, manifest)
            return
        if holder := self._holder(copy_id):
            self._client.edit(CONFIG_MAP, holder, lambda each: each.update(data=data))

    def complete(self, copy_id: str, proof: Sequence[str]) -> Snapshot | None:
        """Let the copy count. Returns None if its record has been deleted."""
        holder, added = self._holder(copy_id), dict(zip(_PROOF, proof, strict=True))
        return (
            _snapshot(self._client.edit(CONFIG_MAP, holder, lambda each: each["data"].update(added)))
            if holder
            else None
        )

    def revoke(self, copy_id: str) -> bool:
        """Have the copy count no longer. False if it has no record."""

        def drop_proof(holder: Obj) -> None:
            for key in _PROOF:
                holder.get("data", {}).pop(key, None)

        if holder := self._holder(copy_id):
            self._client.edit(CONFIG_MAP, holder, drop_proof)
        return holder is not None

    def drop(self, copy_id: str) -> None:
        if holder := self._holder(copy_id):
            self._client.delete(CONFIG_MAP, holder)

    def _holder(self, copy_id: str) -> Obj | None:
        found = self._client.get(Ref(CONFIG_MAP, self._home.namespace, copy_id))
        return found if found and _LABEL in labels_of(found) else None


def _snapshot(holder: Obj) -> Snapshot:
    data, record = holder.get("data") or {}, None
    size, *checksums = (data.get(key, "") for key in _PROOF)
    detail = "" if size.isdigit() and all(checksums) else "the copy was not finished"
    try:
        record = records.from_text(data.get("record", ""))
    except records.UnreadableRecord as error:
        detail = str(error)
    kib = int(size) if size.isdigit() else 0
    time = parse_time(annotations_of(holder).get(_TIME) or holder["metadata"]["creationTimestamp"])
    return Snapshot(
        id=name_of(holder),
        name=record.name if record else name_of(holder),
        source=record.disk.ref if record else DiskRef(NAME, ""),
        source_uid=record.disk.uid if record else "",
        state="failed" if detail else "ready",
        created=datetime.fromtimestamp(time, UTC),
        size_gib=math.ceil(kib / 2**20),
        ours=True,
        record=record,
        detail=detail,
        settings={"node": data.get("node", ""), "image": data.get("image", ""), "kib": kib, "checksums": checksums},
        is_replaced_data=labels_of(holder)[_LABEL] == _REPLACED,
    )
