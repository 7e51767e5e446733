"""The argument spec of the options `aws`, `gcp`, `azure` and `tags`. `_cloud` applies the environment variables."""

from __future__ import annotations

from typing import Any

from .._cloud.options import OPTIONS, Option


def _spec(option: Option) -> dict[str, Any]:
    spec: dict[str, Any] = {"type": option.type, "no_log": option.secret}
    if option.type == "list":
        spec["elements"] = "str"
    if option.aliases:
        spec["aliases"] = list(option.aliases)
    if option.choices:
        spec["choices"] = list(option.choices)
    return spec


CLOUD: dict[str, dict[str, Any]] = {
    **{
        cloud: {"type": "dict", "options": {name: _spec(option) for name, option in options.items()}}
        for cloud, options in OPTIONS.items()
    },
    "tags": {"type": "dict"},
}

SNAPSHOT_TIMEOUT: dict[str, dict[str, Any]] = {"snapshot_timeout": {"type": "int", "default": 3600}}

SNAPSHOT_CLASS: dict[str, dict[str, Any]] = {"snapshot_class": {"type": "str"}}

COPY_IMAGE: dict[str, dict[str, Any]] = {"copy_image": {"type": "str"}}

SNAPSHOT_NAMING: dict[str, dict[str, Any]] = {
    "snapshot_name": {"type": "str"},
    "snapshot_reuse_minutes": {"type": "int", "default": 15},
}
