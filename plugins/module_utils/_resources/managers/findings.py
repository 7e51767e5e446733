"""Managers that a run has paused and that nothing has resumed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from ..._engine.entry import Entry
from ..._engine.fields import read
from ..._engine.journal import JournalContents
from ..._engine.report import Finding, Severity
from ..._kube.errors import Forbidden
from ..._kube.objects import Ref, uid_of
from ..._kube.view import View
from .patches import in_words, patch_command, undoing
from .records import BY_REPAIR, BY_REQUEST, BY_TEARDOWN, ManagerPauseEntry, is_meant_to_stay, resume_command

_WHY = {
    BY_REPAIR: "A repair that did not finish has left it paused",
    BY_REQUEST: "It was left paused for a stop or a renamed PVC",
    BY_TEARDOWN: "A teardown has left it paused, for rebuild to resume",
}


def paused_manager_findings(
    view: View, journal: JournalContents, running: Collection[str], is_selected: Callable[[Ref], bool]
) -> Iterator[Finding]:
    """`running` are the operations whose run is alive."""
    entries = (entry for each in journal.operations if each.id not in running for entry in each.entries)
    for entry in entries:
        is_open = entry.type == ManagerPauseEntry.TYPE and entry.state == "open"
        if is_open and any(map(is_selected, entry.subjects)) and _may_be_paused(view, entry):
            ref, fields = entry.subjects[0], ManagerPauseEntry(entry).change.fields
            why = _WHY[ManagerPauseEntry(entry).by]
            detail = f"{why} ({in_words(fields)}). Until it is resumed, it deploys and heals nothing."
            data = {"operation": entry.operation, "by_hand": patch_command(ref, undoing(fields))}
            severity: Severity = "warning" if is_meant_to_stay(entry) else "error"
            yield Finding("manager_paused", severity, ref, detail, resume_command(entry), data)


def _may_be_paused(view: View, entry: Entry) -> bool:
    ref, fields = entry.subjects[0], ManagerPauseEntry(entry).change.fields
    with suppress(Forbidden):
        manager = view.get(ref) or {}
        return uid_of(manager) == ref.uid and any(read(manager, item.path) == item.after for item in fields)
    return True
