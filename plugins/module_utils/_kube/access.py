"""Ask the API server what we may do, before a plan depends on it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .client import Client
from .kinds import Kind

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


@dataclass(frozen=True)
class Permission:
    verb: str
    kind: Kind
    namespace: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        resource = f"{self.kind.resource}/{self.subresource}" if self.subresource else self.kind.resource
        return f"{self.verb} {resource}" + (f" in {self.namespace}" if self.namespace else "")


def may(verbs: str, kind: Kind, namespace: str = "", subresource: str = "") -> tuple[Permission, ...]:
    """The permissions for some verbs, given as words: may("get patch", PV)."""
    return tuple(Permission(verb, kind, namespace, subresource) for verb in verbs.split())


class Access:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[Permission, bool] = {}

    def allows(self, permission: Permission) -> bool:
        # One cluster-wide yes answers for every namespace.
        return self._review(replace(permission, namespace="")) or self._review(permission)

    def _review(self, permission: Permission) -> bool:
        if permission not in self._known:
            attributes = {
                "verb": permission.verb,
                "group": permission.kind.group,
                "resource": permission.kind.plural,
                "subresource": permission.subresource,
                "namespace": permission.namespace,
            }
            reply = self._client.transport.request(
                "POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}}, guarded=False
            )
            self._known[permission] = bool(reply["status"]["allowed"])
        return self._known[permission]
