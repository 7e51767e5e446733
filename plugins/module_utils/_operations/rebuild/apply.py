"""Server-side apply, without letting a manifest undo what keeps a volume's data safe."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.client import Client
from ..._kube.errors import Conflict, KubeError, NotFound, ServerError
from ..._kube.kinds import PV, Kind
from ..._kube.objects import Obj, Ref, as_manifest, is_terminating, uid_of
from ..._kube.view import View
from ..._resources.saved.restore import is_passing
from ..._resources.volumes.pairs import policy_of, reserve
from ..._resources.volumes.retain import set_retain
from ..._resources.volumes.sharing import source_of
from ..teardown.bundle import Item
from ..teardown.selected_volumes import place_of
from .field_managers import disown, stands_in_the_way


def volume_to_apply(manifest: Obj, live: Obj | None, claim: Ref | None = None) -> Obj:
    """A volume that exists keeps its claim, its disk and Retain. A new one is reserved for `claim`, if it had one."""
    wanted = copy.deepcopy(manifest)
    spec = wanted["spec"]
    if live is None:
        if claim:
            reserve(wanted, claim)
        if claim and claim.uid:
            set_retain(wanted)  # With a claim's uid, the volume would be erased if that claim has just gone.
        return wanted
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


def would_change(client: Client, item: Item, live: Obj) -> bool:
    """By a dry run. Raises the server's verdict if it would never take the manifest."""
    manifest = volume_to_apply(item.manifest, live) if item.ref.kind == PV else item.manifest
    try:
        reply = client.apply(item.ref.kind, manifest, manager=item.manager, dry_run=True)
        return _differs(live, reply) or stands_in_the_way(item.ref.kind, item.manifest, live)
    except KubeError as error:
        if isinstance(error, Conflict | NotFound) or is_passing(error):
            return True
        raise


def rejection(item: Item, error: KubeError) -> str:
    """The server quotes the values that it rejects, which for a Secret must not reach a report."""
    if item.ref.kind.resource == "secrets" and not str(error).startswith("Permission denied"):
        return (
            f"{item.origin}: the server rejects this Secret (HTTP {error.status}). Check that its values are quoted "
            "text, in base64 under data, that it is not immutable, and that no quota or policy is against it; "
            "`kubectl apply --dry-run=server` says more."
        )
    return f"{item.origin}: {error}"


def apply_step(item: Item, exists: bool, claim: Ref | None = None) -> Step:
    verbs = "" if item.unserved else "get patch" if exists else "get create patch"
    needs = may(verbs, item.ref.kind, item.ref.namespace)
    detail = "Update" if exists else f"Create it, reserved for claim {claim.full_name}" if claim else "Create"
    return Step("apply", item.ref, detail, partial(_apply, item, claim), needs)


def _apply(item: Item, claim: Ref | None, context: Context) -> Outcome:
    obstacle = ""

    def applied() -> Outcome | None:
        nonlocal obstacle
        try:
            return _apply_once(context.client, item, claim)
        except KubeError as error:
            if not (isinstance(error, Conflict | NotFound) or is_passing(error)):
                raise LifeboatError(rejection(item, error)) from error
            obstacle = str(error)
            return None

    return context.wait(lambda: f"the server to take {item.ref} ({obstacle})", applied)


def _apply_once(client: Client, item: Item, claim: Ref | None) -> Outcome:
    kind = _served_kind(client, item) if item.unserved else item.ref.kind
    live = client.get(replace(item.ref, kind=kind))
    if is_terminating(live):
        raise LifeboatError("It has been deleted meanwhile. Run the same command again.")
    manifest = volume_to_apply(item.manifest, live, claim) if kind == PV else item.manifest
    try:
        result = client.apply(kind, manifest, manager=item.manager)
    except NotFound as error:
        if str(error).startswith("namespaces "):
            raise LifeboatError(f"{error}. Add it to the manifests, or to lifeboat_namespaces.") from error
        raise
    if is_ours := stands_in_the_way(kind, item.manifest, result):
        with suppress(NotFound):  # A Job may be over and gone already.
            client.edit(kind, result, disown)
    return Outcome(changed=live is None or is_ours or _differs(live, result))


def _served_kind(client: Client, item: Item) -> Kind:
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
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return {**content, "annotations": annotations}
