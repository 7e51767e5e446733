"""Runs in front of every module: turns lifeboat_ variables into options, and shows progress while it works."""

from __future__ import annotations

import os
import sys
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

from ..module_utils._errors import BadInput
from ..module_utils._kube.kubeconfig import parsed_if_content
from ..module_utils._text import split_list
from ..plugin_utils import local_module
from ..plugin_utils.module_docs import documented_options
from ..plugin_utils.progress import progress_file
from ..plugin_utils.report.destination import report_path
from ..plugin_utils.variables import options_from, require_named_cluster, unused_selection


class ActionModule(NormalAction):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task_vars = task_vars or {}
        try:
            if boolean(self._task.args.get("from_variables", False)):
                self._take_variables(task_vars)
            if "kubeconfig" in self._task.args:
                # As a dictionary, its secrets are masked in the module's log.
                self._task.args["kubeconfig"] = parsed_if_content(self._task.args["kubeconfig"])
        except BadInput as error:
            return {"failed": True, "msg": str(error)}
        host = task_vars.get("inventory_hostname", "")
        with progress_file(lambda line: Display().display(f"[{host}] {line}")) as path:
            if self._is_local():
                task_vars = self._prepare_local_run(task_vars, path)
            result = self._run_module(task_vars)
        # It repeats a kubeconfig's secrets when Ansible rejects some other option.
        result.pop("invocation", None)
        return result

    def _run_module(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        interpreter = self._templar.template(task_vars.get("ansible_python_interpreter"))
        if not (self._is_local() and local_module.is_possible(self._task, self._connection, interpreter)):
            return dict(super().run(None, task_vars))
        environment: dict[str, object] = {}
        self._compute_environment_string(environment)
        return local_module.run_module(self._task, environment, self._loader.get_basedir())

    def _is_local(self) -> bool:
        return self._connection.transport in ("local", "ansible.builtin.local")

    def _take_variables(self, task_vars: dict[str, Any]) -> None:
        resolve = self._templar.template
        module = self._task.action.rpartition(".")[2]
        accepted = documented_options(module)
        self._task.args = options_from(task_vars, accepted, resolve) | self._task.args
        # A report that cannot be written is refused before the work, not after it.
        report_path(resolve(task_vars.get("lifeboat_report")), task_vars)
        if self._is_local() and split_list(resolve(task_vars.get("lifeboat_hosts"))) not in ([], ["localhost"]):
            require_named_cluster(task_vars["inventory_hostname"], self._task.args)
        for name in unused_selection(task_vars, accepted, resolve):
            if module == "k8s_teardown":
                raise BadInput(f"teardown does not select by {name}, so it would delete more than that. Unset it.")
            Display().warning(f"{name} is set, but {module} does not select by it.")

    def _prepare_local_run(self, task_vars: dict[str, Any], progress_path: str) -> dict[str, Any]:
        self._task.environment = [
            *(self._task.environment or []),
            {"LIFEBOAT_PROGRESS_FILE": progress_path, "LIFEBOAT_START_FOLDER": os.getcwd()},
        ]
        if self._task.delegate_to or "ansible_python_interpreter" in task_vars:
            return task_vars
        # A local host from an inventory would otherwise find a Python without our dependencies.
        return {**task_vars, "ansible_python_interpreter": sys.executable}
