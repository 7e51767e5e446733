"""What a run found and did. `Report.to_json` is the stored format: add fields, never change or drop one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._command import NextStep
from .._kube.objects import Obj, Ref

FORMAT = 1

# critical: data is about to be lost, or is. error: something is down or stuck. warning: unknown or at risk later.
Severity: TypeAlias = Literal["critical", "error", "warning", "advice"]
SEVERITIES: tuple[Severity, ...] = ("critical", "error", "warning", "advice")

Status: TypeAlias = Literal["planned", "done", "unchanged", "failed", "skipped"]


def _named(ref: Ref) -> Obj:
    return {"kind": ref.kind.name, "namespace": ref.namespace, "name": ref.name}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    target: Ref
    detail: str
    next: NextStep = ""
    data: Obj = field(default_factory=dict)

    def to_json(self) -> Obj:
        head = {"code": self.code, "severity": self.severity, **_named(self.target)}
        return {**head, "detail": self.detail, "next": str(self.next), "data": self.data}


@dataclass(frozen=True)
class Refusal:
    """A target that is left as it is. `detail` gives the cause, `next` the command or variable that gets past it."""

    target: Ref
    detail: str
    next: NextStep = ""

    def to_json(self) -> Obj:
        return {**_named(self.target), "detail": self.detail, "next": str(self.next)}

    def __str__(self) -> str:
        return f"{self.target}: {self.detail}" + (f" Next: {self.next}" if self.next else "")


@dataclass(frozen=True)
class Action:
    stage: str
    action: str
    target: Ref
    detail: str
    status: Status
    data: Obj = field(default_factory=dict)
    # For a step on a PV: its PVC, as namespace/name.
    claim: str = ""

    def to_json(self) -> Obj:
        head = {"stage": self.stage, "action": self.action, **_named(self.target)}
        return {**head, "detail": self.detail, "status": self.status, "data": self.data, "claim": self.claim}


@dataclass
class Report:
    """Output only. Operations add notes and findings, and the engine adds the run's `Results` at its end."""

    cluster: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Failures of the run as a whole, which belong to no one target.
    errors: list[str] = field(default_factory=list)
    operation: str = ""
    plan_id: str = ""

    def problems(self) -> list[str]:
        failed = [f"{action.target}: {action.detail}" for action in self.actions if action.status == "failed"]
        return [*self.errors, *failed, *(str(refusal) for refusal in dict.fromkeys(self.refusals))]

    def to_json(self) -> Obj:
        findings = {(found.code, found.target): found for found in self.findings}.values()
        return {
            "format": FORMAT,
            "cluster": self.cluster,
            "findings": [found.to_json() for found in sorted(findings, key=lambda f: SEVERITIES.index(f.severity))],
            "actions": [action.to_json() for action in self.actions],
            "refusals": [refusal.to_json() for refusal in dict.fromkeys(self.refusals)],
            "notes": list(dict.fromkeys(self.notes)),
            "errors": self.errors,
            "operation": self.operation,
            "plan_id": self.plan_id,
        }
