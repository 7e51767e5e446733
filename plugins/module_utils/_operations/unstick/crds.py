"""The workflow of crd_force_delete."""

from __future__ import annotations

from ..._engine.link import Link
from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj, Ref
from ..._procedures.deletions.policy import Policy
from ..._procedures.deletions.targets import named
from .options import UnstickOptions
from .workflow import HANDLED, finish_named


def has_no_crd_left(link: Link, options: UnstickOptions) -> bool:
    return HANDLED in link.facts and not _left(link, options)


def finish_crds(run: Run, options: UnstickOptions) -> Phases[Obj]:
    policy, refs = Policy.from_options(options.deletion), _left(run.link, options)
    if not refs:
        raise BadInput("Nothing is selected. Name the stuck CRDs in lifeboat_crds, such as widgets.example.com.")
    remaining = yield from finish_named(run, refs, policy)
    return {"remaining": [*run.link.returned.get("remaining", ()), *map(str, remaining)]}


def _left(link: Link, options: UnstickOptions) -> list[Ref]:
    return [ref for ref in named(options.targets) if str(ref) not in link.facts.get(HANDLED, ())]
