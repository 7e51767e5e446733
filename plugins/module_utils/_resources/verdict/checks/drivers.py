"""`driver_missing`: a PV's CSI driver does not run where its pods are, or could be. The scheduler does not look."""

from __future__ import annotations

from collections.abc import Iterator

from ...._command import Command, NextStep
from ...._engine.report import Finding
from ...._kube.objects import dig
from ...._text import listed
from ...topology.csi import twin_to_use
from ...topology.scheduler import fitting_nodes
from ..advice import selecting
from ..facts import Facts


def driver_findings(facts: Facts) -> Iterator[Finding]:
    nodes = facts.nodes
    if nodes is None or not nodes.knows_drivers:
        return
    for pair, ref, volume in facts.volumes():
        driver = dig(volume, "spec", "csi", "driver")
        if not driver or pair.claim is None or ref in facts.explained:
            continue
        serving = nodes.with_driver(driver)
        if nodes.alive <= serving:
            continue
        waiting = [pod for pod in facts.pods_of(pair) if pod.waits and not pod.has_mounted]
        bare = sorted(({pod.node for pod in waiting} & nodes.alive) - serving)
        fitting = fitting_nodes(volume, nodes) & nodes.alive
        if not bare and (not fitting or fitting & serving):
            continue
        where = f"does not run on {listed(bare)}, where its pod is" if bare else "runs on no node that fits it"
        detail = f"Its CSI driver {driver} {where}."
        step: NextStep = "Install that CSI driver there, or see why its node plugin does not start."
        twin = twin_to_use(volume, nodes, frozenset(bare) or fitting)
        if twin:
            detail += f" {twin} runs there, and serves the same disks."
            step = Command("move", **selecting(pair), to_csi=True, allow_downtime=True)
        # On a new node, the plugin registers a little after the first pods arrive.
        is_passing = bool(waiting) and bool(serving) and not twin
        is_down = any(not is_passing or facts.is_overdue(pod.created) for pod in waiting)
        data = {"driver": driver, "passing": is_passing}
        yield Finding("driver_missing", "error" if is_down else "warning", ref, detail, step, data)
