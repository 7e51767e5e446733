"""Play sequences side by side, and make a failing one shorter."""

import contextlib
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from lab import Lab
from lab.control_plane import FRUGAL_GO
from sequences.applications import STORAGE
from sequences.draw import Sequence
from sequences.invariants import Violation
from sequences.steps import STEPS
from sequences.world import World

# The attach-detach controller can take a minute to forget a pod whose PVC went with it.
TIMEOUT = 120


@dataclass
class Outcome:
    sequence: Sequence
    # Each step that was reached, with what came of it: done, refused, skipped or FAILED.
    steps: list = field(default_factory=list)
    # The steps among them whose last playbook exited 0.
    exited_0: list = field(default_factory=list)
    # The invariant that did not hold, or "error" if the sequence could not be judged.
    broken: str = ""
    detail: str = ""

    def taken(self):
        return self.sequence.spelt_out([name for name, fate in self.steps if fate != "skipped"])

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
        clouds = [lab.clouds[name] for name in {STORAGE[each.storage][0] for each in sequences} - {""}]
        for cloud in clouds:
            cloud.rate_limits = False  # They would be waited out in real time.

        def with_nodes(each):
            for cloud in clouds:
                for zone in cloud.zones[:2]:
                    each.nodes.in_zone(zone)
            return each

        def another_lab():
            other = stack.enter_context(frugal_lab())
            other.share_clouds(lab.clouds)
            return with_nodes(other)

        def stage(each, width):
            each.snapshotter.add_class()
            pool = stack.enter_context(ThreadPoolExecutor(width))
            stack.callback(pool.shutdown, cancel_futures=True)  # After Ctrl-C, begin no more.
            return lambda sequence: pool.submit(_play, each, second_lab, sequence, timeout)

        second_lab = another_lab() if any(map(_may_add_a_cluster, sequences)) else None
        if jobs > 1 and any(each.is_alone for each in sequences):
            alone, shared = stage(another_lab(), 1), stage(with_nodes(lab), jobs - 1)
        else:
            alone = shared = stage(with_nodes(lab), jobs)

        def play(some):
            playing = [alone(each) if each.is_alone else shared(each) for each in some]
            return (each.result() for each in as_completed(playing))

        yield play


def frugal_lab():
    return Lab(apiserver_flags=["--audit-log-path="], go_env=FRUGAL_GO)


def _may_add_a_cluster(sequence):
    return "second-cluster" in sequence.steps or (sequence.rolls and sequence.first_state().cloud)


def shrink(play, outcome):
    """Leave out one step after another, while the same invariant breaks.

    Hypothesis's own shrinker would need hundreds of plays, one at a time.
    """
    while True:
        taken = outcome.taken()
        shorter = [taken.spelt_out(taken.steps[:at] + taken.steps[at + 1 :]) for at in range(len(taken.steps) - 1)]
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
            for step in sequence.choose(lambda: world.state):
                world.results.clear()
                outcome.steps.append((step.name, "FAILED"))
                outcome.steps[-1] = step.name, _take(world, step)
                if world.results and world.results[-1]["succeeded"]:
                    outcome.exited_0.append(step.name)
    except Violation as violation:
        outcome.broken, outcome.detail = violation.invariant, f"{violation}.{_said(world)}"
    except Exception:  # noqa: BLE001 - a sequence that cannot be judged has not passed
        outcome.broken, outcome.detail = "error", traceback.format_exc()
    return outcome


def _take(world, step):
    """Take a step, and return its fate. It is skipped if it returns None, or is spelt out and does not apply."""
    if not step.weight_in(world.state):
        return "skipped"
    world.step = step.name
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
