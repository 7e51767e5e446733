"""Small helpers for text that people type and read."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable


def split_list(value: str | Iterable[object] | None) -> list[str]:
    """The distinct entries of a list, or of text split by commas and line ends."""
    parts = [value] if isinstance(value, str) else [str(part) for part in value or () if part is not None]
    entries = (entry.strip() for part in parts for entry in re.split(r"[,\r\n]", part))
    return list(dict.fromkeys(entry for entry in entries if entry))


def is_namespace_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name))


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence, with a leading space, that offers near matches; empty when there is none."""
    near = difflib.get_close_matches(name, sorted(set(known)), n=3)
    return f" Did you mean {' or '.join(prefix + match for match in near)}?" if near else ""


def listed(items: Iterable[object], most: int = 5) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
