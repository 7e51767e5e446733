"""The workflow of ns_force_finalize."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from .cluster import remove_dead_blockers
from .finish import finish_deletions
from .policy import Policy
from .targets import named, select


def unstick(run: Run, options: Mapping[str, Any]) -> Obj:
    policy, refs = Policy.from_options(options), named(options)
    if refs:
        return {"remaining": [str(ref) for ref in finish_deletions(run, select(run, refs), policy)]}
    if not policy.fix_cluster_blockers:
        raise BadInput(
            "Nothing is selected. Name what is stuck in lifeboat_namespaces, lifeboat_crds or lifeboat_volumes; "
            "`ansible-playbook lifeboat.k8s.diagnose` lists it."
        )
    remove_dead_blockers(run, policy)
    return {"remaining": []}
