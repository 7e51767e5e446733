"""`template_outgrown`: a StatefulSet's PVCs have been enlarged, and its template, which cannot be edited, has not."""

from __future__ import annotations

from collections.abc import Iterator

from ...._engine.report import Finding
from ...._kube.objects import dig
from ..advice import about, kubectl
from ..facts import Facts


def outgrown_findings(facts: Facts) -> Iterator[Finding]:
    for demand in facts.demands:
        pair = facts.pair_of(demand.claim) if demand.size else None
        size = dig(pair.claim, "spec", "resources", "requests", "storage") if pair else None
        if size and size != demand.size and _is_more(size, demand.size):
            detail = f"Its PVC {demand.claim.name} asks for {size}, and a new replica would get {demand.size}."
            orphan = kubectl(
                "delete", "statefulset", demand.workload.name, "--cascade=orphan", namespace=demand.workload.namespace
            )
            step = (
                f"Put {size} in its manifest's volumeClaimTemplates, and pause whatever manages it. "
                f"Apply the manifest after this, which leaves its pods running: `{orphan}`"
            )
            yield Finding("template_outgrown", "advice", demand.workload, detail, step, about([demand.claim]))


def _is_more(size: str, other: str) -> bool:
    from kubernetes.utils import parse_quantity

    return bool(parse_quantity(size) > parse_quantity(other))
