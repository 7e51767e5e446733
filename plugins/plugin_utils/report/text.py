"""Text from the cluster, made safe to show and wrapped without breaking a command."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._operations.diagnose.commands import PLAYBOOK_COMMAND

WIDTH = 100

_OTHER_COMMAND = r"`[^`]+`|(?:kubectl|KUBECONFIG=\S+|\S+ -m pip install) .*?(?=[.;] |$)"
_UNBREAKABLE = re.compile(rf"(?:{PLAYBOOK_COMMAND.pattern}|{_OTHER_COMMAND})\S*|[^\s`]*`[^`]+`\S*|\S+")
_KIND_WORDS = {"PersistentVolume": "volume", "PersistentVolumeClaim": "claim"}


def printable(value: object) -> str:
    """One line, in which control and direction characters are spelled out."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c in "\t\n" else ascii(c)[1:-1] for c in text)


def wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Lines of at most WIDTH, but for a command or a long name, which stays whole on a line of its own."""
    rest = " " * len(first) if rest is None else rest
    lines, line, empty = [], first, True
    for word in _UNBREAKABLE.findall(printable(text)):
        if not empty and len(line) + 1 + len(word) > WIDTH:
            lines.append(line)
            line, empty = rest, True
        line += word if empty else f" {word}"
        empty = False
    return [*lines, line.rstrip()]


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def full_name(item: dict[str, Any]) -> str:
    return f"{item['namespace']}/{item['name']}" if item["namespace"] else str(item["name"])


def label(item: dict[str, Any]) -> str:
    """Names the object of a finding, an action or a refusal."""
    name = f"{_KIND_WORDS.get(item['kind'], item['kind'])} {full_name(item)}"
    # A provisioned volume is called pvc-<uid>, which tells a reader nothing.
    return f"{name} (claim {item['claim']})" if item.get("claim") else name


def is_command(text: str) -> bool:
    return text.startswith(("ansible-playbook ", "kubectl ", "KUBECONFIG=", "aws ", "az ", "gcloud "))


def closing_command(text: str) -> tuple[str, str]:
    """A step for a person, and the quoted command that it ends with, if any."""
    words, _, command = text.removesuffix("`").rpartition("`")
    return (words.rstrip(), command) if text.endswith("`") and words and is_command(command) else (text, "")
