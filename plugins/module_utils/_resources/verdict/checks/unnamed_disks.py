"""`disk_without_pv`: a disk that was made for this cluster, and that no PV names."""

from __future__ import annotations

from collections.abc import Iterator

from ...._engine.report import Finding
from ...._errors import LifeboatError
from ...._kube.kinds import PV
from ...._kube.objects import Ref
from ...disks.unnamed import clouds_to_ask, unnamed_findings
from ..facts import Facts


def unnamed_disk_findings(facts: Facts) -> Iterator[Finding]:
    scope, view = facts.scope, facts.view

    def selects(claim: Ref | None) -> bool:
        return scope.everywhere or (claim is not None and claim.namespace in scope.namespaces)

    if facts.disks is None or PV in view.hidden or not (scope.everywhere or scope.namespaces):
        return
    for cloud in clouds_to_ask(facts.disks, view):
        try:
            yield from unnamed_findings(facts.disks, view, cloud, selects)
        except LifeboatError as error:
            view.unseen.append(f"Could not see the disks that no PV names. {error}")
