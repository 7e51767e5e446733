"""Free the disks of a node whose machine the user knows to be off, by Kubernetes' out-of-service taint."""

from __future__ import annotations

from functools import partial

from ..._command import Command
from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import LetGo, causing, deleting
from ..._engine.plan import Job, Outcome, Plan, Step
from ..._engine.report import Refusal
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT, NODE, POD, PV, PVC
from ..._kube.objects import Obj, Ref, condition_holds, controller_of, dig, is_terminating, name_of
from ..._kube.view import View
from ..._resources.topology.nodes import OUT_OF_SERVICE
from ..._resources.verdict.checks.dead_nodes import untaint
from ..._resources.volumes.attachments import node_of, volume_of
from ..._resources.volumes.pairs import reserved_for
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.pauses import BY_REPAIR, earlier_entry, open_pauses, pause_of
from ..._resources.workloads.resume import resume_steps
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import User, claims_of_pod
from ..._text import did_you_mean, listed
from .survey import Survey

_TAINT = {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}
_IS_READY = "It is Ready, so its machine is on, and its pods may be writing. Nothing was done to it."


def claims_on(seen: View, nodes: frozenset[str]) -> frozenset[Ref]:
    """The PVCs that these nodes hold, by a pod or by an attachment."""
    attached = (volume_of(each) for each in seen.list(ATTACHMENT) if node_of(each) in nodes)
    claims = {reserved_for(seen.find(Ref(PV, "", name))) for name in attached}
    claims |= {claim for node in nodes for pod in _pods_on(seen, node) for claim in claims_of_pod(pod)}
    return frozenset(claim for claim in claims if claim and seen.find(claim))


def confirmed_dead(survey: Survey, plan: Plan) -> frozenset[str]:
    """Those of the named nodes that the cluster does not contradict."""
    dead = set()
    for name in sorted(survey.request.dead_nodes):
        ref = Ref(NODE, "", name)
        if (node := survey.seen.find(ref)) is None:
            near = did_you_mean(name, map(name_of, survey.seen.list(NODE)))
            step = "Leave it out: Kubernetes frees the pods of a Node that has been deleted."
            plan.refusals.append(Refusal(ref, f"There is no such node.{near}", step))
        elif condition_holds(node, "Ready"):
            plan.refusals.append(Refusal(ref, _IS_READY, f"To empty a node that works: `kubectl drain {name}`"))
        elif casualties := _casualties(survey, name):
            detail = f"Evicting its pods would let go of {listed(casualties)}, which is being deleted or whose PV is."
            command = Command("recover", dead_nodes=name, allow_downtime=True)
            plan.refusals.append(Refusal(ref, f"{detail} Select it too, as this does by selecting nothing.", command))
        else:
            dead.add(name)
    return frozenset(dead)


def freeing_job(survey: Survey, name: str, plan: Plan, stopped: set[Ref]) -> Job | None:
    """`stopped` are the PVCs whose users a later job stops and resumes."""
    seen, ref = survey.seen, Ref(NODE, "", name)
    plan.notes.append(f"{ref} keeps its out-of-service taint. Once its machine has started afresh: `{untaint(name)}`")
    pairs = [target.pair for target in survey.targets]
    claims, volumes = {pair.claim_ref for pair in pairs}, {pair.volume_ref for pair in pairs}
    everyone = _pods_on(seen, name)
    pods = [pod for pod in everyone if claims_of_pod(pod) & claims and not _has_stopped(pod)]
    held = [each for each in seen.list(ATTACHMENT) if node_of(each) == name and Ref(PV, "", volume_of(each)) in volumes]
    steps, paused = [], open_pauses(seen.unfinished, BY_REPAIR)
    entries: list[Entry] = []
    if not _is_tainted(seen.find(ref)):
        detail = f"Taint it {OUT_OF_SERVICE}, which evicts all its pods and frees their disks"
        steps.append(
            Step("taint", ref, detail, partial(_taint, ref), may("get patch", NODE), lets_go=_stops(seen, everyone))
        )
    for pod in pods:
        pod_ref = Ref.of(POD, pod)
        needs, lets_go = may("get delete", POD, pod_ref.namespace), (*_stops(seen, [pod]), *deleting(pod_ref))
        detail = f"Remove it, since {name} will never confirm that it stopped"
        steps.append(Step("delete_pod", pod_ref, detail, partial(_remove, ref, pod), needs, lets_go=lets_go))
        if not (controller_of(pod) or is_terminating(pod) or is_finished(pod) or claims_of_pod(pod) & stopped):
            user = User(pod_ref, pod, claims_of_pod(pod) & {claim for claim in claims if claim})
            entries += filter(None, [pause_of(seen, user, earlier_entry(paused, pod_ref), BY_REPAIR).entry])
    if held:
        wait = partial(_await_detach, name, [Ref.of(ATTACHMENT, each) for each in held])
        steps.append(Step("wait", ref, "Wait for its disks to detach", wait, may("get", ATTACHMENT), writes=False))
    used = sorted({claim for pod in pods for claim in claims_of_pod(pod) if claim.kind == PVC}, key=str)
    return Job((ref, *used), [*steps, *resume_steps(entries)], entries) if steps else None


