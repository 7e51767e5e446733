"""A module that needs no cluster when it is given only disks or a snapshot's ID."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NoReturn

from .._engine.link import Link
from .._engine.report import Report
from .._engine.run import Run
from .._errors import BadInput
from .._kube.client import Client
from .._kube.transport import Transport
from .._options import SelectionOptions
from .._procedures.chain import TO_SNAPSHOT
from .._resources.cascade.rules import hazards
from .._resources.disks.targets import selects_volumes
from .runner import Module, settings_from, show_progress
from .typed_options import build


class _NoCluster(Transport):
    def __init__(self) -> None:
        self.before_write = lambda: None

    def now(self) -> float:
        return time.time()

    def request(self, *_: Any, **__: Any) -> NoReturn:
        raise BadInput("This needs the cluster. Select claims or volumes, in place of naming disks.")


class CloudModule(Module):
    def _start(self, params: Mapping[str, Any], check_mode: bool, report: Report, link: Link) -> Run:
        if selects_volumes(build(SelectionOptions, params)) or params["expect_cluster"] or link.facts.get(TO_SNAPSHOT):
            return super()._start(params, check_mode, report, link)
        settings = settings_from(params, check_mode)
        client = Client(_NoCluster())
        return Run(
            client, settings, report, module=self.name, arguments={}, progress=show_progress, rules=hazards, link=link
        )
