"""The commands behind `make demo` and `make lab-*`."""

import argparse
import os
import sys
from pathlib import Path

from lab import binaries, demo, demo_namespace, demo_reset, environment
from lab.errors import LabError
from lab.practice import Practice


def install():
    # The tests run on the chosen version, and a few of them on the oldest.
    folders = {binaries.locate(), binaries.install(binaries.VERSIONS[0])}
    return "The lab's programs are in " + " and ".join(sorted(map(os.fspath, folders)))


def run_demo(story=None):
    binaries.locate()  # first, as a download may need the proxy settings that the guard drops
    environment.guard_this_process()
    demo.main(story)


def main():
    parser = argparse.ArgumentParser(prog="python -m lab", description="A Kubernetes cluster to break and rescue.")
    parser.add_argument("--state", type=Path, default=environment.ROOT / ".lab", help="where `up` keeps its state")
    parser.add_argument(
        "command", choices=["install", "up", "down", "stage", "disks", "demo", "demo-namespace", "demo-reset", "serve"]
    )
    parser.add_argument("incident", nargs="?", default="")
    options = parser.parse_args()
    practice = Practice(options.state)
    commands = {
        "install": install,
        "demo": run_demo,
        "demo-namespace": lambda: run_demo(demo_namespace.show),
        "demo-reset": lambda: run_demo(demo_reset.show),
        "up": practice.up,
        "down": practice.down,
        "stage": lambda: practice.stage(options.incident),
        "disks": practice.disks,
        "serve": practice.serve,
    }
    try:
        if text := commands[options.command]():
            print(text)
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


main()
