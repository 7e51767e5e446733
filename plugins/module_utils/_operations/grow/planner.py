"""Plan a growth: the PVCs first, so that no template gets a size that the driver refuses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..._command import Command
from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Stage
from ..._engine.report import Refusal
from ..._errors import BadInput
from ..._kube.kinds import PVC, STATEFUL_SET
from ..._kube.objects import Obj, Ref, is_terminating, name_of
from ..._procedures.objects import stateful_sets
from ..._procedures.pauses.pause_managers import ManagerPauses
from ..._resources.disks.disks import Disks
from ..._resources.managers import advice
from ..._resources.managers.catalogue import ManagerPolicy
from ..._resources.managers.chain import Chain, ManagerLink
from ..._resources.managers.records import BY_REPAIR, paused_managers
from ..._resources.volumes.pairs import Pair
from ..._resources.volumes.selection import Selection, select
from ..._resources.volumes.sizes import Size, capacity_of, replica_claims, request_of, templates_of
from ..._resources.workloads.templates import is_made_by
from ..._text import listed
from . import expansion, sources
from .uploads import upload_steps

# A wait costs one small read a second.
_WAITS_AT_ONCE = 64


@dataclass(frozen=True)
class GrowRequest:
    selection: Selection
    size: Size
    policy: ManagerPolicy
    # None if no cloud may be called.
    disks: Callable[[], Disks] | None


@dataclass
class Group:
    """What is enlarged or refused together: the selected PVCs of one StatefulSet, or one other PVC."""

    claims: dict[Ref, Obj] = field(default_factory=dict)
    stateful_set: Obj | None = None


class Growth:
    def __init__(self, context: Context, seen: Observation, request: GrowRequest) -> None:
        self._context, self._seen, self._disks = context, seen, request.disks
        self._size, self._policy = request.size, request.policy
        self._selected = selected = select(seen, request.selection)
        self._pairs: dict[Ref, Pair] = {
            pair.claim_ref: pair for pair in selected.pairs if pair.claim and pair.claim_ref
        }
        self._managers = ManagerPauses(seen, BY_REPAIR)
        self._requests, self._waits = Stage("Enlarge"), Stage("Wait for the drivers", width=_WAITS_AT_ONCE)
        self._templates = Stage("Replace templates")
        self._plan = Plan([self._requests, self._waits, self._managers.stage, self._templates])

    def plan(self) -> Plan:
        groups = list(self._groups())
        for pair in self._selected.pairs:
            if pair.claim is None and self._selected.names_pair(pair):
                detail = "There is no PVC for it, and a disk is enlarged through its PVC."
                self._plan.refusals.append(Refusal(pair.subjects[-1], detail, Command("diagnose")))
        if not groups and not self._plan.refusals:
            raise BadInput("The selection matches no PVC. `kubectl get pvc -A` lists what there is.")
        for group in groups:
            self._add(group)
        sets = (Ref.of(STATEFUL_SET, group.stateful_set) for group in groups if group.stateful_set)
        self._plan.stages.append(self._managers.resume_stage([*self._pairs, *sets]))
        self._plan.notes += self._managers.notes
        return self._plan

    def _groups(self) -> Iterator[Group]:
        """Yield the selected PVCs of each StatefulSet as one group, and then each other PVC by itself."""
        left = {ref: pair.claim for ref, pair in self._pairs.items() if pair.claim}
        named = {ref for ref in self._selected.selection.workloads if ref.kind == STATEFUL_SET}
        for namespace in sorted({ref.namespace for ref in (*left, *named)}):
            here = [ref for ref in left if ref.namespace == namespace]
            for stateful_set in self._seen.list(STATEFUL_SET, namespace):
                made = {ref: left.pop(ref) for ref in here if ref in left and is_made_by(left[ref], stateful_set)}
                ref = Ref.of(STATEFUL_SET, stateful_set)
                if made or (ref in named and templates_of(stateful_set)):
                    yield Group(made, self._seen.get(ref))
        yield from (Group({ref: claim}) for ref, claim in left.items())

    def _add(self, group: Group) -> None:
        size, stateful_set = self._size, group.stateful_set
        found = (expansion.objection(self._seen, self._pairs[ref], claim, size) for ref, claim in group.claims.items())
        if refusals := list(filter(None, found)):
            self._plan.refusals += [*refusals, *self._refuse_the_rest(group, {each.target for each in refusals})]
            return
        if stateful_set is None:
            [(ref, claim)] = group.claims.items()
            if not expansion.needs_request(claim, size) or self._may_enlarge(ref):
                self._enlarge(group)
        elif is_terminating(stateful_set) or not (sizes := self._new_templates(group, stateful_set)):
            self._enlarge(group)
        else:
            self._enlarge_with_templates(group, stateful_set, sizes)

    def _refuse_the_rest(self, group: Group, refused: set[Ref]) -> Iterator[Refusal]:
        """Refuse a StatefulSet's other PVCs along with those refused, and give the command for them alone."""
        rest = [ref for ref, claim in group.claims.items() if ref not in refused and request_of(claim) < self._size]
        if group.stateful_set and rest:
            detail = (
                f"Its other PVCs and its template are left as they are, because of {listed(sorted(refused, key=str))}."
            )
            others = Command("grow", claims=",".join(ref.full_name for ref in rest), size=self._size.text)
            yield Refusal(Ref.of(STATEFUL_SET, group.stateful_set), detail, others)

    def _new_templates(self, group: Group, stateful_set: Obj) -> dict[str, Size]:
        """Return the new size of each volumeClaimTemplate that is to change, by its name.

        A template follows once the PVCs of all its replicas have the size. It is never lowered.
        """
        ref, sizes = Ref.of(STATEFUL_SET, stateful_set), {}
        is_named = ref in self._selected.selection.workloads and self._selected.selection.selector is None
        for name, template in templates_of(stateful_set).items():
            is_selected = is_named or any(each.name.rpartition("-")[0] == f"{name}-{ref.name}" for each in group.claims)
            if not is_selected or request_of(template) >= self._size:
                continue
            others = {Ref(PVC, ref.namespace, claim) for claim in replica_claims(stateful_set, name)} - {*group.claims}
            existing = filter(None, map(self._seen.find, sorted(others, key=str)))
            if small := [name_of(c) for c in existing if max(request_of(c), capacity_of(c)) < self._size]:
                self._plan.notes.append(
                    f"The template {name} of {ref} stays at {request_of(template)}: {listed(small)} is not selected."
                )
            else:
                sizes[name] = self._size
        return sizes

    def _enlarge(self, group: Group) -> None:
        for ref, claim in group.claims.items():
            if expansion.needs_request(claim, self._size):
                waits = upload_steps(self._seen, self._pairs[ref].volume, self._disks)
                self._requests.jobs.append(Job((ref,), [*waits, expansion.request_step(claim, self._size)]))
            elif capacity_of(claim) >= self._size:
                continue
            elif expansion.waits_for_a_mount(self._seen, claim):
                self._plan.notes.append(expansion.unmounted_note(ref, self._size))
                continue
            self._waits.jobs.append(Job((ref,), [expansion.wait_step(ref, self._size)]))

    def _may_enlarge(self, ref: Ref) -> bool:
        """Tell whether the PVC's managers let it be enlarged, and add a refusal if not.

        No manager can lower a PVC again, so none is paused for one.
        """
        claim = self._seen.get(ref) or {}
        chain = self._chain_above(ref, claim)
        if (danger := self._backlash(chain, ref, claim)) and not self._policy.allow:
            self._plan.refusals.append(Refusal(ref, danger))
            return False
        self._remind(chain, ref)
        return True

    def _enlarge_with_templates(self, group: Group, stateful_set: Obj, sizes: dict[str, Size]) -> None:
        ref = Ref.of(STATEFUL_SET, stateful_set)
        chain = self._chain_above(ref, stateful_set)
        danger, objection = self._backlash(chain, ref, stateful_set), advice.objection(chain)
        if danger and not self._policy.allow:
            self._plan.refusals.append(Refusal(ref, danger))
            return
        if objection:
            self._plan.refusals.append(Refusal(ref, objection.detail, f"the same command with {objection.options}"))
            return
        self._enlarge(group)
        self._remind(chain, ref)
        if danger:
            self._plan.notes.append(f"The template of {ref} is left to its manager, which would put the old size back.")
        elif obstacle := stateful_sets.obstacle(self._context, stateful_set, sizes):
            detail = f"Only its PVCs get {self._size}, and its template is left as it is. {obstacle}"
            self._plan.refusals.append(Refusal(ref, detail))
        else:
            job = stateful_sets.replacement_job(stateful_set, sizes, group.claims)
            self._managers.add(chain, job.subjects)
            self._templates.jobs.append(job)

    def _chain_above(self, ref: Ref, obj: Obj) -> Chain:
        # As for a deletion: no pod stops, and an autoscaler brings no object back.
        return self._managers.chain_above([(ref, obj)], self._policy, going=())

    def _backlash(self, chain: Chain, ref: Ref, obj: Obj) -> str:
        """Say how the object's managers could destroy it to put the old size back; empty if none could.

        A manager that the user has paused is theirs to resume, once its source has the size.
        """
        ours = {entry.subjects[0].uid for entry in paused_managers(self._seen.unfinished)}
        acting = (link for link in _directly_above(chain, ref) if not link.is_idle or link.ref.uid in ours)
        return " ".join(filter(None, (sources.backlash(link, ref, obj, self._size) for link in acting)))

    def _remind(self, chain: Chain, ref: Ref) -> None:
        self._plan.notes += [sources.reminder(link, ref, self._size) for link in _directly_above(chain, ref)]


def _directly_above(chain: Chain, ref: Ref) -> list[ManagerLink]:
    return [link for link in chain.links if link.below == ref]
