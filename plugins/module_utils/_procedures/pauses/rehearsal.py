"""Whether admission would take a workload's pod now. A policy that is newer than its pods shows only when they go."""

from __future__ import annotations

import copy
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Step
from ..._engine.recreate import rehearse
from ..._errors import LifeboatError
from ..._kube.errors import Forbidden
from ..._kube.kinds import POD
from ..._kube.objects import Obj, Ref, dig, name_of, owners_of
from ..._resources.workloads.templates import pod_spec_path


def template_rehearsal(ref: Ref, workload: Obj, running: Obj) -> Step:
    """Return a step that tries the workload's pod template in a dry run.

    `running` is one of its pods, which shows what its controller adds to the template.
    """
    template = copy.deepcopy(dig(workload, *pod_spec_path(ref.kind)[:-1]))
    from_templates = {name_of(each) for each in dig(workload, "spec", "volumeClaimTemplates") or ()}
    volumes = [each for each in template["spec"].get("volumes") or () if each["name"] not in from_templates]
    volumes += [each for each in running["spec"].get("volumes") or () if each["name"] in from_templates]
    metadata = {
        "namespace": ref.namespace,
        "name": name_of(running),
        "labels": running["metadata"].get("labels"),
        "annotations": dig(template, "metadata", "annotations"),
        "ownerReferences": [{**owner, "blockOwnerDeletion": False} for owner in owners_of(running)],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {**template["spec"], "volumes": volumes}}
    return Step("check", ref, "Rehearse its pod", partial(_rehearse, ref, pod), writes=False)


def _rehearse(ref: Ref, pod: Obj, context: Context) -> None:
    try:
        rehearse(context, POD, pod)
    except LifeboatError as error:
        answer = error.__cause__
        if isinstance(answer, Forbidden) and str(answer).startswith("Permission denied"):
            context.report.notes.append(f"The pods of {ref} were not rehearsed: that takes the right to create pods.")
            return
        raise LifeboatError(
            f"Its pods could not come back, so none was stopped: {answer}. Change its pod template or that policy, "
            "and run again. To go on regardless, stop it yourself first."
        ) from error
