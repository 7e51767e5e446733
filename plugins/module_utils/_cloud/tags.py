"""How a record is laid out in a snapshot's tags, and how our snapshots and disks are named."""

from __future__ import annotations

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import count, takewhile

from .._errors import BadInput
from . import record as records
from .model import Record

OURS = "lifeboat-format"
KEY = "lifeboat-key"  # the same for every try at one snapshot or one restored disk
MAX_NAME = 128
MAX_TRIES = 20
_PART = "lifeboat-record-{}"
# AWS and Azure allow 50 tags of 256 characters. Ten stay free for the account's own tag policies.
_PARTS, _PART_LENGTH = 36, 256


def clean_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if len(name) > MAX_NAME or not name.isprintable():
        raise BadInput(f"The snapshot name {name[:40]!r} must be at most {MAX_NAME} printable characters.")
    return name


def same_name(one: str, other: str) -> bool:
    return (
        unicodedata.normalize("NFC", one).casefold().split() == unicodedata.normalize("NFC", other).casefold().split()
    )


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:20]


def resource_name(label: str, key: str) -> str:
    """A name that is valid on all three clouds: whatever is readable in `label`, made unique by `key`."""
    slug = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
    if not slug[:1].isalpha():
        slug = f"lifeboat-{slug}"
    return f"{slug[:42].rstrip('-')}-{key}"


def disk_names(original: str, key: str) -> Iterator[str]:
    """The names of successive tries at one restored disk. A failed disk keeps its name, since we delete none."""
    stem = re.sub(r"-[0-9a-f]{20}$", "", original)
    return (resource_name(stem, digest(key, attempt)) for attempt in range(MAX_TRIES))


def carried(tags: Mapping[str, str], key: str, limit: int) -> dict[str, str]:
    """A restored disk's tags: the original's and our key, within the cloud's limit, the drivers' own first."""
    names = sorted((name for name in tags if name != KEY), key=lambda name: not name.startswith(records.ESSENTIAL))
    return {**{name: tags[name] for name in names[: limit - 1]}, KEY: key}


def spread(text: str, length: int) -> dict[str, str]:
    return {_PART.format(n): text[start : start + length] for n, start in enumerate(range(0, len(text), length))}


def gather(tags: Mapping[str, str]) -> str:
    return "".join(tags[key] for key in takewhile(tags.__contains__, map(_PART.format, count())))


def to_tags(record: Record, key: str) -> dict[str, str]:
    """For AWS and Azure. The claim is repeated in plain text for people who browse the cloud's console."""
    text = base64.b64encode(records.pack(record, _PARTS * _PART_LENGTH * 3 // 4)).decode()
    plain = {"lifeboat-claim": record.claim_name[:_PART_LENGTH]} if record.claim_name else {}
    return {OURS: str(records.FORMAT), KEY: key, **plain, **spread(text, _PART_LENGTH)}


def from_tags(tags: Mapping[str, str]) -> tuple[Record | None, str]:
    """The record, or why a snapshot of ours has none."""
    if OURS not in tags:
        return None, ""
    try:
        return records.unpack(base64.b64decode(gather(tags))), ""
    except ValueError:
        return None, "its record is damaged"
    except records.UnreadableRecord as error:
        return None, str(error)
