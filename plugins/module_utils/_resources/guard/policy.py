"""The guard's ValidatingAdmissionPolicy and binding, and what an installed one covers.

The names stand in the policy itself: a parameter object or a label could be deleted, and take the guard along.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..._engine.labels import MANAGED_BY
from ..._errors import LifeboatError
from ..._kube.client import FIELD_MANAGER
from ..._kube.guard_pass import ALLOW_DELETE, GUARDED_KINDS, PASS_SECONDS
from ..._kube.kinds import CRD, NAMESPACE, PV, Kind
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._kube.view import View
from ..volumes.pairs import reserved_for

_API = "admissionregistration.k8s.io/v1"
POLICY = Kind(_API, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
BINDING = Kind(_API, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False)


class Unreadable(LifeboatError):
    """A policy whose lists of names someone has rewritten."""


@dataclass(frozen=True)
class Mode:
    """Each mode has a policy and a binding of its own, both of this name."""

    name: str
    action: str

    @property
    def policy(self) -> Ref:
        return Ref(POLICY, "", self.name)

    @property
    def binding(self) -> Ref:
        return Ref(BINDING, "", self.name)


DENY = Mode("lifeboat-guard", "Deny")
WARN = Mode("lifeboat-guard-warn", "Warn")


def is_from_guard(message: str) -> bool:
    """By its sentence and not the policy's name, which a GitOps user's kustomization may have changed."""
    return " is guarded: to " in message and ALLOW_DELETE in message


def namespace_ref(name: str) -> Ref:
    return Ref(NAMESPACE, "", name)


def guarded_as(kind: Kind, obj: Obj) -> Ref | None:
    """The namespace or CRD under whose name the guard would hold this object."""
    if kind not in GUARDED_KINDS:
        return None
    if kind in (NAMESPACE, CRD):
        return Ref.of(kind, obj)
    claim = reserved_for(obj) if kind == PV else Ref.of(kind, obj)
    return namespace_ref(claim.namespace) if claim else None


def names_in(policy: Obj | None) -> frozenset[Ref]:
    """The namespaces and CRDs that a policy lists. Read from its expressions, which are what the server obeys."""
    if policy is None:
        return frozenset()
    expressions = _expressions(policy)
    try:
        return frozenset(Ref(kind, "", name) for key, kind in _LISTS.items() for name in _names(expressions[key]))
    except (KeyError, ValueError) as error:
        raise Unreadable(
            f"{POLICY.name} {name_of(policy)} has been edited: its variables namespaces and crds must each be a JSON "
            f"list of names. Put that right, or `kubectl delete {POLICY.plural} {name_of(policy)}` and guard again."
        ) from error


def guarded(view: View, modes: tuple[Mode, ...] = (DENY,)) -> frozenset[Ref]:
    """What the guard covers, under any name. A policy does nothing without a binding."""
    if view.kind(POLICY.api_version, POLICY.name) is None:
        return frozenset()
    ours = {name_of(policy): policy for policy in view.list(POLICY) if _MARK in _expressions(policy)}
    bindings = (binding["spec"] for binding in (view.list(BINDING) if ours else ()))
    in_force = (spec["policyName"] for spec in bindings if any(m.action in spec["validationActions"] for m in modes))
    return frozenset(ref for name in in_force for ref in names_in(ours.get(name)))


def manifests(mode: Mode, names: frozenset[Ref], labels: Mapping[str, str] | None = None) -> Iterator[tuple[Kind, Obj]]:
    """With the server's defaults spelt out, so that an installed object equals its manifest."""
    lists = {key: json.dumps(sorted(ref.name for ref in names if ref.kind == kind)) for key, kind in _LISTS.items()}
    variables = [{"name": name, "expression": text} for name, text in {**lists, **_VARIABLES}.items()]
    rules = [*(_rule(kind, "DELETE") for kind in GUARDED_KINDS), _rule(PV, "UPDATE")]
    match = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, "resourceRules": rules}
    policy = {"failurePolicy": "Fail", "matchConstraints": match, "variables": variables, "validations": _VALIDATIONS}
    binding = {"policyName": mode.name, "validationActions": [mode.action]}
    for kind, spec in ((POLICY, policy), (BINDING, binding)):
        metadata = {"name": mode.name, "labels": {**MANAGED_BY, **(labels or {})}}
        yield kind, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def _expressions(policy: Obj) -> dict[str, str]:
    return {each["name"]: each["expression"] for each in dig(policy, "spec", "variables") or ()}


