"""PodDisruptionBudgets hold back evictions only. A scale-down passes them by, so the user is told instead."""

from __future__ import annotations

from collections.abc import Iterable

from ..._kube.errors import Forbidden
from ..._kube.kinds import Kind
from ..._kube.objects import Obj, condition_holds, dig, is_terminating, labels_of, name_of, namespace_of, uid_of
from ..._kube.selectors import Selector
from ..._kube.view import View

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True)


def broken_budgets(view: View, stopping: Iterable[Obj]) -> dict[str, list[str]]:
    """By a pod's uid, a sentence for each budget that allows fewer of these pods to stop."""
    healthy: dict[str, dict[str, Obj]] = {}
    for pod in stopping:
        if condition_holds(pod, "Ready") and not is_terminating(pod):
            healthy.setdefault(namespace_of(pod), {})[uid_of(pod)] = pod
    broken: dict[str, list[str]] = {}
    for namespace, pods in healthy.items():
        try:
            budgets = view.list(BUDGET, namespace)
        except Forbidden:
            broken |= {uid: [f"The PodDisruptionBudgets of {namespace} may not be read."] for uid in pods}
            continue
        for budget in (each for each in budgets if dig(each, "spec", "selector") is not None):
            selector = Selector.of(budget["spec"]["selector"])
            covered = [uid for uid, pod in pods.items() if selector.matches(labels_of(pod))]
            allowed = dig(budget, "status", "disruptionsAllowed") or 0
            for uid in covered if len(covered) > allowed else ():
                broken.setdefault(uid, []).append(
                    f"This breaks PodDisruptionBudget {namespace}/{name_of(budget)}: it lets {allowed} of its pods "
                    f"stop, and the stop takes {len(covered)}."
                )
    return broken
