"""Show a module's result, write it to a file if asked to, and publish it as AWX artifacts."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ansible import constants
from ansible.module_utils.common.validation import check_type_dict
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.color import stringc
from ansible.utils.display import Display

from ..module_utils._engine.labels import as_text, checked_labels
from ..module_utils._errors import BadInput
from ..module_utils._kube.kubeconfig import is_content
from ..module_utils._masking import masked
from ..module_utils._operations.diagnose.commands import aimed
from ..plugin_utils.credentials import hide_in_variables
from ..plugin_utils.report import console, markdown, page
from ..plugin_utils.report.artifacts import artifacts
from ..plugin_utils.report.destination import report_path, write_whole
from ..plugin_utils.report.document import Document, failure, from_result
from ..plugin_utils.report.text import printable

_RENDERERS: dict[str, Callable[[Document], str]] = {
    ".json": lambda document: json.dumps(document, indent=2) + "\n",
    ".md": markdown.render,
    ".html": page.render,
}
_COLORS = {
    "critical": constants.COLOR_UNREACHABLE,
    "error": constants.COLOR_ERROR,
    "warning": constants.COLOR_WARN,
    "changed": constants.COLOR_CHANGED,
}


def _suppressed_crash(registered: object) -> str:
    """Under the roles' `failed_when: false`, a crash's message is only in this value, which templating would blank."""
    summary = registered.get("failed_when_suppressed_exception") if isinstance(registered, dict) else None
    event, messages = getattr(summary, "event", None), []
    while event:
        messages.append(str(event.msg))
        event = event.chain and event.chain.event
    return f"The module crashed, which is a bug. {' '.join(messages)}" if messages else ""


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _VALID_ARGS = frozenset({"result", "path"})

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task_vars = task_vars or {}
        super().run(tmp, task_vars)
        # Read as a variable, a long result is spared Ansible's templating, which copies each value in it.
        result = self._task.args.get("result", task_vars.get("lifeboat_result"))
        if isinstance(result, str):
            result = self._templar.template(result)
        if not isinstance(result, dict):
            return {"failed": True, "msg": "result must be the registered result of a lifeboat.k8s module."}
        if "format" not in result and not result.get("msg"):
            result = {**result, "msg": _suppressed_crash(task_vars.get("lifeboat_result"))}
        aim = self._aim(task_vars, result.get("cluster") or {})
        # A hook's failure joins the result after the modules have masked it.
        hide_in_variables(task_vars, self._templar.template)
        document = from_result(masked(result), check_mode=bool(self._task.check_mode), aim=aim)
        written = self._write(document, task_vars)
        closing = f"\n\nReport written to {printable(written)}\n" if written else "\n"
        # One call for the whole text, so that the summaries of several clusters do not mix.
        painted = console.render(document, lambda text, tone: stringc(text, _COLORS[tone]))
        Display().display(f"\n{painted}{closing}\n", screen_only=True)
        Display().display(f"\n{console.render(document)}{closing}", log_only=True)
        stats = {"data": artifacts(document, task_vars["inventory_hostname"]), "per_host": False, "aggregate": True}
        # Ansible drops the stats of a task that fails, so failing is left to the next task.
        return {"changed": False, "ansible_stats": stats, "path": written, "failure": failure(document)}

    def _write(self, document: Document, task_vars: dict[str, Any]) -> str:
        try:
            if path := report_path(self._task.args.get("path"), task_vars):
                write_whole(path, _RENDERERS[path.suffix.lower()](document))
                return str(path)
        except BadInput as error:
            document["errors"] = list(dict.fromkeys([*document["errors"], str(error)]))
            document["succeeded"] = False
        return ""

    def _aim(self, task_vars: dict[str, Any], cluster: dict[str, str]) -> Callable[[str], str]:
        def value(name: str) -> Any:
            found = self._templar.template(task_vars.get(f"lifeboat_{name}"))
            return found.strip() if isinstance(found, str) else found

        chosen = {name: value(name) for name in ("kubeconfig", "context", "journal_namespace", "expect_cluster")}
        is_inline = is_content(chosen["kubeconfig"])
        if is_inline:
            del chosen["kubeconfig"]
        variables: dict[str, str | bool] = {name: v for name, v in chosen.items() if v and isinstance(v, str)}
        if value("cloud") not in (None, "") and not boolean(value("cloud"), strict=False):
            variables["cloud"] = False
        with suppress(BadInput, TypeError):  # The module has reported it.
            if labels := checked_labels(check_type_dict(value("labels") or {})):
                variables["labels"] = as_text(labels)
        inventories = []
        if task_vars["inventory_hostname"] != "localhost":
            variables["hosts"] = task_vars["inventory_hostname"]
            inventories = list(task_vars.get("ansible_inventory_sources") or ())
        elif cluster and (value("connection") or is_inline):
            # Credentials are never printed, so the command at least refuses any other cluster.
            variables["expect_cluster"] = cluster["uid"] or cluster["server"]
        return partial(aimed, variables=variables, inventories=inventories)
