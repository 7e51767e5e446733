"""How a record is laid out in a snapshot's tags, and how our snapshots and disks are named."""

from __future__ import annotations

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile

from .._errors import BadInput
from . import record as records
from .model import Cloud, NewSnapshot, Record

OURS = "lifeboat-format"
KEY = "lifeboat-key"  # the same for every try at one snapshot or one restored disk
MAX_NAME = 128
MAX_TRIES = 20
_PART = "lifeboat-record-{}"
_PREFIX = "lifeboat-"
# The value of OURS while a snapshot has the records of its whole group.
_SHARED = f"{records.FORMAT}-group"
MOST_TAGS: dict[Cloud, int] = {"aws": 50, "gcp": 64, "azure": 50}
MOST_GIVEN = 30
# A record takes up to 36 tags of 256 characters. Others may crowd it down to 12, beside four fixed ones of ours.
_PARTS, _LEAST_PARTS, _FIXED, _PART_LENGTH = 36, 12, 4, 256
# By these, a driver finds or cleans up its disks, and an installer deletes what belongs to its cluster.
_NOT_FOR_SNAPSHOTS = ("Name", "CSIVolumeName", "KubernetesCluster", "cluster-id-gke-io", "volume-publish-status-gke-io")
_VALID_KEY: dict[Cloud, tuple[str, str]] = {
    "aws": (r"(?!(?i:aws:)).{1,127}", "has at most 127 characters, and does not start with aws:"),
    "gcp": (r"[a-z].{0,62}", "starts with a letter, and has at most 63 characters"),
    "azure": (r"[^<>%&\\?/]{1,512}", "has at most 512 characters, and none of <>%&\\?/"),
}


def parse_given(given: Mapping[object, object] | None) -> dict[str, str]:
    """The user's tags, as text."""
    if len(given or {}) > MOST_GIVEN:
        raise BadInput(f"lifeboat_tags has {len(given or {})} entries; the limit is {MOST_GIVEN}.")
    parsed = {}
    for raw_key, value in (given or {}).items():
        key = str(raw_key).strip()
        if not key or key.lower().startswith(_PREFIX):
            raise BadInput(f"lifeboat_tags has the key {key[:60]!r}. A key is not empty, nor starts with {_PREFIX}.")
        if isinstance(value, Mapping | list):
            raise BadInput(f"lifeboat_tags gives {key[:60]!r} a list or a dictionary. A tag's value is text.")
        parsed[key] = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return parsed


def for_cloud(cloud: Cloud, given: Mapping[str, str]) -> dict[str, str]:
    """The user's tags as that cloud takes them. Google's labels know only lower case, digits, `_` and `-`."""
    (form, rule), longest = _VALID_KEY[cloud], 63 if cloud == "gcp" else 256
    fitted = {}
    for pair in given.items():
        key, value = (re.sub(r"[^a-z0-9_-]", "_", text.lower()) if cloud == "gcp" else text for text in pair)
        if not re.fullmatch(form, key):
            raise BadInput(f"lifeboat_tags has the key {pair[0][:60]!r}. On {cloud}, a key {rule}.")
        if len(value) > longest:
            raise BadInput(f"The value of {key[:60]!r} in lifeboat_tags is longer than {cloud}'s {longest} characters.")
        fitted[key] = value
    return fitted


def foreign(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not key.lower().startswith(_PREFIX)}


def overlaid(cloud: Cloud, inherited: Mapping[str, str], given: Mapping[str, str], room: int) -> dict[str, str]:
    """The user's tags, and as many inherited ones as fit, the drivers' own first. Azure's keys know no letter case."""
    fold = str.lower if cloud == "azure" else str
    taken = set(map(fold, given))
    names = [name for name in foreign(inherited) if fold(name) not in taken]
    names.sort(key=lambda name: not name.startswith(records.ESSENTIAL))
    return {**{name: inherited[name] for name in names[: room - len(given)]}, **given}


def for_snapshot(cloud: Cloud, of_disk: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """Policies that demand tags of a disk mostly demand them of its snapshots too."""
    if cloud not in MOST_TAGS:
        return {}
    inherited = {key: value for key, value in of_disk.items() if key not in _NOT_FOR_SNAPSHOTS and value != "owned"}
    return overlaid(cloud, inherited, for_cloud(cloud, given), MOST_TAGS[cloud] - _FIXED - _LEAST_PARTS)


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


def spread(text: str, length: int) -> dict[str, str]:
    return {_PART.format(n): text[start : start + length] for n, start in enumerate(range(0, len(text), length))}


def gather(tags: Mapping[str, str]) -> str:
    return "".join(tags[key] for key in takewhile(tags.__contains__, map(_PART.format, count())))


def to_tags(record: Record, key: str, extra: Mapping[str, str]) -> dict[str, str]:
    """For AWS and Azure. The claim is repeated in plain text for people who browse the cloud's console."""
    parts = min(_PARTS, MOST_TAGS[record.disk.ref.cloud] - _FIXED - len(extra))
    text = base64.b64encode(records.pack(record, parts * _PART_LENGTH * 3 // 4)).decode()
    plain = {"lifeboat-claim": record.claim_name[:_PART_LENGTH]} if record.claim_name else {}
    return {**extra, OURS: str(records.FORMAT), KEY: key, **plain, **spread(text, _PART_LENGTH)}


def to_shared_tags(group: Sequence[NewSnapshot], key: str) -> dict[str, str]:
    """For snapshots that must start with the same tags: all their records, and the tags that they have in common."""
    common = dict(set(group[0].extra_tags.items()).intersection(*(each.extra_tags.items() for each in group)))
    most_extra = max(len(each.extra_tags) for each in group)
    parts = min(_PARTS, MOST_TAGS[group[0].record.disk.ref.cloud] - _FIXED - most_extra)
    packed = records.pack_several([replace(each.record, group=key) for each in group], parts * _PART_LENGTH * 3 // 4)
    return {**common, OURS: _SHARED, KEY: key, **spread(base64.b64encode(packed).decode(), _PART_LENGTH)}


def is_shared(tags: Mapping[str, str]) -> bool:
    return tags.get(OURS) == _SHARED


def in_place_of_shared(shared: Mapping[str, str], record: Record, extra: Mapping[str, str]) -> dict[str, str]:
    """The tags that leave a snapshot with only its own record in one write. So spare parts are emptied, not removed."""
    emptied = {key: "" for key in shared if key.startswith(_PART.format(""))}
    return emptied | to_tags(record, record.group, extra)


def from_tags(tags: Mapping[str, str], disk_uid: str = "") -> tuple[Record | None, str]:
    """The record, or why a snapshot of ours has none. Among those of a group, it is that of this disk."""
    if OURS not in tags:
        return None, ""
    try:
        packed = base64.b64decode(gather(tags))
        if not is_shared(tags):
            return records.unpack(packed), ""
        own = next((record for record in records.unpack_several(packed) if record.disk.uid == disk_uid), None)
        return own, "" if own else "its records are of other disks"
    except ValueError:
        return None, "its record is damaged"
    except records.UnreadableRecord as error:
        return None, str(error)
