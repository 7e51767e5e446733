"""Argo CD's Applications and ApplicationSets."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from ..._kube.errors import Forbidden
from ..._kube.kinds import PVC, Kind
from ..._kube.objects import Obj, Ref, annotations_of, dig, labels_of, name_of, namespace_of
from ..._kube.view import View
from ..._text import split_list
from .description import ManagerType, OutOfReach, matches

_GROUP = "argoproj.io"
_SYNC_POLICY = "/spec/syncPolicy"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"


def _applications_of(view: View, ref: Ref, obj: Obj) -> Iterator[Ref | OutOfReach]:
    """An Application's own list of resources holds under any tracking method and label key, but may lag."""
    certain = _certain_mark(ref, obj)
    # Helm charts set this label too, so by itself it proves nothing.
    mark = certain or labels_of(obj).get("app.kubernetes.io/instance", "")
    found: list[Obj] = []
    if kind := view.kind_in(_GROUP, "Application"):
        try:
            listing = view.index(kind, "", _resources)[_key(ref.kind.group, ref.kind.name, ref.namespace, ref.name)]
        except Forbidden:
            if mark:
                yield OutOfReach(
                    f"Argo CD's Application {mark}, if there is one: this account may not list {kind.resource}"
                )
            return
        named = view.index(kind, "", _marks)[_key("", "", "", mark)]
        found = [app for app in listing if _deploys_here(app)]
        if not found and certain:
            # This cluster may be registered under a name or an address of its own.
            found = [app for app in named if _deploys_here(app)] or [app for app in named if app in listing]
        elif not found:
            found = [app for app in named if _deploys_here(app) and _may_have(app, ref)]
        yield from (Ref.of(kind, app) for app in found)
    if certain and not found:
        yield OutOfReach(f"Argo CD's Application {certain.replace('_', '/')}, which is in another cluster or gone")


def is_applied_by_argo_cd(ref: Ref, obj: Obj) -> bool:
    return bool(_certain_mark(ref, obj))


def _certain_mark(ref: Ref, obj: Obj) -> str:
    if tracking := annotations_of(obj).get("argocd.argoproj.io/tracking-id"):
        application, _, rest = tracking.partition(":")
        kind, _, place = rest.partition(":")
        namespace, _, name = place.partition("/")
        # An ID that names another object is a copy. That of a cluster-wide object has the Application's namespace.
        is_own = (kind, name) == (f"{ref.kind.group}/{ref.kind.name}", ref.name) and ref.namespace in ("", namespace)
        return application if is_own else ""
    labels, writers = labels_of(obj), dig(obj, "metadata", "managedFields") or []
    is_applied = any(writer.get("manager") == "argocd-controller" for writer in writers)
    return labels.get("argocd.argoproj.io/instance") or (labels.get("app.kubernetes.io/instance", "") * is_applied)


def _key(group: str, kind: str, namespace: str, name: str) -> Ref:
    return Ref(Kind(group, kind, "", bool(namespace)), namespace, name)


def _resources(application: Obj) -> set[Ref]:
    listed = dig(application, "status", "resources") or []
    return {_key(*(each.get(key, "") for key in ("group", "kind", "namespace", "name"))) for each in listed}


def _marks(application: Obj) -> list[Ref]:
    """An Application outside Argo CD's own namespace marks its objects with NAMESPACE_NAME."""
    name = name_of(application)
    return [_key("", "", "", mark) for mark in (name, f"{namespace_of(application)}_{name}")]


def _deploys_here(application: Obj) -> bool:
    destination = dig(application, "spec", "destination") or {}
    server = destination.get("server", "").removeprefix("https://")
    return destination.get("name") == "in-cluster" or server.startswith("kubernetes.default.svc")


def _may_have(application: Obj, ref: Ref) -> bool:
    """For one that has not said what it has."""
    namespace = dig(application, "spec", "destination", "namespace")
    return not _resources(application) and (not namespace or ref.namespace in ("", namespace))


def _syncs_by_hand(application: Obj, _managed: Obj) -> bool:
    automated = dig(application, "spec", "syncPolicy", "automated")
    return automated is None or automated.get("enabled") is False or _is_skipped(application)


def _is_skipped(application: Obj) -> bool:
    return annotations_of(application).get("argocd.argoproj.io/skip-reconcile", "").lower() in ("true", "t", "1")


def _prunes(application: Obj, ref: Ref, obj: Obj) -> str:
    """A PVC may get the tracking label from whatever made it, without being in Git."""
    stray = {"kind": PVC.name, "namespace": ref.namespace, "name": ref.name, "requiresPruning": True}
    prunes = {"spec": {"syncPolicy": {"automated": {"prune": True}}}, "status": {"resources": [stray]}}
    options = split_list(annotations_of(obj).get(_SYNC_OPTIONS))
    # The object's own option comes before the Application's.
    in_force = [each for each in options if each.startswith("Prune=")]
    in_force = in_force or dig(application, "spec", "syncPolicy", "syncOptions") or []
    if ref.kind != PVC or not matches(application, prunes) or {"Prune=false", "Prune=confirm"} & set(in_force):
        return ""
    keep = f"{_SYNC_OPTIONS}={','.join([*options, 'Prune=false'])}"
    command = shlex.join(["kubectl", "-n", ref.namespace, "annotate", "--overwrite", "pvc", ref.name, keep])
    return f"Argo CD would prune {ref} again after the repair, as it is not in Git. Prevent that first: `{command}`."


def _rules(application_set: Obj) -> list[Obj]:
    return dig(application_set, "spec", "ignoreApplicationDifferences") or []


def _leaves_sync_policy_alone(application_set: Obj, application: Obj) -> bool:
    own = (rule for rule in _rules(application_set) if rule.get("name") in (None, "", name_of(application)))
    return any({_SYNC_POLICY, f"{_SYNC_POLICY}/automated"} & set(rule.get("jsonPointers") or ()) for rule in own)


def _ignore_sync_policy(application_set: Obj) -> Obj:
    rule = {"jsonPointers": [_SYNC_POLICY]}
    rules = _rules(application_set)
    return {"spec": {"ignoreApplicationDifferences": rules if rule in rules else [*rules, rule]}}


APPLICATION = ManagerType(
    "Argo CD",
    _GROUP,
    "Application",
    # Every version obeys this, unlike `enabled: false` and the skip-reconcile annotation.
    pause={"spec": {"syncPolicy": {"automated": None}}},
    find=_applications_of,
    is_idle=_syncs_by_hand,
    busy=({"status": {"operationState": {"phase": "Running"}}}, {"operation": {"initiatedBy": {"automated": True}}}),
    effect_of_resume=_prunes,
    resume="turn its automated sync on again, with the prune and selfHeal that it had",
)
APPLICATION_SET = ManagerType(
    "Argo CD",
    _GROUP,
    "ApplicationSet",
    pause=_ignore_sync_policy,
    is_idle=_leaves_sync_policy_alone,
    resume=f"take {_SYNC_POLICY} out of its ignoreApplicationDifferences",
)