def _names(expression: str) -> list[str]:
    names = json.loads(expression)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(expression)
    return names


def _rule(kind: Kind, operation: str) -> Obj:
    where = {"apiGroups": [kind.group], "apiVersions": ["v1"], "resources": [kind.plural], "scope": "*"}
    return {**where, "operations": [operation]}


def _allowed(obj: str) -> str:
    return f"{obj}.metadata.?annotations[?'{ALLOW_DELETE}'].orValue('') == 'true'"


def _validation(expression: str, way_past: str) -> Obj:
    sentence = f""" is guarded: to {way_past}, annotate it with {ALLOW_DELETE}: "true"."""
    return {"expression": expression, "messageExpression": f"variables.title + '{sentence}'", "reason": "Forbidden"}


_MARK = "byLifeboat"
_LISTS = {"namespaces": NAMESPACE, "crds": CRD}

# In a delete of a collection request.name is empty, so every name is read from the object.
_VARIABLES = {
    "old": "dyn(oldObject)",
    "kind": "request.kind.kind",
    "title": (
        "variables.kind + ' ' + (variables.kind == 'PersistentVolumeClaim' ? request.namespace + '/' : '') "
        "+ string(variables.old.metadata.name)"
    ),
    "selected": (
        "variables.kind == 'CustomResourceDefinition' ? variables.old.metadata.name in variables.crds : "
        "(variables.kind == 'Namespace' ? variables.old.metadata.name : "
        "variables.kind == 'PersistentVolume' ? variables.old.spec.?claimRef.?namespace.orValue('') : "
        "request.namespace) in variables.namespaces"
    ),
    "annotated": _allowed("variables.old"),
    "released": (
        "variables.kind == 'PersistentVolume' && variables.old.?status.?phase.orValue('') in ['Released', 'Failed']"
    ),
    "terminating": "has(variables.old.metadata.deletionTimestamp)",
    "namespaceTerminating": (
        "variables.kind == 'PersistentVolumeClaim' && has(dyn(namespaceObject).metadata.deletionTimestamp)"
    ),
    # The garbage collector's user name differs between distributions. It always gives a uid, and kubectl never does.
    "garbageCollected": "has(variables.old.metadata.ownerReferences) && request.options.?preconditions.?uid.hasValue()",
    # A provisioner destroys the disk first, so to hold the PV then would save nothing.
    "reclaimed": "variables.released && variables.old.spec.persistentVolumeReclaimPolicy == 'Delete'",
    _MARK: (
        f"request.options.?gracePeriodSeconds.orValue(0) == {PASS_SECONDS} "
        f"|| request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"
    ),
}

_VALIDATIONS = [
    _validation(
        "request.operation != 'DELETE' || !variables.selected || variables.annotated || variables.terminating "
        "|| variables.namespaceTerminating || variables.garbageCollected || variables.reclaimed "
        "|| variables.byLifeboat",
        "delete it",
    ),
    _validation(
        "request.operation != 'UPDATE' || !variables.selected || !variables.released "
        "|| dyn(object).spec.persistentVolumeReclaimPolicy "
        "in ['Retain', string(variables.old.spec.persistentVolumeReclaimPolicy)] "
        f"|| {_allowed('dyn(object)')} || variables.byLifeboat",
        "have its disk erased",
    ),
]
