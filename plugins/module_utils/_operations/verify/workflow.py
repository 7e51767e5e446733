"""The last link of a repair chain: diagnose what was repaired, with a fresh look at the cluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.link import Link, problems
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from ..diagnose.workflow import diagnose
from ..repair.handover import REPAIRED


def has_nothing_to_verify(link: Link, options: Mapping[str, Any]) -> bool:
    return bool(options["verify"]) and link.facts.get(REPAIRED) == []


def diagnose_or_verify(run: Run, options: Mapping[str, Any]) -> Obj:
    if not options["verify"]:
        return diagnose(run, options)
    if REPAIRED not in run.link.facts:
        raise BadInput("verify needs continues, with the result of a pv_rebind task or of a later task of its chain.")
    nothing = dict.fromkeys(("namespaces", "claims", "workloads", "selector", "all", "fail_on"))
    # The repair has just asked the cloud about each disk.
    found = diagnose(run, {**options, **nothing, "volumes": run.link.facts[REPAIRED], "cloud": False})
    report = run.report
    report.notes = [f"The verification could not see everything. {each}" for each in found["unseen"]]
    report.findings = [each for each in report.findings if each.severity in ("critical", "error")]
    # After a refusal the chain has failed already, and what was repaired only in part is known to be unwell.
    if not problems(run.link.report):
        report.refusals += (Refusal(f.target, f"After the repair: {f.detail}", f.next) for f in report.findings)
    return {}
