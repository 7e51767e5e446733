"""Findings about the journal: operations that a run left half done, and records that cannot be read."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator

from ..._command import Command
from ..._engine.entry import Entry, Operation
from ..._engine.journal import JournalContents
from ..._engine.report import Finding
from ..._kube.kinds import CONFIG_MAP, OPERATION, PVC
from ..._kube.objects import Ref
from ..._procedures.pauses.resume import PauseEntry
from ..._resources.checkpoints.teardown_entry import TeardownEntry
from ..._resources.managers.records import BY_REQUEST, is_meant_to_stay
from ..._text import listed


def operation_findings(
    journal: JournalContents, namespace: str, running: set[str] | None, is_selected: Callable[[Ref], bool]
) -> Iterator[Finding]:
    """`running` are the operations whose run is alive, or None if that is unknown."""
    for name, error in journal.damaged.items():
        command = shlex.join(["kubectl", "-n", namespace, "get", "configmap", name, "-o", "yaml"])
        step = f"Keep a copy, as it may hold the only originals, and then mend or delete the ConfigMap: `{command}`"
        yield Finding("operation_unfinished", "error", Ref(CONFIG_MAP, namespace, name), str(error), step)
    for operation in journal.operations:
        entries = [entry for entry in operation.entries if entry.state == "open" and not is_meant_to_stay(entry)]
        subjects = (ref for entry in entries for ref in (*entry.subjects, *_torn_down(entry)))
        if entries and operation.id not in (running or ()) and any(map(is_selected, subjects)):
            yield _unfinished(operation, entries, may_be_running=running is None)


def _torn_down(entry: Entry) -> Iterator[Ref]:
    """A teardown's one subject is its whole selection."""
    if entry.type == TeardownEntry.TYPE:
        teardown = TeardownEntry(entry)
        yield from (Ref(PVC, namespace, "") for namespace in teardown.namespaces)
        yield from (Ref(PVC, *claim.split("/")) for claim in teardown.claims)


def _unfinished(operation: Operation, entries: list[Entry], *, may_be_running: bool) -> Finding:
    ref, data = Ref(OPERATION, "", operation.id), {"module": operation.module, "started": operation.started}
    if all(entry.type == PauseEntry.TYPE and PauseEntry(entry).by == BY_REQUEST for entry in entries):
        paused = listed(entry.subjects[0] for entry in entries)
        detail = f"Stopped on request at {operation.started}, and not yet resumed: {paused}."
        command = Command("rollback", operation=operation.id)
        return Finding("operation_unfinished", "warning", ref, detail, command, data)
    subjects = listed(dict.fromkeys(subject for entry in entries for subject in entry.subjects))
    doubt = " It may still be running." if may_be_running else ""
    detail = (
        f"A run of {operation.module} that began at {operation.started} left work on {subjects} "
        f"unfinished.{doubt} To undo it instead, leave out lifeboat_state."
    )
    if operation.arguments.get("keep_data") is False:
        detail += " It had lifeboat_keep_data=false, so finishing it erases the disks that were there when it began."
    command = Command("rollback", operation=operation.id, state="finished")
    return Finding("operation_unfinished", "error", ref, detail, command, data)
