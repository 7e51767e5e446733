"""Makes the provider of a cloud."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .errors import CloudError
from .model import Cloud
from .options import resolve
from .provider import Provider

_PLACE_OPTIONS: dict[Cloud, set[str]] = {
    "aws": {"region", "profile"},
    "gcp": {"project", "service_account_file", "service_account_contents"},
    "azure": {"subscription_id", "profile"},
}


def make_provider(cloud: Cloud, given: Mapping[str, Any]) -> Provider:
    raise CloudError(f"There is no provider for {cloud}.")


def configured_clouds(given: Mapping[Cloud, Mapping[str, Any]]) -> list[Cloud]:
    return [cloud for cloud, keys in _PLACE_OPTIONS.items() if keys & resolve(cloud, given[cloud]).keys()]
