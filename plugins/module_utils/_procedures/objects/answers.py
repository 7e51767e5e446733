"""Wait until webhooks and APIServices answer. A ready pod does not show it: the API server may not trust that pod."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._kube.errors import AlreadyExists, Forbidden, KubeError, ServerError, Unauthorized, Unreachable
from ..._kube.kinds import API_SERVICE, CRD, NAMESPACE, SECRET, Kind
from ..._kube.objects import Obj, Ref, as_manifest, dig, is_terminating, labels_of, name_of, namespace_of
from ..._kube.selectors import Selector
from ..._kube.view import View
from ..._resources.assigned import client_configs, has_ca
from ..._resources.blockers import Blockers, fails_closed
from ..._resources.checkpoints.model import Saved
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._text import listed
from .bundle import kinds_defined_by
from .object_set import ObjectSet, api_version_served_by

_PROBE = "lifeboat-probe"
# A dry run passes while the API server has yet to load a new configuration.
_SECONDS_TO_LOAD = 1.0
_MOST_TYPES = 5
_POD: Obj = {"containers": [{"name": "probe", "image": "probe.invalid/probe:1"}]}
_WORKLOAD: Obj = {
    "selector": {"matchLabels": {"app": _PROBE}},
    "template": {"metadata": {"labels": {"app": _PROBE}}, "spec": _POD},
}
_RUN: Obj = {"template": {"spec": _POD | {"restartPolicy": "Never"}}}
# The least that is valid, since a validating webhook is called only for a valid object.
_SPECS: dict[str, Obj] = {
    "pods": _POD,
    "services": {"ports": [{"port": 80}]},
    "persistentvolumeclaims": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    "ingresses.networking.k8s.io": {"rules": [{"host": f"{_PROBE}.invalid"}]},
    "deployments.apps": _WORKLOAD,
    "statefulsets.apps": _WORKLOAD,
    "daemonsets.apps": _WORKLOAD,
    "jobs.batch": _RUN,
}


def hooks_served_by(seen: View, services: set[Ref]) -> list[Saved]:
    """Return the cluster's webhook configurations and APIServices that one of these Services stands behind."""
    hooks = []
    for kind in HOOK_KINDS if services else ():
        with suppress(Forbidden):
            hooks += [Saved(kind, hook) for hook in seen.list(kind) if backends_of(kind, hook) & services]
    return hooks


def wait_for_answers(context: Context, objects: ObjectSet) -> None:
    """Wait until the API server gets an answer from each webhook, conversion webhook and APIService of the set."""
    waiting = {ref: "" for ref, item in objects.items.items() if any(client_configs(ref.kind, item.manifest))}
    if not waiting:
        return
    time.sleep(_SECONDS_TO_LOAD)

    def look() -> bool:
        caller = _Caller(context)
        for ref in list(waiting):
            waiting[ref] = caller.silence(ref)
            if not waiting[ref]:
                del waiting[ref]
        return not waiting

    context.wait(lambda: "an answer from " + listed(f"{ref} ({why})" for ref, why in waiting.items()), look)


