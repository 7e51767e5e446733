"""Find our own commands in text, and aim them at the cluster that the run was aimed at."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from .._text import playbook_command

# One shell word as shlex.quote writes it. A plain one stops short of a sentence's punctuation.
_WORD = r"""(?:'[^']*'(?:"'"'[^']*')*|[^\s'`]*[^\s'`.,;)])"""
PLAYBOOK_COMMAND = re.compile(rf"ansible-playbook lifeboat\.k8s\.\w+(?: -[ei] {_WORD}| --check| --diff)*")


def aimed(text: str, variables: Mapping[str, str | bool], inventories: Sequence[str] = ()) -> str:
    """The text, with these variables and inventories added to each command that lacks them."""

    def extend(found: re.Match[str]) -> str:
        command = found[0]
        lacking = {name: value for name, value in variables.items() if not re.search(rf"lifeboat_{name}[=:]", command)}
        words = shlex.split(playbook_command("any", **lacking))[2:]
        if " -i " not in command:
            words += [word for inventory in inventories for word in ("-i", inventory)]
        return f"{command} {shlex.join(words)}".rstrip()

    return PLAYBOOK_COMMAND.sub(extend, text) if variables or inventories else text
