"""Data that Retain does not protect: keys, disks that are custom resources, and what GitOps prunes.

Each of these is a doubt that the user can know better, so `lifeboat_force` passes it.
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache

from ..._engine.letting_go import Consent, Hazard, LetGo
from ..._kube.errors import NotFound
from ..._kube.kinds import CRD, CSI_DRIVER, NAMESPACE, PV, SECRET, Kind
from ..._kube.objects import Obj, Ref, dig, finalizers_of, is_terminating, name_of, uid_of
from ..._text import listed
from ..volumes.pairs import may_erase, original_policy, reserved_for
from ..volumes.sharing import source_of
from ..workloads.templates import WORKLOAD_KINDS, serves_storage
from .walk import IfDeleted

_HOLDS_DATA = re.compile(r"volume|disk|replica|engine|image|dataset")
_FORCE = "lifeboat_force=true"


def collateral(cascade: IfDeleted, going: Collection[LetGo], consent: Consent) -> Iterator[Hazard]:
    yield from _pruners(going, consent)
    if any(root.kind in (SECRET, NAMESPACE, CRD) or root.kind.is_custom for root in cascade.roots):
        staying = cache(lambda: [volume for volume in cascade.seen.list(PV) if not may_erase(consent, volume)])
        yield from _keys(cascade, consent)
        yield from _volume_resources(cascade, staying)
        yield from _drivers(going, staying)


def _reached_if_served(cascade: IfDeleted, kind: Kind) -> list[Obj]:
    try:
        return cascade.reached(kind)
    except NotFound:
        return []  # Its CRD has just gone.


def _keys(cascade: IfDeleted, consent: Consent) -> Iterator[Hazard]:
    needed_by = defaultdict(list)
    # Consent to erase deletes a PV whose own policy is Retain, but leaves its disk, which still needs its key.
    for volume in (v for v in cascade.seen.list(PV) if not may_erase(consent, v) or original_policy(v) == "Retain"):
        for ref in secrets_named_by(volume):
            if cascade.namespaces == [""] or ref.namespace in cascade.namespaces:
                needed_by[ref].append(name_of(volume))
    for ref, volumes in needed_by.items():
        secret = cascade.seen.get(ref)
        if secret and cascade.cause(SECRET, secret) and uid_of(secret) not in consent.uids:
            save = shlex.join(["kubectl", "-n", ref.namespace, "get", "secret", ref.name, "-o", "yaml"])
            yield Hazard(
                ref,
                f"The PV {listed(volumes)} names it, and its disk stays. If it is that disk's key, deleting it erases "
                "the data.",
                f"Save it (`{save}`), then add it to the manifests, or let it go with {_FORCE}",
            )


def secrets_named_by(volume: Obj) -> Iterator[Ref]:
    home = dig(volume, "spec", "claimRef", "namespace") or "default"
    for source in source_of(volume).values():
        for key, named in source.items():
            if key.lower().endswith("secretref"):
                yield Ref(SECRET, named.get("namespace") or home, named.get("name", ""))
            elif key == "secretName":
                yield Ref(SECRET, source.get("secretNamespace") or home, named)


def _volume_resources(cascade: IfDeleted, staying: Callable[[], list[Obj]]) -> Iterator[Hazard]:
    """Longhorn and its like keep each disk as a custom resource that is named after the PV or its handle."""
    by_name = {
        name: v for v in staying() if "csi" in v["spec"] for name in (name_of(v), v["spec"]["csi"]["volumeHandle"])
    }
    for kind in cascade.seen.discovery.kinds if by_name else ():
        if not (kind.is_custom and _HOLDS_DATA.search(kind.plural) and "list" in cascade.seen.discovery.verbs[kind]):
            continue
        for resource in _reached_if_served(cascade, kind):
            if volume := by_name.get(name_of(resource)):
                user = f" of {claim}" if (claim := reserved_for(volume)) else ""
                yield Hazard(
                    Ref.of(kind, resource),
                    f"It is the disk behind the PV {name_of(volume)}{user}, and Retain does not protect it.",
                    f"Move that data first, or have it erased with {_FORCE}",
                )


def _drivers(going: Collection[LetGo], staying: Callable[[], list[Obj]]) -> Iterator[Hazard]:
    """Where names do not tell, a storage driver that goes with custom resources which nobody listed is doubt enough."""
    workloads = (each for each in going if each.ref.kind in WORKLOAD_KINDS)
    driver = next((each.ref for each in workloads if each.obj and serves_storage(each.ref.kind, each.obj)), None)
    if driver and any(each.ref.kind.is_custom and each.how == "cause" for each in going):
        # Some drivers register themselves, so the selection may not say which one it runs.
        names = {each.ref.name for each in going if each.ref.kind == CSI_DRIVER}
        served = (v for v in staying() if "csi" in v["spec"] and (not names or v["spec"]["csi"]["driver"] in names))
        if volumes := [*map(name_of, served)]:
            detail = (
                f"It is a storage driver, and goes with custom resources that may be the disks of {listed(volumes)}."
            )
            yield Hazard(driver, detail, f"Move that data first, or if they are not: {_FORCE}")


def _flux_deletes(kind: str, obj: Obj | None) -> bool:
    """Tell whether Flux deletes what this resource has deployed. With only its metadata, that is assumed."""
    if kind not in ("Kustomization", "HelmRelease") or dig(obj, "spec", "suspend"):
        return False
    policy = dig(obj, "spec", "deletionPolicy") or "MirrorPrune"
    return policy != "Orphan" and not (policy == "MirrorPrune" and dig(obj, "spec", "prune") is False)


def _pruners(going: Collection[LetGo], consent: Consent) -> Iterator[Hazard]:
    for each in going:
        finalizers = finalizers_of(each.obj)
        is_argo = any(name.startswith("resources-finalizer.argocd.argoproj.io") for name in finalizers)
        is_flux = "finalizers.fluxcd.io" in finalizers and _flux_deletes(each.ref.kind.name, each.obj)
        if (is_argo or is_flux) and not is_terminating(each.obj) and each.ref.uid not in consent.uids:
            yield Hazard(
                each.ref,
                "Its controller would delete all that it has deployed, anywhere, PVCs included, and so erase disks.",
                f"Remove its finalizer to keep those, or run protect on them and then set {_FORCE}",
            )
