"""Server-side apply, without letting a manifest undo what keeps a volume's data safe."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._engine.recreate import is_coming_up, until_accepted
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.changes import SNAPSHOT_CONTENTS
from ..._kube.client import Client
from ..._kube.errors import Conflict, KubeError, NotFound, ServerError
from ..._kube.kinds import PV, PVC, Kind
from ..._kube.objects import (
    LAST_APPLIED,
    Obj,
    Ref,
    as_manifest,
    dig,
    finalizers_of,
    is_terminating,
    managed_fields_of,
    uid_of,
)
from ..._kube.view import View
from ..._resources.assigned import Ask, without_blank_cas
from ..._resources.managers.interim import Interim
from ..._resources.volumes.pairs import policy_of
from ..._resources.volumes.sharing import source_of
from ..._resources.workloads.ended import stands_for_ended
from ..volumes.binding import Binding, create_volume
from .asking import create_asking
from .field_managers import give_back_fields, is_ours
from .object_set import Member
from .selected_volumes import place_of

_PROTECTORS = ("kubernetes.io", "external-attacher")
# The object has changed since it was read, or its type is not served yet.
_RETRIED = (Conflict, NotFound)


def _volume_to_apply(manifest: Obj, live: Obj) -> Obj:
    """Return the manifest of a PV that exists, changed so that the PV keeps its PVC, its disk and Retain."""
    wanted = copy.deepcopy(manifest)
    spec = wanted["spec"]
    # Older servers replace a claimRef as a whole, and without its uid the claim would be Lost.
    kept = ["claimRef", "nodeAffinity"]
    if place_of(live) != place_of(manifest):
        wanted["spec"] = spec = {key: value for key, value in spec.items() if key not in source_of(manifest)}
        kept += [*source_of(live), "capacity"]
    spec |= {key: live["spec"][key] for key in kept if key in live["spec"]}
    if policy_of(live) == "Retain":
        spec["persistentVolumeReclaimPolicy"] = "Retain"
    wanted["metadata"] |= {"uid": uid_of(live), "resourceVersion": live["metadata"]["resourceVersion"]}
    return wanted


def manifest_to_apply(item: Member, live: Obj | None) -> Obj:
    """Return the manifest, with whatever keeps the data of the live object safe."""
    kind = item.ref.kind
    manifest = _volume_to_apply(item.manifest, live) if kind == PV and live else item.manifest
    manifest = without_blank_cas(kind, manifest)
    if interim := Interim.on(live):
        manifest = interim.kept_in(manifest)
    if stands_for_ended(kind, live) and dig(manifest, "spec", "suspend") is False:
        manifest = {**manifest, "spec": {**manifest["spec"], "suspend": True}}
    if kind.resource == SNAPSHOT_CONTENTS:
        manifest = _content_to_apply(manifest, live)
    if kind in (PV, PVC) and live and (protection := _applied_protection(live, item.manager)):
        finalizers = list(dict.fromkeys([*finalizers_of(manifest), *protection]))
        manifest = {**manifest, "metadata": {**manifest["metadata"], "finalizers": finalizers}}
    return manifest


def _applied_protection(live: Obj, manager: str) -> list[str]:
    """Return Kubernetes' own finalizers that an earlier manifest had. An apply without them would remove them."""
    owned: set[str] = set()
    for entry in managed_fields_of(live):
        if entry.get("manager") == manager:
            owned.update(dig(entry, "fieldsV1", "f:metadata", "f:finalizers") or ())
    protecting = (name for name in finalizers_of(live) if name.partition("/")[0].endswith(_PROTECTORS))
    return [name for name in protecting if f'v:"{name}"' in owned]


def _content_to_apply(manifest: Obj, live: Obj | None) -> Obj:
    """Keep a VolumeSnapshotContent on Retain, and create none for the uid of a VolumeSnapshot of the past."""
    wanted = copy.deepcopy(manifest)
    if dig(live, "spec", "deletionPolicy") == "Retain" and dig(wanted, "spec", "deletionPolicy"):
        wanted["spec"]["deletionPolicy"] = "Retain"
    if isinstance(snapshot := dig(wanted, "spec", "volumeSnapshotRef"), dict):
        snapshot.pop("uid", None)
        snapshot.pop("resourceVersion", None)
        if uid := dig(live, "spec", "volumeSnapshotRef", "uid"):
            snapshot["uid"] = uid
    return wanted


