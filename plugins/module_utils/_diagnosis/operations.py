"""Findings about the journal: operations that a run left half done, and records that cannot be read."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator

from .._engine.journal import Contents
from .._engine.report import Finding
from .._kube.kinds import CONFIG_MAP, Kind
from .._kube.objects import Ref
from .._text import listed, playbook_command

OPERATION = Kind("lifeboat.k8s/v1", "Operation", "operations", False)


def operation_findings(
    journal: Contents, namespace: str, running: set[str] | None, is_selected: Callable[[Ref], bool]
) -> Iterator[Finding]:
    """`running` are the operations whose run is alive, or None if that is unknown."""
    for name, error in journal.damaged.items():
        command = shlex.join(["kubectl", "-n", namespace, "get", "configmap", name, "-o", "yaml"])
        yield Finding("operation_unfinished", "error", Ref(CONFIG_MAP, namespace, name), str(error), command)
    for operation in journal.operations:
        subjects = dict.fromkeys(ref for entry in operation.entries if entry.state == "open" for ref in entry.subjects)
        if operation.id in (running or ()) or not any(map(is_selected, subjects)):
            continue
        doubt = " It may still be running." if running is None else ""
        detail = (
            f"A run of {operation.module} that began at {operation.started} left work on {listed(subjects)} "
            f"unfinished.{doubt} To undo it instead, leave out lifeboat_state."
        )
        command = playbook_command("rollback", operation=operation.id, state="finished")
        data = {"module": operation.module, "started": operation.started}
        yield Finding("operation_unfinished", "error", Ref(OPERATION, "", operation.id), detail, command, data)
