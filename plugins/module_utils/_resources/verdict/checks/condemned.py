"""`pvc_condemned`: a PVC that is not marked deleted yet, but will be, or that an operator may delete."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ...._command import Command
from ...._engine.report import Finding, Severity
from ...._kube.kinds import Kind
from ...._kube.objects import name_of
from ...cascade.operator_reach import threat_in_words
from ...checkpoints.model import way_back
from ...operators import where_operator_deletes
from ...volumes.pairs import is_erased_on_release, policy_of
from ..facts import Facts


def condemned_findings(facts: Facts) -> Iterator[Finding]:
    @cache
    def has_operator(kind: Kind) -> bool:
        return where_operator_deletes(facts.view, kind) is not None

    for pair, ref, _ in facts.claims():
        threat = None if pair.why_condemned else pair.threat
        # Otherwise any stuck cluster-wide resource would put a warning on every PVC of the cluster.
        if threat and (threat.namespace or has_operator(threat.kind)):
            detail = f"{threat_in_words(threat)}. If its operator deletes this PVC, the PV's policy destroys the disk."
            severity: Severity = "critical" if threat.namespace and threat.name else "warning"
            yield Finding("pvc_condemned", severity, ref, detail, Command("protect", claims=ref.full_name))
        if not (pair.volume and pair.why_condemned):
            continue
        detail = f"The PVC will be deleted: {pair.why_condemned}."
        if erases := is_erased_on_release(pair.volume):
            detail += f" The policy {policy_of(pair.volume)} then destroys the disk."
        if ref.namespace in facts.dying_namespaces:
            detail += " The command sets Retain, saves what is left of the namespace, and brings it back."
            yield Finding("pvc_condemned", "critical" if erases else "error", ref, detail, way_back(ref.namespace))
        elif erases:
            yield Finding("pvc_condemned", "critical", ref, detail, Command("protect", claims=ref.full_name))
        else:
            back = Command("recover", volumes=name_of(pair.volume))
            step = f"Nothing can stop that. To get the PVC back once it has gone: `{back}`"
            state = "Its PV is on Retain." if pair.is_exposed else "Its PV is kept, so the data is safe."
            yield Finding("pvc_condemned", "error", ref, f"{detail} {state}", step)
