"""The labels of the collection's own objects."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._errors import BadInput

MANAGED_BY = {"app.kubernetes.io/managed-by": "lifeboat.k8s"}

_NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_PREFIX = r"(?=[^/]{1,253}/)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*/"


def as_text(labels: Mapping[str, str]) -> str:
    """Spell the labels as lifeboat_labels takes them on a command line."""
    return ",".join(f"{key}={value}" for key, value in labels.items() if MANAGED_BY.get(key) != value)


def checked_labels(given: Mapping[object, object] | None) -> dict[str, str]:
    """Check lifeboat_labels and return them as text, since YAML reads `true` and `4711` as other things."""
    labels = {}
    for raw_key, raw in (given or {}).items():
        key = str(raw_key).strip()
        value = str(raw).lower() if isinstance(raw, bool) else str(raw).strip()
        if not re.fullmatch(f"({_PREFIX})?{_NAME}", key, re.ASCII):
            raise BadInput(f"lifeboat_labels has the key {key!r:.80}, which is no label's name, as team or a.io/b is.")
        if key.startswith("lifeboat.k8s/"):
            raise BadInput(f"lifeboat_labels sets {key}, but labels under lifeboat.k8s/ are the collection's own.")
        if raw is None or not re.fullmatch(f"({_NAME})?", value, re.ASCII):
            raise BadInput(
                f"lifeboat_labels gives {key} the value {raw!r:.80}. A label's value has at most 63 letters, digits, "
                "dashes, underscores and dots, and starts and ends with a letter or digit."
            )
        labels[key] = value
    return labels
