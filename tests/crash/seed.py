"""The seed of the sample of crash points. It follows from the commit, so that CI tries other points each time."""

import os
import subprocess
from pathlib import Path


def seed_for(folder):
    """Return LIFEBOAT_CRASH_SEED, else a number from the commit that is checked out in the folder, else 1."""
    if given := os.environ.get("LIFEBOAT_CRASH_SEED"):
        return int(given)
    try:
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return 1
    return int(commit[:7], 16)


SEED = seed_for(Path(__file__).parent)
