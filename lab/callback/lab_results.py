"""Writes each task's result as a line of JSON, for the lab to read."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_results"

    def v2_runner_on_ok(self, result):
        self._record(result, failed=False, skipped=False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True, skipped=False)

    def v2_runner_on_skipped(self, result):
        self._record(result, failed=False, skipped=True)

    def _record(self, result, **outcome):
        # Before ansible-core 2.19, these have private names only.
        prefix = "" if hasattr(result, "task") else "_"
        task, host, returned = (getattr(result, prefix + name) for name in ("task", "host", "result"))
        # The newest ansible-core keeps it as a mapping from the name to an expression.
        register = next(iter(task.register)) if isinstance(task.register, dict) else task.register
        entry = {"name": task.name, "action": task.action, "register": register, "host": host.name}
        entry["result"] = {"changed": False, **returned, **outcome}
        with open(os.environ["LIFEBOAT_LAB_RESULTS"], "a") as stream:
            stream.write(json.dumps(entry, default=str) + "\n")
