"""Runs in front of every module: turns lifeboat_ variables into options, and shows progress while it works."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

from .. import OLDEST_PYTHON, too_old
from ..module_utils._ansible.credentials import hide_credentials
from ..module_utils._ansible.runner import Module, result_of
from ..module_utils._engine.link import Link
from ..module_utils._engine.report import Report
from ..module_utils._errors import BadInput
from ..module_utils._kube.kubeconfig import parsed_if_content
from ..module_utils._masking import masked
from ..module_utils._text import split_list
from ..plugin_utils import local_module
from ..plugin_utils.credentials import hide_in_variables, tell_ansible
from ..plugin_utils.progress import progress_file
from ..plugin_utils.report.destination import report_path
from ..plugin_utils.variables import options_from, require_named_cluster, unused_selection


class ActionModule(NormalAction):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = self._run(task_vars or {})
        result.pop("invocation", None)
        if "link" not in result:  # It is Ansible's or Python's own, or that of a refusal here.
            hide_in_variables(task_vars or {}, self._templar.template)
            result = masked(result)
        earlier = self._task.args.get("continues")
        if result.get("failed") and "link" not in result and isinstance(earlier, Mapping) and "link" in earlier:
            # The module gave no report, and that of the chain so far must not be lost with it.
            with contextlib.suppress(BadInput):
                result |= result_of(Link.after(dict(earlier)), Report(errors=[str(result.get("msg"))]), {})
        return result

    def _run(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        try:
            if boolean(self._task.args.get("from_variables", False)):
                self._take_variables(task_vars)
            if "kubeconfig" in self._task.args:
                self._task.args["kubeconfig"] = parsed_if_content(self._task.args["kubeconfig"])
        except BadInput as error:
            return {"failed": True, "msg": str(error)}
        host = task_vars.get("inventory_hostname", "")
        with progress_file(lambda line: Display().display(f"[{host}] {line}")) as path:
            if self._is_local():
                task_vars = self._prepare_local_run(task_vars, path)
            return self._run_module(task_vars)

    def _run_module(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        interpreter = self._templar.template(task_vars.get("ansible_python_interpreter"))
        environment: dict[str, object] = {}
        self._compute_environment_string(environment)
        hide_credentials(self._task.args, {**os.environ, **environment})
        tell_ansible()
        if not (self._is_local() and local_module.is_possible(self._task, self._connection, interpreter)):
            return self._with_true_cause(dict(super().run(None, task_vars)), task_vars)
        return local_module.run_module(self._task, environment, self._loader.get_basedir())

    def _with_true_cause(self, result: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Under an older Python, a module cannot even be imported to say so."""
        if not result.get("failed") or "link" in result or result.get("unreachable"):
            return result
        wanted = {"gather_subset": ["!all", "!min", "python"]}
        facts = self._execute_module("ansible.builtin.setup", wanted, task_vars=task_vars).get("ansible_facts", {})
        if (python := facts.get("ansible_python")) and tuple(python["version_info"][:2]) < OLDEST_PYTHON:
            version = ".".join(map(str, python["version_info"][:3]))
            return {"failed": True, "msg": too_old(python["executable"], version)}
        return result

    def _is_local(self) -> bool:
        return self._connection.transport in ("local", "ansible.builtin.local")

    def _take_variables(self, task_vars: dict[str, Any]) -> None:
        resolve = self._templar.template
        module, given = local_module.definition(self._task.action.rpartition(".")[2]), dict(self._task.args)
        unset = {name: option for name, option in module.argument_spec.items() if name not in given}
        self._task.args = options_from(task_vars, unset, resolve) | given
        later = [name for name in module.later if isinstance(given.get(name), Mapping)]
        for name in later:
            within = options_from(task_vars, module.options_within(name), resolve, with_connection=False)
            self._task.args[name] = within | given[name]
        # A report that cannot be written is refused before the work, not after it.
        report_path(resolve(task_vars.get("lifeboat_report")), task_vars)
        if self._is_local() and split_list(resolve(task_vars.get("lifeboat_hosts"))) not in ([], ["localhost"]):
            require_named_cluster(task_vars["inventory_hostname"], self._task.args)
        if "continues" not in given:
            self._point_out_unused_selection(task_vars, module.later[later[0]] if later else module)

    def _point_out_unused_selection(self, task_vars: dict[str, Any], module: Module) -> None:
        for name in unused_selection(task_vars, module.options, self._templar.template):
            if module.name == "k8s_teardown":
                raise BadInput(f"teardown does not select by {name}, so it would delete more than that. Unset it.")
            if module.name == "k8s_deletion_guard":
                raise BadInput(f"guard does not select by {name}: it works on whole namespaces, and CRDs. Unset it.")
            Display().warning(f"{name} is set, but {module.name} does not select by it.")

    def _prepare_local_run(self, task_vars: dict[str, Any], progress_path: str) -> dict[str, Any]:
        self._task.environment = [
            *(self._task.environment or []),
            {"LIFEBOAT_PROGRESS_FILE": progress_path, "LIFEBOAT_START_FOLDER": os.getcwd()},
        ]
        if self._task.delegate_to or "ansible_python_interpreter" in task_vars:
            return task_vars
        # A local host from an inventory would otherwise find a Python without our dependencies.
        return {**task_vars, "ansible_python_interpreter": sys.executable}
