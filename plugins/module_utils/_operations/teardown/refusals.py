"""Reasons not to delete an object of a teardown."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from ..._command import Command
from ..._engine.report import Refusal
from ..._engine.run import Observation
from ..._kube.kinds import CRD, NAMESPACE, POD, PVC
from ..._kube.objects import Ref, is_terminating, owners_of
from ..._kube.view import View
from ..._resources.volumes.copies import REBIND
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_finished, is_scheduled, kind_of_owner, named_claims
from ..._text import listed
from ..unstick.policy import Policy
from .bundle import Bundle
from .inventory import Inventory, Live

_SYSTEM = re.compile(r"default|kube-(system|public|node-lease)|openshift(-.*)?|gke-managed-.*")
_RBAC = "rbac.authorization.k8s.io"


def is_system(namespace: str, journal_namespace: str) -> bool:
    return namespace == journal_namespace or bool(_SYSTEM.fullmatch(namespace))


def system_refusals(bundle: Bundle, journal_namespace: str, force: bool) -> Iterator[Refusal]:
    for ref, item in bundle.items.items():
        # Installs commonly bind a role in kube-system, and `default` is where manifests without a namespace go.
        is_allowed = force or ref.kind.group == _RBAC or ref.namespace == "default"
        if ref.kind == NAMESPACE and is_system(ref.name, journal_namespace):
            yield Refusal(ref, "It is a system namespace, which is never deleted.", f"Take it out of {item.origin}.")
        elif is_system(ref.namespace, journal_namespace) and not is_allowed:
            yield Refusal(ref, "It is in a system namespace.", "If it is yours to delete: lifeboat_force=true")


def foreign_workloads(inventory: Inventory, keep_data: bool) -> Iterator[Refusal]:
    """A namespace that is named without manifests is meant with all that it holds; otherwise it may be shared."""
    foreign = defaultdict(list)
    doomed = {live.ref.name for live in inventory.objects.values() if live.ref.kind == NAMESPACE and not _going(live)}
    for uid, live in inventory.selected.items():
        matters = live.ref.kind in WORKLOAD_KINDS or (live.ref.kind == PVC and not keep_data)
        if not matters or uid in inventory.declared or _going(live):
            continue
        # What a workload made is told of through that workload, or is on its way out if that is gone.
        if live.ref.namespace in doomed and not any(map(kind_of_owner, owners_of(live.obj))):
            foreign[live.ref.namespace].append(f"{live.ref.kind.name} {live.ref.name}")
    has_manifests = len(inventory.bundle.items) > len(inventory.bundle.named_namespaces)
    for namespace in sorted(foreign.keys() - (set() if has_manifests else set(inventory.bundle.named_namespaces))):
        yield Refusal(
            Ref(NAMESPACE, "", namespace),
            f"It holds what is not in the manifests: {listed(foreign[namespace])}.",
            "Take the Namespace out of the manifests, or have them deleted with it: lifeboat_force=true",
        )


def resources_outside(inventory: Inventory) -> Iterator[Refusal]:
    outside = defaultdict(list)
    ending = {live.ref.name for live in inventory.objects.values() if live.ref.kind == CRD and _going(live)}
    for uid, live in inventory.objects.items():
        if live.ref.kind.resource in inventory.bundle.crds - ending and uid not in inventory.selected:
            outside[live.ref.kind.resource].append(live.ref.full_name)
    for crd, names in outside.items():
        yield Refusal(
            Ref(CRD, "", crd),
            f"Deleting it would delete resources outside the selection: {listed(names)}.",
            "Leave the CRD out, or delete those first, or add them to lifeboat_manifests.",
        )


def claims_in_use(inventory: Inventory) -> Iterator[Refusal]:
    claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC}
    for uid, live in inventory.objects.items():
        if live.ref.kind != POD or uid in inventory.selected or is_terminating(live.obj) or not is_scheduled(live.obj):
            continue
        for claim in sorted(named_claims(POD, live.obj)):
            if (ref := Ref(PVC, live.ref.namespace, claim)) in claims:
                detail = f"Pod {live.ref.name}, which is outside the selection, holds it, so its deletion would hang."
                yield Refusal(ref, detail, "Delete that pod's workload, or add it to lifeboat_manifests.")


def stranded_hooks(seen: View, inventory: Inventory) -> list[Live]:
    """Webhooks and APIServices outside the selection, all of whose Services are inside it."""
    doomed, stranded = {live.ref for live in inventory.selected.values()}, []
    for kind in HOOK_KINDS if doomed else ():
        for hook in seen.list(kind):
            live, backends = Live(Ref.of(kind, hook), hook), backends_of(kind, hook)
            inside = [ref in doomed or ref.namespace in inventory.bundle.namespaces for ref in backends]
            if inside and all(inside) and live.ref.uid not in inventory.selected:
                stranded.append(live)
    return stranded


def repairs_under_way(seen: Observation, inventory: Inventory) -> Iterator[Refusal]:
    """Their volumes may exist only in the journal, where a teardown could neither keep nor erase them."""
    claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC}
    for entry in seen.unfinished.entries(REBIND, "open"):
        for claim in claims.intersection(entry.subjects):
            yield Refusal(claim, "A repair of it is unfinished.", Command("recover", claims=claim.full_name))


def refusals(seen: Observation, inventory: Inventory, stranded: list[Live], policy: Policy) -> Iterator[Refusal]:
    yield from repairs_under_way(seen, inventory)
    if not policy.force:
        yield from foreign_workloads(inventory, policy.keep_data)
    yield from resources_outside(inventory)
    yield from claims_in_use(inventory)
    for live in () if policy.fix_cluster_blockers else stranded:
        yield Refusal(
            live.ref,
            "It is outside the selection but its Service is inside, and without that it would block the cluster.",
            "Add it to lifeboat_manifests, or have it saved and deleted: lifeboat_fix_cluster_blockers=true",
        )


def _going(live: Live) -> bool:
    return is_terminating(live.obj) or (live.ref.kind == POD and is_finished(live.obj))
