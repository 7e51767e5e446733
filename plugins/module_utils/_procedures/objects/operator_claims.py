"""Wait until resources have taken the PVCs that were created before them, and then give those their owners."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._errors import LifeboatError, TimedOut
from ..._kube.access import may
from ..._kube.kinds import POD, PVC
from ..._kube.objects import Obj, Ref, annotations_of, condition_holds, dig, is_terminating, owners_of
from ..._resources.contents import created_at
from ..._resources.volumes.operator_claims import AWAITS_OPERATOR, Awaited, belongs_to, claims_kept_open_by
from ..._resources.volumes.pairs import volume_name_of
from ..._text import listed
from .restore import owners_now

OPERATOR_CLAIMS = "PVCs of operators"


class Taking:
    """`resources` gives each PVC's resource. With `force`, none has to be taken.

    `stayed` gives the same for PVCs that were never deleted, and only have to get a pod again.

    The owners come last. CloudNativePG, for one, adopts only PVCs that have none, and initialises any other.
    """

    def __init__(
        self, resources: Mapping[Ref, Ref], grace: float, *, force: bool, stayed: Mapping[Ref, Ref] | None = None
    ) -> None:
        self._created, self._stayed = resources, stayed or {}
        self._resources, self._grace, self._force = {**resources, **self._stayed}, grace, force
        # The resources that are known to have looked for their PVCs.
        self._active: set[Ref] = set()
        # At the last look: all PVCs of their namespaces, those with a Ready pod, and those that still lack one.
        self._claims: dict[Ref, Obj] = {}
        self._in_service: set[Ref] = set()
        self._untaken: list[Ref] = []

    def waiting_steps(self, whole: Ref) -> list[Step]:
        step = Step("verify", whole, "Wait until each resource runs on its PVCs", self._wait, writes=False)
        return [step] if self._resources else []

    def linking_steps(self) -> list[Step]:
        steps = []
        for claim, resource in self._created.items():
            needs = may("get patch", PVC, claim.namespace)
            steps.append(Step("relink", claim, f"Leave it to {resource}", partial(self._link, claim), needs))
        return steps

    def _wait(self, context: Context) -> None:
        def are_taken() -> bool:
            self._look(context)
            return not self._untaken

        def have_looked() -> bool:
            self._look(context)
            return self._active.issuperset(self._resources.values())

        grace = min(self._grace, context.timeout)
        with suppress(TimedOut):
            context.wait(lambda: f"a Ready pod on {listed(self._untaken)}", are_taken, grace if self._force else None)
        if not self._untaken:
            with suppress(TimedOut):
                context.wait("the operators to find their PVCs", have_looked, grace)
            self._untaken = self._passed_over(context)
        if self._untaken and not self._force:
            raise LifeboatError(self._why(context))
        if self._untaken:
            context.report.notes.append(f"No Ready pod uses {listed(self._untaken)}, and lifeboat_force lets that be.")

    def _look(self, context: Context) -> None:
        self._claims, self._in_service, self._untaken = {}, set(), []
        for name in {claim.namespace for claim in self._resources}:
            self._claims |= {Ref.of(PVC, each): each for each in context.client.list(PVC, name)}
            for pod in context.client.list(POD, name):
                if condition_holds(pod, "Ready") and not is_terminating(pod):
                    self._in_service.update(Ref(PVC, name, claim) for claim in claims_kept_open_by(pod))
        for ref, resource in self._resources.items():
            claim = self._claims.get(ref)
            awaited = Awaited.on(claim)
            if ref in self._in_service or owners_of(claim):
                self._active.add(resource)
            elif awaited and not awaited.owners and dig(context.client.get(resource), "status"):
                self._active.add(resource)  # Its operator adopts nothing, so this is the only sign.
            if ref not in self._in_service and (claim is None or ref in self._stayed or (awaited and awaited.was_used)):
                self._untaken.append(ref)

    def _passed_over(self, context: Context) -> list[Ref]:
        """Return the PVCs of each resource that runs on none of them, and has been given a new one."""
        passed_over = []
        for resource in dict.fromkeys(self._resources.values()):
            own = [ref for ref, its in self._resources.items() if its == resource and ref in self._claims]
            if not own or self._in_service.intersection(own):
                continue
            live, since = context.client.get(resource) or {}, min(created_at(self._claims[ref]) for ref in own)
            for ref, claim in self._claims.items():
                if ref not in self._resources and created_at(claim) >= since and belongs_to(claim, resource, live):
                    passed_over += own
                    break
        return passed_over

    def _link(self, ref: Ref, context: Context) -> Outcome:
        live, resource = context.client.get(ref), self._resources[ref]
        awaited = Awaited.on(live)
        if live is None or awaited is None:
            return Outcome(changed=False)
        owners, lost = owners_now(context, ref.namespace, [] if owners_of(live) else awaited.owners)
        said = f"It stays without its owner {listed(lost)}, which is not back." if lost else ""
        if owners and resource not in self._active and not dig(context.client.get(resource), "status"):
            owners, said = [], f"It stays without an owner, since no operator has looked at {resource} yet."

        def change(claim: Obj) -> None:
            annotations_of(claim).pop(AWAITS_OPERATOR, None)
            if owners and not owners_of(claim):
                claim["metadata"]["ownerReferences"] = owners

        context.client.edit(PVC, live, change)
        return Outcome(said)

    def _why(self, context: Context) -> str:
        said = []
        for ref in self._untaken:
            volume = volume_name_of(context.client.get(ref))
            state = f"no Ready pod uses it, and its data is on PV {volume}" if volume else "it is gone; its PV is kept"
            said.append(f"{self._resources[ref]} has not taken {ref} ({state})")
        return (
            f"{listed(said)}. The resource may be running on new, empty disks. Check that its operator runs, and that "
            "the names in its manifest are those that it had; then run the same command again. If it is meant to do "
            "without, as with fewer instances, add -e lifeboat_force=true."
        )