class _Caller:
    """Has the API server call each backend, by reads and dry runs."""

    def __init__(self, context: Context) -> None:
        self._client, self._view = context.client, View(context.client)

    def silence(self, ref: Ref) -> str:
        """Say why the object's backend does not answer. It is empty if it does, or if that can stop no request."""
        obj = self._view.get(ref)
        if obj is None:
            return ""
        if ref.kind == API_SERVICE:
            return self._failure_of(f"/apis/{api_version_served_by(obj)}")
        if ref.kind == CRD:
            # Whichever version is stored, one of these needs a conversion.
            return next(filter(None, (self._failure_of(kind.path()) for kind in kinds_defined_by(obj))), "")
        webhooks = filter(fails_closed, obj.get("webhooks") or ())
        return next(filter(None, map(self._silence_of_webhook, webhooks)), "")

    def _failure_of(self, path: str) -> str:
        try:
            self._client.transport.request("GET", path, query={"limit": "1"}, retry=False)
        except ServerError as error:
            return str(error)
        except Forbidden:
            pass
        return ""

    def _silence_of_webhook(self, webhook: Obj) -> str:
        name, config = webhook["name"], webhook["clientConfig"]
        matched = list(self._matched_types(webhook))[:_MOST_TYPES]
        if not matched:
            return ""
        if config.get("service") and not has_ca(config):
            return f"its webhook {name} has no caBundle, so the API server cannot trust it"
        for kind, operations in matched:
            try:
                if self._dry_run(webhook, kind, operations):
                    return ""
            except AlreadyExists:
                return ""  # The name is checked after admission.
            except (Unreachable, Unauthorized):
                raise
            except KubeError as error:
                if f'failed calling webhook "{name}"' in str(error):
                    return str(error)
                if f'admission webhook "{name}" denied' in str(error):
                    return ""
        # No request has got as far as this webhook, so only its Service can tell.
        backend = Blockers(self._client).backend(config)
        return f"for its webhook {name}, {backend.detail}" if backend.is_dead else ""

    def _matched_types(self, webhook: Obj) -> Iterator[tuple[Kind, set[str]]]:
        """Yield the served types that its rules name, with their operations. Those come first that need no example."""
        for kind in sorted(self._view.discovery.kinds, key=lambda each: each.resource not in _SPECS):
            operations: set[str] = set()
            for rule in webhook.get("rules") or ():
                resources = {name.removesuffix("/*") for name in rule["resources"]}
                if {"*", kind.group} & set(rule["apiGroups"]) and {"*", kind.plural} & resources:
                    operations.update(rule["operations"])
            if operations:
                yield kind, operations

    def _dry_run(self, webhook: Obj, kind: Kind, operations: set[str]) -> bool:
        """Send a dry run that the webhook matches. Return False if there is nothing to make one of."""
        namespace = self._namespace_for(webhook) if kind.namespaced else ""
        if namespace is None:
            return False
        creates = bool(operations & {"CREATE", "*"})
        example = None if creates and kind.resource in _SPECS else self._example(kind, namespace)
        label = partial(_give_labels, Selector.of(webhook.get("objectSelector")))
        if creates:
            manifest: Obj = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": _PROBE}}
            if example:
                manifest = as_manifest(example)
            elif kind.resource in _SPECS:
                manifest["spec"] = _SPECS[kind.resource]
            if namespace and not namespace_of(manifest):
                manifest["metadata"]["namespace"] = namespace
            label(manifest)
            self._client.create(kind, manifest, dry_run=True)
            return True
        if example and "UPDATE" in operations:
            self._client.edit(kind, example, label, dry_run=True)
            return True
        return False

    def _namespace_for(self, webhook: Obj) -> str | None:
        """Return a namespace that the webhook selects. That of its own Service is best, since that is in the set."""
        selector, own = Selector.of(webhook.get("namespaceSelector")), dig(webhook, "clientConfig", "service")
        selected = (each for each in self._view.list(NAMESPACE) if selector.matches(labels_of(each)))
        names = [name_of(each) for each in selected if not is_terminating(each)]
        return min(names, key=lambda name: name != dig(own, "namespace"), default=None)

    def _example(self, kind: Kind, namespace: str) -> Obj | None:
        """Return any object of this type. A Secret is never taken, since a refusal could quote it."""
        if kind == SECRET:
            return None
        items = self._client.transport.request("GET", kind.path(namespace), query={"limit": "1"}).get("items")
        return {**items[0], "apiVersion": kind.api_version, "kind": kind.name} if items else None


def _give_labels(selector: Selector, obj: Obj) -> None:
    """Give the object the labels that the selector asks for, and one that makes an update a change."""
    labels = obj["metadata"]["labels"] = {**labels_of(obj), _PROBE: "true"}
    for key, operator, values in selector.requirements:
        if operator in ("In", "Exists"):
            labels[key] = values[0] if values else "true"
        else:
            labels.pop(key, None)
