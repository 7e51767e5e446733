"""How far a run may go to finish a deletion."""

from __future__ import annotations

from dataclasses import dataclass

from ..._command import Command, NextStep
from ..._errors import BadInput
from ..._kube.kinds import CRD, NAMESPACE, PV
from ..._kube.objects import Ref
from ..._options import DeletionOptions

_VARIABLES = {NAMESPACE: "namespaces", CRD: "crds", PV: "volumes"}


@dataclass(frozen=True)
class Policy:
    grace_seconds: int = 30
    keep_data: bool = True
    fix_cluster_blockers: bool = False
    force: bool = False

    @classmethod
    def from_options(cls, options: DeletionOptions) -> Policy:
        if options.grace_seconds < 0:
            raise BadInput(f"lifeboat_grace_seconds is {options.grace_seconds}; it must be 0 or more.")
        return cls(options.grace_seconds, options.keep_data, options.fix_cluster_blockers, options.force)


def unstick_command(target: Ref, **consents: bool) -> NextStep:
    """Return the command that finishes this deletion, or for a kind that `unstick` lacks, what to add to this one."""
    if target.kind in _VARIABLES:
        variables: dict[str, str | bool] = {_VARIABLES[target.kind]: target.name, **consents}
        return Command("unstick", **variables)
    return " ".join(["the same command", *(f"-e lifeboat_{name}=true" for name in consents)])
