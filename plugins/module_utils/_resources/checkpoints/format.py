"""Format 1 of a checkpoint, as objects in the journal's namespace. Add keys with a default; never change or drop one.

A header is one checkpoint's own. It names the parts of an index, which name the parts with the objects, which name the
copies of the Secrets. Parts and copies never change and are named after their content, so checkpoints share them.
"""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..._engine.entry import DamagedRecord
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from ..._kube.objects import LAST_APPLIED, Obj, Ref, annotations_of, format_time, labels_of, parse_time
from .model import Checkpoint, Saved, SavedClaim

FORMAT = 1
# Labels. The first is on everything, and names the namespace. The last is on a header, and gives its ID.
OF = "lifeboat.k8s/checkpoint-of"
PART = "lifeboat.k8s/checkpoint-part"
ID = "lifeboat.k8s/checkpoint"
HEADER, INDEX, OBJECTS, COPY = "header", "index", "objects", "secret"
# Annotations. A name is not among a header's data, since a later checkpoint can take it.
TIME = "lifeboat.k8s/time"
NAME = "lifeboat.k8s/name"
BYTES = "lifeboat.k8s/bytes"
_SECRET = "lifeboat.k8s/secret"
_COPY_TYPE = "lifeboat.k8s/saved"
# A ConfigMap holds 1 MiB.
MOST_BYTES_OF_ONE = 1_000_000
_OBJECTS_IN_A_PART = 64


class NewerFormat(DamagedRecord):
    """A later version wrote it."""


def to_text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def header_name(checkpoint_id: str) -> str:
    return f"checkpoint-{checkpoint_id}"


def header_of(checkpoint: Checkpoint, lacks: dict[str, str]) -> Obj:
    """Return the header's ConfigMap. `lacks` is what turned out to be missing after the index was written."""
    record = {
        "format": FORMAT,
        "cluster": checkpoint.cluster,
        "namespace_uid": checkpoint.namespace.uid,
        "reason": checkpoint.reason,
        "operation": checkpoint.operation,
        "selection": checkpoint.selection,
        "index": checkpoint.index_parts,
        "complete": checkpoint.is_complete,
        "snapshots": checkpoint.snapshots,
        "at_one_instant": checkpoint.at_one_instant,
        "quiesced": checkpoint.is_quiesced,
        "idle": checkpoint.idle,
        "used": checkpoint.used,
        "lacks": lacks,
    }
    annotations = {TIME: format_time(checkpoint.time, "milliseconds")}
    if checkpoint.name:
        annotations[NAME] = checkpoint.name
    header = _holder(header_name(checkpoint.id), checkpoint.namespace.name, HEADER, {"header": to_text(record)})
    header["metadata"]["labels"][ID] = checkpoint.id
    header["metadata"]["annotations"] |= annotations
    return {**header, "immutable": checkpoint.is_complete}


def checkpoint_in(header: Obj, parts: dict[str, Obj]) -> Checkpoint:
    """Read a header, with its index out of `parts`. Without the whole index, the checkpoint is incomplete."""
    with decoding(CONFIG_MAP, header):
        record, namespace = json.loads(header["data"]["header"]), labels_of(header)[OF]
        if record["format"] != FORMAT:
            raise NewerFormat(
                f"{Ref.of(CONFIG_MAP, header)} is a checkpoint of format {record['format']!r}. Upgrade lifeboat.k8s."
            )
        checkpoint = Checkpoint(
            id=labels_of(header)[ID],
            time=parse_time(annotations_of(header)[TIME]),
            cluster=record["cluster"],
            namespace=Ref(NAMESPACE, "", namespace, record["namespace_uid"]),
            reason=record["reason"],
            scope="disks",
            name=annotations_of(header).get(NAME, ""),
            operation=record["operation"],
            selection=record["selection"],
            snapshots=dict(record["snapshots"]),
            at_one_instant=list(record["at_one_instant"]),
            is_quiesced=bool(record["quiesced"]),
            idle=list(record.get("idle", ())),
            used=list(record.get("used", ())),
            index_parts=list(record["index"]),
        )
        if not all(name in parts for name in checkpoint.index_parts):
            return checkpoint
        summary, *members = [item for name in checkpoint.index_parts for item in items_in(parts[name])]
        checkpoint.scope, checkpoint.fingerprint = summary["scope"], summary["fingerprint"]
        checkpoint.missing = summary["missing"] | record["lacks"]
        checkpoint.whole_types, checkpoint.continues = summary["whole_types"], summary["continues"]
        checkpoint.object_parts, checkpoint.remarks = summary["objects"], summary.get("remarks", [])
        checkpoint.members = [SavedClaim(Ref.from_json(each["claim"]), each["volume"]) for each in members]
        checkpoint.is_complete = bool(record["complete"])
        return checkpoint


