"""The workflow of k8s_deletion_guard."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.plan import Job, Plan, Stage
from ..._engine.run import Observation, Run
from ..._errors import LifeboatError
from ..._kube.objects import Obj
from ..._resources.guard.gaps import gaps
from ..._resources.guard.policy import DENY, POLICY
from .planner import Change
from .request import Request


def set_guard(run: Run, options: Mapping[str, Any]) -> Obj:
    request, first = Request.from_options(options), run.observe()
    if first.kind(POLICY.api_version, POLICY.name) is None:
        if request.mode is None:
            return {"manifests": []}
        raise LifeboatError(
            f"The guard needs Kubernetes 1.30 or newer, for {POLICY.name} in {POLICY.api_version}. This server "
            f"({run.report.cluster['version']}) does not serve it. `protect` keeps the disks on any version."
        )
    changes: list[Change] = []

    def planner(seen: Observation) -> Plan:
        changes.append(Change.of(seen, request, run.settings.labels))
        return changes[-1].plan(seen)

    plan = run.carry_out(planner, first)
    change = changes[-1]
    if not plan.stages:
        # Objects that look right prove nothing, and the run that made them may have been killed a moment ago.
        run.apply_at_once(Plan([Stage("Guard", [Job((DENY.policy,), [change.proof.step(after_change=False)])])]))
    run.report.notes += change.proof.notes()
    if request.mode:
        # Read afresh: whatever was deleted before the guard came into force shows only now.
        run.report.findings += gaps(run.observe(), change.targets)
    return {"manifests": change.manifests()}
