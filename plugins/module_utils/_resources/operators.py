"""What RBAC tells of the controller of a kind: whether it runs, and where it may delete PVCs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import TypeAlias

from .._kube.errors import Forbidden
from .._kube.kinds import NAMESPACE, POD, PVC, STATEFUL_SET, Kind
from .._kube.objects import Obj, Ref, condition_holds, dig, finalizers_of, is_terminating, name_of, namespace_of
from .._kube.view import View
from .addresses import may_have_address

# A ServiceAccount's namespace and name.
Account: TypeAlias = tuple[str, str]

_RBAC = "rbac.authorization.k8s.io/v1"
_CLUSTER_WIDE = (
    Kind(_RBAC, "ClusterRole", "clusterroles", False),
    Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings", False),
)
_NAMESPACED = (Kind(_RBAC, "Role", "roles", True), Kind(_RBAC, "RoleBinding", "rolebindings", True))
_WRITES = {"update", "patch", "*"}
_DELETES = {"delete", "deletecollection", "*"}
# A managed cluster runs the controllers of these finalizers on machines that it does not show.
_OF_THE_CLOUD = re.compile(
    r"service\.kubernetes\.io/load-balancer-cleanup|networking\.gke\.io|gke\.networking\.io|eks\.amazonaws\.com"
)


def has_live_controller(seen: View, ref: Ref, obj: Obj) -> bool:
    """Tell whether a Ready pod may write to the object's kind, or for a custom resource to its API group.

    A pod that may write to everything counts only in the object's namespace. Where a load balancer is at stake it
    counts anywhere, and so does a controller that cannot be seen.
    """
    if any(_OF_THE_CLOUD.search(name) for name in finalizers_of(obj)):
        return True
    is_costly = may_have_address(ref.kind, obj)
    try:
        rbac = _read_rbac(seen, ref.namespace)
        accounts = accounts_with_access(rbac, {ref.kind.group}, "" if ref.kind.is_custom else ref.kind.plural)
        for account in accounts_with_access(rbac, {"*"}):
            if is_costly or account[0] == ref.namespace:
                accounts.add(account)
        return _has_ready_pod(seen, accounts)
    except Forbidden:
        return is_costly


def where_operator_deletes(seen: View, kind: Kind) -> set[str] | None:
    """Return the namespaces whose PVCs the operator of a kind may delete, with the empty name for all of them.

    Returns None if RBAC shows no operator: it is gone, may do everything, or runs outside the cluster.
    """
    try:
        cluster_wide = [obj for each in _CLUSTER_WIDE for obj in seen.list(each)]
        operators = accounts_with_access(cluster_wide, {kind.group})
        if not operators:
            return None
        rbac = _read_rbac(seen, "")
    except Forbidden:
        return None
    roles = {name_of(role) for role in rbac if any(map(_deletes_pvcs, role.get("rules") or []))}
    found = set()
    for binding in rbac:
        if dig(binding, "roleRef", "name") in roles and not operators.isdisjoint(_accounts_of(binding)):
            found.add(namespace_of(binding))
    return found


def accounts_with_access(rbac: Collection[Obj], groups: set[str], plural: str = "") -> set[Account]:
    """Return the accounts that these roles and bindings let write to one of the API groups, or to that type in it."""
    roles = {"cluster-admin"} if "*" in groups else set()
    for role in rbac:
        if any(_writes(rule, groups, plural) for rule in role.get("rules") or []):
            roles.add(name_of(role))
    bindings = [binding for binding in rbac if dig(binding, "roleRef", "name") in roles]
    return {account for binding in bindings for account in _accounts_of(binding)}


def _read_rbac(seen: View, namespace: str) -> list[Obj]:
    found = [obj for kind in _CLUSTER_WIDE for obj in seen.list(kind)]
    return found + [obj for kind in _NAMESPACED for obj in seen.list(kind, namespace)]


def _has_ready_pod(seen: View, accounts: set[Account]) -> bool:
    for namespace in sorted({namespace for namespace, _ in accounts}):
        for pod in seen.list(POD, namespace):
            is_ready = condition_holds(pod, "Ready") and not is_terminating(pod)
            if is_ready and (namespace, pod["spec"].get("serviceAccountName")) in accounts:
                return True
    return False


def _accounts_of(binding: Obj) -> Iterator[Account]:
    for subject in binding.get("subjects") or []:
        if dig(subject, "kind") == "ServiceAccount":
            yield dig(subject, "namespace") or namespace_of(binding), dig(subject, "name")


def _writes(rule: Obj, groups: set[str], plural: str) -> bool:
    if plural and not _has_any(rule, "resources", {plural, f"{plural}/finalizers", "*"}):
        return False
    return _has_any(rule, "apiGroups", groups) and _has_any(rule, "verbs", _WRITES)


def _deletes_pvcs(rule: Obj) -> bool:
    """Tell whether the rule allows deleting PVCs, or what takes them along."""
    if not _has_any(rule, "verbs", _DELETES):
        return False
    return any(
        _has_any(rule, "apiGroups", {kind.group, "*"}) and _has_any(rule, "resources", {kind.plural, "*"})
        for kind in (PVC, STATEFUL_SET, NAMESPACE)
    )


def _has_any(rule: Obj, key: str, wanted: set[str]) -> bool:
    return not wanted.isdisjoint(dig(rule, key) or ())
