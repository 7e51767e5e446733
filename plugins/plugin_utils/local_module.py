"""Run one of our modules from the installed collection, in a process of its own.

Ansible's usual way is made for other machines: for each task it parses all of module_utils, zips it, and has it
compiled again. That takes longer than most repairs, and all of it comes before the first volume is on Retain.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

_COLLECTIONS = Path(__file__).parents[5]
_LAUNCH = (
    "import runpy, sys; folder, module = sys.argv[1:]; del sys.argv[1:]; "
    "sys.path.insert(0, folder); runpy.run_module(module, run_name='__main__')"
)


def is_possible(task: Any, connection: Any, interpreter: object) -> bool:
    """Only where a local module would run as this user, with this Python, and Ansible would wait for it."""
    ordinary = not (task.async_val or task.delegate_to or connection.become)
    return ordinary and interpreter == sys.executable and (_COLLECTIONS / "ansible_collections").is_dir()


def run_module(task: Any, environment: Mapping[str, object], folder: str) -> dict[str, Any]:
    name = task.action.rpartition(".")[2]
    switches = {"check_mode": task.check_mode, "diff": task.diff, "no_log": task.no_log}
    arguments = {**task.args, **{f"_ansible_{key}": bool(value) for key, value in switches.items()}}
    arguments["_ansible_module_name"] = f"lifeboat.k8s.{name}"
    process = subprocess.run(
        [sys.executable, "-P", "-c", _LAUNCH, _COLLECTIONS, f"ansible_collections.lifeboat.k8s.plugins.modules.{name}"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, default=str).encode(),
        capture_output=True,
        cwd=folder,
        env=os.environ | {key: str(value) for key, value in environment.items()},
        check=False,
    )
    try:
        result = dict(json.loads(process.stdout.strip().splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        said = process.stderr.decode(errors="replace").strip()[-4000:]
        message = f"The module {name} ended with status {process.returncode} and no result. Run the command again."
        return {"failed": True, "msg": f"{message}\n{said}".strip()}
    for warning in result.pop("warnings", None) or ():
        # ansible-core sends a structure, which only its own runner unpacks.
        Display().warning(warning.get("event", {}).get("msg", str(warning)) if isinstance(warning, dict) else warning)
    return result
