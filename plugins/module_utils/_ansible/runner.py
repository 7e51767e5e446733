"""Run a workflow as an Ansible module."""

from __future__ import annotations

import gc
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from ansible.module_utils.basic import AnsibleModule

from .._engine.report import Report
from .._engine.run import Run, Settings
from .._errors import BadInput, LifeboatError
from .._kube.client import Client
from .._kube.connection import Connection
from .._kube.identity import identify
from .._kube.objects import Obj
from .._kube.transport import Transport
from .._text import listed
from .options import COMMON, Spec

# A workflow may return values to add to the module's result.
Workflow: TypeAlias = Callable[[Run, Mapping[str, Any]], Obj | None]

PROGRESS_VARIABLE = "LIFEBOAT_PROGRESS_FILE"
MOST_CONCURRENCY = 128
_KUBECONFIG_SECRETS = ("token", "password", "client-key-data", "client-secret", "id-token", "refresh-token", "value")


@dataclass(frozen=True)
class Module:
    """A module's name, its own options (the common ones are added) and its workflow."""

    name: str
    options: Spec
    workflow: Workflow

    @property
    def argument_spec(self) -> Spec:
        return {**COMMON, **self.options}

    def main(self) -> None:
        gc.set_threshold(100_000)  # Imports and lists make many objects and few cycles; the default rescans them all.
        module = _DiscreetModule(argument_spec=self.argument_spec, supports_check_mode=True)
        result = self.execute(module.params, module.check_mode)
        if module._diff:
            result["diff"] = {"prepared": _diff(result["actions"])}
        if result["succeeded"]:
            module.exit_json(**result)
        module.fail_json(**result)

    def execute(self, params: Mapping[str, Any], check_mode: bool) -> Obj:
        report = Report()
        extra: Obj = {}
        try:
            run = self._start(params, check_mode, report)
            try:
                extra = self.workflow(run, params) or {}
            finally:
                run.finish()
        except LifeboatError as error:
            report.errors.append(str(error))
        problems = report.problems()
        result = {**extra, **report.to_json(), "changed": report.changed, "succeeded": not problems}
        return {**result, "msg": listed(problems, most=10)} if problems else result

    def _start(self, params: Mapping[str, Any], check_mode: bool, report: Report) -> Run:
        settings = settings_from(params, check_mode)
        client = Client(Transport(Connection(params), pool_size=MOST_CONCURRENCY))
        report.cluster = identify(client, params["expect_cluster"])
        # Dictionaries are where credentials go, so they stay out of the journal.
        plain = (name for name, option in self.options.items() if option["type"] != "dict" and not option.get("no_log"))
        arguments = {name: params[name] for name in plain if params[name] is not None and name != "expect_plan"}
        return Run(client, settings, report, module=self.name, arguments=arguments, progress=show_progress)


class _DiscreetModule(AnsibleModule):  # type: ignore[misc]
    def _log_invocation(self) -> None:
        # Marking these whole options no_log would also mask cluster and namespace names in the result.
        self.no_log_values.update(_secrets_in(self.params.get("kubeconfig")))
        if password := urlsplit(self.params.get("proxy") or "").password:
            self.no_log_values.add(password)
        super()._log_invocation()


def _secrets_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _secrets_in(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets_in(inner, key)
    elif isinstance(value, str) and key in _KUBECONFIG_SECRETS and len(value) >= 8:
        yield value


def settings_from(params: Mapping[str, Any], check_mode: bool) -> Settings:
    if not 1 <= params["concurrency"] <= MOST_CONCURRENCY:
        raise BadInput(f"lifeboat_concurrency is {params['concurrency']}; it must be from 1 to {MOST_CONCURRENCY}.")
    if params["timeout"] < 1:
        raise BadInput(f"lifeboat_timeout is {params['timeout']}; it must be at least 1 second.")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", params["journal_namespace"]):
        raise BadInput(f"lifeboat_journal_namespace is {params['journal_namespace']!r}, which is no namespace name.")
    return Settings(
        check_mode, params["timeout"], params["concurrency"], params["journal_namespace"], params.get("expect_plan")
    )


def show_progress(message: str) -> None:
    """Modules cannot print, so the action plugin follows a file."""
    path = os.environ.get(PROGRESS_VARIABLE)
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(" ".join(message.split()) + "\n")
    except OSError:
        return  # The job was cancelled and its folder is gone; the repair goes on to a safe end.


def _diff(actions: list[Obj]) -> str:
    lines, stage = [], None
    for action in actions:
        if action["status"] not in ("planned", "done"):
            continue
        if action["stage"] != stage:
            stage = action["stage"]
            lines.append(f"{stage}:")
        name = "/".join(filter(None, (action["namespace"], action["name"])))
        lines.append(f"  {action['kind']} {name}: {action['detail']}")
    return "".join("".join(c if c.isprintable() else "?" for c in line) + "\n" for line in lines)
