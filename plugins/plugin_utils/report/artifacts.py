"""What a run publishes through set_stats. AWX hands it to a workflow's next job as extra variables."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .document import SEVERITIES, Document

NAME = "k8s_recovery"


def artifacts(document: Document, host: str) -> dict[str, Any]:
    """Counts and ids only, so that it stays small and holds no text from the cluster's objects."""
    severities = Counter(finding["severity"] for finding in document["findings"])
    summary = {
        **{key: document[key] for key in ("cluster", "succeeded", "changed", "check_mode", "operation", "plan_id")},
        "severities": {severity: severities[severity] for severity in SEVERITIES},
        "findings": dict(Counter(finding["code"] for finding in document["findings"])),
        "actions": dict(Counter(action["status"] for action in document["actions"])),
        "refusals": len(document["refusals"]),
    }
    data: dict[str, Any] = {NAME: {host: summary}}
    if document["plan_id"]:
        # Ansible joins the hosts' texts, giving one id a line. A real run clears it for the jobs that follow.
        data["lifeboat_expect_plan"] = f"{document['plan_id']}\n" if document["check_mode"] else ""
    return data
