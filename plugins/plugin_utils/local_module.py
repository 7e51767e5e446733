"""Run one of our modules on the controller, without Ansible's packing. docs/architecture.md says why."""

from __future__ import annotations

import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.utils.display import Display

from ..module_utils._ansible.credentials import hide_credentials
from ..module_utils._ansible.runner import Module
from ..module_utils._masking import masked

_MODULES = "ansible_collections.lifeboat.k8s.plugins.modules"
_COLLECTIONS = Path(__file__).parents[5]
_LAUNCH = (
    "import runpy, sys; folder, module = sys.argv[1:]; del sys.argv[1:]; "
    "sys.path.insert(0, folder); runpy.run_module(module, run_name='__main__')"
)
# On macOS, the system's proxy and TLS libraries abort in a process that was forked.
_CAN_FORK = sys.platform == "linux"


def definition(name: str) -> Module:
    module: Module = importlib.import_module(f"{_MODULES}.{name}").MODULE
    return module


def is_possible(task: Any, connection: Any, interpreter: object) -> bool:
    """Only where a local module would run as this user, with this Python, and Ansible would wait for it."""
    ordinary = not (task.async_val or task.delegate_to or connection.become)
    return ordinary and interpreter == sys.executable and (_COLLECTIONS / "ansible_collections").is_dir()


def run_module(task: Any, environment: Mapping[str, object], folder: str) -> dict[str, Any]:
    name = task.action.rpartition(".")[2]
    variables = {key: str(value) for key, value in environment.items()}
    # Only a new interpreter heeds variables such as PYTHONPATH.
    run = _in_fork if _CAN_FORK and not any(key.startswith("PYTHON") for key in variables) else _in_new_python
    status, output, errors = run(name, task, variables, folder)
    try:
        result = dict(json.loads(output.strip().splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        said = masked(errors.decode(errors="replace")).strip()[-4000:]
        message = f"The module {name} ended with status {status} and no result. Run the command again."
        return {"failed": True, "msg": f"{message}\n{said}".strip()}
    result.pop("_ansible_new_secrets", None)  # From ansible-core 2.22, for its own runner.
    for warning in result.pop("warnings", None) or ():
        # ansible-core sends a structure, which only its own runner unpacks.
        text = warning.get("event", {}).get("msg", str(warning)) if isinstance(warning, dict) else warning
        Display().warning(masked(text))
    return result


def _in_new_python(name: str, task: Any, variables: dict[str, str], folder: str) -> tuple[int, bytes, bytes]:
    switches = {"check_mode": task.check_mode, "diff": task.diff, "no_log": task.no_log}
    arguments = {**task.args, **{f"_ansible_{key}": bool(value) for key, value in switches.items()}}
    arguments["_ansible_module_name"] = f"lifeboat.k8s.{name}"
    process = subprocess.run(
        [sys.executable, "-P", "-c", _LAUNCH, _COLLECTIONS, f"{_MODULES}.{name}"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, default=str).encode(),
        capture_output=True,
        cwd=folder,
        env=os.environ | variables,
        check=False,
    )
    return process.returncode, process.stdout, process.stderr


def _in_fork(name: str, task: Any, variables: dict[str, str], folder: str) -> tuple[int, bytes, bytes]:
    """The task's environment, the libraries' caches and a crash all end with the fork."""
    module, arguments = definition(name), json.loads(json.dumps(task.args, default=str))
    # A fork runs no exit handlers, and copies of client keys must not outlive it.
    with tempfile.TemporaryDirectory(prefix="lifeboat-module-") as scratch, tempfile.TemporaryFile() as output:
        if (pid := os.fork()) == 0:
            _as_fork(module, arguments, task, variables, folder, scratch, output.fileno())
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except BaseException:  # The task's timeout.
            os.kill(pid, signal.SIGKILL)
            raise
        output.seek(0)
        return status, output.read(), b""


def _as_fork(
    module: Module, arguments: Any, task: Any, variables: dict[str, str], folder: str, scratch: str, output: int
) -> NoReturn:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        sys.stdin = Path(os.devnull).open(encoding="utf-8")  # noqa: SIM115 - the worker's is closed
        os.environ.update(variables)
        os.chdir(folder)
        tempfile.tempdir = scratch
        with open(output, "w", encoding="utf-8") as file:
            file.write(json.dumps(_execute(module, arguments, bool(task.check_mode), bool(task.diff)), default=str))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # If the job was cancelled, no worker is left to do it.
        os._exit(0)


def _execute(module: Module, arguments: Any, check_mode: bool, diff: bool) -> Any:
    """Check the options and run the module, as `Module.main` does with AnsibleModule."""
    checked = ArgumentSpecValidator(module.argument_spec).validate(arguments)
    if checked.error_messages:
        hide_credentials(arguments)
        return {"failed": True, "msg": masked(f"{module.name}: {checked.error_messages[0]}")}
    result = module.outcome(checked.validated_parameters, check_mode, diff)
    result["warnings"] = [f"Both option {w['option']} and its alias {w['alias']} are set." for w in checked._warnings]
    return result
