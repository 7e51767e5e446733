"""Webhook configurations and APIServices: objects that make the API server depend on a Service."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .._kube.client import Client
from .._kube.kinds import API_SERVICE, ENDPOINT_SLICE, MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS, Kind
from .._kube.objects import Obj, Ref, condition_holds, dig
from .._kube.view import View

HOOK_KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, API_SERVICE)


def backends_of(kind: Kind, hook: Obj) -> set[Ref]:
    if kind == API_SERVICE:
        services = [dig(hook, "spec", "service")]
    else:
        services = [dig(webhook, "clientConfig", "service") for webhook in hook.get("webhooks") or []]
    return {Ref(SERVICE, str(dig(s, "namespace")), str(dig(s, "name"))) for s in services if s}


def is_dead(seen: View, kind: Kind, hook: Obj) -> bool:
    if kind == API_SERVICE:
        return not condition_holds(hook, "Available")
    return any(examine(seen.client, service).is_dead for service in backends_of(kind, hook))


@dataclass(frozen=True)
class Backend:
    """gone: no such Service. down: no ready endpoint. up: it should answer. unknown: we cannot tell."""

    state: Literal["gone", "down", "up", "unknown"]
    detail: str
    service: Ref | None = None

    @property
    def is_dead(self) -> bool:
        return self.state in ("gone", "down")


def examine(client: Client, ref: Ref) -> Backend:
    service = client.get(ref)
    if service is None:
        return Backend("gone", f"its backend is gone ({ref} does not exist)", ref)
    if dig(service, "spec", "type") == "ExternalName":
        return Backend("unknown", f"its {ref} leads out of the cluster, so it may merely be unreachable", ref)
    slices = client.list(ENDPOINT_SLICE, ref.namespace, labels=f"kubernetes.io/service-name={ref.name}")
    endpoints = (endpoint for each in slices for endpoint in each.get("endpoints") or [])
    if all(dig(endpoint, "conditions", "ready") is False for endpoint in endpoints):
        return Backend("down", f"its {ref} exists but has no ready pod, so it may come back", ref)
    detail = f"its {ref} has ready pods, so look for a network or certificate fault on the way from the API server"
    return Backend("up", detail, ref)
