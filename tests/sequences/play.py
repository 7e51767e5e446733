"""Play sequences side by side on one control plane, and make a failing one shorter."""

import contextlib
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace

from lab import Lab
from lab.control_plane import FRUGAL_GO
from sequences.applications import STORAGE
from sequences.draw import Sequence
from sequences.invariants import Violation
from sequences.steps import STEPS
from sequences.world import World

TIMEOUT = 60


@dataclass
class Outcome:
    sequence: Sequence
    # Each step that was reached, with what came of it: done, refused, skipped or FAILED.
    steps: list = field(default_factory=list)
    # The invariant that did not hold, or "error" if the sequence could not be judged.
    broken: str = ""
    detail: str = ""

    def taken(self):
        return replace(self.sequence, steps=tuple(name for name, fate in self.steps if fate != "skipped"))

    def __str__(self):
        sequence = self.sequence
        lines = [f"A {sequence.application} with a {sequence.secret} is installed on {sequence.storage}, and writes."]
        for name, fate in self.steps:
            if fate != "skipped":
                lines.append(STEPS[name].act.__doc__ + ("" if fate == "done" else f" ({fate})"))
        numbered = [f"  {number}. {line}" for number, line in enumerate(lines, 1)]
        return "\n".join([*numbered, f"  {self.detail}", f"  Again: python -m sequences --play '{self.taken()}'"])


@contextlib.contextmanager
def player(lab, sequences, jobs, timeout=TIMEOUT):
    """Prepare the lab for these sequences, and give a function that yields the outcomes of any of them, as each ends.

    The clouds need `lab.clouds.env` in the environment.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(lab.scope())
        lab.snapshotter.add_class()
        labs = [lab]
        if any("second-cluster" in each.steps for each in sequences):
            labs.append(stack.enter_context(Lab(apiserver_flags=["--audit-log-path="], go_env=FRUGAL_GO)))
            labs[1].share_clouds(lab.clouds)
        for name in {STORAGE[each.storage][0] for each in sequences} - {""}:
            lab.clouds[name].rate_limits = False  # They would be waited out in real time.
            for each in labs:
                for zone in lab.clouds[name].zones[:2]:
                    each.nodes.in_zone(zone)
        pool = stack.enter_context(ThreadPoolExecutor(jobs))
        stack.callback(pool.shutdown, cancel_futures=True)  # After Ctrl-C, begin no more.

        def play(some):
            playing = [pool.submit(_play, lab, labs[-1], sequence, timeout) for sequence in some]
            return (each.result() for each in as_completed(playing))

        yield play


def shrink(play, outcome):
    """Leave out one step after another, while the same invariant breaks.

    Hypothesis's own shrinker would need hundreds of plays, one at a time.
    """
    while True:
        taken = outcome.taken()
        shorter = [replace(taken, steps=taken.steps[:at] + taken.steps[at + 1 :]) for at in range(len(taken.steps) - 1)]
        alike = [each for each in play(list(dict.fromkeys(shorter))) if each.broken == outcome.broken]
        if not alike:
            return outcome
        outcome = min(alike, key=lambda each: len(each.taken().steps))


def _play(lab, second_lab, sequence, timeout):
    outcome = Outcome(sequence)
    world = World(lab, second_lab, sequence, timeout)
    try:
        with world:
            world.begin()
            for name in sequence.steps:
                outcome.steps.append((name, "FAILED"))
                outcome.steps[-1] = name, _take(world, STEPS[name])
    except Violation as violation:
        outcome.broken, outcome.detail = violation.invariant, f"{violation}.{_said(world)}"
    except Exception:  # noqa: BLE001 - a sequence that cannot be judged has not passed
        outcome.broken, outcome.detail = "error", traceback.format_exc()
    return outcome


def _take(world, step):
    """A step is skipped if an earlier playbook was refused and it no longer applies, or if it returns None."""
    if not step.weight_in(world.state):
        return "skipped"
    world.step = step.name
    world.results.clear()
    succeeded = step.act(world)
    if not step.is_playbook:
        world.check_after_user()
    elif succeeded is None:
        return "skipped"
    is_done = succeeded or not step.is_playbook
    world.history.append((step.name, is_done))
    if is_done:
        world.state = step.after(world.state)
    return "done" if is_done else "refused"


def _said(world):
    if not world.results:
        return ""
    result = world.results[-1]
    return f"\n  The run said: {' '.join([result.get('msg', ''), *result['notes']]).strip()[:1500] or 'nothing'}"
