"""A run as one link of a chain: what it takes over from the result before it, and what it hands on in its own.

Secrets are masked in a result, so no plan is handed on: each link looks at the cluster itself.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._errors import BadInput
from .._kube.objects import Obj, Ref
from .report import SEVERITIES, Report

_OPERATION_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
_NOTHING_NEW = ("planned", "skipped", "unchanged")


@dataclass
class Link:
    # How many links came before this one.
    position: int = 0
    operation: str = ""
    started: str = ""
    # Subjects whose job failed. No later link touches them.
    blocked: set[Ref] = field(default_factory=set)
    # What one workflow has to tell a later one.
    facts: Obj = field(default_factory=dict)
    # The chain so far: its report, and the other values that its modules returned.
    report: Obj = field(default_factory=lambda: Report().to_json())
    returned: Obj = field(default_factory=dict)

    @classmethod
    def after(cls, result: Obj | None) -> Link:
        """Return the link that follows this registered result. A task that was skipped starts no chain."""
        if not result or result.get("skipped"):
            return cls()
        if "link" not in result and result.get("msg"):
            return cls(
                1, report=Report(errors=[str(result["msg"])]).to_json()
            )  # The task failed before its module ran.
        try:
            link = result["link"]
            is_intact = _OPERATION_ID.fullmatch(link["operation"])
            return cls(
                int(link["position"]) + 1,
                link["operation"] if is_intact else "",
                link["started"] if is_intact else "",
                {Ref.from_json(ref) for ref in link["blocked"]},
                dict(link["facts"]),
                {key: result[key] for key in Report().to_json()},
                {key: result[key] for key in link["returned"]},
            )
        except (KeyError, TypeError, ValueError) as error:
            raise BadInput("continues must be the whole registered result of one lifeboat.k8s task.") from error

    @property
    def is_stopped(self) -> bool:
        """Whether an error has ended the chain. A refusal does not, since it concerns only one target."""
        return bool(self.report["errors"])

    @property
    def has_refusals(self) -> bool:
        """Whether an earlier link has refused anything."""
        return bool(self.report["refusals"])

    def require_cluster(self, cluster: Mapping[str, str]) -> None:
        earlier = self.report["cluster"]
        if earlier and (earlier["uid"] or earlier["server"]) != (cluster["uid"] or cluster["server"]):
            raise BadInput(
                f"This task continues one that ran on {earlier['name']}, but it is aimed at {cluster['name']}. "
                "Give every task of a chain the same connection options."
            )

    def result(self, report: Report, returned: Obj) -> Obj:
        """Return the result of the chain so far. Only `changed` is this link's alone, as Ansible expects."""
        own = report.to_json()
        foreseen = {_step(action) for action in self.report["actions"]}
        own["actions"] = [a for a in own["actions"] if not (a["status"] in _NOTHING_NEW and _step(a) in foreseen)]
        whole, returned = _joined(self.report, own), self.returned | returned
        link = {
            "position": self.position,
            "operation": self.operation,
            "started": self.started,
            "blocked": [ref.to_json() for ref in sorted(self.blocked, key=str)],
            "facts": self.facts,
            "returned": list(returned),
            "changed": _changed(whole),
        }
        return {**returned, **whole, "link": link, "changed": _changed(own)}


def _target(item: Obj) -> tuple[str, ...]:
    return item["kind"], item["namespace"], item["name"]


def _step(action: Obj) -> tuple[str, ...]:
    return action["stage"], action["action"], *_target(action)


def _changed(report: Obj) -> bool:
    return any(action["status"] in ("planned", "done") for action in report["actions"])


def _joined(earlier: Obj, own: Obj) -> Obj:
    findings = {(found["code"], _target(found)): found for found in (*earlier["findings"], *own["findings"])}
    refusals = {(each["detail"], _target(each)): each for each in (*earlier["refusals"], *own["refusals"])}
    plan_ids = filter(None, (*earlier["plan_id"].split(","), own["plan_id"]))
    return {
        **own,
        "cluster": own["cluster"] or earlier["cluster"],
        "findings": sorted(findings.values(), key=lambda found: SEVERITIES.index(found["severity"])),
        "actions": [*earlier["actions"], *own["actions"]],
        "refusals": list(refusals.values()),
        "notes": list(dict.fromkeys([*earlier["notes"], *own["notes"]])),
        "errors": [*earlier["errors"], *own["errors"]],
        "operation": own["operation"] or earlier["operation"],
        "plan_id": ",".join(dict.fromkeys(plan_ids)),
    }


def problems(result: Obj) -> list[str]:
    """Say why a result is no success."""

    def said(item: Obj) -> str:
        name = "/".join(filter(None, (item["namespace"], item["name"])))
        return f"{item['kind']} {name}: {item['detail']}" + (f" Next: {item['next']}" if item.get("next") else "")

    failed = (action for action in result["actions"] if action["status"] == "failed")
    return [*result["errors"], *map(said, (*failed, *result["refusals"]))]
