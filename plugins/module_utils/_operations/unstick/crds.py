"""The workflow of crd_force_delete."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from .finish import finish_deletions
from .policy import Policy
from .targets import named, select


def finish_crds(run: Run, options: Mapping[str, Any]) -> Obj:
    policy, refs = Policy.from_options(options), named(options)
    if not refs:
        raise BadInput("Nothing is selected. Name the stuck CRDs in lifeboat_crds, such as widgets.example.com.")
    return {"remaining": [str(ref) for ref in finish_deletions(run, select(run, refs), policy)]}
