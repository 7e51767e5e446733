"""Webhook configurations and APIServices: objects that make the API server depend on a Service."""

from __future__ import annotations

from .._kube.kinds import API_SERVICE, ENDPOINT_SLICE, MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS, Kind
from .._kube.objects import Obj, Ref, condition_holds, dig, labels_of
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
    return not all(_answers(seen, service) for service in backends_of(kind, hook))


def _answers(seen: View, service: Ref) -> bool:
    found = seen.get(service)
    if found is None or dig(found, "spec", "type") == "ExternalName":
        return found is not None
    slices = seen.list(ENDPOINT_SLICE, service.namespace)
    own = (found for found in slices if labels_of(found).get("kubernetes.io/service-name") == service.name)
    return any(dig(end, "conditions", "ready") is not False for found in own for end in found.get("endpoints") or [])
