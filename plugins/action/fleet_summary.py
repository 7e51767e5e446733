"""One table for all the clusters of a play."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.color import stringc
from ansible.utils.display import Display

from ..module_utils._masking import masked
from ..plugin_utils.credentials import hide_in_variables
from ..plugin_utils.report.document import failure, from_result, verdict
from ..plugin_utils.report.text import counted, printable, wrapped

_COLORS = {"FAILED": constants.COLOR_ERROR, "changed": constants.COLOR_CHANGED, "ok": constants.COLOR_OK}


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task_vars = task_vars or {}
        super().run(tmp, task_vars)
        self.validate_argument_spec({})
        outcomes = {host: self._outcome(task_vars["hostvars"][host]) for host in task_vars["ansible_play_hosts_all"]}
        failed = [host for host, (status, _) in outcomes.items() if status == "FAILED"]
        lines = [f"Fleet: {counted(len(outcomes), 'cluster')}, {len(failed)} failed"]
        width = max(len(printable(host)) for host in outcomes)
        # Failures come last, where the eye lands.
        for host, (status, text) in sorted(outcomes.items(), key=lambda item: item[0] in failed):
            rows = wrapped(text, f"  {printable(host):<{width}}  {status:<7}  ")
            lines += [stringc(row, _COLORS[status]) for row in rows]
        Display().display("\n" + "\n".join(lines) + "\n\n")
        return {"changed": False, "failed_hosts": failed}

    def _outcome(self, variables: Mapping[str, Any]) -> tuple[str, str]:
        result = variables.get("lifeboat_result")
        if not isinstance(result, Mapping):
            return "FAILED", "The run did not get as far as the cluster. Its error is above."
        hide_in_variables(variables, lambda value: value)
        document = from_result(masked(dict(result)), check_mode=bool(self._task.check_mode))
        # The report task may have found one more problem: a file that could not be written.
        if problem := failure(document) or variables.get("__lifeboat_reported", {}).get("failure"):
            return "FAILED", problem
        return "changed" if document["changed"] else "ok", verdict(document)
