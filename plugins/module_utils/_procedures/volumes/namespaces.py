"""A bare namespace for PVCs that come back after theirs has gone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Job, Stage, Step
from ..._engine.recreate import create_or_find
from ..._kube.access import may
from ..._kube.kinds import NAMESPACE
from ..._kube.objects import Ref
from ..._kube.view import View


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
    return Stage("Create namespaces", jobs)


def _create(ref: Ref, context: Context) -> None:
    create_or_find(context, NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ref.name}})