def _casualties(survey: Survey, node: str) -> list[Ref]:
    """The taint evicts every pod of a node, selected or not."""
    others = (claim for claim in claims_on(survey.seen, frozenset([node])) if not survey.targets_by_subject[claim])
    pairs = (pair for claim in others for pair in survey.pairs_by_subject[claim] if not is_ephemeral(pair.claim))
    return sorted((pair.claim_ref for pair in pairs if pair.claim and pair.claim_ref and pair.is_marked), key=str)


def _pods_on(seen: View, node: str) -> list[Obj]:
    return [pod for pod in seen.list(POD) if pod["spec"].get("nodeName") == node]


def _has_stopped(pod: Obj) -> bool:
    """Only a finalizer keeps it."""
    return bool(dig(pod, "metadata", "deletionGracePeriodSeconds") == 0)


def _stops(seen: View, pods: list[Obj]) -> tuple[LetGo, ...]:
    claims = sorted({claim for pod in pods for claim in claims_of_pod(pod)}, key=str)
    going = [claim for claim in claims if is_terminating(seen.find(claim))]
    return (*(LetGo("stop", claim) for claim in claims), *causing(*going))


def _is_tainted(node: Obj | None) -> bool:
    return any(taint["key"] == OUT_OF_SERVICE for taint in dig(node, "spec", "taints") or ())


def _require_down(node: Obj | None) -> None:
    if condition_holds(node, "Ready"):
        raise LifeboatError(f"{name_of(node or {})} is Ready again, so its machine is on. It is left as it is.")


def _taint(ref: Ref, context: Context) -> Outcome:
    def add(node: Obj) -> None:
        _require_down(node)
        if not _is_tainted(node):
            node["spec"]["taints"] = [*(node["spec"].get("taints") or ()), _TAINT]

    node = context.client.get(ref)
    if node is None:
        return Outcome("It has left the cluster meanwhile.", changed=False)
    reply = context.client.edit(NODE, node, add)
    if not _is_tainted(reply):
        raise LifeboatError("The server did not keep the taint: an admission webhook or policy takes it off.")
    return Outcome(changed=reply is not node)


def _remove(node: Ref, pod: Obj, context: Context) -> None:
    context.client.delete(POD, pod, check=lambda _: _require_down(context.client.get(node)), grace_seconds=0)


def _await_detach(node: str, attachments: list[Ref], context: Context) -> None:
    left: list[Obj] = []

    def are_gone() -> bool:
        left[:] = filter(None, map(context.client.get_same, attachments))
        return not left

    def state() -> str:
        errors = {dig(each, "status", "detachError", "message") for each in left} - {None}
        return f"{listed(map(volume_of, left))} to detach from {node}" + (f" ({listed(errors, 1)})" if errors else "")

    context.wait(state, are_gone)