def would_change(client: Client, item: Member, live: Obj) -> bool:
    """Tell by a dry run whether an apply is due. Raises if the server would never take the manifest."""
    manifest = manifest_to_apply(item, live)
    try:
        reply = client.apply(item.ref.kind, manifest, manager=item.manager, dry_run=True)
        return _differs(live, reply) or _has_fields_of_ours(item.ref.kind, item.manifest, live)
    except KubeError as error:
        if isinstance(error, _RETRIED) or is_coming_up(error):
            return True
        raise


def rejection(item: Member, error: KubeError) -> str:
    """Say why the server rejects an item. It quotes the values, which for a Secret must not reach a report."""
    if item.ref.kind.resource == "secrets" and not str(error).startswith("Permission denied"):
        return (
            f"{item.origin}: the server rejects this Secret (HTTP {error.status}). Check that its values are quoted "
            "text, in base64 under data, that it is not immutable, and that no quota or policy is against it; "
            "`kubectl apply --dry-run=server` says more."
        )
    return f"{item.origin}: {error}"


def apply_step(item: Member, exists: bool, claim: Ref | None = None, asks: Sequence[Ask] = ()) -> Step:
    """Return the step that applies the item. If that creates it, it gets `asks` too."""
    verbs = "" if item.unserved else "get patch" if exists else "get create patch"
    needs = may(verbs, item.ref.kind, item.ref.namespace)
    detail = "Update" if exists else f"Create it, reserved for claim {claim.full_name}" if claim else "Create"
    return Step("apply", item.ref, detail, partial(_apply, item, claim, asks), needs)


def _apply(item: Member, claim: Ref | None, asks: Sequence[Ask], context: Context) -> Outcome:
    try:
        return until_accepted(context, item.ref, partial(_apply_once, context, item, claim, asks), _RETRIED)
    except KubeError as error:
        raise LifeboatError(rejection(item, error)) from error


def _apply_once(context: Context, item: Member, claim: Ref | None, asks: Sequence[Ask]) -> Outcome:
    client = context.client
    kind = _served_kind(client, item) if item.unserved else item.ref.kind
    live = client.get(replace(item.ref, kind=kind))
    if is_terminating(live):
        raise LifeboatError("It has been deleted meanwhile. Run the same command again.")
    try:
        if kind == PV and live is None:
            result = create_volume(context, Binding(item.manifest, claim, keeps_policy=True), manager=item.manager)
        else:
            current = live
            if live is None and asks:
                # Not by the apply, whose manager would own these values and drop them with the user's next one.
                current = create_asking(context, kind, manifest_to_apply(item, None), asks)
            result = client.apply(kind, manifest_to_apply(item, current), manager=item.manager)
    except NotFound as error:
        if str(error).startswith("namespaces "):
            raise LifeboatError(f"{error}. Add it to the manifests, or to lifeboat_namespaces.") from error
        raise
    if had_our_fields := _has_fields_of_ours(kind, item.manifest, result):
        with suppress(NotFound):  # A Job may be over and gone already.
            client.edit(kind, result, give_back_fields)
    return Outcome(changed=live is None or had_our_fields or _differs(live, result))


def _has_fields_of_ours(kind: Kind, manifest: Obj, live: Obj) -> bool:
    """Tell whether a field that we own, from a repair or an apply, could make the user's apply conflict."""
    for entry in filter(is_ours, managed_fields_of(live)):
        fields = dig(entry, "fieldsV1", "f:spec") or dig(entry, "fieldsV1", "f:webhooks")
        is_harmless = kind == PV and policy_of(manifest) == policy_of(live)
        if entry["operation"] == "Apply" or (fields and not is_harmless):
            return True
    return False


def _served_kind(client: Client, item: Member) -> Kind:
    try:
        kind = View(client).kind(item.ref.kind.api_version, item.ref.kind.name)
    except ServerError:
        kind = None
    if kind is None:
        raise NotFound(f"{item.ref.kind.api_version} does not serve {item.ref.kind.name} yet", 404)
    return kind


def _differs(before: Obj, after: Obj) -> bool:
    return _content(before) != _content(after)


def _content(obj: Obj) -> Obj:
    """Without what controllers change at any moment, and what apply only keeps in step for kubectl."""
    content = as_manifest(obj)
    annotations = content["metadata"].pop("annotations", None) or {}
    annotations.pop(LAST_APPLIED, None)
    return {**content, "annotations": annotations}
