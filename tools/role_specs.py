"""Write each role's meta/argument_specs.yml from the documentation of the modules that it calls.

A role's descriptions come from its meta/main.yml. Run by `make specs`; a test checks that the files are current.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from ansible_collections.lifeboat.k8s.plugins.plugin_utils.module_docs import documented_options
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.variables import HOOKS, OPTION_VARIABLES, PREFIX

ROLES = Path(__file__).resolve().parent.parent / "roles"
_HEADER = "---\n# Written by `make specs` from the modules' documentation.\n"
_LEADS_TO = {"before_repair": "pv_rebind", "before_unstick": "ns_force_finalize"}
_EVERYWHERE = ("connection", "report")
_OWN_VARIABLES = {
    "connection": ("raw", "A dictionary of more connection options, such as C(host) and C(api_key)."),
    "report": ("str", "Also write the report to this C(.json), C(.md) or C(.html) file."),
    "etcd_host": ("str", "The inventory host, such as a control-plane node, from which etcd is reached."),
    "before_snapshot": ("str", "A task file to run after Retain and before the snapshots, as to quiesce a database."),
    "after_snapshot": ("str", "A task file to run once the snapshots' content is fixed, and also if they failed."),
    "after_repair": ("str", "A task file to run after the repair and before its verification."),
}


class _IndentedDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def rendered_specs() -> dict[Path, str]:
    roles = (role for role in sorted(ROLES.iterdir()) if not role.name.startswith("_"))
    return {role / "meta" / "argument_specs.yml": _render(role) for role in roles}


def _render(role: Path) -> str:
    tasks = (role / "tasks" / "main.yml").read_text()
    options = {}
    for module, fixed in _module_calls(yaml.safe_load(tasks)):
        for name, option in documented_options(module).items():
            if name in OPTION_VARIABLES and name not in fixed:
                options[PREFIX + name] = _variable(option)
    for name, (kind, text) in _OWN_VARIABLES.items():
        if name in _EVERYWHERE or f"tasks_from: {name}" in tasks or (name not in HOOKS and PREFIX + name in tasks):
            options[PREFIX + name] = _variable({"type": kind, "description": text})
    summary = yaml.safe_load((role / "meta" / "main.yml").read_text())["galaxy_info"]["description"]
    main = {"short_description": summary, "description": f"{summary}.", "options": dict(sorted(options.items()))}
    return _HEADER + yaml.dump({"argument_specs": {"main": main}}, Dumper=_IndentedDumper, sort_keys=False, width=110)


def _module_calls(tasks: list[dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    """Those that the role is there for. In a chain, the other links take no variable that they do not."""
    calls = [
        (key.rpartition(".")[2], value)
        for task in tasks
        for key, value in task.items()
        if key.startswith("lifeboat.k8s.") and value.get("from_variables")
    ]
    leads = next((name for _, value in calls for name in value if name in _LEADS_TO), None)
    return [call for call in calls if leads is None or call[0] == _LEADS_TO[leads]]


def _variable(option: dict[str, Any]) -> dict[str, Any]:
    """Surveys send an empty text for no answer, which only the types str, list and raw accept."""
    lines = option["description"]
    text = " ".join([lines] if isinstance(lines, str) else lines)
    text = re.sub(r"\bO\((\w+)", lambda found: f"C({PREFIX * (found[1] in OPTION_VARIABLES)}{found[1]}", text)
    text = re.sub(r"\bRV\(", "C(", text)
    kind = option.get("type", "str")
    text += {"bool": " A boolean.", "int": " A whole number."}.get(kind, "")
    if "choices" in option:
        text += f" One of {', '.join(f'V({choice})' for choice in option['choices'])}."
    if "default" in option:
        default = option["default"]
        text += f" Defaults to V({str(default).lower() if isinstance(default, bool) else default})."
    if kind == "list":
        return {"type": "list", "elements": "str", "description": text}
    return {"type": "str" if kind in ("str", "path") else "raw", "description": text}


if __name__ == "__main__":
    for path, text in rendered_specs().items():
        path.write_text(text)
