"""Run many seeds: `PYTHONPATH=.:tests:collections python -m mixes --help`."""

import argparse
import os
import sys
import time
from collections import Counter

from lab import Lab
from lab.environment import guard_this_process
from mixes.invariant import try_mixes
from mixes.mix import draw


def main():
    parser = argparse.ArgumentParser(prog="python -m mixes", description="Run operations against mixes of adversaries.")
    parser.add_argument("--seeds", type=int, default=200, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", type=int, nargs="+", help="just these seeds")
    parser.add_argument("--jobs", type=int, default=12, help="seeds at once")
    parser.add_argument("--kubernetes", help="1.25, 1.29 or 1.34")
    arguments = parser.parse_args()
    seeds = arguments.only or range(arguments.first, arguments.first + arguments.seeds)
    if not seeds or arguments.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1.")
    guard_this_process()
    started, fates, successes, failed = time.monotonic(), Counter(), 0, []
    with Lab(arguments.kubernetes, apiserver_flags=["--audit-log-path="], go_env={"GOGC": "400"}) as lab:
        os.environ.update(lab.clouds.env)
        for outcome, seed in zip(try_mixes(lab, map(draw, seeds), arguments.jobs), seeds, strict=True):
            fates.update(outcome.fates)
            successes += outcome.succeeded
            failed += [seed] * bool(outcome.violations)
            ending = "succeeded" if outcome.succeeded else "stopped"
            passed = f"{outcome.mix.operation} {ending}: {', '.join(outcome.fates)}"
            print(f"seed {seed}: {f'FAILED {outcome}' if outcome.violations else passed}", flush=True)
    seconds = time.monotonic() - started
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed on {lab.version} in {seconds:.0f} s.")
    print(f"{successes} runs succeeded. Disks: {', '.join(f'{count} {fate}' for fate, count in fates.most_common())}.")
    return f"To try the others again: python -m mixes --only {' '.join(map(str, failed))}" if failed else 0


sys.exit(main())
