"""Which objects others depend on, as far as manifests tell."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._kube.kinds import SERVICE, Kind
from ..._kube.objects import Obj, Ref, dig, labels_of, name_of, namespace_of
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, named_claims, pod_spec_path
from .bundle import Bundle

_STORAGE_IMAGE = re.compile(r"(provisioner|csi-attacher|csi-node-driver-registrar)[^/]*$")


def serves_storage(kind: Kind, workload: Obj) -> bool:
    """A CSI driver or a provisioner, which must outlast the volumes that it detaches and erases."""
    if named_claims(kind, workload) or dig(workload, "spec", "volumeClaimTemplates"):
        return False  # Its own claim could not go before it.
    containers = dig(workload, *pod_spec_path(kind), "containers") or []
    return any(_STORAGE_IMAGE.search(container.get("image", "")) for container in containers)


def operators_in(bundle: Bundle) -> set[Ref]:
    """The workloads that may handle the set's own resource types, or that answer its webhooks and APIServices."""
    accounts = _accounts_with_access(bundle, {name.partition(".")[2] for name in bundle.crds})
    backends = {ref for hook in bundle.of_kind(*HOOK_KINDS) for ref in backends_of(hook.ref.kind, hook.manifest)}
    services = [item for item in bundle.of_kind(SERVICE) if item.ref in backends]
    found = set()
    for item in bundle.of_kind(*WORKLOAD_KINDS):
        path = pod_spec_path(item.ref.kind)
        pod = dig(item.manifest, *path[:-1])
        account = (item.ref.namespace, dig(pod, "spec", "serviceAccountName") or "default")
        selectors = (dig(s.manifest, "spec", "selector") for s in services if s.ref.namespace == item.ref.namespace)
        answers = any(selector and selector.items() <= labels_of(pod).items() for selector in selectors)
        if account in accounts or answers:
            found.add(item.ref)
    return found


def _accounts_with_access(bundle: Bundle, groups: set[str]) -> set[tuple[str, str]]:
    rbac = [item.manifest for item in bundle.items.values() if item.ref.kind.group == "rbac.authorization.k8s.io"]
    roles = {name_of(role) for role in rbac if groups and _grants(role.get("rules") or [], groups | {"*"})}
    roles |= {"cluster-admin"} if groups else set()
    return {
        (dig(subject, "namespace") or namespace_of(binding), dig(subject, "name"))
        for binding in rbac
        if dig(binding, "roleRef", "name") in roles
        for subject in binding.get("subjects") or []
    }


def _grants(rules: Iterable[Obj], groups: set[str]) -> bool:
    return any(group in groups for rule in rules for group in dig(rule, "apiGroups") or [])
