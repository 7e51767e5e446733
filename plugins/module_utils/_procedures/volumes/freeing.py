"""Free the disks of a node whose machine is off, by Kubernetes' out-of-service taint."""

from __future__ import annotations

from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.letting_go import LetGo, causing, deleting
from ..._engine.plan import Job, Outcome, Stage, Step
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import ATTACHMENT, NODE, POD, PV
from ..._kube.objects import Obj, Ref, condition_holds, controller_of, dig, is_terminating, name_of
from ..._kube.view import View
from ..._resources.managers.records import BY_REPAIR
from ..._resources.topology.nodes import OUT_OF_SERVICE
from ..._resources.verdict.checks.dead_nodes import untaint
from ..._resources.volumes.attachments import node_of, volume_of
from ..._resources.volumes.pairs import Pair
from ..._resources.workloads.templates import is_finished
from ..._resources.workloads.users import User, claims_of_pod
from ..._text import listed
from ..pauses.pause import earlier_entry, open_pauses, pause_of
from ..pauses.resume import resume_steps
from ..pauses.stop import Stop
from .dead_nodes import claims_on, has_stopped, pods_on, remember
from .offline import split_at_the_wait
from .survey import Survey

_TAINT = {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}


class Freeing:
    """The stages around the offline jobs.

    Workloads that must stop are told so before the taint: its eviction would have a StatefulSet make an empty PVC.
    """

    def __init__(self, survey: Survey, offline: list[tuple[Job, Stop]]) -> None:
        self._survey, self._seen, dead = survey, survey.seen, survey.request.dead_nodes
        self._stopped = {claim for _, stop in offline for claim in stop.claims}
        self.after = Stage("Wait for the dead nodes' disks")
        # The selected pairs that the nodes hold.
        self.pairs: list[Pair] = []
        self.offline: list[Job] = []
        stopping = Stage("Stop the workloads on dead nodes")
        for job, stop in offline:
            if any(pod["spec"].get("nodeName") in dead for pod in stop.pods):
                first, rest = split_at_the_wait(job)
                stopping.jobs.append(first)
                self.offline.append(rest)
            else:
                self.offline.append(job)
        self.jobs = list(filter(None, map(self._job, sorted(dead))))
        self.before = [stopping, Stage("Free dead nodes", self.jobs)]
        self.notes = [
            f"Node {name} keeps its out-of-service taint. Once its machine has started afresh: `{untaint(name)}`"
            for name in sorted(dead)
        ]

    def _job(self, name: str) -> Job | None:
        seen, ref = self._seen, Ref(NODE, "", name)
        held, everyone = claims_on(seen, name), pods_on(seen, name)
        pairs = [each.pair for each in self._survey.targets if each.pair.claim and each.pair.claim_ref in held]
        claims = {claim for claim in held if self._survey.targets_by_subject[claim]}
        pods = [pod for pod in everyone if claims_of_pod(pod) & claims and not has_stopped(pod)]
        subjects = (ref, *sorted(claims, key=str))
        self.pairs += pairs
        self._await_detach(ref, subjects, {pair.volume_ref for pair in pairs})
        steps = []
        if not _is_tainted(seen.find(ref)):
            detail = f"Taint it {OUT_OF_SERVICE}, which evicts all its pods and frees their disks"
            apply, lets_go = partial(_taint, ref, held), _stops(seen, everyone)
            steps.append(Step("taint", ref, detail, apply, may("get patch", NODE), lets_go=lets_go))
        for pod in pods:
            pod_ref = Ref.of(POD, pod)
            needs, lets_go = may("get delete", POD, pod_ref.namespace), (*_stops(seen, [pod]), *deleting(pod_ref))
            detail = f"Remove it, since {name} will never confirm that it stopped"
            steps.append(Step("delete_pod", pod_ref, detail, partial(_remove, ref, pod), needs, lets_go=lets_go))
        entries = [entry for pod in pods if (entry := self._to_create_again(pod, claims))]
        return Job(subjects, [*steps, *resume_steps(entries)], entries) if steps else None

    def _to_create_again(self, pod: Obj, claims: set[Ref]) -> Entry | None:
        """A bare pod has no controller to replace it."""
        if controller_of(pod) or is_terminating(pod) or is_finished(pod) or claims_of_pod(pod) & self._stopped:
            return None
        ref = Ref.of(POD, pod)
        earlier = earlier_entry(open_pauses(self._seen.unfinished, BY_REPAIR), ref)
        return pause_of(self._seen, User(ref, pod, claims_of_pod(pod) & claims), earlier, BY_REPAIR).entry

    def _await_detach(self, node: Ref, subjects: tuple[Ref, ...], volumes: set[Ref | None]) -> None:
        there = (each for each in self._seen.list(ATTACHMENT) if node_of(each) == node.name)
        if attachments := [Ref.of(ATTACHMENT, each) for each in there if Ref(PV, "", volume_of(each)) in volumes]:
            wait = partial(_await_detach, node.name, attachments)
            step = Step("wait", node, "Wait for its disks to detach", wait, may("get", ATTACHMENT), writes=False)
            self.after.jobs.append(Job(subjects, [step]))


def _stops(seen: View, pods: list[Obj]) -> tuple[LetGo, ...]:
    claims = sorted({claim for pod in pods for claim in claims_of_pod(pod)}, key=str)
    going = [claim for claim in claims if is_terminating(seen.find(claim))]
    going += (Ref.of(POD, pod) for pod in pods if not is_terminating(pod))
    return (*(LetGo("stop", claim) for claim in claims), *causing(*going))


def _is_tainted(node: Obj | None) -> bool:
    return any(taint["key"] == OUT_OF_SERVICE for taint in dig(node, "spec", "taints") or ())


def _require_down(node: Obj | None) -> None:
    if condition_holds(node, "Ready"):
        raise LifeboatError(f"{name_of(node or {})} is Ready again, so its machine is on. It is left as it is.")


def _taint(ref: Ref, held: set[Ref], context: Context) -> Outcome:
    def add(node: Obj) -> None:
        _require_down(node)
        remember(node, held)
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
