"""No byte on a disk is lost without consent if the run could have prevented it, and no loss is silent."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lab.adversaries import LabelOperator
from mixes.mix import REWRITERS, Mix
from mixes.trial import Trial

_WARNINGS = ("nothing puts Delete back", "Its disk is erased if its PVC goes", "its operator may delete the PVC")


@dataclass
class Outcome:
    mix: Mix
    succeeded: bool = False
    said: str = ""
    # For each disk: kept, erased with consent, or lost beyond the run's reach.
    fates: list[str] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)

    def __str__(self):
        return "\n  ".join([str(self.mix), *self.violations, f"The run said: {self.said or 'nothing'}"])


def try_mixes(lab, mixes, jobs):
    """Yields their outcomes, in order. A restore needs `lab.clouds.env` in the environment."""
    with lab.scope(), ThreadPoolExecutor(jobs) as pool:
        crd = LabelOperator.install_crd(lab, f"{lab.namespace()}.operator.example")
        yield from pool.map(lambda mix: _try(lab, crd, mix), mixes)


def _try(lab, crd, mix):
    outcome = Outcome(mix)
    try:
        with Trial(lab, crd, mix) as trial:
            _play(trial, outcome)
    except Exception:  # noqa: BLE001 - a trial that cannot be judged has not passed
        outcome.violations.append(traceback.format_exc())
    return outcome


def _play(trial, outcome):
    trial.install()
    command = trial.operation.command(trial)
    if trial.operation.prevents:
        result = trial.prevent(command)
        trial.unleash()
    else:
        trial.unleash()
        assert _lost(trial) == [], "A disk went before the run began."
        result = trial.race(command)
    outcome.succeeded, outcome.said = result["succeeded"], " ".join([result.get("msg", ""), *result["notes"]]).strip()
    if not trial.mix.late:
        trial.end()
        trial.settle()
    at_once = _lost(trial)
    reverted = trial.put_delete_back() if trial.operation.retains or trial.operation.prevents else []
    trial.end()
    trial.settle()
    if trial.restart_pods():
        trial.settle()
    lost = _lost(trial)
    for claim in trial.claims:
        if claim not in lost:
            outcome.fates.append("kept")
        elif trial.operation.erases and not (trial.mix.has("twin") and claim == trial.claims[-1]):
            outcome.fates.append("erased")
        elif fault := _fault(trial, claim, result, claim in at_once, claim in reverted):
            outcome.violations.append(f"The disk of {claim.ref} is lost: {fault}.")
        else:
            outcome.fates.append("beyond reach")
    for disk in trial.earlier_disks:
        if disk.content not in [each.content for each in trial.disks()] and not trial.mix.has(*REWRITERS):
            outcome.violations.append(f"The earlier disk {disk.name} is lost.")


def _lost(trial):
    return [claim for claim in trial.claims if trial.lab.disks.read(claim.pv) != claim.content]


def _fault(trial, claim, result, at_once, was_reverted):
    """Say why the loss of this disk is the run's fault, or return nothing if it was beyond its reach."""
    is_last = claim == trial.claims[-1]
    if trial.operation.prevents:
        return "the guard had passed" if result["succeeded"] else ""
    if at_once and not trial.is_ending(claim):
        return "the run let go of it"
    if trial.operation.selects_last_only and not is_last:
        return ""
    if not trial.operation.retains:
        return "" if _was_told(claim, result) else "the run gave no warning"
    if not (was_reverted or (is_last and trial.mix.has(*REWRITERS))):
        return "Retain would have saved it"
    if is_last and trial.mix.has("pruning") and not was_reverted:
        return ""  # It was healthy as the run ended, and then one adversary put Delete back and another deleted it.
    return "" if _was_called_unsafe(claim, result) else "Delete came back, and the run had not warned of that"


def _was_called_unsafe(claim, result):
    texts = [*result["notes"], *(action["detail"] for action in result["actions"] if action["status"] == "failed")]
    return any(claim.volume in text and any(words in text for words in _WARNINGS) for text in texts)


def _was_told(claim, result):
    """Whether a refusal, a failure, a serious finding or a note that warns names this PVC or its PV."""
    serious = [found for found in result["findings"] if found["severity"] != "advice"]
    failed = [action for action in result["actions"] if action["status"] == "failed"]
    named = [*serious, *failed, *result["refusals"]]
    warnings = [note for note in result["notes"] if any(words in note for words in _WARNINGS)]
    texts = [*warnings, *(f"{each['namespace']}/{each['name']} {each['detail']}" for each in named)]
    return any(claim.ref in text or claim.volume in text for text in [*texts, *result["errors"]])
