"""Find our own commands in text, and aim them at the cluster that the run was aimed at."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence

from ..._command import Command

# One shell word as shlex.quote writes it. A plain one stops short of a sentence's punctuation.
_WORD = r"""(?:'[^']*'(?:"'"'[^']*')*|[^\s'`]*[^\s'`.,;)])"""
PLAYBOOK_COMMAND = re.compile(rf"ansible-playbook lifeboat\.k8s\.\w+(?: -[ei] {_WORD}| --check| --diff)*")
# Only where it opens a command, and has not been aimed yet.
_KUBECTL = re.compile(r"(?:^|(?<=`)|(?<=: ))kubectl(?= (?!'?--kubeconfig|'?--context))")


def aimed(text: str, variables: Mapping[str, str | bool], inventories: Sequence[str] = ()) -> str:
    """The text, with these variables and inventories added to each command that lacks them."""

    def extend(found: re.Match[str]) -> str:
        command = found[0]
        lacking = {name: value for name, value in variables.items() if not re.search(rf"lifeboat_{name}[=:]", command)}
        words = shlex.split(str(Command("any", **lacking)))[2:]
        if " -i " not in command:
            words += [word for inventory in inventories for word in ("-i", inventory)]
        return f"{command} {shlex.join(words)}".rstrip()

    if not variables and not inventories:
        return text
    return PLAYBOOK_COMMAND.sub(extend, _KUBECTL.sub(lambda _: _kubectl(variables), text))


def _kubectl(variables: Mapping[str, str | bool]) -> str:
    flags = {name: str(variables[name]) for name in ("kubeconfig", "context") if name in variables}
    # Its flag takes one file, and its variable several.
    prefix = f"KUBECONFIG={shlex.quote(flags.pop('kubeconfig'))} " if ":" in flags.get("kubeconfig", "") else ""
    return prefix + shlex.join(["kubectl", *(f"--{name}={value}" for name, value in flags.items())])
