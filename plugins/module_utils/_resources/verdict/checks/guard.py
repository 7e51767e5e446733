"""What the guard is holding back, where it is not whole, and advice to put it on after a rescue."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ...._command import Command
from ...._engine.report import Finding
from ...._kube.errors import Forbidden
from ...._kube.kinds import CRD, EVENT, NAMESPACE, PV, PVC
from ...._kube.objects import Obj, Ref, annotations_of, dig, finalizers_of, is_terminating, owners_of
from ...._kube.view import View
from ...._text import listed
from ...contents import Item, deleted_at
from ...guard.gaps import is_held
from ...guard.policy import DENY, POLICY, Unreadable, guarded, guarded_as, is_from_guard, namespace_ref, outdated
from ...guard.probe import exempt_command
from ...guard.reach import GuardCoverage, standing_owners
from ...volumes.manifests import GARBAGE_COLLECTOR_FINALIZERS
from ...volumes.pairs import REBOUND_AT, Pair
from ..facts import Facts

_KINDS = {kind.name: kind for kind in (PVC, PV, NAMESPACE, CRD)}
_DENIAL = re.compile(rf"({'|'.join(_KINDS)}) (?:([a-z0-9-]+)/)?([a-z0-9.-]+) is guarded: to delete it")
# How long an operator may take over its finalizer before the guard is suspected.
_OPERATOR_SECONDS = 30


def guard_findings(facts: Facts) -> Iterator[Finding]:
    rescued = {ref.namespace for pair, ref, _ in facts.claims() if pair.is_healthy and _was_repaired(pair)}
    # What holds a deletion may be anywhere in a namespace, so it is looked for only where a whole one is judged.
    is_whole = facts.scope.everywhere or bool(facts.scope.namespaces)
    if not (rescued or is_whole) or facts.view.kind(POLICY.api_version, POLICY.name) is None:
        return
    names = facts.view.attempt("the guard, so nor which deletions it holds", partial(_covered, facts.view))
    if names is None:
        return
    for namespace in sorted(rescued):
        if namespace_ref(namespace) not in names and namespace not in facts.dying_namespaces:
            detail = "Its PVCs have been repaired before, and nothing refuses their deletion."
            yield Finding(
                "unguarded", "advice", namespace_ref(namespace), detail, Command("guard", namespaces=namespace)
            )
    if not facts.scope.everywhere:
        names &= set(map(namespace_ref, facts.scope.namespaces))
    if names:
        yield from _outdated(facts.view, names)
        spared = facts.view.attempt("what the guard is holding back", lambda: list(_spared(facts.view, names))) or []
        found = (*_waiting(facts, names), *_denied(facts, names), *spared)
        yield from {finding.target: finding for finding in found}.values()


def _guard_again(name: Ref) -> Command:
    return Command("guard", **{"crds" if name.kind == CRD else "namespaces": name.name})


def _outdated(view: View, names: frozenset[Ref]) -> Iterator[Finding]:
    for name, policy in sorted(outdated(view).items(), key=str):
        if name not in names:
            continue
        detail = (
            f"Its guard, {policy}, is of an earlier version or has been edited. An owner's deletion, a scale-down or "
            "a deleted key may still lose a disk."
        )
        if policy != DENY.policy:
            detail += " Replace that copy with what the command prints with --check --diff."
        yield Finding("guard_outdated", "warning", name, detail, _guard_again(name))


def _spared(view: View, names: frozenset[Ref]) -> Iterator[Finding]:
    """Report what would go at once if the policy were removed. Running guard again keeps it for good."""
    reach = GuardCoverage(view, names - outdated(view).keys())
    for pair in reach.spared():
        if pair.is_released and pair.volume_ref and pair.claim_ref:
            detail = (
                f"Its PVC {pair.claim_ref.full_name} has gone, and only the guard keeps its disk. The command sets "
                f"Retain. Only if its data is to go: `{exempt_command(pair.volume_ref)}`"
            )
            step = _guard_again(namespace_ref(pair.claim_ref.namespace))
            yield Finding("guard_holds", "warning", pair.volume_ref, detail, step)
    homes = {namespace_ref(key.namespace): home for key, home in reach.keys.items()} | reach.keys
    for ref, obj in reach.owned().items():
        try:
            if standing_owners(view, ref, obj):
                continue
        except Forbidden:
            continue
        detail = (
            "Its owner has been deleted, and only the guard keeps it. The command removes that owner reference. "
            f"Only if it is to go: `{exempt_command(ref)}`"
        )
        home = guarded_as(ref.kind, obj)
        yield Finding(
            "guard_holds", "warning", ref, detail, _guard_again(home if home and home in names else homes[ref])
        )


def _was_repaired(pair: Pair) -> bool:
    """Tell whether a repair has bound or changed this PV or PVC.

    A PVC's own stamp says nothing: it gets one whenever the binder is slow, in a rebuild too.
    """
    on_volume = annotations_of(pair.volume)
    return REBOUND_AT in on_volume or "lifeboat.k8s/changed-by" in {*on_volume, *annotations_of(pair.claim)}


def _covered(view: View) -> frozenset[Ref] | None:
    """Return what the guard covers, or None if the policy was edited past reading, which `guard` reports."""
    try:
        return guarded(view)
    except Unreadable:
        return None


def _held(target: Ref, detail: str, held: list[Ref]) -> Finding:
    step = f"Only if its data is to go: `{exempt_command(held[0])}`"
    if len(held) > 1:
        step += ", and so for the others"
    return Finding("deletion_guarded", "warning", target, detail, step, {"held": [ref.full_name for ref in held]})


def _denied(facts: Facts, names: frozenset[Ref]) -> Iterator[Finding]:
    """Report the deletions that the guard has refused, as events show them.

    Controllers that report their errors quote the denial. A GitOps tool does so in a namespace of its own.
    """

    def keep(event: Obj) -> Obj | None:
        return event if is_from_guard(event.get("message") or "") else None

    for event in facts.view.trimmed(EVENT, "the events, so nor who the guard refuses", keep) or ():
        for kind, namespace, name in _DENIAL.findall(event["message"]):
            ref = Ref(_KINDS[kind], namespace, name)
            obj = facts.view.get(ref)
            # An event about an earlier object of this name says nothing of this one.
            is_current = obj is not None and obj["metadata"]["creationTimestamp"] <= _time_of(event)
            if obj and is_current and is_held(obj) and guarded_as(ref.kind, obj) in names:
                who = f"{dig(event, 'involvedObject', 'kind')} {dig(event, 'involvedObject', 'name')}"
                yield _held(ref, f"The guard refused its deletion at {_time_of(event)}, for {who}.", [ref])


def _time_of(event: Obj) -> str:
    time = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return str(time or event["metadata"]["creationTimestamp"])


def _waiting(facts: Facts, names: frozenset[Ref]) -> Iterator[Finding]:
    """Report custom resources whose deletion may be waiting for the guard.

    Most operators only log the denial. All that shows is their resource, Terminating beside its PVCs.
    """
    claims: dict[str, dict[Ref, Obj]] = defaultdict(dict)
    for _, ref, claim in facts.claims():
        if namespace_ref(ref.namespace) in names and is_held(claim):
            claims[ref.namespace][ref] = claim
    for item in facts.view.custom_resources(claims.keys() - facts.dying_namespaces, is_terminating):
        finalizers = [name for name in finalizers_of(item.obj) if name not in GARBAGE_COLLECTOR_FINALIZERS]
        held = [ref for ref, claim in claims[item.ref.namespace].items() if _belongs_to(item, ref, claim)]
        if finalizers and held and facts.view.now() - deleted_at(item.obj) > _OPERATOR_SECONDS:
            detail = (
                f"It is Terminating, with the finalizer {listed(finalizers)}. If its operator deletes PVCs first, "
                f"it waits for the guard, which holds {listed(ref.name for ref in held)}."
            )
            yield _held(item.ref, detail, held)


def _belongs_to(item: Item, ref: Ref, claim: Obj) -> bool:
    by_name = item.ref.name in (dig(claim, "metadata", "labels") or {}).values() or f"-{item.ref.name}-" in ref.name
    return by_name or any(owner["uid"] == item.ref.uid for owner in owners_of(claim))
