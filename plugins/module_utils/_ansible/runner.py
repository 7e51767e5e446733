"""Run a workflow as an Ansible module."""

from __future__ import annotations

import copy
import gc
import logging
import os
import re
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._engine.approval import Shown
from .._engine.engine import Engine
from .._engine.labels import checked_labels
from .._engine.link import Link, problems
from .._engine.phases import Phases
from .._engine.report import Report
from .._engine.run import Run, Settings
from .._errors import BadInput, LifeboatError, MissingLibrary
from .._kube.client import Client
from .._kube.connection import Connection
from .._kube.identity import identify
from .._kube.kubeconfig import is_content
from .._kube.objects import Obj
from .._kube.transport import Transport
from .._masking import MASK, masked
from .._resources.cascade.rules import hazards
from .._text import listed
from .credentials import hide_credentials
from .options import COMMON, SELECTION, Spec

# A workflow yields its operation's phases, and may return values to add to the module's result.
Workflow: TypeAlias = Callable[[Run, Mapping[str, Any]], Phases[Obj | None]]

PROGRESS_VARIABLE = "LIFEBOAT_PROGRESS_FILE"
# The size of the file with this suffix says how much of the progress file has been shown.
SHOWN_SUFFIX = ".shown"
MOST_CONCURRENCY = 128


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
    # Whether its first writes change what a check shows, so that an approval has to be compared before them.
    previews_first: bool = False

    @property
    def argument_spec(self) -> Spec:
        return {**COMMON, **self.options}

    def options_within(self, option: str) -> Spec:
        """The later link's options, but for the selection, which the two share."""
        shared = SELECTION.keys() & self.options.keys()
        return {name: spec for name, spec in self.later[option].options.items() if name not in shared}

    def main(self) -> None:
        module = _DiscreetModule(argument_spec=self.argument_spec, supports_check_mode=True)
        result = self.outcome(module.params, module.check_mode, module._diff)
        if result["failed"]:
            module.fail_json(**result)
        module.exit_json(**result)

    def outcome(self, params: Mapping[str, Any], check_mode: bool, diff: bool) -> Obj:
        """The task's result, also after a crash, whose traceback Ansible would show unmasked."""
        # The SDKs log requests and replies: to Ansible's log_path in a fork, and otherwise to standard error.
        logging.getLogger().handlers = [logging.NullHandler()]
        try:
            result = self.execute(params, check_mode, diff)
        except Exception:  # noqa: BLE001 - a bug, which the report shows
            crash = masked(traceback.format_exc(limit=-2))
            return {"failed": True, "msg": f"The module crashed, which is a bug. {crash}"}
        return {**result, "failed": not result["succeeded"]}

    def execute(self, params: Mapping[str, Any], check_mode: bool, diff: bool = False) -> Obj:
        hide_credentials(params)
        gc.set_threshold(100_000)  # Imports and lists make many objects and few cycles; the default rescans them all.
        report, link = Report(), Link()
        returned: Obj = {}
        try:
            link = Link.after(params["continues"])
            if not (link.is_stopped or (link.position and self.is_idle(link, params))):
                params = {**params, **{name: self._checked(name, params[name]) for name in self.later}}
                run = self._start(params, check_mode, report, link)
                # Retain must not wait for a preview, and the first link of a chain sets it.
                run.hold_to(lambda: self._preview(params, link), at_once=self.previews_first or link.position > 0)
                returned = self._perform(run, params)
        except LifeboatError as error:
            report.errors.append(str(error))
        return result_of(link, report, returned, diff)

    def _perform(self, run: Run, params: Mapping[str, Any]) -> Obj:
        engine = Engine(run)
        try:
            return engine.perform(self.workflow(run, params)) or {}
        except LifeboatError as error:
            run.results.errors.append(str(error))
            return {}
        finally:
            engine.finish()

    def _checked(self, option: str, given: Obj | None) -> Obj | None:
        if given is None:
            return None
        checked = ArgumentSpecValidator(self.options_within(option)).validate(given)
        if checked.error_messages:
            raise BadInput(f"{option} takes the options of {self.later[option].name}: {checked.error_messages[0]}")
        return dict(checked.validated_parameters)

    def _purpose(self, params: Mapping[str, Any]) -> tuple[Module, Mapping[str, Any]]:
        """Return the module that the chain is for, and its options. The journal and the approval are about that."""
        for name, later in self.later.items():
            if params[name]:
                return later, {**params, **params[name]}
        return self, params

    def _preview(self, params: Mapping[str, Any], link: Link) -> Shown:
        """Run the workflow in check mode, apart from this run's report, and return the steps that it shows."""
        module, options = self._purpose(params)
        run = self._start(params, True, Report(), copy.deepcopy(link))
        try:
            Engine(run).perform(module.workflow(run, options))
        except LifeboatError as error:
            run.shown.error = str(error)
        return run.shown

    def _start(self, params: Mapping[str, Any], check_mode: bool, report: Report, link: Link) -> Run:
        module, params = self._purpose(params)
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
    result = masked(link.result(report, returned))
    if diff:
        steps = _diff(result["actions"][len(link.report["actions"]) :])
        result["diff"] = {"prepared": steps + _as_yaml(masked(returned.get("manifests", [])))}
    if found := problems(result):
        result["msg"] = listed(found, most=10)
    return {**result, "succeeded": not found}


class _DiscreetModule(AnsibleModule):  # type: ignore[misc]
    """Leaves masking to `_masking`, since each version of Ansible masks other things in other places."""

    def exit_json(self, **result: Any) -> None:
        super().exit_json(**self._discreet(result))

    def fail_json(self, msg: str, **result: Any) -> None:
        hide_credentials(self.params)  # If an option was rejected, nothing else has run.
        super().fail_json(masked(msg), **self._discreet(result))

    def _discreet(self, result: Obj) -> Obj:
        self.no_log_values.clear()
        # Ansible would fill in every option, and an async task keeps its result in a file.
        return {**result, "invocation": {}}

    def _log_invocation(self) -> None:
        hide_credentials(self.params)
        words = []
        for name, value in self.params.items():
            # Dictionaries are where credentials go, and a chain's whole report is too much for the system log.
            is_withheld = isinstance(value, dict) or self.argument_spec.get(name, {}).get("no_log")
            if value is not None:
                words.append(f"{name}={MASK if is_withheld or (name == 'kubeconfig' and is_content(value)) else value}")
        self.log(masked(f"Invoked with {' '.join(words)}"))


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
            file.write(" ".join(masked(message).split()) + "\n")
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
