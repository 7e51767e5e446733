"""`make test-full`: what is too slow for CI. Name parts to run only those: slow, versions, faults, matrix."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from prepare_tests import OLDEST, ROOT, pinned, pip

BUILD = ROOT / "build"
# Each Kubernetes version is paired with one set of Python packages: all nine pairs would take three times as long.
PACKAGES_FOR = {"1.25": "oldest", "1.29": "pinned", "1.34": "newest"}
# Operations through ansible-playbook, and every way to connect.
MAIN_TESTS = [
    "tests/integration/test_recover.py",
    "tests/integration/test_chain.py",
    "tests/integration/test_connections.py",
    "tests/integration/test_unstick.py",
    "tests/integration/test_rollback.py",
]
EVERY_TEST = ("-m", "full or not full")
LAB_NEEDS = (
    "ansible-runner",
    "cryptography",
    "Flask",
    "flask-cors",
    "moto",
    "py-rattler",
    "pytest",
    "pytest-timeout",
    "PySocks",
)
SDKS = ("azure-identity", "azure-mgmt-compute", "boto3", "google-cloud-compute", "protobuf")


def run(*command: str | Path, **variables: str) -> bool:
    print("+", *(f"{name}={value}" for name, value in variables.items()), *command, flush=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", "tests", "collections"]), **variables}
    return subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode == 0


def interpreters() -> dict[tuple[int, ...], Path]:
    """The supported Pythons on PATH and in pyenv, by version."""
    candidates = [sys.executable, *filter(None, (shutil.which(f"python3.{minor}") for minor in range(11, 20)))]
    candidates += map(str, Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.*/bin/python"))
    found = {}
    for candidate in candidates:
        asked = subprocess.run([candidate, "-V"], capture_output=True, text=True, check=False)
        if asked.returncode == 0:  # A pyenv shim fails unless its version is selected.
            found.setdefault(tuple(map(int, asked.stdout.split()[1].split(".")[:2])), Path(candidate))
    return {version: path for version, path in found.items() if version >= (3, 11)}


@cache
def python_with(packages: str) -> Path:
    """The interpreter of an environment with the pinned, oldest or newest Python, ansible-core and client."""
    if packages == "pinned":
        return Path(sys.executable)
    pythons, folder = interpreters(), BUILD / packages
    python, requirements = {
        "oldest": (pythons[min(pythons)], OLDEST),
        "newest": (pythons[max(pythons)], ["ansible-core", "kubernetes<38"]),
    }[packages]
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    program = folder / "bin/python"
    wanted = [*pinned(*LAB_NEEDS, *SDKS), "filelock", "moto[ec2]", "PyJWT", *requirements]
    pip("--python", program, "install", "--upgrade", *wanted)
    show = "import sys, importlib.metadata as m; print(sys.version, *map(m.version, sys.argv[1:]))"
    run(program, "-c", show, "ansible-core", "kubernetes")
    return program


def slow(_: argparse.Namespace) -> Iterator[bool]:
    old_azure = ("azure-mgmt-compute==33.0.0", "azure-common")
    pip("install", "--upgrade", "--no-deps", "--target", BUILD / "azure-33", *old_azure)
    yield run(sys.executable, "tools/prepare_tests.py")
    yield run(sys.executable, "-m", "pytest", "-n", "2", "--dist", "loadfile", "-m", "full", "--ignore=tests/crash")


def versions(arguments: argparse.Namespace) -> Iterator[bool]:
    for packages in ("oldest", "newest"):
        yield run(python_with(packages), "-m", "pytest", "-q", *EVERY_TEST, "-k", arguments.k, *MAIN_TESTS)


def faults(arguments: argparse.Namespace) -> Iterator[bool]:
    for version, packages in PACKAGES_FOR.items():
        everything = (*EVERY_TEST, "-k", arguments.k, "tests/crash")
        yield run(python_with(packages), "-m", "pytest", "-q", *everything, LIFEBOAT_LAB_KUBERNETES=version)


def matrix(arguments: argparse.Namespace) -> Iterator[bool]:
    if not arguments.resume:
        shutil.rmtree(BUILD / "crash", ignore_errors=True)  # Each version's summary counts every stored result.
    for version, packages in PACKAGES_FOR.items():
        yield run(python_with(packages), "-m", "crash", *["--resume"] * arguments.resume, "--kubernetes", version)
    yield run(python_with("newest"), "-m", "crash", "--guard", "--resume", "--kubernetes", "1.34")


def main() -> None:
    parts = {part.__name__: part for part in (slow, versions, faults, matrix)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--resume", action="store_true", help="matrix: skip the points that have been survived")
    parser.add_argument("-k", default="", help="versions and faults: passed to pytest")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"No such part: {', '.join(sorted(unknown))}. Choose from {', '.join(parts)}.")
    failed = [name for name in arguments.parts if False in list(parts[name](arguments))]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
