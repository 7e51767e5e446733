"""Disks that the user names by ID, and the ages of snapshots."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._cloud.handles import disk_key, parse_disk
from ..._cloud.model import DiskRef
from ..._errors import BadInput
from ..._options import SelectionOptions
from ..._text import split_list

MOST_DISKS = 10_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNITS = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?"


def selects_volumes(options: SelectionOptions) -> bool:
    given = (options.namespaces, options.claims, options.volumes, options.workloads, options.selector)
    return options.all or any(split_list(each) for each in given)


def named_disks(disks: Sequence[str], selection: SelectionOptions) -> list[DiskRef]:
    texts = split_list(disks)
    if len(texts) > MOST_DISKS:
        raise BadInput(f"lifeboat_disks has {len(texts)} entries; the limit is {MOST_DISKS}.")
    if texts and selects_volumes(selection):
        raise BadInput("Give either lifeboat_disks or a selection of claims and volumes, not both.")
    return list({(disk_key(ref), ref.cloud == "gcp" and ref.account): ref for ref in map(parse_disk, texts)}.values())


def age_in_seconds(text: str) -> int:
    match = re.fullmatch(rf"(\d{{1,9}})\s*({_UNITS})", text.strip().lower())
    if not match:
        raise BadInput(f"lifeboat_older_than is {text[:40]!r}. Write a number with a unit, such as 90m, 12h or 30d.")
    return int(match[1]) * _SECONDS[match[2][0]]
