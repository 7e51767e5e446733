"""No byte on a disk is lost without consent if the run could have prevented it, and no loss is silent."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from lab.adversaries import LabelOperator
from mixes.mix import REWRITERS, Mix
from mixes.trial import Trial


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
    trial.unleash()
    assert _lost(trial) == [], "A disk went before the run began."
    result = trial.race(command)
    outcome.succeeded, outcome.said = result["succeeded"], " ".join([result.get("msg", ""), *result["notes"]]).strip()
    trial.settle()
    at_once = _lost(trial)
    if trial.restart_pods():
        trial.settle()
    lost = _lost(trial)
    for claim in trial.claims:
        if claim not in lost:
            outcome.fates.append("kept")
        elif trial.operation.erases and not (trial.mix.has("twin") and claim == trial.claims[-1]):
            outcome.fates.append("erased")
        elif fault := _fault(trial, claim, result, claim in at_once):
            outcome.violations.append(f"The disk of {claim.ref} is lost: {fault}.")
        else:
            outcome.fates.append("beyond reach")


def _lost(trial):
    return [claim for claim in trial.claims if trial.lab.disks.read(claim.pv) != claim.content]


def _fault(trial, claim, result, at_once):
    is_last = claim == trial.claims[-1]
    if at_once and not trial.is_ending(claim):
        return "the run let go of it"
    if trial.operation.selects_last_only and not is_last:
        return ""
    if trial.operation.retains and not (is_last and trial.mix.has(*REWRITERS)):
        return "Retain would have saved it"
    if trial.operation.retains and not (trial.mix.has("webhook") or trial.mix.gitops_marks):
        return "" if claim.volume in trial.healed else "Retain would have saved it"  # Nothing could foretell the heal.
    return "" if _was_told(claim, result) else "the run succeeded, and gave no warning"


def _was_told(claim, result):
    serious = [found for found in result["findings"] if found["severity"] != "advice"]
    texts = [*result["notes"], *(f"{found['namespace']}/{found['name']} {found['detail']}" for found in serious)]
    return not result["succeeded"] or any(claim.ref in text or claim.volume in text for text in texts)
