"""Whether the operator of a custom resource is running, as far as its rights tell."""

from __future__ import annotations

from collections.abc import Collection

from .._kube.errors import Forbidden
from .._kube.kinds import POD, Kind
from .._kube.objects import Obj, Ref, condition_holds, dig, is_terminating, name_of, namespace_of
from .._kube.view import View

_RBAC = "rbac.authorization.k8s.io/v1"
_ROLES = (Kind(_RBAC, "ClusterRole", "clusterroles", False), Kind(_RBAC, "Role", "roles", True))
_BINDINGS = (
    Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings", False),
    Kind(_RBAC, "RoleBinding", "rolebindings", True),
)
_WRITES = {"update", "patch", "*"}


def has_live_operator(seen: View, resource: Ref) -> bool:
    """A Ready pod may write to its API group. One that may write to every group counts only in its namespace."""
    if not resource.kind.is_custom:
        return False
    try:
        rbac = [obj for kind in (*_ROLES, *_BINDINGS) for obj in seen.list(kind, resource.namespace * kind.namespaced)]
        near = {each for each in accounts_with_access(rbac, {"*"}) if each[0] == resource.namespace}
        accounts = near | accounts_with_access(rbac, {resource.kind.group})
        pods = (pod for namespace in sorted({name for name, _ in accounts}) for pod in seen.list(POD, namespace))
        ready = (pod for pod in pods if condition_holds(pod, "Ready") and not is_terminating(pod))
        return any((namespace_of(pod), pod["spec"].get("serviceAccountName")) in accounts for pod in ready)
    except Forbidden:
        return False


def accounts_with_access(rbac: Collection[Obj], groups: set[str]) -> set[tuple[str, str]]:
    """By namespace and name, the accounts that these roles and bindings let write to one of the API groups."""
    roles = {name_of(role) for role in rbac if any(_grants(rule, groups) for rule in role.get("rules") or [])}
    roles |= {"cluster-admin"} if "*" in groups else set()
    return {
        (dig(subject, "namespace") or namespace_of(binding), dig(subject, "name"))
        for binding in rbac
        if dig(binding, "roleRef", "name") in roles
        for subject in binding.get("subjects") or []
        if dig(subject, "kind") == "ServiceAccount"
    }


def _grants(rule: Obj, groups: set[str]) -> bool:
    return not (groups.isdisjoint(dig(rule, "apiGroups") or ()) or _WRITES.isdisjoint(dig(rule, "verbs") or ()))
