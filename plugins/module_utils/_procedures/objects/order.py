"""The stages in which objects are created, and which objects others depend on, as far as manifests tell."""

from __future__ import annotations

from ..._kube.kinds import SERVICE
from ..._kube.objects import Ref, dig, labels_of
from ..._resources.operators import accounts_with_access
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, pod_spec_path
from .bundle import Bundle

NAMESPACES = "Namespaces"
CRDS = "CRDs"
SUPPORT = "Accounts, configuration and Services"
VOLUMES = "Volumes"
CLAIMS = "Claims"
FOREIGN_RESOURCES = "Resources of installed operators"
OPERATORS = "Operators"
HOOKS = "Webhooks and APIServices"
WORKLOADS = "Workloads"
RESOURCES = "Custom resources"
STAGES = (NAMESPACES, CRDS, SUPPORT, VOLUMES, CLAIMS, FOREIGN_RESOURCES, OPERATORS, HOOKS, WORKLOADS, RESOURCES)


def operators_in(bundle: Bundle) -> set[Ref]:
    """The workloads that may handle the set's own resource types, or that answer its webhooks and APIServices."""
    rbac = [item.manifest for item in bundle.items.values() if item.ref.kind.group == "rbac.authorization.k8s.io"]
    groups = {name.partition(".")[2] for name in bundle.crds}
    accounts = accounts_with_access(rbac, groups | {"*"}) if groups else set()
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
