"""The guard's ValidatingAdmissionPolicy and bindings, and what an installed one covers.

The names stand in the policy itself: a parameter object or a label could be deleted, and take the guard along.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ..._engine.labels import MANAGED_BY
from ..._errors import LifeboatError
from ..._kube.guard_pass import ALLOW_DELETE
from ..._kube.kinds import CRD, NAMESPACE, PV, PVC, Kind
from ..._kube.objects import Obj, Ref, dig, name_of
from ..._kube.view import View
from ..volumes.pairs import reserved_for
from . import rules

_API = "admissionregistration.k8s.io/v1"
POLICY = Kind(_API, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
BINDING = Kind(_API, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False)
_LISTS = {"namespaces": NAMESPACE, "crds": CRD}
# The variable that lists keys as NAMESPACE/NAME. It is empty wherever the API server shows the policy its PVs.
_KEYS = "keys"


class Unreadable(LifeboatError):
    """A policy whose lists of names someone has rewritten."""


@dataclass(frozen=True)
class Mode:
    """Each mode has a policy and a binding of its own, both of this name, and a second binding for the keys."""

    name: str
    action: str

    @property
    def policy(self) -> Ref:
        return Ref(POLICY, "", self.name)

    @property
    def binding(self) -> Ref:
        return Ref(BINDING, "", self.name)

    @property
    def keys_binding(self) -> Ref:
        return Ref(BINDING, "", f"{self.name}-keys")


DENY = Mode("lifeboat-guard", "Deny")
WARN = Mode("lifeboat-guard-warn", "Warn")


def is_from_guard(message: str) -> bool:
    """By its sentence and not the policy's name, which a GitOps user's kustomization may have changed."""
    return " is guarded: to " in message and ALLOW_DELETE in message


def namespace_ref(name: str) -> Ref:
    return Ref(NAMESPACE, "", name)


def guarded_as(kind: Kind, obj: Obj) -> Ref | None:
    """The namespace or CRD under whose name the guard would hold this object. For keys, see `keys_of`."""
    if kind not in (PVC, PV, NAMESPACE, CRD):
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


def lists_keys(policy: Obj | None) -> bool:
    return policy is not None and _expressions(policy).get(_KEYS, "[]") != "[]"


def guarded(view: View, modes: tuple[Mode, ...] = (DENY,)) -> frozenset[Ref]:
    """What the guard covers, under any name."""
    return frozenset(ref for policy in _in_force(view, modes) for ref in names_in(policy))


def outdated(view: View) -> dict[Ref, Ref]:
    """What is covered only by a policy with older or edited rules, or without its binding for keys, and by which."""
    behind, whole = {}, set[Ref]()
    for policy in _in_force(view, (DENY,)):
        if _is_whole(view, policy):
            whole |= names_in(policy)
        else:
            behind.update(dict.fromkeys(names_in(policy), Ref.of(POLICY, policy)))
    return {name: policy for name, policy in behind.items() if name not in whole}


def manifests(
    mode: Mode, names: frozenset[Ref], labels: Mapping[str, str] | None = None, keys: Collection[Ref] = ()
) -> Iterator[tuple[Kind, Obj]]:
    """The policy and its bindings, with the server's defaults spelt out, so that an installed object equals them."""
    lists = {key: json.dumps(sorted(ref.name for ref in names if ref.kind == kind)) for key, kind in _LISTS.items()}
    lists[_KEYS] = json.dumps(sorted(key.full_name for key in keys))
    policy = {
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": PV.api_version, "kind": PV.name},
        "matchConstraints": rules.MATCH,
        "matchConditions": rules.CONDITIONS,
        "variables": [{"name": name, "expression": text} for name, text in {**lists, **rules.VARIABLES}.items()],
        "validations": rules.VALIDATIONS,
    }
    binding = {"policyName": mode.name, "validationActions": [mode.action]}
    every_volume = {"selector": {}, "parameterNotFoundAction": "Allow"}
    keys_binding = {**binding, "paramRef": every_volume, "matchResources": rules.KEYS_MATCH}
    for ref, spec in ((mode.policy, policy), (mode.binding, binding), (mode.keys_binding, keys_binding)):
        metadata = {"name": ref.name, "labels": {**MANAGED_BY, **(labels or {})}}
        yield ref.kind, {"apiVersion": _API, "kind": ref.kind.name, "metadata": metadata, "spec": spec}


def _in_force(view: View, modes: tuple[Mode, ...]) -> Iterator[Obj]:
    """The guard's policies, under any name. A policy does nothing without a binding."""
    if view.kind(POLICY.api_version, POLICY.name) is None:
        return
    for policy in view.list(POLICY):
        if rules.MARK in _expressions(policy) and any(
            "paramRef" not in each for each in _bindings(view, policy, modes)
        ):
            yield policy


def _bindings(view: View, policy: Obj, modes: tuple[Mode, ...]) -> Iterator[Obj]:
    for binding in view.list(BINDING):
        spec = binding["spec"]
        if spec["policyName"] == name_of(policy) and any(mode.action in spec["validationActions"] for mode in modes):
            yield spec


def _is_whole(view: View, policy: Obj) -> bool:
    found = [policy["spec"].get(key) for key in ("matchConstraints", "matchConditions", "validations")]
    has_rules = found == [rules.MATCH, rules.CONDITIONS, rules.VALIDATIONS]
    has_variables = rules.VARIABLES.items() <= _expressions(policy).items()
    return has_rules and has_variables and any("paramRef" in each for each in _bindings(view, policy, (DENY,)))


def _expressions(policy: Obj) -> dict[str, str]:
    return {each["name"]: each["expression"] for each in dig(policy, "spec", "variables") or ()}


def _names(expression: str) -> list[str]:
    names = json.loads(expression)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(expression)
    return names
