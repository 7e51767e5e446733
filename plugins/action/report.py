"""Show a module's result, and write it to a file if asked to."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

_KEYS = ("format", "cluster", "findings", "actions", "refusals", "notes", "errors", "operation", "plan_id")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = self._task.args["result"]
        report = {key: result[key] for key in _KEYS if key in result}
        for item in (*report.get("actions", []), *report.get("findings", [])):
            Display().display(f"{item.get('status') or item['code']} {item['kind']} {item['name']}: {item['detail']}")
        if path := self._task.args.get("path"):
            Path(path).write_text(json.dumps(report, indent=2), encoding="utf-8")
        return {"changed": False}
