"""Runs in front of every module: turns lifeboat_ variables into options, and shows progress while it works."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from ansible import context
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.role_include import IncludeRole
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars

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
from ..plugin_utils.command_line import refuse_cut_values, typed_names
from ..plugin_utils.credentials import hide_in_variables, tell_ansible
from ..plugin_utils.fleet import refuse_ignored_inventory
from ..plugin_utils.progress import progress_file
from ..plugin_utils.report.destination import report_path
from ..plugin_utils.unheeded import Sources, check_heeded, runs_one_playbook, variables_of
from ..plugin_utils.variables import OPTION_VARIABLES, PREFIX, options_from, require_named_cluster, unused_selection


def _list_variables(module: Module) -> set[str]:
    names = {f"{PREFIX}hosts"}
    for each in (module, *module.later.values()):
        names |= {PREFIX + name for name, option in each.options.items() if option["type"] == "list"}
    return names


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
        if not (self._task.until or self._task.retries):
            # The worker sends the task's arguments back with its result, which has the chain's report already.
            self._task.args.pop("continues", None)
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
        role, continues = self._role(), given.get("continues")
        is_first = not isinstance(continues, Mapping) or bool(continues.get("skipped"))
        if is_first:
            refuse_cut_values(context.CLIARGS.get("extra_vars") or (), _list_variables(module))
        # A module of a chain may have options that its role does not offer, and those are another playbook's.
        offered = variables_of(role) if role else None
        foreign = set() if offered is None else OPTION_VARIABLES - offered
        unset = {name: option for name, option in module.argument_spec.items() if name not in {*given, *foreign}}
        self._task.args = options_from(task_vars, unset, resolve) | given
        later = [name for name in module.later if isinstance(given.get(name), Mapping)]
        for name in later:
            within = options_from(task_vars, module.options_within(name), resolve, with_connection=False)
            self._task.args[name] = within | given[name]
        # A report that cannot be written is refused before the work, not after it.
        report_path(resolve(task_vars.get("lifeboat_report")), task_vars)
        if self._is_local() and split_list(resolve(task_vars.get("lifeboat_hosts"))) not in ([], ["localhost"]):
            require_named_cluster(task_vars["inventory_hostname"], self._task.args)
        if not is_first:
            return
        self._check_selection(task_vars, module.later[later[0]] if later else module, warn=offered is None)
        if "__lifeboat_role" in task_vars and task_vars["ansible_play_hosts_all"] == ["localhost"]:
            given_names = [name for name in self._started_with() if name.startswith(PREFIX) and task_vars.get(name)]
            refuse_ignored_inventory(task_vars, given_names)
        if offered is not None:
            for warning in check_heeded(role, task_vars, resolve, self._sources(role, task_vars)):
                Display().warning(warning)

    def _check_selection(self, task_vars: dict[str, Any], module: Module, warn: bool) -> None:
        """What deletes or guards whole namespaces refuses a narrower selection, wherever that was set."""
        for name in unused_selection(task_vars, module.options, self._templar.template):
            if module.name == "k8s_teardown":
                raise BadInput(f"teardown does not select by {name}, so it would delete more than that. Unset it.")
            if module.name == "k8s_deletion_guard":
                raise BadInput(f"guard does not select by {name}: it works on whole namespaces, and CRDs. Unset it.")
            if warn:
                Display().warning(f"{name} is set, but {module.name} does not select by it.")

    def _role(self) -> str:
        """The name of the collection's role that the task is in, if any."""
        name = str(self._task._role.get_name()) if self._task._role else ""
        return name.removeprefix("lifeboat.k8s.") if name.startswith("lifeboat.k8s.") else ""

    def _started_with(self) -> set[str]:
        """The extra variables, and those of the import_playbook that started the play."""
        return {*load_extra_vars(self._loader), *self._task.get_play().vars}

    def _sources(self, role: str, task_vars: dict[str, Any]) -> Sources:
        parent = self._task._parent
        while parent and not isinstance(parent, IncludeRole):
            parent = parent._parent
        direct = {*(parent.vars if parent else ()), *self._task._role.get_role_params()}
        # A playbook of the user's, a hook and an AWX workflow each hand the same variables to several roles.
        is_whole_run = task_vars.get("__lifeboat_role") == role and runs_one_playbook(context.CLIARGS.get("args") or ())
        if not is_whole_run or "awx_workflow_job_id" in task_vars:
            return Sources(direct, direct)
        direct |= typed_names(context.CLIARGS.get("extra_vars") or ())
        return Sources(direct, direct | self._started_with())

    def _prepare_local_run(self, task_vars: dict[str, Any], progress_path: str) -> dict[str, Any]:
        self._task.environment = [
            *(self._task.environment or []),
            {"LIFEBOAT_PROGRESS_FILE": progress_path, "LIFEBOAT_START_FOLDER": os.getcwd()},
        ]
        if self._task.delegate_to or "ansible_python_interpreter" in task_vars:
            return task_vars
        # A local host from an inventory would otherwise find a Python without our dependencies.
        return {**task_vars, "ansible_python_interpreter": sys.executable}
