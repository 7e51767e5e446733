"""The options of k8s_recovery_info."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._engine.report import Severity
from ..._options import CloudOptions, SelectionOptions


@dataclass(frozen=True)
class DiagnoseOptions:
    selection: SelectionOptions
    clouds: CloudOptions
    fail_on: Severity | None = None
    verify: bool = False
    # For the commands that it prints. A kubeconfig is a path or the file's content.
    kubeconfig: object = field(default=None, repr=False)
    context: str | None = None
