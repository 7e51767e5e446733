"""Write docs/reference.md from the playbooks, the roles' argument specs and the modules' documentation.

Run by `make specs`; a test checks that the file is current.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from role_specs import rendered_specs

from ansible_collections.lifeboat.k8s.plugins.plugin_utils.module_docs import module_text

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference.md"

_TEMPLATE = """\
# Reference

<!-- Written by `make specs`. Edit the modules' documentation or tools/reference.py. -->

## Playbooks

Run one as `ansible-playbook lifeboat.k8s.NAME -e VARIABLE=VALUE`. With `--check --diff` it only shows its plan.
Each calls one role, which takes the same variables in a play of your own and leaves its result in `lifeboat_result`.

{playbooks}

## Variables

- A list also takes text, split at commas and line ends.
- A boolean also takes `yes`, `no`, `true` or `false` in any case, and a number may be text.
- Spaces around a value are dropped, and an empty text means unset.
- An unknown `lifeboat_` variable is refused, with the nearest name.
- Ansible cuts `-e "name=a, b"` at the space, and keeps only the last of two `-e` for one list. Both are refused. Write
  `-e name=a,b`, or quote the value inside: `-e "name='a, b'"`.

A variable that the playbook does not act on is treated by what it says and where it is set:

| It says | Typed, or on `include_role` | `-e @FILE`, survey, `import_playbook` | Inventory, your play, AWX workflow |
| --- | --- | --- | --- |
| What to do, or to which PVCs: `state`, `size`, `to_zone`, `claims` | Refused | Refused; `diagnose` warns | Warning |
| What an application has or wants: `manifests`, `keep_last`, a hook | Refused | Ignored | Ignored |
| What is allowed, or how: `allow_downtime`, `aws`, `snapshot_class` | Ignored | Ignored | Ignored |

`teardown` and `guard` refuse a selection that they cannot honour, wherever it is set.

### For every playbook

{common}

### For some playbooks

`recover` stands for its three cloud forms too.

{specific}

## Modules

`ansible-doc lifeboat.k8s.NAME` shows a module's options, examples and return values. The variable `lifeboat_X` is the
option `X`. [Connecting](connecting.md) lists the connection options.

{modules}
"""
_HOSTS = (
    "The inventory hosts to work on, one for each cluster. Pass it with `-e`. Defaults to `localhost`, but must be "
    "given if the inventory's hosts name clusters and the command names none."
)


def rendered_reference() -> str:
    specs = {path.parts[-3]: yaml.safe_load(text)["argument_specs"]["main"] for path, text in rendered_specs().items()}
    plays = {path.stem: yaml.safe_load(path.read_text())[0] for path in sorted(ROOT.glob("playbooks/[a-z]*.yml"))}
    roles = {name: play["vars"]["__lifeboat_role"] for name, play in plays.items()}
    general = [name for name in plays if not name.startswith("recover_")]
    users: dict[tuple[str, str], list[str]] = defaultdict(list)
    for playbook in general:
        for name, option in specs[roles[playbook]]["options"].items():
            users[name, _markdown(option["description"])].append(playbook)
    common = {"lifeboat_hosts": _HOSTS} | {name: text for (name, text), who in users.items() if who == general}
    specific = [(name, ", ".join(who), text) for (name, text), who in users.items() if who != general]
    modules = [path.stem for path in sorted(ROOT.glob("plugins/modules/*.py"))]
    return _TEMPLATE.format(
        playbooks=_table("Playbook Role Job", [(name, f"`{roles[name]}`", plays[name]["name"]) for name in plays]),
        common=_table("Variable Meaning", sorted(common.items())),
        specific=_table("Variable Playbooks Meaning", sorted(specific)),
        modules=_table("Module Job", [(name, _documentation(name)["short_description"]) for name in modules]),
    )


def _documentation(module: str) -> Any:
    return yaml.safe_load(module_text(module, "DOCUMENTATION"))


def _markdown(text: str) -> str:
    return re.sub(r"\b(?:C|E|M|V|O|RV)\(([^)]*)\)", r"`\1`", text).replace("|", r"\|")


def _table(headings: str, rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings.split(), ["---"] * len(headings.split()), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    PAGE.write_text(rendered_reference())
