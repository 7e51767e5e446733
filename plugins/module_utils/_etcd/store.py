"""One cluster's objects in etcd, and the proofs that they are the ones its API server serves."""

from __future__ import annotations

from .._kube.kinds import NAMESPACE
from .._kube.objects import Obj, Ref, uid_of
from .errors import WrongCluster, WrongPrefix
from .gateway import Gateway, Stored
from .value import is_encrypted

KUBE_SYSTEM = Ref(NAMESPACE, "", "kube-system")
_USUAL_PREFIXES = ("/registry", "/kubernetes.io")
_RIGHT_ENDPOINT = "Set lifeboat_etcd_endpoint to the value of this cluster's --etcd-servers."


class Store:
    def __init__(self, gateway: Gateway, prefix: str) -> None:
        self.gateway = gateway
        self.prefix = "/" + prefix.strip().strip("/")
        self._where = f"etcd at {gateway.endpoint}"

    def key(self, ref: Ref) -> str:
        """Right for the core kinds used here; a few others are stored under historical names."""
        return f"{self.prefix.rstrip('/')}/{ref.kind.plural}/{ref.full_name}"

    def confirm_cluster(self, kube_system: Obj, revision: int) -> None:
        """`kube_system` is that namespace, and `revision` any resourceVersion, as the API server has served them."""
        stored = self.gateway.get(self.key(KUBE_SYSTEM))
        if stored is None:
            raise self._wrong_prefix(kube_system)
        if not _is_same(stored, kube_system):
            raise WrongCluster(
                f"{self._where} belongs to another cluster: its kube-system namespace is not the one with uid "
                f"{uid_of(kube_system)}. {_RIGHT_ENDPOINT}"
            )
        if self.gateway.revision() < revision:
            raise self._only_a_copy()

    def confirm_live(self, just_written: Ref) -> None:
        """A cluster restored from this one's backup has the same uids, but not what was written a moment ago."""
        if self.gateway.get(self.key(just_written)) is None:
            raise self._only_a_copy()

    def _only_a_copy(self) -> WrongCluster:
        return WrongCluster(
            f"{self._where} holds a copy of this cluster's data, without the API server's latest writes. "
            f"{_RIGHT_ENDPOINT}"
        )

    def _wrong_prefix(self, kube_system: Obj) -> WrongPrefix:
        remedy = "Set lifeboat_etcd_prefix to the API server's --etcd-prefix, and check lifeboat_etcd_endpoint."
        for prefix in _USUAL_PREFIXES:
            stored = self.gateway.get(Store(self.gateway, prefix).key(KUBE_SYSTEM))
            if stored and _is_same(stored, kube_system):
                remedy = f"This cluster's keys are under {prefix}: set lifeboat_etcd_prefix={prefix}."
        return WrongPrefix(f"{self._where} has no cluster under the prefix {self.prefix}. {remedy}")


def _is_same(stored: Stored, obj: Obj) -> bool:
    if is_encrypted(stored.value):
        return str(stored.revision) == str(obj["metadata"]["resourceVersion"])
    # Searching the bytes also works where objects are stored as JSON, which is then refused with its own message.
    return uid_of(obj).encode() in stored.value