def index_parts(checkpoint: Checkpoint) -> list[Obj]:
    summary = {
        "scope": checkpoint.scope,
        "fingerprint": checkpoint.fingerprint,
        "missing": checkpoint.missing,
        "remarks": checkpoint.remarks,
        "whole_types": checkpoint.whole_types,
        "continues": checkpoint.continues,
        "objects": checkpoint.object_parts,
    }
    members = [{"claim": member.claim.to_json(), "volume": member.volume} for member in checkpoint.members]
    # The summary changes with any object, and the members seldom do, so they are not in one part.
    items = [(to_text(summary), True), *((to_text(member), False) for member in members)]
    return _parts(checkpoint.namespace.name, INDEX, items)


def object_parts(namespace: str, objects: Iterable[Saved]) -> list[Obj]:
    """Return the ConfigMaps for these objects. Of a Secret they hold only the name of its copy."""
    items = []
    for saved in sorted(objects, key=lambda each: each.key):
        item: Obj = {"ref": saved.ref.to_json()}
        if saved.kind == SECRET:
            item["copy"] = copy_name(saved)
        else:
            metadata = {key: value for key, value in saved.live["metadata"].items() if key != "resourceVersion"}
            item["object"] = {**saved.live, "metadata": metadata}
        # A part ends after certain names, not after a count, so that a new or changed object changes only one part.
        ends_part = zlib.crc32("/".join(saved.key).encode()) % _OBJECTS_IN_A_PART == 0
        items.append((to_text(item), ends_part))
    return _parts(namespace, OBJECTS, items)


def items_in(part: Obj) -> list[Obj]:
    """Read a part. Its name proves that nobody has changed it."""
    with decoding(CONFIG_MAP, part):
        text = part["data"]["items"]
        if part["metadata"]["name"] != _part_name(labels_of(part)[OF], text):
            raise ValueError("its content has changed")
        return list(json.loads(text))


def copy_name(secret: Saved) -> str:
    """Name the copy after this version of the Secret. A hash of its values would let a reader test guesses at them."""
    return f"checkpoint-secret-{_digest(secret.ref.uid, secret.live['metadata']['resourceVersion'])}"


def copy_of(secret: Saved) -> Obj:
    """Return the Secret that holds a Secret's values as they are, and the rest of it in an annotation."""
    annotations = dict(annotations_of(secret.live))
    # This one holds the values again, so it stays under the one name that `kubectl describe` hides.
    shown = {LAST_APPLIED: annotations.pop(LAST_APPLIED)} if LAST_APPLIED in annotations else {}
    rest = {key: value for key, value in secret.live.items() if key != "data"}
    rest["metadata"] = {**rest["metadata"], "annotations": annotations}
    copy = _holder(copy_name(secret), secret.ref.namespace, COPY, secret.live.get("data") or {})
    copy["metadata"]["annotations"] |= {**shown, _SECRET: to_text(rest), NAME: secret.ref.name}
    copy["metadata"]["annotations"][BYTES] = str(len(to_text(copy)))
    return {**copy, "type": _COPY_TYPE}


def secret_in(copy: Obj) -> Saved:
    with decoding(SECRET, copy):
        secret = json.loads(annotations_of(copy)[_SECRET])
        if applied := annotations_of(copy).get(LAST_APPLIED):
            secret["metadata"]["annotations"][LAST_APPLIED] = applied
        if not secret["metadata"]["annotations"]:
            del secret["metadata"]["annotations"]
        if copy.get("data"):
            secret["data"] = copy["data"]
        return Saved(SECRET, secret)


def bytes_of(holder: Obj) -> int:
    """Return what a header, part or copy takes, from its metadata alone."""
    size = annotations_of(holder).get(BYTES, "")
    return int(size) if size.isdecimal() else 0


@contextmanager
def decoding(kind: Kind, holder: Obj) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedRecord(
            f"{Ref.of(kind, holder)} is part of a checkpoint, and is damaged ({type(error).__name__}). Keep a copy of "
            "it, delete it, and run again."
        ) from error


def _parts(namespace: str, part: str, items: list[tuple[str, bool]]) -> list[Obj]:
    groups: list[list[str]] = [[]]
    size = 0
    for text, ends_part in items:
        if size + len(text) > MOST_BYTES_OF_ONE:
            groups.append([])
            size = 0
        groups[-1].append(text)
        size += len(text) + 1
        if ends_part:
            groups.append([])
            size = 0
    texts = [f"[{','.join(group)}]" for group in groups if group]
    return [_holder(_part_name(namespace, text), namespace, part, {"items": text}) for text in texts]


def _part_name(namespace: str, text: str) -> str:
    return f"checkpoint-part-{_digest(namespace, text)}"


def _holder(name: str, namespace: str, part: str, data: dict[str, str]) -> Obj:
    size = sum(map(len, data.values()))
    metadata = {"name": name, "labels": {OF: namespace, PART: part}, "annotations": {BYTES: str(size)}}
    return {"metadata": metadata, "immutable": True, "data": data}


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:24]
