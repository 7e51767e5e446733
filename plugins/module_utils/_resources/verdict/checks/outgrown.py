"""`template_outgrown`: a StatefulSet's PVCs have been enlarged, and its template, which cannot be edited, has not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...._command import Command
from ...._engine.report import Finding
from ...._kube.objects import Ref, dig
from ...volumes.sizes import Size, capacity_of, request_of
from ..advice import about
from ..demand import Demand
from ..facts import Facts


def outgrown_findings(facts: Facts) -> Iterator[Finding]:
    by_template: dict[tuple[Ref, str], list[Demand]] = defaultdict(list)
    for demand in facts.demands:
        if demand.size and (pair := facts.pair_of(demand.claim)) and pair.claim:
            by_template[demand.workload, demand.claim.name.rpartition("-")[0]].append(demand)
    for (workload, _), demands in by_template.items():
        if grown := {each.claim: size for each in demands if (size := _grown_to(facts, each))}:
            claim, size = max(grown.items(), key=lambda item: item[1])
            detail = f"Its PVC {claim.name} has {size}, and a new replica would get {demands[0].size}."
            # By its PVCs, since the set may have other templates.
            grow = Command("grow", claims=",".join(each.claim.full_name for each in demands), size=size.text)
            yield Finding("template_outgrown", "advice", workload, detail, grow, about(grown))


def _grown_to(facts: Facts, demand: Demand) -> Size | None:
    """Return the size that the PVC has grown to beyond its template, if it has.

    A request that the driver has not met is no size for a template.
    """
    pair = facts.pair_of(demand.claim)
    claim = pair.claim if pair else None
    if dig(claim, "spec", "resources", "requests", "storage") == demand.size:
        return None
    return request_of(claim) if Size.of(demand.size) < request_of(claim) <= capacity_of(claim) else None
