"""`hold_left`: our own finalizer, on a PVC or on a pod that holds one."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command
from ...._engine.report import Finding
from ...._kube.objects import finalizers_of, is_terminating
from ...._text import listed
from ...volumes.pairs import HOLD
from ..facts import Facts


def hold_findings(facts: Facts) -> Iterator[Finding]:
    for _, ref, claim in facts.claims():
        holders = [ref] if HOLD in finalizers_of(claim) else []
        holders += [pod.ref for pod in facts.pods_naming(ref) if pod.is_held]
        if not holders:
            continue
        detail = (
            f"{listed(holders)} has the finalizer {HOLD}, with which a run keeps the PV from being Released while pods "
            "stop. Unless that run is still going, it was killed: the data is safe, and the next run removes the "
            "finalizer. Removing it by hand lets the reclaim policy act."
        )
        consent = {"allow_downtime": True} if is_terminating(claim) else {}
        yield Finding("hold_left", "warning", ref, detail, Command("recover", claims=ref.full_name, **consent))
