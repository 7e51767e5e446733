"""Create a saved object again, and give it back its owners and field managers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.client import FIELD_MANAGER
from ..._kube.errors import AlreadyExists, Forbidden, KubeError, ServerError
from ..._kube.kinds import JOB, POD, SECRET
from ..._kube.objects import Obj, Ref, annotations_of, dig, is_terminating, owners_of, uid_of
from ..._kube.view import View
from .model import RECREATED_FROM, Saved, content_of

# What the server says while an account, a quota or a webhook's backend is still coming up.
_PASSING = ("failed calling webhook", "error looking up service account", "conversion webhook", "status unknown for")


def is_passing(error: KubeError) -> bool:
    return isinstance(error, Forbidden | ServerError) and any(phrase in str(error) for phrase in _PASSING)


def is_restored(saved: Saved, live: Obj | None) -> bool:
    return annotations_of(live).get(RECREATED_FROM) == saved.ref.uid


def is_untouched_default(saved: Saved, live: Obj) -> bool:
    """The ServiceAccount that Kubernetes puts into each new namespace is nobody's work."""
    is_default = saved.key == ("serviceaccounts", "default")
    return is_default and not (annotations_of(live) or {"imagePullSecrets", "automountServiceAccountToken"} & set(live))


def create_step(saved: Saved) -> Step:
    ref = saved.ref
    detail = "Create it as it was saved" + (", but suspended: it would start over" if ref.kind == JOB else "")
    needs = may("get create patch", ref.kind, ref.namespace)
    target, content = Ref(ref.kind, ref.namespace, ref.name), content_of(saved.manifest)
    return Step("restore_object", target, detail, partial(create, saved), needs, content=content)


def relink_step(saved: Saved) -> Step:
    ref = Ref(saved.ref.kind, saved.ref.namespace, saved.ref.name)
    needs = may("get patch", ref.kind, ref.namespace)
    return Step("relink", ref, "Give it its owners again", partial(_relink, saved), needs)


def has_owners(saved: Saved) -> bool:
    return any(owner["kind"] != POD.name for owner in owners_of(saved.manifest))


def create(saved: Saved, context: Context) -> Outcome:
    """Without its owners, whose uids are of the past: the garbage collector would delete it."""
    manifest, kind = copy.deepcopy(saved.manifest), saved.ref.kind
    for key in ("ownerReferences", "managedFields"):
        manifest["metadata"].pop(key, None)
    manifest["metadata"].setdefault("annotations", {})[RECREATED_FROM] = saved.ref.uid
    if kind == JOB:
        manifest["spec"]["suspend"] = True
    obstacle = ""

    def attempt() -> Obj | None:
        nonlocal obstacle
        try:
            return context.client.create(kind, manifest)
        except AlreadyExists:
            return context.client.get(saved.ref)
        except KubeError as error:
            if not is_passing(error):
                raise _rejected(saved, error) from None
            obstacle = str(error)
            return None

    def fill_in(account: Obj) -> None:
        if is_untouched_default(saved, account):
            account |= {**manifest, "metadata": account["metadata"] | manifest["metadata"]}

    live = context.wait(lambda: f"the server to take {saved.ref} ({obstacle})", attempt)
    live = context.client.edit(kind, live, fill_in)
    if not is_restored(saved, live):
        return Outcome("Someone has made one of that name meanwhile, which is kept.", changed=False)
    give_back_fields(saved, live, context)
    return Outcome()


def give_back_fields(saved: Saved, live: Obj, context: Context) -> None:
    """Whoever creates an object owns its fields, and `kubectl apply --server-side` or Helm would then conflict."""
    former = [each for each in dig(saved.manifest, "metadata", "managedFields") or () if not _is_ours(each)]

    def change(obj: Obj) -> None:
        present = dig(obj, "metadata", "managedFields") or []
        if former and any(map(_is_ours, present)):
            others = [each for each in present if not _is_ours(each)]
            known = set(map(_writer, others))
            obj["metadata"]["managedFields"] = [*(each for each in former if _writer(each) not in known), *others]

    _edit(saved, live, change, context)


def _relink(saved: Saved, context: Context) -> Outcome:
    view, owners, lost = View(context.client), [], []
    for owner in (each for each in owners_of(saved.manifest) if each["kind"] != POD.name):
        kind = view.kind(owner["apiVersion"], owner["kind"])
        found = view.get(Ref(kind, saved.ref.namespace if kind.namespaced else "", owner["name"])) if kind else None
        if found and not is_terminating(found):
            owners.append({**owner, "uid": uid_of(found)})
        else:
            lost.append(f"{owner['kind']} {owner['name']}")

    def change(obj: Obj) -> None:
        if owners and not owners_of(obj):
            obj["metadata"]["ownerReferences"] = owners

    live = context.client.get(saved.ref)
    changed = live is not None and _edit(saved, live, change, context) is not live
    return Outcome(f"It stays without its owner {', '.join(lost)}, which is not back." if lost else "", changed)


def _edit(saved: Saved, live: Obj, change: Callable[[Obj], None], context: Context) -> Obj:
    try:
        return context.client.edit(saved.ref.kind, live, change)
    except KubeError as error:
        raise _rejected(saved, error) from None


def _rejected(saved: Saved, error: KubeError) -> LifeboatError:
    """The server and its webhooks quote what they reject, which for a Secret must not reach a report."""
    if saved.ref.kind == SECRET:
        return LifeboatError(
            f"The server rejects this Secret (HTTP {error.status}). Its words may hold a value, so they are left "
            "out: look for a quota or an admission policy on Secrets. It stays saved."
        )
    return LifeboatError(f"{error} It stays saved.")


def _is_ours(entry: Obj) -> bool:
    return bool(entry.get("manager") == FIELD_MANAGER)


def _writer(entry: Obj) -> tuple[object, ...]:
    return entry.get("manager"), entry.get("operation"), entry.get("subresource")
