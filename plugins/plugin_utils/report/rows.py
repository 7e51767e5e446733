"""Findings as people read them: one row for each claim or object, in groups that one command repairs."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from .document import SEVERITIES, Document, Item, advice, by_object
from .text import full_name, label

_SELECTED = re.compile(r"(?<= -e )lifeboat_(claims|volumes|namespaces|crds)=(\S+)")
# A move or a restore may be meant for one target only.
_TAKES_MANY = re.compile(r"ansible-playbook lifeboat\.k8s\.(recover\w*|protect|diagnose|unstick) ")
_VOLUME_FIRST = (("volume", "PersistentVolume"), ("claim", "PersistentVolumeClaim"))
_MOST_CLAIMS = 20
_MOST_NAMES = 100
_ADVICE = {
    "delete_policy": "with the policy Delete",
    "deprecated_topology": "with deprecated topology keys",
    "in_tree_volume": "on an in-tree plugin",
}


@dataclass
class Row:
    """`findings` are most urgent first."""

    chain: Item | None
    findings: list[Item] = field(default_factory=list)

    @property
    def name(self) -> str:
        if self.chain is None:
            return label(self.findings[0])
        return str(self.chain["claim"]["name"] if self.chain["claim"] else f"volume {self.chain['volume']['name']}")

    @property
    def severity(self) -> str:
        return str(self.findings[0]["severity"])

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding["code"] for finding in self.findings))

    @property
    def details(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding["detail"] for finding in self.findings))

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding["next"] for finding in self.findings if finding["next"]))


def rows_of(document: Document) -> list[Row]:
    """Most urgent first, without the advice, and without what a refusal says again."""
    chains = by_object(document["chains"]) | by_object(document["chains_after"])
    refused = {refusal["detail"] for refusal in document["refusals"]}
    rows: dict[object, Row] = {}
    for finding in document["findings"]:
        if finding["severity"] != "advice" and not any(text.startswith(finding["detail"]) for text in refused):
            key, data = (finding["kind"], full_name(finding)), finding.get("data", {})
            # An attachment or a pod belongs in its volume's row.
            related = [("PersistentVolume", str(data.get("volume")))]
            related += [("PersistentVolumeClaim", name) for name in data.get("claims", ())]
            chain = next(filter(None, map(chains.get, (key, *related))), None)
            rows.setdefault(id(chain) if chain else key, Row(chain)).findings.append(finding)
    return sorted(rows.values(), key=lambda row: SEVERITIES.index(row.severity))


def outcomes(document: Document, rows: list[Row]) -> list[tuple[Item, Item | None]]:
    """Each chain that a repair worked on and that has no row: as it was found, and as it was read back."""
    after, in_rows = by_object(document["chains_after"]), {id(row.chain) for row in rows}
    pairs = []
    for found in document["chains"]:
        keys = [(kind, found[noun]["name"]) for noun, kind in _VOLUME_FIRST if found[noun]]
        now = next(filter(None, map(after.get, keys)), None)
        if id(now or found) not in in_rows:
            pairs.append((found, now))
    return pairs


def grouped(rows: list[Row]) -> list[list[Row]]:
    """Rows with the same findings, whose commands differ only in what they select."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        playbooks = tuple(command.split(" -", 1)[0] for command in row.commands if _SELECTED.search(command))
        groups.setdefault((row.severity, row.codes, row.chain is None, playbooks), []).append(row)
    return list(groups.values())


def merged(commands: list[str]) -> tuple[list[str], bool]:
    """As few commands as do the same, and whether whole namespaces had to stand for claims too many to name."""
    by_shape: dict[tuple[str, str, str], list[str]] = {}
    for command in dict.fromkeys(commands):
        if (found := _SELECTED.search(command)) and _TAKES_MANY.match(command):
            by_shape.setdefault((command[: found.start()], found[1], command[found.end() :]), []).append(found[2])
        else:
            by_shape[command, "", ""] = []
    result, widened = [], False
    for (head, variable, tail), values in by_shape.items():
        names = list(dict.fromkeys(name for value in values for name in value.split(",")))
        if variable == "claims" and len(names) > _MOST_CLAIMS:
            variable, names, widened = "namespaces", list(dict.fromkeys(name.partition("/")[0] for name in names)), True
        batches = (",".join(names[start : start + _MOST_NAMES]) for start in range(0, len(names), _MOST_NAMES))
        result += [f"{head}lifeboat_{variable}={batch}{tail}" for batch in batches] or [head]
    return result, widened


def state_of(link: Item) -> str:
    return f"{link['state']}, policy {link['policy']}" if link.get("policy") else str(link["state"])


def advice_summary(document: Document) -> str:
    counts = Counter(finding["code"] for finding in advice(document))
    return ", ".join(
        f"{count:,} volume{'s' * (count > 1)} {_ADVICE[code]}" if code in _ADVICE else f"{count:,} of {code}"
        for code, count in counts.items()
    )
