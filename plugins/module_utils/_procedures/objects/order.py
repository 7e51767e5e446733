"""The order in which objects are created and deleted."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol, TypeVar

from ..._kube.kinds import CRD, NAMESPACE, PV, PVC, SERVICE
from ..._kube.objects import Obj, Ref, dig, labels_of
from ..._kube.tokens import account_of
from ..._resources.operators import accounts_with_access
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, pod_spec_path
from .object_set import ObjectSet

NAMESPACES = "Namespaces"
CRDS = "CRDs"
SUPPORT = "Accounts, configuration and Services"
TOKENS = "ServiceAccount tokens"
VOLUMES = "Volumes"
CLAIMS = "Claims"
FOREIGN_RESOURCES = "Resources of installed operators"
OPERATORS = "Operators"
HOOKS = "Webhooks and APIServices"
WORKLOADS = "Workloads"
RESOURCES = "Custom resources"
DEAD_HOOKS = "Webhooks and APIServices that no longer answer"
DRIVERS = "Storage drivers"
REST = "Other objects"

# The stages of creation in their order, each with the stage in which its objects are deleted.
ORDER = {
    NAMESPACES: NAMESPACES,
    CRDS: CRDS,
    SUPPORT: REST,
    # Kubernetes deletes a token Secret whose ServiceAccount is not there.
    TOKENS: REST,
    VOLUMES: VOLUMES,
    CLAIMS: CLAIMS,
    # Their operators run already, and the set's pods may need what those make, such as a certificate.
    FOREIGN_RESOURCES: RESOURCES,
    OPERATORS: WORKLOADS,
    # After their backends, since a webhook that nothing answers would keep those from being created.
    HOOKS: HOOKS,
    WORKLOADS: WORKLOADS,
    # Last, since their operator and its webhook are in the set.
    RESOURCES: RESOURCES,
}
# Not quite the reverse: a custom resource goes while every operator runs, and a driver outlasts its volumes.
DELETION = (DEAD_HOOKS, RESOURCES, HOOKS, WORKLOADS, CLAIMS, VOLUMES, DRIVERS, REST, CRDS, NAMESPACES)

_STAGE_BY_KIND = {NAMESPACE: NAMESPACES, CRD: CRDS, PV: VOLUMES, PVC: CLAIMS} | dict.fromkeys(HOOK_KINDS, HOOKS)


class _HasRef(Protocol):
    @property
    def ref(self) -> Ref: ...


T = TypeVar("T", bound=_HasRef)


def in_stages(
    objects: Iterable[T],
    whole: ObjectSet,
    installed_crds: Collection[str] = (),
    *,
    deleting: bool = False,
    moved: Mapping[Ref, str] | None = None,
) -> dict[str, list[T]]:
    """Sort objects into the stages of their creation or deletion. Returns every stage in its order, even if empty.

    `whole` is the set that they belong to, which tells operators from other workloads. `moved` gives another stage to
    objects whose live state calls for one.
    """
    stages: dict[str, list[T]] = {title: [] for title in (DELETION if deleting else ORDER)}
    operators = operators_in(whole)
    for each in objects:
        title = _creation_stage(each.ref, whole, operators, installed_crds)
        if deleting:
            title = ORDER[title]
        if moved and each.ref in moved:
            title = moved[each.ref]
        stages[title].append(each)
    return stages


def _creation_stage(ref: Ref, whole: ObjectSet, operators: set[Ref], installed_crds: Collection[str]) -> str:
    kind = ref.kind
    if kind in WORKLOAD_KINDS:
        return OPERATORS if ref in operators else WORKLOADS
    if kind.resource in whole.crds or kind.api_version in whole.aggregated:
        return RESOURCES
    if kind.resource in installed_crds:
        return FOREIGN_RESOURCES
    if ref in whole.items and account_of(whole.items[ref].manifest):
        return TOKENS
    return _STAGE_BY_KIND.get(kind, SUPPORT)


def operators_in(objects: ObjectSet) -> set[Ref]:
    """Return the workloads that may handle the set's own types, or that answer its webhooks and APIServices."""
    accounts = set()
    if groups := {name.partition(".")[2] for name in objects.crds}:
        rbac = [item.manifest for item in objects.items.values() if item.ref.kind.group == "rbac.authorization.k8s.io"]
        accounts = accounts_with_access(rbac, groups | {"*"})
    found = backends_in(objects)
    for item in objects.of_kind(*WORKLOAD_KINDS):
        account = dig(item.manifest, *pod_spec_path(item.ref.kind), "serviceAccountName") or "default"
        if (item.ref.namespace, account) in accounts:
            found.add(item.ref)
    return found


def backends_in(objects: ObjectSet) -> set[Ref]:
    """Return the workloads that answer the set's webhooks and APIServices."""
    backends: set[Ref] = set()
    for hook in objects.of_kind(*HOOK_KINDS):
        backends |= backends_of(hook.ref.kind, hook.manifest)
    services = [item for item in objects.of_kind(SERVICE) if item.ref in backends]
    found = set()
    for item in objects.of_kind(*WORKLOAD_KINDS):
        pod = dig(item.manifest, *pod_spec_path(item.ref.kind)[:-1])
        for service in services:
            if service.ref.namespace == item.ref.namespace and _selects(service.manifest, pod):
                found.add(item.ref)
    return found


def _selects(service: Obj, pod: Obj | None) -> bool:
    selector = dig(service, "spec", "selector")
    return bool(selector) and selector.items() <= labels_of(pod).items()
