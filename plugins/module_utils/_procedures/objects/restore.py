"""Create a saved object again, and give it back its owners and field managers."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._engine.recreate import NotYet, until_accepted
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.errors import KubeError
from ..._kube.kinds import JOB, POD, SECRET, Kind
from ..._kube.objects import (
    Obj,
    Ref,
    annotations_of,
    dig,
    finalizers_of,
    is_terminating,
    managed_fields_of,
    owners_of,
    uid_of,
)
from ..._kube.tokens import account_of
from ..._kube.view import View
from ..._resources.assigned import Ask, asks_for, assigned_to
from ..._resources.checkpoints.manifests import RECREATED_FROM
from ..._resources.checkpoints.model import Saved, content_of
from .asking import create_asking
from .field_managers import give_back_fields

# Kubernetes and this collection add these by themselves, and only for as long as they need them.
_PASSING_FINALIZERS = ("foregroundDeletion", "orphan", "kubernetes.io", "lifeboat.k8s")
_DEPLOYERS = ("kubectl", "helm", "argocd", "kustomize-controller")


def is_restored(saved: Saved, live: Obj | None) -> bool:
    return annotations_of(live).get(RECREATED_FROM) == saved.ref.uid


def is_untouched_default(saved: Saved, live: Obj) -> bool:
    """Tell whether it is the ServiceAccount that Kubernetes puts into each new namespace, as Kubernetes made it."""
    is_default = saved.key == ("serviceaccounts", "default")
    return is_default and not (annotations_of(live) or {"imagePullSecrets", "automountServiceAccountToken"} & set(live))


def create_step(saved: Saved, asks: Sequence[Ask] = ()) -> Step:
    """Return the step that creates it, with what the cluster had assigned to it and with `asks`."""
    ref = saved.ref
    detail = "Create it as it was saved" + (", but suspended: it would start over" if ref.kind == JOB else "")
    needs = may("get create patch", ref.kind, ref.namespace)
    target, content = Ref(ref.kind, ref.namespace, ref.name), content_of(saved.manifest)
    return Step("restore_object", target, detail, partial(create, saved, asks=asks), needs, content=content)


def asks_of(saved: Saved) -> list[Ask]:
    """Return what the cluster had assigned to it, which its manifest leaves out."""
    return asks_for(saved.kind, saved.manifest, assigned_to(saved.kind, saved.live))


def relink_step(saved: Saved) -> Step:
    ref = Ref(saved.ref.kind, saved.ref.namespace, saved.ref.name)
    needs = may("get patch", ref.kind, ref.namespace)
    return Step("relink", ref, "Give it its owners again", partial(_relink, saved), needs)


def has_owners(saved: Saved) -> bool:
    return any(owner["kind"] != POD.name for owner in owners_of(saved.manifest))


def create(saved: Saved, context: Context, asks: Sequence[Ask] = ()) -> Outcome:
    """Create the object without its owners. Their uids are of the past, so the garbage collector would delete it."""
    manifest, kind = copy.deepcopy(saved.manifest), saved.ref.kind
    for key in ("ownerReferences", "managedFields"):
        manifest["metadata"].pop(key, None)
    manifest["metadata"].setdefault("annotations", {})[RECREATED_FROM] = saved.ref.uid
    if kind == JOB:
        manifest["spec"]["suspend"] = True
    if finalizers := _authors_finalizers(kind, saved.live):
        manifest["metadata"]["finalizers"] = finalizers
    if (owner := account_of(manifest)) and context.client.get(owner) is None:
        raise NotYet(f"{owner} does not exist, so Kubernetes would delete its token")

    def fill_in(account: Obj) -> None:
        if is_untouched_default(saved, account):
            account |= {**manifest, "metadata": account["metadata"] | manifest["metadata"]}

    try:
        live = create_asking(context, kind, manifest, [*asks_of(saved), *asks])
    except KubeError as error:
        raise _rejected(saved, error) from None
    live = context.client.edit(kind, live, fill_in)
    if not is_restored(saved, live):
        return Outcome("Someone has made one of that name meanwhile, which is kept.", changed=False)
    restore_field_managers(saved, live, context)
    return Outcome()


def _authors_finalizers(kind: Kind, obj: Obj) -> list[str]:
    """Return the finalizers that are settings of the user's. A controller adds its own again, or has been removed.

    Whoever wrote a custom resource's spec counts as the user. A Secret's author may well be an operator.
    """
    entries = [entry for entry in managed_fields_of(obj) if not entry.get("subresource")]
    author: Obj = max(entries, key=lambda entry: len(json.dumps(_content_fields(entry))), default={})
    owned: set[str] = set()
    for entry in entries:
        is_author = kind.is_custom and entry is author and _content_fields(entry)
        if is_author or str(entry.get("manager")).startswith(_DEPLOYERS):
            owned.update(dig(entry, "fieldsV1", "f:metadata", "f:finalizers") or ())
    lasting = (name for name in finalizers_of(obj) if not name.partition("/")[0].endswith(_PASSING_FINALIZERS))
    return [name for name in lasting if f'v:"{name}"' in owned]


def _content_fields(entry: Obj) -> Obj:
    fields = entry.get("fieldsV1") or {}
    return {key: value for key, value in fields.items() if key not in ("f:metadata", "f:status")}


def restore_field_managers(saved: Saved, live: Obj, context: Context) -> None:
    """Give the fields to the managers that were saved. Whoever creates an object owns them all."""
    if former := managed_fields_of(saved.manifest):
        edit_saved(saved, live, partial(give_back_fields, former=former), context)


def owners_now(context: Context, namespace: str, former: Iterable[Obj]) -> tuple[list[Obj], list[str]]:
    """Return the ownerReferences to the objects that now have these owners' names, and the owners that are not back."""
    view, owners, lost = View(context.client), [], []
    for owner in (each for each in former if each["kind"] != POD.name):
        _, found = view.owner(namespace, owner)
        if found and not is_terminating(found):
            owners.append({**owner, "uid": uid_of(found)})
        else:
            lost.append(f"{owner['kind']} {owner['name']}")
    return owners, lost


def _relink(saved: Saved, context: Context) -> Outcome:
    owners, lost = owners_now(context, saved.ref.namespace, owners_of(saved.manifest))

    def change(obj: Obj) -> None:
        if owners and not owners_of(obj):
            obj["metadata"]["ownerReferences"] = owners

    live = context.client.get(saved.ref)
    changed = live is not None and edit_saved(saved, live, change, context) is not live
    return Outcome(f"It stays without its owner {', '.join(lost)}, which is not back." if lost else "", changed)


def edit_saved(saved: Saved, live: Obj, change: Callable[[Obj], None], context: Context) -> Obj:
    """Edit the live object that has a saved one's name."""
    try:
        return until_accepted(context, saved.ref, partial(context.client.edit, saved.ref.kind, live, change))
    except KubeError as error:
        raise _rejected(saved, error) from None


def _rejected(saved: Saved, error: KubeError) -> LifeboatError:
    """Word a rejection. The server quotes what it rejects, which for a Secret must not reach a report."""
    if saved.ref.kind == SECRET:
        return LifeboatError(
            f"The server rejects this Secret (HTTP {error.status}). Its words may hold a value, so they are left "
            "out: look for a quota or an admission policy on Secrets. It stays saved."
        )
    return LifeboatError(f"{error} It stays saved.")
