"""Every kind of finding. A check reads `Facts` and yields findings; see docs/architecture.md to add one."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..._engine.report import Finding
from .checks.attachments import attachment_findings
from .checks.binding import binding_findings
from .checks.collateral import collateral_findings
from .checks.condemned import condemned_findings
from .checks.dead_nodes import dead_node_findings
from .checks.detached import detached_findings
from .checks.disks import cloud_disk_findings
from .checks.drivers import driver_findings
from .checks.guard import guard_findings
from .checks.handles import handle_findings
from .checks.holds import hold_findings
from .checks.kept import kept_findings
from .checks.latent import latent_findings
from .checks.modification import modification_findings
from .checks.multi_attach import multi_attach_findings
from .checks.outgrown import outgrown_findings
from .checks.pending import pending_findings
from .checks.placement import placement_findings
from .checks.pod_placement import pod_placement_findings
from .checks.snapshots import snapshot_findings
from .checks.symptoms import symptom_findings
from .checks.unnamed_disks import unnamed_disk_findings
from .facts import Facts

# Causes come before their effects: a check may leave out what is in `Facts.explained` by then.
CHECKS: tuple[Callable[[Facts], Iterable[Finding]], ...] = (
    binding_findings,
    condemned_findings,
    collateral_findings,
    hold_findings,
    kept_findings,
    handle_findings,
    cloud_disk_findings,
    placement_findings,
    driver_findings,
    dead_node_findings,
    detached_findings,
    attachment_findings,
    multi_attach_findings,
    pending_findings,
    pod_placement_findings,
    modification_findings,
    latent_findings,
    guard_findings,
    outgrown_findings,
    symptom_findings,
    snapshot_findings,
    unnamed_disk_findings,
)
