"""Objects that stand for a load balancer, and the addresses at which that answers."""

from __future__ import annotations

import re

from .._kube.kinds import Kind
from .._kube.objects import Obj, dig, finalizers_of

LOAD_BALANCER_FINALIZER = r"load-?balancer|elbv2\.k8s\.aws|(ingress|service|gateway)\.k8s\.aws|networking\.gke\.io"
_KINDS = ("Service", "Ingress", "Gateway", "Route")


def has_address(kind: Kind) -> bool:
    return kind.name in _KINDS


def may_have_address(kind: Kind, obj: Obj) -> bool:
    """Tell by its metadata alone whether a controller may have to remove a load balancer for this object."""
    finalizers = finalizers_of(obj)
    if has_address(kind):
        return bool(finalizers)
    return any(re.search(LOAD_BALANCER_FINALIZER, name) for name in finalizers)


def addresses_of(obj: Obj) -> list[str]:
    """Return the host names and IP addresses in its status."""
    found = []
    for entry in _entries(obj, "loadBalancer", "ingress"):  # Service and Ingress
        found += [entry.get("hostname"), entry.get("ip")]
    for entry in _entries(obj, "addresses"):  # Gateway
        found.append(entry.get("value"))
    for entry in _entries(obj, "ingress"):  # OpenShift's Route
        found.append(entry.get("host"))
    return list(dict.fromkeys(address for address in found if isinstance(address, str) and address))


def _entries(obj: Obj, *path: str) -> list[Obj]:
    entries = dig(obj, "status", *path)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
