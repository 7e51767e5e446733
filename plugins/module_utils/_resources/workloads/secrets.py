"""Which PVCs and Secrets each pod uses, by the pods themselves and by the templates that they are made from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ..._kube.kinds import JOB, POD, STATEFUL_SET, Kind
from ..._kube.objects import (
    Obj,
    Ref,
    condition_holds,
    controller_of,
    dig,
    is_terminating,
    managed_fields_of,
    name_of,
    parse_time,
)
from ..._kube.view import View
from .templates import WORKLOAD_KINDS, is_finished, kind_of_owner, ordinal_of, pod_spec_path, replica_ordinals


@dataclass(frozen=True)
class PodUse:
    """What one pod uses. A StatefulSet has one for each replica."""

    # The workload, or the pod itself.
    user: Ref
    # The names of the PVCs that it can write to.
    claims: frozenset[str]
    # By a Secret's name, the keys that it asks for one by one.
    secrets: dict[str, set[str]]
    # False for a replica that has been scaled away, and for a pod that its workload's template stands for.
    is_listed: bool = True


def uses_in(view: View, namespace: str, claims: Collection[str]) -> list[PodUse]:
    """Return what the pods of a namespace use today. `claims` tell of the replicas that are not running."""
    return uses_of(((kind, obj) for kind in WORKLOAD_KINDS for obj in view.list(kind, namespace)), claims)


def uses_of(objects: Iterable[tuple[Kind, Obj]], claims: Collection[str]) -> list[PodUse]:
    """Return the same for any objects, such as those of a checkpoint."""
    uses = []
    for kind, obj in objects:
        if kind not in WORKLOAD_KINDS or _has_ended(kind, obj):
            continue
        owner = controller_of(obj)
        is_owned = bool(owner and kind_of_owner(owner))
        if is_owned and kind != POD:
            continue  # An old ReplicaSet has an old template.
        spec = dig(obj, *pod_spec_path(kind)) or {}
        user, named, secrets = Ref.of(kind, obj), _writable_claims(spec), secrets_in(spec)
        templates = dig(obj, "spec", "volumeClaimTemplates") if kind == STATEFUL_SET else None
        if not templates:
            uses.append(PodUse(user, named, secrets, not is_owned))
            continue
        running = replica_ordinals(obj)
        known = {ordinal for name in claims if (ordinal := ordinal_of(name, obj)) is not None}
        for ordinal in sorted(known.union(running)):
            own = {f"{name_of(template)}-{user.name}-{ordinal}" for template in templates}
            uses.append(PodUse(user, named | own, secrets, ordinal in running))
    return uses


def secrets_in(spec: Obj) -> dict[str, set[str]]:
    """Return the Secrets in a pod's volumes and environment, each with the keys that the pod asks for one by one."""
    references = []
    for volume in spec.get("volumes") or ():
        references.append(volume.get("secret"))
        references += [source.get("secret") for source in dig(volume, "projected", "sources") or ()]
        references.append(dig(volume, "csi", "nodePublishSecretRef"))
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        references += [source.get("secretRef") for source in container.get("envFrom") or ()]
        references += [dig(variable, "valueFrom", "secretKeyRef") for variable in container.get("env") or ()]
    references += spec.get("imagePullSecrets") or ()
    secrets: dict[str, set[str]] = {}
    for reference in filter(None, references):
        if name := reference.get("secretName") or reference.get("name"):
            keys = secrets.setdefault(name, set())
            keys.update(item["key"] for item in (reference, *(reference.get("items") or ())) if "key" in item)
    return secrets


def config_maps_in(spec: Obj) -> set[str]:
    """Return the names of the ConfigMaps in a pod's volumes and environment."""
    references = []
    for volume in spec.get("volumes") or ():
        references.append(volume.get("configMap"))
        references += [source.get("configMap") for source in dig(volume, "projected", "sources") or ()]
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        references += [source.get("configMapRef") for source in container.get("envFrom") or ()]
        references += [dig(variable, "valueFrom", "configMapKeyRef") for variable in container.get("env") or ()]
    return {reference["name"] for reference in filter(None, references) if reference.get("name")}


def last_written(secret: Obj | None) -> float | None:
    """Return a time by which the Secret had these values, if its field managers tell. They are cut to the second."""
    entries = managed_fields_of(secret)
    of_values = [each for each in entries if {"f:data", "f:stringData"} & (each.get("fieldsV1") or {}).keys()]
    if not of_values or not all(each.get("time") for each in of_values):
        return None
    return max(parse_time(each["time"]) for each in of_values) + 1


def proves_its_secrets(pod: Obj, secret_named: Callable[[str], Obj | None]) -> bool:
    """Tell whether the pod is Ready, and has started since its Secrets got their values.

    It read them as it started, so it stays Ready when a password is overwritten with one that opens nothing.
    """
    if not condition_holds(pod, "Ready") or is_terminating(pod):
        return False
    starts = (dig(each, "state", "running", "startedAt") for each in dig(pod, "status", "containerStatuses") or ())
    started = min(map(parse_time, filter(None, starts)), default=None)
    written = (last_written(secret_named(name)) for name in secrets_in({**pod["spec"], "imagePullSecrets": ()}))
    return started is None or all(time is None or time <= started + 1 for time in written)


def joined(groups: Iterable[Collection[str]]) -> list[frozenset[str]]:
    """Merge the groups that have a name in common."""
    group_of: dict[str, frozenset[str]] = {}
    for group in groups:
        merged = frozenset(group).union(*(group_of.get(name, ()) for name in group))
        group_of.update(dict.fromkeys(merged, merged))
    return sorted(set(group_of.values()), key=sorted)


def _writable_claims(spec: Obj) -> frozenset[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ())
    return frozenset(source["claimName"] for source in sources if source and not source.get("readOnly"))


def _has_ended(kind: Kind, obj: Obj) -> bool:
    if kind == JOB:
        return condition_holds(obj, "Complete") or condition_holds(obj, "Failed")
    return kind == POD and is_finished(obj)
