"""The report as it is stored in JSON, made from any module's result, and the sentences that sum it up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from .text import counted, full_name, label, printable, shortened

Item: TypeAlias = dict[str, Any]
Document: TypeAlias = dict[str, Any]

# Repeated from _engine/report.py, whose import would compile the Kubernetes client in every Ansible worker.
FORMAT = 1
SEVERITIES = ("critical", "error", "warning", "advice")

_LISTS = ("findings", "actions", "refusals", "notes", "errors", "chains", "chains_after", "unseen")
_STATUS_WORDS = {"planned": "planned", "done": "done", "failed": "failed", "skipped": "not attempted"}
_MOST_CRASH_TEXT = 2000
_MOST_NAMED = 3
_LINK_KINDS = {"claim": "PersistentVolumeClaim", "volume": "PersistentVolume"}
# With any of these, Retain alone does not make the data safe.
_HARMS_THE_DISK = {"disk_missing", "disk_deleting", "disk_detached", "disk_shared", "pv_leftover"}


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
    _relate(document)
    document["findings"].sort(key=lambda finding: SEVERITIES.index(finding["severity"]))
    return document


def by_object(chains: list[Item]) -> dict[tuple[str, str], Item]:
    """By the kind and full name of each claim and volume."""
    index: dict[tuple[str, str], Item] = {}
    for chain in sorted(chains, key=lambda chain: bool(chain["claim"]) and chain["claim"]["state"] == "gone"):
        for noun, kind in _LINK_KINDS.items():
            if chain[noun]:
                index.setdefault((kind, chain[noun]["name"]), chain)
    return index


def _relate(document: Document) -> None:
    """Give each volume its claim's name, and each refusal the word that its data is safe, where that was read back."""
    after = by_object(document["chains_after"])
    known = after | by_object(document["chains"])
    harmed = {finding["name"] for finding in document["findings"] if finding["code"] in _HARMS_THE_DISK}
    for item in (*document["actions"], *document["refusals"]):
        chain = known.get((item["kind"], full_name(item))) if item["kind"] == _LINK_KINDS["volume"] else None
        item["claim"] = chain["claim"]["name"] if chain and chain["claim"] else item.get("claim", "")
    for refusal in document["refusals"]:
        chain = after.get((refusal["kind"], full_name(refusal)), {})
        volume, disk = chain.get("volume") or {}, chain.get("disk") or {}
        refusal["data_is_safe"] = volume.get("policy") == "Retain" and not (
            volume.get("is_exposed") or disk.get("broken") or volume["name"] in harmed
        )


def problems(document: Document, status: str) -> list[tuple[list[Item], str]]:
    """The `refused` or `failed` targets, those with one cause together, and that cause.

    A failure that is a finding is left to the finding's row.
    """
    failed = [action for action in with_status(document, "failed") if not action.get("data", {}).get("finding")]
    causes: dict[str, list[Item]] = {}
    for item in document["refusals"] if status == "refused" else failed:
        safety = " The data is safe: its PV is on Retain." if item.get("data_is_safe") else ""
        causes.setdefault(item["detail"] + safety, []).append(item)
    return [(items, cause) for cause, items in causes.items()]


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
    unverified = [action for action in document["actions"] if action.get("data", {}).get("finding")]
    statuses = Counter(action["status"] for action in document["actions"])
    statuses["failed"] -= len(unverified)
    parts = [f"{counted(statuses[key], 'step')} {word}" for key, word in _STATUS_WORDS.items() if statuses[key]]
    if document["refusals"]:
        parts.append(f"{counted(len(document['refusals']), 'target')} refused")
    if unverified:
        parts.append("not every pod can run on its data")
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
    """Why the play fails. Ansible prints this twice, so it leaves the causes to the summary. Empty if it does not."""
    if document["succeeded"]:
        return ""
    sentences = [shortened(error, 240) for error in document["errors"][:1]]
    for word, items in (("Refused", document["refusals"]), ("Failed", with_status(document, "failed"))):
        if names := list(dict.fromkeys(map(label, items))):
            more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            sentences.append(f"{word}: {', '.join(names[:_MOST_NAMED])}{more}.")
    if len(sentences) > len(document["errors"]) or len(document["errors"]) > 1:
        sentences.append("The report above says why.")
    return printable(" ".join(sentences)) or "The module did not succeed."
