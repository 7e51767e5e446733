"""Play many sequences: `PYTHONPATH=.:tests:collections python -m sequences --help`."""

import argparse
import gc
import os
import sys
import time
from collections import Counter

from in_process import read_aws_models_once
from lab.environment import guard_this_process
from sequences.draw import Sequence, of_seed
from sequences.play import TIMEOUT, frugal_lab, player, shrink
from sequences.steps import STEPS


def parse():
    parser = argparse.ArgumentParser(prog="python -m sequences", description="Play sequences of users and playbooks.")
    parser.add_argument("--count", type=int, default=300, help="how many")
    parser.add_argument("--seed", type=int, default=0, help="of the first; each of the others has the next")
    parser.add_argument("--jobs", type=int, default=8, help="sequences at once")
    parser.add_argument("--play", nargs="+", metavar="SEQUENCE", help="these sequences, as a failure prints them")
    parser.add_argument("--shrink", action="store_true", help="make each failing sequence as short as it can be")
    parser.add_argument("--list", action="store_true", help="only print them, as if every playbook succeeded")
    parser.add_argument("--timeout", type=int, default=TIMEOUT, help="lifeboat_timeout; raise it on a busy machine")
    arguments = parser.parse_args()
    if min(arguments.count, arguments.jobs, arguments.timeout) < 1:
        parser.error("--count, --jobs and --timeout must be at least 1.")
    if not arguments.play:
        seeds = range(arguments.seed, arguments.seed + arguments.count)
        return arguments, {f"seed {seed}": of_seed(seed) for seed in seeds}
    try:
        return arguments, {f"no. {number}": Sequence.parse(text) for number, text in enumerate(arguments.play, 1)}
    except ValueError as error:
        parser.error(str(error))


def main():
    arguments, sequences = parse()
    if arguments.list:
        print("\n".join(f"{label}: {sequence}" for label, sequence in sequences.items()))
        return 0
    guard_this_process()
    read_aws_models_once()
    gc.set_threshold(200_000)
    started, counts, broken = time.monotonic(), Counter(), Counter()
    with frugal_lab() as lab:
        os.environ.update(lab.clouds.env)
        with player(lab, sequences.values(), arguments.jobs, arguments.timeout) as play:
            for outcome in play(sequences.values()):
                label = next(label for label, each in sequences.items() if each is outcome.sequence)
                counts.update(outcome.steps)
                counts.update((name, "drawn") for name, _ in outcome.steps)
                counts.update((name, "exit 0") for name in outcome.exited_0)
                if outcome.broken:
                    broken[outcome.broken] += 1
                    print(f"{label}: FAILED\n{shrink(play, outcome) if arguments.shrink else outcome}", flush=True)
                else:
                    steps = (name if fate == "done" else f"{name} ({fate})" for name, fate in outcome.steps)
                    print(f"{label}: passed: {', '.join(steps)}", flush=True)
    print(_table(counts))
    print(
        f"{len(sequences) - broken.total()} of {len(sequences)} sequences passed in {time.monotonic() - started:.0f} s."
    )
    return f"Broken invariants: {_counted(broken)}." if broken else 0


def _table(counts):
    """A row for every step, also for one that was never drawn."""
    columns = ("drawn", "exit 0", "refused", "skipped", "FAILED")
    rows = [("step", *columns)]
    for name, step in STEPS.items():
        cells = [counts[name, column] for column in columns]
        if not step.is_playbook:
            cells[1:3] = "-", "-"
        rows.append((name, *cells))
    return "\n".join(f"{name:<26}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in rows)


def _counted(counter):
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())


sys.exit(main())
