"""Run a workflow as an Ansible module."""

from __future__ import annotations

import gc
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._engine.labels import checked_labels
from .._engine.link import Link, problems
from .._engine.report import Report
from .._engine.run import Run, Settings
from .._errors import BadInput, LifeboatError, MissingLibrary
from .._kube.client import Client
from .._kube.connection import Connection
from .._kube.identity import identify
from .._kube.objects import Obj
from .._kube.transport import Transport
from .._resources.cascade.rules import hazards
from .._text import listed
from .options import COMMON, SELECTION, Spec

# A workflow may return values to add to the module's result.
Workflow: TypeAlias = Callable[[Run, Mapping[str, Any]], Obj | None]

PROGRESS_VARIABLE = "LIFEBOAT_PROGRESS_FILE"
# The size of the file with this suffix says how much of the progress file has been shown.
SHOWN_SUFFIX = ".shown"
MOST_CONCURRENCY = 128
_KUBECONFIG_SECRETS = ("token", "password", "client-key-data", "client-secret", "id-token", "refresh-token", "value")


@dataclass(frozen=True)
class Module:
    """A module's name, its own options (the common ones are added) and its workflow."""

    name: str
    options: Spec
    workflow: Workflow
    # Options that hold the options of a later link of the chain, with that link's module.
    later: Mapping[str, Module] = field(default_factory=dict)
    # Whether the earlier links have left it nothing to do, so that it need not even connect.
    is_idle: Callable[[Link, Mapping[str, Any]], bool] = lambda link, options: False

    @property
    def argument_spec(self) -> Spec:
        return {**COMMON, **self.options}

    def options_within(self, option: str) -> Spec:
        """The later link's options, but for the selection, which the two share."""
        shared = SELECTION.keys() & self.options.keys()
        return {name: spec for name, spec in self.later[option].options.items() if name not in shared}

    def main(self) -> None:
        module = _DiscreetModule(self)
        result = self.execute(module.params, module.check_mode, module._diff)
        if result["succeeded"]:
            module.exit_json(**result)
        module.fail_json(**result)

    def execute(self, params: Mapping[str, Any], check_mode: bool, diff: bool = False) -> Obj:
        gc.set_threshold(100_000)  # Imports and lists make many objects and few cycles; the default rescans them all.
        report, link = Report(), Link()
        returned: Obj = {}
        try:
            link = Link.after(params["continues"])
            if not (link.is_stopped or (link.position and self.is_idle(link, params))):
                params = {**params, **{name: self._checked(name, params[name]) for name in self.later}}
                run = self._start(params, check_mode, report, link)
                try:
                    returned = self.workflow(run, params) or {}
                finally:
                    run.finish()
        except LifeboatError as error:
            report.errors.append(str(error))
        return result_of(link, report, returned, diff)

    def secrets_in(self, params: Mapping[str, Any]) -> set[str]:
        """Those that no_log misses. Marking their whole options would also mask cluster and namespace names."""
        found = {*_secrets_in(params.get("kubeconfig")), urlsplit(params.get("proxy") or "").password or ""}
        for name in self.later:
            found |= ArgumentSpecValidator(self.options_within(name)).validate(params.get(name) or {})._no_log_values
        return found - {""}

    def _checked(self, option: str, given: Obj | None) -> Obj | None:
        if given is None:
            return None
        checked = ArgumentSpecValidator(self.options_within(option)).validate(given)
        if checked.error_messages:
            raise BadInput(f"{option} takes the options of {self.later[option].name}: {checked.error_messages[0]}")
        return dict(checked.validated_parameters)

    def _start(self, params: Mapping[str, Any], check_mode: bool, report: Report, link: Link) -> Run:
        # The journal and the approval are about what the chain is for.
        module, params = next(
            ((later, {**params, **params[name]}) for name, later in self.later.items() if params[name]), (self, params)
        )
        settings = settings_from(params, check_mode)
        client = Client(Transport(Connection(params), pool_size=MOST_CONCURRENCY))
        cluster = identify(client, params["expect_cluster"], link.report["cluster"].get("version", ""))
        link.require_cluster(cluster)
        report.cluster = cluster
        # Dictionaries are where credentials go, so they stay out of the journal.
        plain = (name for name, spec in module.options.items() if spec["type"] != "dict" and not spec.get("no_log"))
        arguments = {name: params[name] for name in plain if params[name] is not None and name != "expect_plan"}
        return Run(
            client,
            settings,
            report,
            module=module.name,
            arguments=arguments,
            progress=show_progress,
            rules=hazards,
            link=link,
        )


def result_of(link: Link, report: Report, returned: Obj, diff: bool = False) -> Obj:
    result = link.result(report, returned)
    if diff:
        steps = _diff(result["actions"][len(link.report["actions"]) :])
        result["diff"] = {"prepared": steps + _as_yaml(returned.get("manifests", []))}
    if found := problems(result):
        result["msg"] = listed(found, most=10)
    return {**result, "succeeded": not found}


class _DiscreetModule(AnsibleModule):  # type: ignore[misc]
    def __init__(self, definition: Module) -> None:
        self._definition = definition
        super().__init__(argument_spec=definition.argument_spec, supports_check_mode=True)

    def _log_invocation(self) -> None:
        self.no_log_values.update(self._definition.secrets_in(self.params))
        earlier = self.params.pop("continues")  # A whole report is too much for the system's log.
        super()._log_invocation()
        self.params["continues"] = earlier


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
        check_mode,
        params["timeout"],
        params["concurrency"],
        params["journal_namespace"],
        params.get("expect_plan"),
        checked_labels(params.get("labels")),
    )


def show_progress(message: str) -> None:
    """Modules cannot print, so the action plugin follows a file."""
    path = os.environ.get(PROGRESS_VARIABLE)
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(" ".join(message.split()) + "\n")
            end = file.tell()
        # The line must be in the log before the step that it announces, in case the job is killed right then.
        deadline = time.monotonic() + 1
        while os.path.getsize(path + SHOWN_SUFFIX) < end and time.monotonic() < deadline:
            time.sleep(0.005)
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


def _as_yaml(manifests: list[Obj]) -> str:
    if not manifests:
        return ""
    try:
        import yaml
    except ImportError:
        return f"{MissingLibrary('PyYAML', 'to print the objects')}\n"
    return str(yaml.safe_dump_all(manifests, explicit_start=True, sort_keys=False, width=110)) + "...\n"
