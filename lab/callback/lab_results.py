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
        task = result.task
        entry = {"name": task.name, "action": task.action, "register": task.register, "host": result.host.name}
        entry["result"] = {"changed": False, **result.result, **outcome}
        with open(os.environ["LIFEBOAT_LAB_RESULTS"], "a") as stream:
            stream.write(json.dumps(entry, default=str) + "\n")
