"""The snapshot record, format 1: compact JSON, compressed so that it fits into tags."""

from __future__ import annotations

import copy
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from .._claim_ref import claim_ref_of
from .errors import CloudError
from .handles import point_at
from .model import Disk, Manifest, Record, SnapshotRequest

FORMAT = 1
# On a PVC, for the moment in which a VolumeGroupSnapshot selects it.
GROUP_LABEL = "lifeboat.k8s/snapshot-group"
_MAX_JSON_BYTES = 1 << 20
# These describe one binding, and some would keep a re-created pair from binding.
_BINDING_ANNOTATIONS = (
    "lifeboat.k8s/rebound-at",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
)
ESSENTIAL = (
    "ebs.csi.",
    "eks:",
    "kubernetes.io",
    "KubernetesCluster",
    "red-hat-managed",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/",
)
_DISK_KEYS = ("ref", "uid", "size_gib", "zones", "settings", "tags")


class UnreadableRecord(CloudError):
    """The record is damaged, or was written by a later version."""


def build(request: SnapshotRequest, name: str) -> Record:
    volume, claim = _essence(request.volume), _essence(request.claim)
    if volume and (bound := claim_ref_of(volume)):
        volume["spec"]["claimRef"] = {"namespace": bound.get("namespace"), "name": bound.get("name")}
    if claim:
        # The content comes from the snapshot; the claim's first source may be gone or stale.
        claim["spec"].pop("dataSource", None)
        claim["spec"].pop("dataSourceRef", None)
    record = Record(name, request.disk, request.token, request.cluster, volume, claim)
    named = bool(request.name.strip()) and not record.is_named
    return replace(record, named=named, checkpoint=request.checkpoint, members=request.members)


def _essence(manifest: Manifest | None) -> Manifest | None:
    if not manifest:
        return None
    meta = manifest["metadata"]
    kept = {key: meta[key] for key in ("name", "namespace") if meta.get(key)}
    if labels := {k: v for k, v in (meta.get("labels") or {}).items() if k != GROUP_LABEL}:
        kept["labels"] = labels
    if annotations := {k: v for k, v in (meta.get("annotations") or {}).items() if k not in _BINDING_ANNOTATIONS}:
        kept["annotations"] = annotations
    return copy.deepcopy({"metadata": kept, "spec": manifest["spec"]})


def to_text(record: Record, limit: int) -> str:
    """Not compressed, for where there is room."""
    return pack(record, limit, compressed=False).decode()


def from_text(text: str) -> Record:
    return unpack(zlib.compress(text.encode(), 0))


def pack(record: Record, limit: int, *, compressed: bool = True) -> bytes:
    """At most `limit` bytes. Annotations, then labels, then tags are left out as needed, the longest first."""
    data = {"format": FORMAT, **asdict(record), "omitted": list(record.omitted)}
    data["disk"] = {key: data["disk"][key] for key in _DISK_KEYS}
    for key in ("named", "checkpoint", "members", "group"):
        if not data[key]:
            del data[key]
    optional = _optional(data)
    dropped = 0
    while True:
        text = json.dumps(data, separators=(",", ":"), sort_keys=True).encode()
        packed = zlib.compress(text, 9) if compressed else text
        if len(packed) <= limit and len(text) <= _MAX_JSON_BYTES:
            return packed
        if not optional:
            raise CloudError(f"The settings of disk {record.disk.ref} and its volume exceed {limit} bytes of tags.")
        for _ in range(min(len(optional), 1 + dropped // 8)):
            what, holder, key = optional.pop(0)
            del holder[key]
            dropped += 1
            note = f"{what} {key[:80]}" if dropped <= 5 else "and more"
            if note not in data["omitted"]:
                data["omitted"].append(note)


def pack_several(several: Sequence[Record], limit: int) -> bytes:
    """One record a line, in at most `limit` bytes. They are compressed together, since they have much in common."""
    room = _MAX_JSON_BYTES // len(several) - 1
    while True:
        lines = [pack(record, room, compressed=False) for record in several]
        packed = zlib.compress(b"\n".join(lines), 9)
        if len(packed) <= limit:
            return packed
        room = max(map(len, lines)) * 3 // 4


def _optional(data: dict[str, Any]) -> list[tuple[str, dict[str, str], str]]:
    ranked = [(2, "disk tag", data["disk"]["tags"])]
    for owner in ("volume", "claim"):
        meta = (data[owner] or {}).get("metadata", {})
        ranked += [
            (0, f"{owner} annotation", meta.get("annotations", {})),
            (1, f"{owner} label", meta.get("labels", {})),
        ]
    entries = [(rank, what, holder, key) for rank, what, holder in ranked for key in holder]
    entries.sort(key=lambda e: (e[3].startswith(ESSENTIAL), e[0], -len(e[3]) - len(e[2][e[3]])))
    return [entry[1:] for entry in entries]


def unpack(packed: bytes) -> Record:
    return _parse(_inflate(packed))


def unpack_several(packed: bytes) -> list[Record]:
    return [_parse(line) for line in _inflate(packed).split(b"\n")]


def _inflate(packed: bytes) -> bytes:
    stream = zlib.decompressobj()
    try:
        text = stream.decompress(packed, _MAX_JSON_BYTES + 1)
    except zlib.error as error:
        raise UnreadableRecord("its record is damaged") from error
    if not stream.eof:
        raise UnreadableRecord("its record is damaged")
    return text


def _parse(text: bytes) -> Record:
    try:
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise UnreadableRecord(f"its record has format {data['format']!r}; upgrade lifeboat.k8s to read it")
        for manifest in filter(None, (data["volume"], data["claim"])):
            if not isinstance(manifest["metadata"]["name"], str) or not isinstance(manifest["spec"], dict):
                raise TypeError("not a manifest")
        return Record(
            name=str(data["name"]),
            disk=Disk.from_dict(data["disk"]),
            token=str(data["token"]),
            cluster=str(data["cluster"]),
            volume=data["volume"],
            claim=data["claim"],
            omitted=tuple(data["omitted"]),
            named=bool(data.get("named")),
            checkpoint=str(data.get("checkpoint", "")),
            members=int(data.get("members", 0)),
            group=str(data.get("group", "")),
        )
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UnreadableRecord("its record is damaged") from error


def manifests(record: Record, disk: Disk | None = None) -> tuple[Manifest, Manifest | None]:
    """The volume, on `disk` if given and always on Retain, and its claim if it had one, reserved for each other."""
    if not record.volume:
        raise UnreadableRecord(f"Snapshot {record.name!r} was taken of a named disk, so it records no volume.")
    volume = point_at({"apiVersion": "v1", "kind": "PersistentVolume", **record.volume}, disk or record.disk)
    spec = volume["spec"]
    spec["persistentVolumeReclaimPolicy"] = "Retain"
    if not record.claim_name:
        return volume, None
    namespace, name = record.claim_name.split("/", 1)
    spec["claimRef"] = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name}
    body = copy.deepcopy(record.claim) or {
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "accessModes": list(spec["accessModes"]),
            "resources": {"requests": {"storage": spec["capacity"]["storage"]}},
            "storageClassName": spec.get("storageClassName", ""),
            "volumeMode": spec.get("volumeMode", "Filesystem"),
        },
    }
    body["spec"]["volumeName"] = volume["metadata"]["name"]
    return volume, {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **body}
