"""Complete each module's RETURN with the report's fields, which Ansible has no documentation fragment for.

Run by `make specs`; a test checks that the modules are current. A module's own entry for a field is kept.
"""

from __future__ import annotations

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
_MARK = "# Written by `make specs` from here on.\n"
_FIELDS = {
    "succeeded": ("bool", "False if anything failed or was refused."),
    "operation": ("str", "The id of this run in the journal, for a rollback. Empty if it wrote no record."),
    "plan_id": ("str", "Names the plan, for C(expect_plan). Empty if none was made."),
    "actions": (
        "dict",
        "Each step, with C(stage), C(action), C(kind), C(namespace), C(name), C(detail) and C(status).",
    ),
    "refusals": (
        "dict",
        "The targets that were left alone, each with the cause in C(detail) and a way past in C(next).",
    ),
    "findings": ("dict", "What is wrong, most urgent first, each with C(code), C(severity), C(detail) and C(next)."),
    "errors": ("str", "Failures of the run as a whole."),
    "notes": ("str", "Things worth knowing."),
    "cluster": ("dict", "Its C(name), C(context), C(server), C(version) and C(uid). Empty if none was reached."),
    "format": ("int", "The version of these fields, which is V(1)."),
    "link": ("dict", "For a task that continues this one. Its C(changed) says whether any task of the chain changed."),
}
_LISTS = ("actions", "refusals", "findings", "errors", "notes")


def rendered_modules() -> dict[Path, str]:
    names = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]["all"]
    paths = (ROOT / "plugins/modules" / f"{name}.py" for name in names)
    return {path: re.sub(r'(?s)(?<=\nRETURN = r"""\n).*?(?=""")', _completed, path.read_text()) for path in paths}


def _completed(found: re.Match[str]) -> str:
    own = found[0].partition(_MARK)[0]
    return own + _MARK + "".join(_entry(name) for name in _FIELDS if name not in (yaml.safe_load(own) or {}))


def _entry(name: str) -> str:
    kind, text = _FIELDS[name]
    shape = f"list\n  elements: {kind}" if name in _LISTS else kind
    return f"{name}:\n  description: {text}\n  returned: always\n  type: {shape}\n"


if __name__ == "__main__":
    for path, text in rendered_modules().items():
        path.write_text(text)
