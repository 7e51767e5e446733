"""One cluster's objects in etcd, opened only after proving that they are the ones its API server serves."""

from __future__ import annotations

from typing import Any

from .errors import WrongCluster, WrongPrefix
from .gateway import Entry, Gateway
from .value import is_encrypted

DEFAULT_PREFIX = "/registry"
_USUAL_PREFIXES = (DEFAULT_PREFIX, "/kubernetes.io")
_FOLDERS = {
    "Namespace": "namespaces",
    "PersistentVolume": "persistentvolumes",
    "PersistentVolumeClaim": "persistentvolumeclaims",
}
_RIGHT_ENDPOINT = "Set lifeboat_etcd_endpoint to the value of this cluster's --etcd-servers."

Json = dict[str, Any]


class Store:
    def __init__(self, gateway: Gateway, prefix: str) -> None:
        self.gateway = gateway
        self.prefix = "/" + prefix.strip().strip("/")

    def key(self, obj: Json) -> str:
        metadata = obj["metadata"]
        parts = (_FOLDERS[obj["kind"]], metadata.get("namespace"), metadata["name"])
        return "/".join((self.prefix.rstrip("/"), *filter(None, parts)))

    def confirm_cluster(self, kube_system: Json, revision: int) -> None:
        """`kube_system` is that namespace, and `revision` any resourceVersion, as the API server just served them."""
        where = f"etcd at {self.gateway.endpoint}"
        entry = self.gateway.get(self.key(kube_system))
        if entry is None:
            raise self._wrong_prefix(kube_system)
        if not _is_same(entry, kube_system):
            raise WrongCluster(f"{where} belongs to another cluster: its kube-system is not ours. {_RIGHT_ENDPOINT}")
        # A restored backup has the same uids as the live cluster, but lacks its latest writes.
        if (latest := self.gateway.revision()) < revision:
            raise WrongCluster(
                f"{where} is an old copy of this cluster's: it is at revision {latest}, and the API server at "
                f"{revision}. {_RIGHT_ENDPOINT}"
            )

    def _wrong_prefix(self, kube_system: Json) -> WrongPrefix:
        remedy = "Set lifeboat_etcd_prefix to the API server's --etcd-prefix, and check lifeboat_etcd_endpoint."
        for prefix in _USUAL_PREFIXES:
            entry = self.gateway.get(Store(self.gateway, prefix).key(kube_system))
            if entry and _is_same(entry, kube_system):
                remedy = f"This cluster's keys are under {prefix}: set lifeboat_etcd_prefix={prefix}."
        return WrongPrefix(f"etcd at {self.gateway.endpoint} has no cluster under the prefix {self.prefix}. {remedy}")


def _is_same(entry: Entry, obj: Json) -> bool:
    if is_encrypted(entry.value):
        return str(entry.mod_revision) == str(obj["metadata"]["resourceVersion"])
    # Searching the bytes also works where objects are stored as JSON, which is then refused with its own message.
    return str(obj["metadata"]["uid"]).encode() in entry.value
