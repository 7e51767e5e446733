"""Steps that stop the workloads and pods that use PVCs, and wait until no pod has them."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..._engine.context import Context
from ..._engine.entry import Entry
from ..._engine.fields import read
from ..._engine.letting_go import LetGo, causing, deleting
from ..._engine.plan import Outcome, Step
from ..._engine.recreate import rehearse
from ..._kube.access import may
from ..._kube.kinds import POD, PV, PVC
from ..._kube.objects import Obj, Ref, controller_of, dig, is_terminating, name_of, uid_of
from ..._kube.view import View
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.description import type_of_owner
from ..._resources.managers.records import BY_REPAIR
from ..._resources.volumes.pairs import Pair, pair_up, policy_of
from ..._resources.workloads.budgets import broken_budgets
from ..._resources.workloads.ephemeral import is_ephemeral
from ..._resources.workloads.templates import WORKLOAD_KINDS, is_finished
from ..._resources.workloads.undone import outlast, pod_started, started_again
from ..._resources.workloads.users import WHEN_SCALED, User, claims_of_pod, pods_using, users_of
from ..._text import listed
from ..volumes.retain import plan_retain
from .lifting import lifted, proof_step
from .pause import Pause, earlier_entry, pause_of
from .rehearsal import template_rehearsal
from .resume import PauseEntry

# A StatefulSet does not scale down while another of its pods is unhealthy. After this long, we delete the pod.
_STALL_SECONDS = 5
# A stop hook reads its pod's labels once, from a file that the kubelet first has to write anew.
_LABEL_SECONDS = 2


@dataclass(frozen=True)
class Stop:
    """Everything that must stop so that some PVCs of one namespace are free."""

    claims: frozenset[Ref]
    pauses: list[Pause]
    # The pods that name the PVCs, finished ones too.
    pods: list[Obj]
    # By user, what the plan says of its stop besides.
    warnings: dict[Ref, str] = field(default_factory=dict)
    # PVCs that their StatefulSet would delete if whenScaled were put back while its pods stop.
    exposed: list[Pair] = field(default_factory=list)
    # The labels without which each of these pods would not stop.
    pod_labels: dict[Ref, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def plan(
        cls, view: View, claims: set[Ref], users: list[User], open_entries: list[Entry], by: str, policy: ManagerPolicy
    ) -> Stop:
        pauses = [pause_of(view, user, earlier_entry(open_entries, user.ref), by) for user in users]
        scaled = (pause for pause in pauses if read(pause.user.obj, WHEN_SCALED) == "Delete")
        used = {claim for pause in scaled for pod in pause.stopped_pods for claim in claims_of_pod(pod)}
        if by == BY_REPAIR:
            used -= claims  # A repair has set Retain for its own.
        others = list(filter(None, map(view.find, sorted(used, key=str))))
        pairs = pair_up(view.list(PV), others) if others else []
        exposed = [pair for pair in pairs if pair.is_bound and policy_of(pair.volume or {}) != "Retain"]
        exposed = [pair for pair in exposed if not is_ephemeral(pair.claim)]
        stop = cls(frozenset(claims), pauses, pods_using(view, claims), exposed=exposed)
        for pause in pauses:
            known = type_of_owner(policy.types, controller_of(pause.user.obj))
            running = [pod for pod in pause.stopped_pods if not is_terminating(pod)]
            if known and running and (effect := known.effect_of_stop(running)):
                stop.warnings[pause.user.ref] = effect
            if known and known.pod_labels:
                stop.pod_labels.update((Ref.of(POD, pod), known.pod_labels) for pod in running)
        return stop

    @property
    def namespace(self) -> str:
        return next(iter(self.claims)).namespace

    @property
    def entries(self) -> list[Entry]:
        return [pause.entry for pause in self.pauses if pause.entry]

    @property
    def disturbed(self) -> list[Ref]:
        """The workloads and pods whose stop the user has to consent to."""
        workloads = [pause.user.ref for pause in self.pauses if not pause.is_in_effect]
        return workloads + [Ref.of(POD, pod) for pod in self.pods if is_finished(pod) and not is_terminating(pod)]

    @property
    def claims_let_go(self) -> set[Ref]:
        """Every PVC of every pod that stops, which may be more than those that were selected."""
        pods = [*self.pods, *(pod for pause in self.pauses for pod in pause.stopped_pods)]
        return {claim for pod in pods for claim in claims_of_pod(pod)}

    @property
    def pods_to_go(self) -> list[Ref]:
        pods = (*self.pods, *(pod for pause in self.pauses for pod in pause.stopped_pods))
        return list(dict.fromkeys(Ref.of(POD, pod) for pod in pods if not is_terminating(pod)))

    def rehearsals(self) -> list[Step]:
        """Return the steps that try, in dry runs, whether the pods could be created again."""
        steps = []
        for paused in PauseEntry.among(self.entries):
            if paused.pod is not None:
                check = partial(rehearse, kind=POD, manifest=paused.pod)
                steps.append(Step("check", Ref.of(POD, paused.pod), "Rehearse its creation", check, writes=False))
        for pause in self.pauses:
            is_our_workload = pause.change and pause.entry and pause.user.ref.kind in WORKLOAD_KINDS
            if is_our_workload and pause.stopped_pods and not pause.is_in_effect:
                steps.append(template_rehearsal(pause.user.ref, pause.user.obj, pause.stopped_pods[0]))
        return steps

    @property
    def lets_go(self) -> tuple[LetGo, ...]:
        stopped = (LetGo("stop", claim) for claim in sorted(self.claims | self.claims_let_go, key=str))
        return (*stopped, *causing(*self.pods_to_go), *deleting(Ref(POD, self.namespace, "")))

    def steps(
        self, meanwhile: Callable[[Context], None] = lambda context: None, also: Sequence[LetGo] = ()
    ) -> list[Step]:
        """Return the steps that stop the pods and wait for them to go.

        `meanwhile` is called again and again while the pods stop. `also` is what else they let go of.
        """
        pods = may("list delete", POD, self.namespace) + may("get", PV) + may("get", PVC, self.namespace)
        stops = []
        for pod_ref, labels in self.pod_labels.items():
            detail = f"Label it {listed(f'{key}={value}' for key, value in labels.items())}, so that it can stop"
            label = partial(_label_pod, pod_ref, labels)
            stops.append(Step("label_pod", pod_ref, detail, label, may("get patch", POD, self.namespace)))
        for pause in self.pauses:
            ref = pause.user.ref
            detail = ". ".join(filter(None, (pause.description, self.warnings.get(ref))))
            if pause.change is None:
                stops.append(Step("pause", ref, detail, partial(_delete_pod, pause.user.obj), pods))
            elif not pause.is_in_effect:
                stops.append(pause.change.step("pause", detail))
        for pod in filter(is_finished, self.pods):
            detail = "Delete the finished pod, which holds a claim"
            stops.append(Step("delete_pod", Ref.of(POD, pod), detail, partial(_delete_pod, pod), pods))
        first = min(self.claims, key=str)
        proofs = [proof_step(pause.user) for pause in self.pauses if pause.user.proof]
        wait = Step("wait", first, "Wait for the pods", partial(self._wait, meanwhile), pods, writes=False)
        # By then the pods are stopping, so only the writes that it makes itself are judged.
        writes = tuple(each for each in (*self.lets_go, *also) if each.how not in ("stop", "cause"))
        return [
            *(replace(step, needs_approval=False) for job in plan_retain(self.exposed).jobs() for step in job.steps),
            *(replace(step, lets_go=(*self.lets_go, *also)) for step in stops),
            replace(wait, lets_go=writes),
            *proofs,
        ]

    def fingerprint(self, context: Context) -> str:
        """Return the workloads' generations.

        They change if one is started in between, so that a snapshot from before that is not taken as final.
        """
        workloads = (context.client.get(pause.user.ref) for pause in self.pauses if pause.change)
        return ",".join(str(dig(workload, "metadata", "generation")) for workload in workloads)

    def require_stopped(self, context: Context) -> None:
        if pods := [pod for pod in context.client.list(POD, self.namespace) if claims_of_pod(pod) & self.claims]:
            raise pod_started(context, pods[0])

    def _wait(self, meanwhile: Callable[[Context], None], context: Context) -> None:
        holders: list[Obj] = []
        last_motion = time.monotonic()
        changes = [pause.change for pause in self.pauses if pause.change]
        ours = {uid for pause in self.pauses for uid in pause.user.controller_uids}

        def gone() -> bool:
            nonlocal last_motion
            pods = context.client.list(POD, self.namespace)
            meanwhile(context)
            holders[:] = [pod for pod in pods if claims_of_pod(pod) & self.claims]
            if any(is_terminating(pod) and dig(controller_of(pod), "uid") in ours for pod in pods):
                last_motion = time.monotonic()
            lingering = [pod for pod in holders if not is_terminating(pod)]
            if holders and (undone := started_again(context, changes)):
                outlast(context, changes, self.claims, meanwhile)
                raise undone
            for pod in lingering:
                stalled = time.monotonic() - last_motion > _STALL_SECONDS
                paused = dig(controller_of(pod), "uid") in ours
                if is_finished(pod) or (paused and stalled):
                    context.client.delete(POD, pod)
                elif not paused and uid_of(pod) not in map(uid_of, self.pods):
                    raise pod_started(context, pod)
            return not holders

        context.wait(lambda: f"pods to stop: {listed(map(name_of, holders))}", gone)


def name_broken_budgets(view: View, stops: Sequence[Stop]) -> list[str]:
    """Put each PodDisruptionBudget that these stops break together into their steps, and return a note for each."""
    due = [(stop, pause) for stop in stops for pause in stop.pauses if not pause.is_in_effect]
    broken = broken_budgets(view, (pod for _, pause in due for pod in pause.stopped_pods))
    for stop, pause in due:
        if said := dict.fromkeys(text for pod in pause.stopped_pods for text in broken.get(uid_of(pod), ())):
            stop.warnings[pause.user.ref] = " ".join([*filter(None, [stop.warnings.get(pause.user.ref)]), *said])
    return [f"Stopping {user}: {said}" for stop in stops for user, said in stop.warnings.items()]


def group_by_user(
    view: View, claims: set[Ref], paused: list[Entry], policy: ManagerPolicy, joined: Sequence[set[Ref]] = ()
) -> list[tuple[set[Ref], list[User]]]:
    """Group the PVCs that share a workload or pod, even a finished one, so that each group is stopped once.

    `joined` are further sets of PVCs that belong together.
    """
    users = lifted(view, policy, users_of(view, claims, paused))
    group_of = {claim: {claim} for claim in claims}
    for shared in (
        *(user.claims for user in users),
        *(each & claims for each in joined),
        *(claims_of_pod(pod) & claims for pod in pods_using(view, claims)),
    ):
        merged = set().union(*(group_of[claim] for claim in shared))
        group_of.update(dict.fromkeys(merged, merged))
    groups: dict[int, tuple[set[Ref], list[User]]] = {}
    for claim in sorted(claims, key=str):
        groups.setdefault(id(group_of[claim]), (group_of[claim], []))
    for user in users:
        groups[id(group_of[next(iter(user.claims))])][1].append(user)
    return list(groups.values())


def _label_pod(ref: Ref, labels: Mapping[str, str], context: Context) -> Outcome:
    pod = context.client.get_same(ref)
    if pod is None:
        return Outcome(changed=False)
    labelled = context.client.edit(POD, pod, lambda each: each["metadata"].setdefault("labels", {}).update(labels))
    time.sleep(_LABEL_SECONDS)
    return Outcome(changed=labelled is not pod)


def _delete_pod(pod: Obj, context: Context) -> None:
    context.client.delete(POD, pod)
