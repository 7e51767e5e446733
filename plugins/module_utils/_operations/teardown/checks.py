"""What a teardown looks at again while it runs, and its proof that nothing is left."""

from __future__ import annotations

from ..._command import Command
from ..._engine.context import Context
from ..._engine.plan import Outcome
from ..._engine.run import Run
from ..._errors import LifeboatError
from ..._kube.kinds import CRD, NAMESPACE, PV
from ..._kube.objects import Ref, is_terminating, name_of, owners_of
from ..._procedures.objects.bundle import kinds_defined_by
from ..._procedures.objects.inventory import Live, take_inventory
from ..._procedures.objects.teardown_record import TeardownRecord
from ..._resources.volumes.pairs import policy_of, reserved_for
from ..._text import listed
from .survey import TeardownSurvey


class Checks:
    def __init__(self, run: Run, survey: TeardownSurvey, record: TeardownRecord) -> None:
        self._run, self._survey, self._record = run, survey, record
        self._inventory, self._bundle = survey.inventory, survey.inventory.bundle

    def require_unused(self, context: Context) -> None:
        """Minutes may have passed since the plan was made."""
        for live in self._inventory.selected.values():
            for kind in kinds_defined_by(live.obj)[:1] if live.ref.kind == CRD and not is_terminating(live.obj) else ():
                found = (Ref.of(kind, obj) for obj in context.client.list(kind, metadata_only=True))
                others = [r for r in found if r.uid not in self._inventory.selected]
                if outside := [ref for ref in others if ref.namespace not in self._bundle.namespaces]:
                    raise LifeboatError(f"{live.ref} is kept: it has gained {listed(outside)}, outside the selection.")

    def prove(self, context: Context) -> Outcome:
        left: list[Ref] = []

        def nothing_left() -> bool:
            inventory = take_inventory(self._run, self._bundle, self._record)
            left[:] = [live.ref for live in inventory.selected.values()]
            present = {ref.name for ref in left if ref.kind == NAMESPACE}
            if orphans := [ref for ref in left if ref.namespace in self._bundle.namespaces - present]:
                command = Command("unstick", namespaces=orphans[0].namespace)
                raise LifeboatError(f"The namespace is gone, but {listed(orphans)} is still stored. Next: {command}")
            if again := [live.ref for live in inventory.selected.values() if _is_new(live)]:
                raise LifeboatError(
                    f"{listed(again)} came back after being deleted. Pause whatever creates it (Argo CD, Flux, an "
                    "operator outside the selection), and run the same command again."
                )
            return not left

        context.wait(lambda: f"{listed(left)} to go", nothing_left)
        kept = self._kept(context) if self._record.keep_data else 0
        nothing = "Of what could go, nothing is left" if self._bundle.spared else "Nothing is left"
        return Outcome(nothing + (f" but {kept} kept volume{'s' * (kept > 1)}" if kept else ""))

    def _kept(self, context: Context) -> int:
        expected = {name_of(volume): pair.claim_ref for pair, volume in self._survey.pvs.volumes()}
        volumes = {name_of(volume): volume for volume in context.client.list(PV)} if expected else {}
        for name, claim in expected.items():
            volume = volumes.get(name)
            if not volume or is_terminating(volume) or policy_of(volume) != "Retain" or reserved_for(volume) != claim:
                raise LifeboatError(f"Volume {name} is not kept as it should be. Run the same command again.")
        return len(expected)


def _is_new(live: Live) -> bool:
    return not is_terminating(live.obj) and (live.listed or not owners_of(live.obj))
