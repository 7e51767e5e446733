"""Reasons not to delete an object of a teardown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..._command import Command
from ..._engine.observation import Observation
from ..._engine.report import Refusal
from ..._kube.errors import Forbidden, Invalid, ServerError
from ..._kube.kinds import CRD, NAMESPACE, POD, PV, PVC
from ..._kube.objects import Ref, is_terminating, name_of, owners_of
from ..._kube.view import View
from ..._manifests.helm import is_hook, is_kept_by_helm
from ..._procedures.deletions.policy import Policy
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.inventory import Inventory, Live
from ..._resources.cascade.walk import IfDeleted
from ..._resources.managers.catalogue import BUILT_IN
from ..._resources.managers.description import made_for
from ..._resources.system import is_system
from ..._resources.volumes.copies import RebindEntry
from ..._resources.volumes.pairs import reserved_for
from ..._resources.webhooks import HOOK_KINDS, backends_of
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_finished, is_scheduled, kind_of_owner, named_claims
from ..._resources.workloads.users import claims_of_pod, pods_using
from ..._text import listed

_RBAC = "rbac.authorization.k8s.io"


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
    to_delete = {
        live.ref.name for live in inventory.objects.values() if live.ref.kind == NAMESPACE and not _going(live)
    }
    made = {(kind, ref.namespace, name) for ref in inventory.bundle.items for kind, name in made_for(BUILT_IN, ref)}
    for uid, live in inventory.selected.items():
        if (live.ref.kind.name, live.ref.namespace, live.ref.name) in made:
            continue
        matters = live.ref.kind in WORKLOAD_KINDS or (live.ref.kind == PVC and not keep_data)
        is_a_hooks = bool(inventory.bundle.releases) and is_hook(live.obj) and live.ref.kind != PVC
        if not matters or uid in inventory.declared or _going(live) or is_a_hooks:
            continue
        # What a workload made is told of through that workload, or is on its way out if that is gone.
        if live.ref.namespace in to_delete and not any(map(kind_of_owner, owners_of(live.obj))):
            foreign[live.ref.namespace].append(f"{live.ref.kind.name} {live.ref.name}")
    has_manifests = len(inventory.bundle.items) > len(inventory.bundle.named_namespaces)
    for namespace in sorted(foreign.keys() - (set() if has_manifests else set(inventory.bundle.named_namespaces))):
        yield Refusal(
            Ref(NAMESPACE, "", namespace),
            f"It holds what is not in the manifests: {listed(foreign[namespace])}.",
            "Take the Namespace out of the manifests, or have them deleted with it: lifeboat_force=true",
        )


def kept_by_helm(inventory: Inventory) -> set[Ref]:
    """Return the objects that `helm uninstall` would spare, but for those that cannot stay without their namespace."""
    return {ref for ref in _marked_to_keep(inventory) if ref.namespace not in inventory.bundle.namespaces}


def _marked_to_keep(inventory: Inventory) -> Iterator[Ref]:
    bundle = inventory.bundle
    for live in inventory.objects.values() if bundle.releases else ():
        item = bundle.items.get(live.ref)
        is_selected = live.listed or (live.ref.kind == PVC and live.ref.uid in inventory.selected)
        is_marked = is_kept_by_helm(live.obj) or is_kept_by_helm(item.manifest if item else None)
        is_asked_for = live.ref.kind == NAMESPACE and live.ref.name in bundle.named_namespaces
        if is_selected and is_marked and not (is_asked_for or is_terminating(live.obj)):
            yield live.ref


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


def claims_in_use(inventory: Inventory, cascade: IfDeleted) -> Iterator[Refusal]:
    claims = {live.ref for live in inventory.selected.values() if live.ref.kind == PVC}
    for uid, live in inventory.objects.items():
        if live.ref.kind != POD or uid in inventory.selected or is_terminating(live.obj) or not is_scheduled(live.obj):
            continue
        for claim in sorted(named_claims(POD, live.obj)):
            # It may go by way of an owner that was not read, as a Kafka's pods go with their StrimziPodSet.
            if (ref := Ref(PVC, live.ref.namespace, claim)) in claims and not cascade.cause(POD, live.obj):
                detail = f"Pod {live.ref.name}, which is outside the selection, holds it, so its deletion would hang."
                yield Refusal(ref, detail, "Delete that pod's workload, or add it to lifeboat_manifests.")


def stranded_hooks(seen: View, inventory: Inventory, taken_along: set[str]) -> list[Live]:
    """Webhooks and APIServices outside the selection, all of whose Services are in it or in a namespace taken along."""
    namespaces = inventory.bundle.namespaces | taken_along
    to_delete, stranded = {live.ref for live in inventory.selected.values()}, []
    for kind in HOOK_KINDS if to_delete else ():
        for hook in seen.list(kind):
            live, backends = Live(Ref.of(kind, hook), hook), backends_of(kind, hook)
            inside = [ref in to_delete or ref.namespace in namespaces for ref in backends]
            if inside and all(inside) and live.ref.uid not in inventory.selected:
                stranded.append(live)
    return stranded


def repairs_under_way(seen: Observation, claims: set[Ref]) -> Iterator[Refusal]:
    """Their volumes may exist only in the journal, where a teardown could neither keep nor erase them."""
    for entry in seen.unfinished.entries(RebindEntry.TYPE, "open"):
        for claim in claims.intersection(entry.subjects):
            yield Refusal(claim, "A repair of it is unfinished.", Command("recover", claims=claim.full_name))


def refusals(
    seen: Observation, inventory: Inventory, cascade: IfDeleted, stranded: list[Live], policy: Policy
) -> Iterator[Refusal]:
    yield from repairs_under_way(seen, {live.ref for live in inventory.selected.values() if live.ref.kind == PVC})
    if not policy.force:
        yield from foreign_workloads(inventory, policy.keep_data)
    if not (policy.force or policy.keep_data):
        for ref in _marked_to_keep(inventory):
            if ref.kind == PVC and ref.namespace in inventory.bundle.namespaces:
                detail = "It has helm.sh/resource-policy: keep, and would be erased with its namespace."
                yield Refusal(ref, detail, "Leave the namespace out, or erase it too: lifeboat_force=true")
    yield from resources_outside(inventory)
    yield from claims_in_use(inventory, cascade)
    for live in () if policy.fix_cluster_blockers else stranded:
        yield Refusal(
            live.ref,
            "It is outside the selection but its Service is inside, and without that it would block the cluster.",
            "Add it to lifeboat_manifests, or have it saved and deleted: lifeboat_fix_cluster_blockers=true",
        )


def refusals_of_the_cascade(
    seen: Observation, cascade: IfDeleted, taken_along: dict[Ref, Ref], journal_namespace: str
) -> Iterator[Refusal]:
    """Refuse for the PVCs and PVs that go with an owner what would be refused if they were selected."""
    claims = {ref for ref in taken_along if ref.kind == PVC}
    yield from repairs_under_way(seen, claims)
    for pod in pods_using(seen, claims):
        if is_scheduled(pod) and not is_terminating(pod) and not cascade.cause(POD, pod):
            for claim in sorted(claims.intersection(claims_of_pod(pod)), key=str):
                detail = f"It would go with {taken_along[claim]}, and Pod {name_of(pod)}, which stays, uses it."
                yield Refusal(claim, detail, "Delete that pod's workload, or add it to lifeboat_manifests.")
    for ref, cause in taken_along.items():
        if ref.kind == PV and (user := reserved_for(seen.find(ref))) and user not in claims:
            detail = f"It would go with {cause}, and belongs to {user}, which is outside the selection."
            yield Refusal(ref, detail, "Add that PVC to lifeboat_manifests, or take the owner off the PV.")
        elif ref == Ref(NAMESPACE, "", journal_namespace):
            yield Refusal(ref, f"It holds the journal, and would go with {cause}.", "Set lifeboat_journal_namespace.")


def denied_claims(seen: View, inventory: Inventory) -> Iterator[Refusal]:
    """Find by dry runs the PVCs that may not be deleted, where custom resources would be deleted before them.

    Those can take Secrets along, of which a teardown that erases keeps no copy. A webhook of the selection is gone by
    the PVCs' turn, so with one of those its answer now would prove nothing.
    """
    selected = inventory.selected.values()
    has_resources = any(inventory.is_custom(live.ref.kind) for live in selected)
    if not has_resources or any(live.ref.kind in HOOK_KINDS for live in selected):
        return
    for live in selected:
        if live.ref.kind != PVC or is_terminating(live.obj):
            continue
        try:
            seen.client.delete(PVC, live.obj, dry_run=True)
        except (Forbidden, Invalid) as error:
            yield Refusal(live.ref, f"The server would not delete it. {error}", "Allow that, and run the same command.")
        except ServerError:
            continue  # The teardown may yet clear a dead webhook out of the way.


def _going(live: Live) -> bool:
    return is_terminating(live.obj) or (live.ref.kind == POD and is_finished(live.obj))
