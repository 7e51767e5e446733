"""The workflow of k8s_recovery_info, which can also be the last link of a repair chain."""

from __future__ import annotations

from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from ..._procedures.chain import TO_VERIFY
from ..._procedures.volumes.verification import verify
from .options import DiagnoseOptions
from .workflow import diagnose


def diagnose_or_verify(run: Run, options: DiagnoseOptions) -> Phases[Obj]:
    if not options.verify:
        return diagnose(run, options)
    if TO_VERIFY not in run.link.facts:
        raise BadInput("verify needs continues, with the result of a pv_rebind task or of a later task of its chain.")
    return (yield from verify(run))
