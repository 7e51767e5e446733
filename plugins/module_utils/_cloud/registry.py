"""Makes the provider of a cloud."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .aws.provider import AwsProvider
from .azure.provider import AzureProvider
from .gcp.provider import GcpProvider
from .model import Cloud
from .options import resolve
from .provider import Provider

_PROVIDERS: dict[Cloud, Callable[[Mapping[str, Any]], Provider]] = {
    "aws": AwsProvider,
    "gcp": GcpProvider,
    "azure": AzureProvider,
}
_PLACE_OPTIONS: dict[Cloud, set[str]] = {
    "aws": {"region", "profile"},
    "gcp": {"project", "service_account_file", "service_account_contents"},
    "azure": {"subscription_id", "profile"},
}


def make_provider(cloud: Cloud, given: Mapping[str, Any]) -> Provider:
    return _PROVIDERS[cloud](resolve(cloud, given))


def configured_clouds(given: Mapping[Cloud, Mapping[str, Any]]) -> list[Cloud]:
    return [cloud for cloud, keys in _PLACE_OPTIONS.items() if keys & resolve(cloud, given[cloud]).keys()]
