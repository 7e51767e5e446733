"""The project's files, and what tools/prepare_tests.py has fetched."""

import os
import shutil
import subprocess

from lab.environment import GUARD, ROOT

_GENERATED = (".*", "__pycache__", "build", "*.tar.gz")


def prepared(name):
    folder = ROOT / "build" / "prepared" / name
    assert (folder / "prepared-for").exists(), "Run tools/prepare_tests.py first, as `make test` does."
    return folder


def copy_of_project(target):
    shutil.copytree(ROOT, target, symlinks=True, ignore=shutil.ignore_patterns(*_GENERATED))
    return target


def fresh_environment(home, **variables):
    """Nothing of the checkout or of the user, but the lab's guard."""
    kept = {name: os.environ[name] for name in ("PATH", "KUBECONFIG", "AWS_EC2_METADATA_DISABLED")}
    own = {"HOME": home, "LC_ALL": "C.UTF-8", "ANSIBLE_NOCOLOR": 1, "ANSIBLE_REMOTE_TMP": home / "remote"}
    own["PYTHONPATH"] = GUARD
    return {name: str(value) for name, value in (kept | own | variables).items() if value is not None}


def output_of(*command, cwd, env):
    """Run a command that must succeed."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, check=False, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout
