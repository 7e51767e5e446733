"""Say in the log what is stopped before it is, since a job that is cancelled gets no last word."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from .._command import Command
from .._text import listed
from .entry import Entry
from .home import DEFAULT_NAMESPACE, Home
from .journal import Journal
from .labels import as_text
from .plan import Job
from .report import Action, Report

# The actions that leave something out of service, and those that put it back.
STOPS = frozenset({"pause", "pause_manager", "bypass_webhook", "bypass_conversion", "ignore_webhook"})
RESUMES = frozenset({"resume", "resume_manager", "put_back"})


class Notices:
    def __init__(self, progress: Callable[[str], None], aim: dict[str, str]) -> None:
        self._progress, self._aim = progress, aim
        self._announced: set[str] = set()

    def begin(self, entries: Iterable[Entry]) -> None:
        for operation in sorted({entry.operation for entry in entries if entry.state == "open"} - self._announced):
            self._announced.add(operation)
            command = Command("rollback", operation=operation, state="finished", **self._aim)
            self._progress(f"If this run is cancelled, the same command or job finishes it. So does: {command}")

    def before(self, jobs: Iterable[Job]) -> None:
        stops = [f"{step.target} ({step.detail})" for job in jobs for step in job.steps if step.action in STOPS]
        if stops:
            self._progress(f"Stopping or pausing, until the operation is finished: {'; '.join(stops)}")

    def after(self, actions: Iterable[Action]) -> None:
        if resumed := [each.target for each in actions if each.action in RESUMES and each.status == "done"]:
            self._progress(f"Back in service: {listed(resumed, most=len(resumed))}")


def aim_at(cluster: Mapping[str, str], home: Home) -> dict[str, str]:
    """Return the variables that lead another run to this cluster and its journal."""
    aim = {
        "context": "" if cluster.get("context") == "in-cluster" else cluster.get("context", ""),
        "expect_cluster": cluster.get("uid") or cluster.get("server", ""),
        "journal_namespace": "" if home.namespace == DEFAULT_NAMESPACE else home.namespace,
        "labels": as_text(home.labels),
    }
    return {name: value for name, value in aim.items() if value}


def tell_what_is_left(journal: Journal, report: Report) -> None:
    records, has_failed = journal.records, bool(report.problems())
    if has_failed:
        records.restore()
    stopped = _left_stopped(report.actions) if has_failed else []
    left = f"Left stopped or paused: {'; '.join(stopped)}."
    deleted = f"The journal in {journal.namespace} was deleted during this run"
    if records.trouble and has_failed:
        report.errors.append(
            f"{deleted} and could not be written again, so no later run knows what this one began. {records.trouble}"
            + (f" {left} Put that back by hand, once its PVCs are Bound." if stopped else "")
        )
    elif records.trouble:
        report.notes.append(f"{deleted}. The work is done, but cannot be rolled back. {records.trouble}")
    elif records.written_again:
        report.notes.append(f"{deleted}. Its own records were written again; those of other runs are lost.")
    if stopped and not records.trouble:
        report.notes.append(left)


def _left_stopped(actions: Iterable[Action]) -> list[str]:
    stopped = {}
    for action in actions:
        if action.status == "done" and action.action in STOPS:
            stopped[action.target] = f"{action.target} ({action.detail})"
        elif action.status == "done" and action.action in RESUMES:
            stopped.pop(action.target, None)
    return list(stopped.values())
