"""The end of a repair: the verdict on what was selected, in this run or in the chain's last link."""

from __future__ import annotations

from collections.abc import Iterable

from ..._engine.link import Link
from ..._engine.phases import Phases
from ..._engine.run import Run
from ..._kube.kinds import PV, PVC
from ..._kube.objects import Obj, Ref
from ..._resources.volumes.pairs import Pair
from ..chain import TO_VERIFY
from .conclude import conclude
from .goal import Goal


def note_for_verification(link: Link, selected: list[Pair], goals: list[Goal], troubled: list[Pair]) -> None:
    worked_on = [ref for goal in goals for ref in goal.subjects] + [ref for pair in troubled for ref in pair.subjects]
    # A PVC that is gone stands for nothing: its name may be another PV's by now.
    others = [ref for pair in selected for ref in (pair.volume_ref, pair.claim_ref if pair.claim else None) if ref]
    noted = {"judged": _names([*worked_on, *others]), "shown": _names(worked_on)}
    earlier = link.facts.get(TO_VERIFY, {})
    link.facts[TO_VERIFY] = {key: list(dict.fromkeys([*earlier.get(key, ()), *names])) for key, names in noted.items()}


def verify(run: Run) -> Phases[Obj]:
    judged, shown = (set(map(_ref, run.link.facts[TO_VERIFY][key])) for key in ("judged", "shown"))
    verdict = yield from conclude(run, judged)
    actions, refusals = run.chain_so_far()
    if not (refusals or any(action["status"] in ("done", "failed") for action in actions)):
        return {}
    failed = {(each["namespace"], each["name"]) for each in actions if each["status"] == "failed"}
    pairs = [
        pair
        for pair in verdict.facts.pairs
        if any(ref in shown or (ref.namespace, ref.name) in failed for ref in pair.subjects)
    ]
    chains = verdict.chains(pairs)
    # A report calls the data of a refused target safe only if Delete could not erase it.
    refused = {(each["namespace"], each["name"]) for each in refusals}
    for pair, chain in zip(pairs, chains, strict=True):
        if pair.volume and any((ref.namespace, ref.name) in refused for ref in pair.subjects):
            chain["volume"]["is_exposed"] = pair.is_exposed
    return {"chains_after": chains}


def _names(refs: Iterable[Ref]) -> list[str]:
    return list(dict.fromkeys(ref.full_name for ref in refs if ref.kind in (PV, PVC)))


def _ref(full_name: str) -> Ref:
    namespace, _, name = full_name.rpartition("/")
    return Ref(PVC if namespace else PV, namespace, name)
