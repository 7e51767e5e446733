"""Wait for a namespace to go, and create a bare one for PVCs that come back after that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Job, Stage, Step
from ..._engine.recreate import create_or_find
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Ref, is_terminating
from ..._kube.view import View

NAMESPACE_STAGE = "Create namespaces"


def namespace_stage(seen: View, claims: Iterable[Ref]) -> Stage:
    by_namespace = defaultdict(list)
    for claim in claims:
        by_namespace[Ref(NAMESPACE, "", claim.namespace)].append(claim)
    jobs = [
        Job(
            (*its, ref),
            [Step("create_namespace", ref, "Create it", partial(_create, ref), may("get create", NAMESPACE))],
        )
        for ref, its in by_namespace.items()
        if not seen.get(ref)
    ]
    return Stage(NAMESPACE_STAGE, jobs)


def _create(ref: Ref, context: Context) -> None:
    create_or_find(context, NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ref.name}})


def waiting_job(ref: Ref) -> Job:
    """Return the job that waits until a Terminating namespace has gone."""

    def wait(context: Context) -> None:
        try:
            context.wait(f"{ref} to go", lambda: not is_terminating(context.client.get(ref)), pace=0.5)
        except TimedOut as error:
            unstick = Command("unstick", namespaces=ref.name)
            raise LifeboatError(f"{error} What was saved stays saved. If it hangs, first run `{unstick}`") from error

    return Job((ref,), [Step("wait", ref, "Wait for it to go", wait, writes=False)])
