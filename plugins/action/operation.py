"""Runs in front of every module: turns lifeboat_ variables into options, and shows progress while it works."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

from ..module_utils._errors import BadInput
from ..plugin_utils.module_docs import documented_options
from ..plugin_utils.report.destination import report_path
from ..plugin_utils.variables import options_from


class ActionModule(NormalAction):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        task_vars = task_vars or {}
        if boolean(self._task.args.get("from_variables", False)):
            accepted = set(documented_options(self._task.action.rpartition(".")[2]))
            try:
                self._task.args = options_from(task_vars, accepted, self._templar.template) | self._task.args
                # A report that cannot be written is refused before the work, not after it.
                report_path(self._templar.template(task_vars.get("lifeboat_report")), task_vars)
            except BadInput as error:
                return {"failed": True, "msg": str(error)}
        if self._connection.transport not in ("local", "ansible.builtin.local"):
            return dict(super().run(tmp, task_vars))
        if not self._task.delegate_to and "ansible_python_interpreter" not in task_vars:
            # A local host from an inventory would otherwise find a Python without our dependencies.
            task_vars = {**task_vars, "ansible_python_interpreter": sys.executable}
        with _progress_file(task_vars.get("inventory_hostname", "")) as path:
            self._task.environment = [
                *(self._task.environment or []),
                {"LIFEBOAT_PROGRESS_FILE": path, "LIFEBOAT_START_FOLDER": os.getcwd()},
            ]
            return dict(super().run(tmp, task_vars))


@contextmanager
def _progress_file(host: str) -> Iterator[str]:
    ended = threading.Event()
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", prefix="lifeboat-progress-") as file:

        def follow() -> None:
            while True:
                last_look = ended.wait(0.25)
                for line in file.readlines():
                    Display().display(f"[{host}] " + "".join(c for c in line if c.isprintable()))
                if last_look:
                    return

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield file.name
        finally:
            ended.set()
            follower.join()
