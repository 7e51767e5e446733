"""What to run next, as a value. It becomes text only where a report is written."""

from __future__ import annotations

import json
import re
import shlex
from dataclasses import dataclass
from typing import TypeAlias

_PLAIN_VALUE = re.compile(r"[\w./:,@=+-]+", re.ASCII)


@dataclass(frozen=True, init=False)
class Command:
    """One of the collection's playbooks. Variables are given without their prefix."""

    playbook: str
    variables: tuple[tuple[str, str | bool], ...]

    def __init__(self, playbook: str, /, **variables: str | bool) -> None:
        object.__setattr__(self, "playbook", playbook)
        object.__setattr__(self, "variables", tuple(variables.items()))

    def sets(self, variable: str) -> bool:
        return variable in dict(self.variables)

    def __str__(self) -> str:
        """Safe to paste into a shell."""
        words = ["ansible-playbook", f"lifeboat.k8s.{self.playbook}"]
        for name, value in self.variables:
            text = str(value).lower() if isinstance(value, bool) else value
            if _PLAIN_VALUE.fullmatch(text):
                words += ["-e", f"lifeboat_{name}={text}"]
            else:
                # Ansible splits key=value at spaces, and would evaluate braces without the tag.
                words += ["-e", f"{{lifeboat_{name}: !unsafe {json.dumps(text)}}}"]
        return shlex.join(words)


# Text is for what no playbook does: a kubectl command, or something for a person to do.
NextStep: TypeAlias = Command | str
