"""Run the crash matrix: `PYTHONPATH=.:tests:collections python -m crash --help`."""

import argparse
import fnmatch
import random
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from crash import guarded, matrix
from crash.forks import Forks
from crash.results import Results, summary
from crash.scenarios import SCENARIOS
from crash.tap import KILL_AFTER
from lab import Lab
from lab.control_plane import FRUGAL_GO
from lab.environment import ROOT, guard_this_process

# The control plane is most of a point's cost. With no audit log and one thread a program, it takes a third less.
FRUGAL = {"apiserver_flags": ["--audit-log-path="], "go_env": FRUGAL_GO}


def main():
    parser = argparse.ArgumentParser(prog="python -m crash", description="Run the crash matrix.")
    parser.add_argument("patterns", nargs="*", default=["*"], help="scenarios, such as 'move-*'")
    parser.add_argument("--kubernetes", nargs="*", default=["1.25", "1.29", "1.34"], help="none: only count")
    parser.add_argument("--resume", action="store_true", help="skip the points that have been survived")
    parser.add_argument("--guard", action="store_true", help="only recover, move and restore, with the guard on")
    parser.add_argument("--writes", action="store_true", help="only show the writes of undisturbed runs")
    parser.add_argument("--jobs", type=int, default=6, help="points at once")
    parser.add_argument("--results", type=Path, default=ROOT / "build/crash")
    arguments = parser.parse_args()
    chosen = [each for each in SCENARIOS.values() if any(fnmatch.fnmatch(each.name, p) for p in arguments.patterns)]
    if arguments.guard:
        chosen = [guarded.under_guard(each) for each in chosen if each.operation in guarded.OPERATIONS]
    if not chosen:
        parser.error(f"No scenario matches. They are: {', '.join(SCENARIOS)}")
    guard_this_process()
    arguments.results.mkdir(parents=True, exist_ok=True)
    for version in arguments.kubernetes:
        possible = (each for each in chosen if each.since <= version)
        results = {each: Results(arguments.results, version, each, arguments.resume) for each in possible}
        results = {each: kept for each, kept in results.items() if not kept.is_complete}
        if results:
            with Lab(version, **FRUGAL) as lab, Forks(lab) as forks, ThreadPoolExecutor() as lanes:
                run = partial(_run, lab, forks, results, arguments.writes)
                alone = lanes.submit(run, lambda each: each.alone, 1)
                run(lambda each: not (each.deletes or each.alone or each.reads_every_type), arguments.jobs)
                alone.result()
                run(lambda each: each.reads_every_type, arguments.jobs)
                run(lambda each: each.deletes and not each.alone, 2 * arguments.jobs)  # These mostly wait.
    if arguments.writes:
        return 0
    text, passed = summary(arguments.results)
    print(text)
    return 0 if passed else 1


def _run(lab, forks, results, only_show, is_chosen, jobs):
    def attempt(scenario, point, work):
        started = time.monotonic()
        try:
            return work()
        except Exception as error:  # noqa: BLE001 - recorded as this point's failure
            detail = str(error) if isinstance(error, AssertionError) else traceback.format_exc()
            if not only_show:
                results[scenario].note(point, matrix.FAILED, detail)
            print(f"FAILED {scenario.name}: {point}\n{detail}", flush=True)
            return None
        finally:
            print(f"{lab.version} {scenario.name}: {point} ({time.monotonic() - started:.0f} s)", flush=True)

    def record(scenario):
        return attempt(scenario, "undisturbed", lambda: matrix.record(lab, forks, scenario))

    def disturb(scenario, baseline, write, fault):
        point = f"{fault} {write}"
        if outcome := attempt(scenario, point, lambda: matrix.disturb(lab, forks, scenario, baseline, write, fault)):
            results[scenario].note(point, outcome)

    chosen, points = list(filter(is_chosen, results)), []
    with ThreadPoolExecutor(jobs) as pool:
        for scenario, baseline in zip(chosen, pool.map(record, chosen), strict=True):
            if baseline and only_show:
                print(scenario.name, *baseline.writes, sep="\n    ", flush=True)
            elif baseline:
                points += [(scenario, baseline, *point) for point in results[scenario].due(baseline.writes)]
        # A run that is cut short has then tried the most telling fault at as many writes as it could.
        random.Random(0).shuffle(points)
        points.sort(key=lambda point: point[-1] != KILL_AFTER)
        list(pool.map(lambda point: disturb(*point), points))


sys.exit(main())
