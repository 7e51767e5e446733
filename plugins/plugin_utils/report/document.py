"""The report as it is stored in JSON, made from any module's result, and the sentences that sum it up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from .text import counted, label, printable, shortened

Item: TypeAlias = dict[str, Any]
Document: TypeAlias = dict[str, Any]

# Repeated from _engine/report.py, whose import would compile the Kubernetes client in every Ansible worker.
FORMAT = 1
SEVERITIES = ("critical", "error", "warning", "advice")

_LISTS = ("findings", "actions", "refusals", "notes", "errors", "chains", "unseen")
_STATUS_WORDS = {"planned": "planned", "done": "done", "failed": "failed", "skipped": "not attempted"}
_MOST_CRASH_TEXT = 2000


def from_result(result: Mapping[str, Any], *, check_mode: bool, aim: Callable[[str], str] = str) -> Document:
    """`aim` adds to each command what it needs to reach the same cluster."""
    document: Document = {
        "format": FORMAT,
        "cluster": dict(result.get("cluster") or {}),
        "time": datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z"),
        "check_mode": check_mode,
        "succeeded": bool(result.get("succeeded")),
        "changed": bool(result.get("changed")),
        "operation": result.get("operation") or "",
        "plan_id": result.get("plan_id") or "",
        "examined": dict(result.get("examined") or {}),
        **{key: list(result.get(key) or ()) for key in _LISTS},
    }
    if "format" not in result:
        document["errors"] = [_crash(result)]
    for key in ("findings", "actions", "refusals"):
        document[key] = [item | {f: aim(item[f]) for f in ("detail", "next") if f in item} for item in document[key]]
    for key in ("notes", "errors"):
        document[key] = [aim(text) for text in document[key]]
    document["findings"].sort(key=lambda finding: SEVERITIES.index(finding["severity"]))
    return document


def _crash(result: Mapping[str, Any]) -> str:
    message = str(result.get("msg") or "The module gave no result.")
    last_words = str(result.get("module_stderr") or "").strip().splitlines()[-1:]
    return shortened(" ".join([message, *last_words]), _MOST_CRASH_TEXT)


def with_status(document: Document, *statuses: str) -> list[Item]:
    return [action for action in document["actions"] if action["status"] in statuses]


def advice(document: Document) -> list[Item]:
    return [finding for finding in document["findings"] if finding["severity"] == "advice"]


def title(document: Document) -> str:
    if document["cluster"]:
        return f"Cluster {document['cluster']['name']}"
    # Disks that are named by their IDs need no cluster.
    needed_none = document["succeeded"] or document["actions"] or document["refusals"]
    return "No cluster was used" if needed_none else "No cluster was reached"


def subtitle(document: Document) -> str:
    cluster = document["cluster"]
    return ", ".join(filter(None, (cluster.get("server"), cluster.get("version"))))


def verdict(document: Document) -> str:
    """The run in a sentence or three."""
    severities = Counter(finding["severity"] for finding in document["findings"])
    found = ", ".join(f"{severities[each]:,} {each}" for each in SEVERITIES[:-1] if severities[each])
    sentences = [f"Findings: {found}."] if found else []
    if examined := document["examined"]:
        if not found:
            sentences.append("No incident in what could be seen." if document["unseen"] else "No incident found.")
        sentences.append(f"Examined {', '.join(counted(n, noun.removesuffix('s')) for noun, n in examined.items())}.")
    else:
        sentences.append(_work(document))
    return " ".join(sentences)


def _work(document: Document) -> str:
    statuses = Counter(action["status"] for action in document["actions"])
    parts = [f"{counted(statuses[key], 'step')} {word}" for key, word in _STATUS_WORDS.items() if statuses[key]]
    if document["refusals"]:
        parts.append(f"{counted(len(document['refusals']), 'target')} refused")
    if document["errors"]:
        parts.append("the run failed")
    text = ", ".join(parts) or "nothing needed changing"
    return f"{text[0].upper()}{text[1:]}." + (" Check mode: nothing was written." if document["check_mode"] else "")


def references(document: Document) -> list[str]:
    """The ids that a later command may need."""
    lines = []
    if document["operation"]:
        lines.append(f"Journalled as operation {document['operation']}.")
    if document["check_mode"] and document["plan_id"] and with_status(document, "planned"):
        lines.append(f"To run this plan and no other, add: -e lifeboat_expect_plan={document['plan_id']}")
    return lines


def failure(document: Document) -> str:
    """Why the play fails, briefly, since the summary has just said it in full. Empty if it does not."""
    if document["succeeded"]:
        return ""
    targets = (*with_status(document, "failed"), *document["refusals"])
    problems = [*document["errors"], *(f"{label(item)}: {item['detail']}" for item in targets)]
    first = shortened(printable(problems[0]), 240) if problems else "The module did not succeed."
    return first + (f" ({len(problems) - 1:,} more in the report above.)" if len(problems) > 1 else "")
