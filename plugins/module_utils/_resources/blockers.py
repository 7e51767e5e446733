"""Dead APIServices and webhooks, which hold up deletions in the whole cluster, and what became of their backends."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from .._command import Command, NextStep
from .._engine.report import Finding
from .._kube.client import Client
from .._kube.discovery import Discovery
from .._kube.errors import Forbidden
from .._kube.kinds import API_SERVICE, CRD, MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS, Kind
from .._kube.objects import Obj, Ref, condition_of, dig, name_of
from .contents import Item
from .webhooks import Backend, examine

WEBHOOK_KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
_FAILED_CALL = re.compile(r'failed calling (?:admission )?webhook "([^"]+)"')
_FAILED_CONVERSION = re.compile(r"conversion webhook for ([^/\s]+)/\S+, Kind=(\w+?)(?:List)? ")
_METRICS_GROUPS = ("metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io")


@dataclass(frozen=True, eq=False)
class Blocker:
    """An APIService, one webhook of a configuration, or a CRD's conversion webhook."""

    ref: Ref
    obj: Obj
    backend: Backend
    webhook: str = ""

    @property
    def is_gone(self) -> bool:
        return self.backend.state == "gone"

    @property
    def holds_nothing(self) -> bool:
        """For an APIService: whether its group may count as empty although it cannot be listed."""
        return self.is_gone or self.ref.name.partition(".")[2] in _METRICS_GROUPS

    @property
    def remedy(self) -> NextStep:
        if self.is_gone and self.ref.kind != CRD:
            return Command("unstick", fix_cluster_blockers=True)
        if service := self.backend.service:
            look = ["kubectl", "-n", service.namespace, "get", "services,endpointslices,pods"]
        else:
            look = ["kubectl", "describe", self.ref.kind.resource, self.ref.name]
        return f"Get its server running again. This helps to see why it is down: `{shlex.join(look)}`"

    def __str__(self) -> str:
        if self.ref.kind == API_SERVICE:
            return f"{self.ref} is unavailable: {self.backend.detail}"
        what = f"webhook {self.webhook}" if self.webhook else "conversion webhook"
        return f"The {what} of {self.ref} does not answer: {self.backend.detail}"

    def finding(self, command: NextStep = "") -> Finding:
        code = "apiservice_unavailable" if self.ref.kind == API_SERVICE else "webhook_dead"
        return Finding(code, "error", self.ref, f"{self}.", command or self.remedy, {"backend": self.backend.state})


def is_webhook_failure(message: str) -> bool:
    return bool(_FAILED_CALL.search(message))


def fails_closed(webhook: Obj) -> bool:
    return bool(webhook.get("failurePolicy", "Fail") == "Fail")


class Blockers:
    """Reads each thing once. What it was not allowed to read is in `unseen`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._backends: dict[Ref, Backend] = {}
        self._conversions: dict[tuple[str, str], list[Blocker]] = {}
        self.unseen: list[str] = []

    def api_services(self, discovery: Discovery) -> list[Blocker]:
        """Discovery and the Available condition each lag, so either one's word is enough."""
        stale = {".".join(reversed(version.split("/"))): cause for version, cause in discovery.unavailable.items()}
        found = []
        registered = self._list(API_SERVICE)
        for obj in registered:
            cause = stale.pop(name_of(obj), "")
            available = condition_of(obj, "Available")
            if cause or (dig(obj, "spec", "service") and dig(available, "status") != "True"):
                backend = self.backend(obj["spec"])
                if backend.state == "up":
                    said = dig(available, "message") if dig(available, "status") == "False" else cause
                    backend = Backend("up", f"{backend.detail} ({said})", backend.service)
                found.append(Blocker(Ref.of(API_SERVICE, obj), obj, backend))
        if registered:
            return found  # Discovery may still name one that was just removed.
        return [Blocker(Ref(API_SERVICE, "", name), {}, Backend("unknown", why)) for name, why in stale.items()]

    def dead_webhooks(self) -> list[Blocker]:
        """Those that reject every request that they match, since nothing is there to answer."""
        blockers = (self._webhook(item, hook) for item, hook in self._webhooks if fails_closed(hook))
        return [blocker for blocker in blockers if blocker.backend.is_dead]

    def behind(self, message: str) -> list[Blocker]:
        """The webhooks that an error of the API server blames."""
        found = []
        for name in dict.fromkeys(_FAILED_CALL.findall(message)):
            named = [(item, hook) for item, hook in self._webhooks if hook["name"] == name]
            # A name is unique only within its configuration.
            called = [(item, hook) for item, hook in named if _address(hook["clientConfig"]) in message]
            found += [self._webhook(item, hook) for item, hook in called or named]
        for group, kind in dict.fromkeys(_FAILED_CONVERSION.findall(message)):
            found += self._conversion(group, kind)
        return found

    def backend(self, config: Obj) -> Backend:
        """`config` has a `service` or a `url`."""
        if not config.get("service"):
            return Backend("unknown", "its backend is not a Service of this cluster, so it may merely be unreachable")
        ref = Ref(SERVICE, config["service"]["namespace"], config["service"]["name"])
        if ref not in self._backends:
            try:
                self._backends[ref] = examine(self._client, ref)
            except Forbidden as error:
                self.unseen.append(f"Whether {ref} is running is unknown. {error}")
                self._backends[ref] = Backend("unknown", f"its {ref} may not be read", ref)
        return self._backends[ref]

    def _webhook(self, configuration: Item, hook: Obj) -> Blocker:
        return Blocker(configuration.ref, configuration.obj, self.backend(hook["clientConfig"]), hook["name"])

    def _conversion(self, group: str, kind: str) -> list[Blocker]:
        if (group, kind) not in self._conversions:
            names = (name_of(crd) for crd in self._crds if name_of(crd).partition(".")[2] == group)
            crds = filter(None, (self._client.get(Ref(CRD, "", name)) for name in names))
            self._conversions[group, kind] = [
                Blocker(
                    Ref.of(CRD, crd), crd, self.backend(dig(crd, "spec", "conversion", "webhook", "clientConfig") or {})
                )
                for crd in crds
                if crd["spec"]["names"]["kind"] in (kind, f"{kind}List")
            ]
        return self._conversions[group, kind]

    @cached_property
    def _crds(self) -> list[Obj]:
        return self._list(CRD, metadata_only=True)

    @cached_property
    def _webhooks(self) -> list[tuple[Item, Obj]]:
        configurations = (Item.of(kind, obj) for kind in WEBHOOK_KINDS for obj in self._list(kind))
        return [(item, hook) for item in configurations for hook in item.obj.get("webhooks") or []]

    def _list(self, kind: Kind, metadata_only: bool = False) -> list[Obj]:
        try:
            return self._client.list(kind, metadata_only=metadata_only)
        except Forbidden as error:
            self.unseen.append(f"{kind.resource} were not checked. {error}")
            return []


def _address(config: Obj) -> str:
    service = config.get("service")
    return f"//{service['name']}.{service['namespace']}.svc" if service else str(config["url"])
