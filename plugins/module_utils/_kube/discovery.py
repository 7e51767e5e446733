"""Every resource type that the server has, and every API group that would not say."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .client import Client
from .errors import Forbidden, NotFound, ServerError
from .kinds import Kind
from .objects import Obj, dig, name_of

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_ACCEPT = ",".join([_AGGREGATED.format("v2"), _AGGREGATED.format("v2beta1"), "application/json"])
_WIDTH = 16


@dataclass
class Discovery:
    # Every served version of every type, a group's preferred version first.
    verbs: dict[Kind, frozenset[str]] = field(default_factory=dict)
    # The cause, by group/version. What these hold is unknown, not empty.
    unavailable: dict[str, str] = field(default_factory=dict)

    @property
    def kinds(self) -> list[Kind]:
        """Each type once, in its preferred version."""
        by_resource: dict[str, Kind] = {}
        for kind in self.verbs:
            by_resource.setdefault(kind.resource, kind)
        return list(by_resource.values())

    def find(self, api_version: str, name: str) -> Kind | None:
        return next((kind for kind in self.verbs if (kind.api_version, kind.name) == (api_version, name)), None)

    def holding_content(self, namespaced: bool = True) -> list[Kind]:
        """The types whose objects are stored, as against reviews and metrics."""
        return [kind for kind in self.kinds if kind.namespaced == namespaced and {"list", "delete"} <= self.verbs[kind]]


def discover(client: Client) -> Discovery:
    """Two requests on Kubernetes 1.27 and later; one more for each group version before that."""
    found = Discovery()
    for root in ("/api", "/apis"):
        reply = client.transport.request("GET", root, headers={"Accept": _ACCEPT})
        if reply.get("kind") == "APIGroupDiscoveryList":
            _read_aggregated(reply, found)
        else:
            _ask_each(client, reply.get("versions") or _group_versions(reply), found)
    return found


def _read_aggregated(reply: Obj, found: Discovery) -> None:
    for group in reply["items"] or []:
        for version in group.get("versions") or []:
            api_version = f"{name_of(group)}/{version['version']}".lstrip("/")
            if version.get("freshness") == "Stale":
                found.unavailable[api_version] = "the API server cannot get its list of resources"
                continue
            for resource in version.get("resources") or []:
                if name := dig(resource, "responseKind", "kind"):
                    kind = Kind(api_version, name, resource["resource"], resource["scope"] == "Namespaced")
                    found.verbs[kind] = frozenset(resource.get("verbs") or ())


def _group_versions(reply: Obj) -> list[str]:
    versions = (version for group in reply["groups"] for version in (group["preferredVersion"], *group["versions"]))
    return list(dict.fromkeys(version["groupVersion"] for version in versions))


def _ask_each(client: Client, api_versions: Iterable[str], found: Discovery) -> None:
    def ask(api_version: str) -> tuple[str, list[Obj]]:
        path = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        try:
            return api_version, client.transport.request("GET", path).get("resources") or []
        except NotFound:
            return api_version, []  # Removed since the list of groups was read.
        except (ServerError, Forbidden) as error:
            found.unavailable[api_version] = str(error)
            return api_version, []

    with ThreadPoolExecutor(_WIDTH) as pool:
        for api_version, resources in pool.map(ask, api_versions):
            for resource in resources:
                if "/" not in resource["name"]:
                    kind = Kind(api_version, resource["kind"], resource["name"], resource["namespaced"])
                    found.verbs[kind] = frozenset(resource.get("verbs") or ())
