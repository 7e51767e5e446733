"""Reasons not to begin a teardown. Any one of them stops all of it, since its stages depend on each other."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from ..._command import Command
from ..._engine.report import Refusal
from ..._engine.run import Observation
from ..._kube.kinds import CRD, CSI_DRIVER, NAMESPACE, POD, PV, PVC, Kind
from ..._kube.objects import Ref, dig, finalizers_of, is_terminating, name_of, owners_of
from ..._kube.view import View
from ..._resources.volumes.copies import REBIND
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_finished, is_scheduled, kind_of_owner, named_claims
from ..._text import listed
from ..unstick.policy import Policy
from .bundle import Bundle
from .inventory import Inventory, Live
from .order import serves_storage

_SYSTEM = re.compile(r"default|kube-(system|public|node-lease)|openshift(-.*)?|gke-managed-.*")
_RBAC = "rbac.authorization.k8s.io"
_SNAPSHOTS = "volumesnapshots.snapshot.storage.k8s.io"
_SNAPSHOT_CONTENT = Kind("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "volumesnapshotcontents", False)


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


def snapshots_at_stake(seen: View, inventory: Inventory) -> Iterator[Refusal]:
    """A VolumeSnapshot takes the snapshot behind it along, unless its content says Retain."""
    doomed = {live.ref.uid: live.ref for live in inventory.selected.values() if live.ref.kind.resource == _SNAPSHOTS}
    for content in seen.list(_SNAPSHOT_CONTENT) if doomed else ():
        ref = doomed.get(dig(content, "spec", "volumeSnapshotRef", "uid"))
        if ref and dig(content, "spec", "deletionPolicy") == "Delete" and not _going(inventory.objects[ref.uid]):
            patch = '{"spec":{"deletionPolicy":"Retain"}}'
            command = shlex.join(["kubectl", "patch", "volumesnapshotcontent", name_of(content), "--type=merge", "-p"])
            detail = "Deleting it would delete its snapshot. Keep that first, or let it go with lifeboat_force=true."
            yield Refusal(ref, detail, f"{command} {shlex.quote(patch)}")


def pruners(inventory: Inventory, keep_data: bool) -> Iterator[Refusal]:
    for live in inventory.selected.values():
        is_argo = any(name.startswith("resources-finalizer.argocd.argoproj.io") for name in finalizers_of(live.obj))
        is_flux = live.ref.kind.name in ("Kustomization", "HelmRelease") and "finalizers.fluxcd.io" in finalizers_of(
            live.obj
        )
        if (is_argo or is_flux) and not _going(live) and (keep_data or not live.listed):
            yield Refusal(
                live.ref,
                "Its controller would delete all that it has deployed, anywhere, claims included.",
                "Remove its finalizer to keep those, or run protect on them and then set lifeboat_force=true",
            )


def storage_in_use(seen: View, inventory: Inventory, erased: set[str]) -> Iterator[Refusal]:
    """Longhorn and its like keep each disk as a custom resource, which Retain does not protect."""
    selected = inventory.selected.values()
    if not any(inventory.is_custom(live.ref.kind) and not live.listed for live in selected):
        return
    if any(live.ref.kind in WORKLOAD_KINDS and serves_storage(live.ref.kind, live.obj) for live in selected):
        drivers = {live.ref.name for live in selected if live.ref.kind == CSI_DRIVER}
        staying = (volume for volume in seen.list(PV) if name_of(volume) not in erased and "csi" in volume["spec"])
        # Some drivers register themselves, so the selection may not say which one it runs.
        if names := [name_of(v) for v in staying if not drivers or v["spec"]["csi"]["driver"] in drivers]:
            detail = f"It holds a storage driver and custom resources that may be the disks of {listed(names)}."
            yield Refusal(inventory.bundle.ref, detail, "Move that data first, or if they are not: lifeboat_force=true")


def repairs_under_way(seen: Observation, inventory: Inventory) -> Iterator[Refusal]:
    """Their volumes may exist only in the journal, where a teardown could neither keep nor erase them."""
    claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC}
    for entry in seen.unfinished.entries(REBIND, "open"):
        for claim in claims.intersection(entry.subjects):
            yield Refusal(claim, "A repair of it is unfinished.", Command("recover", claims=claim.full_name))


def refusals(seen: Observation, inventory: Inventory, stranded: list[Live], policy: Policy) -> Iterator[Refusal]:
    if policy.keep_data and not policy.force:
        yield from snapshots_at_stake(seen, inventory)
    yield from repairs_under_way(seen, inventory)
    if not policy.force:
        yield from foreign_workloads(inventory, policy.keep_data)
        yield from pruners(inventory, policy.keep_data)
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
