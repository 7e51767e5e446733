"""`make test-full`: what is too slow for `make test`. Name parts to run only those: slow, versions, faults, matrix."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from prepare_tests import ROOT, pinned, pip

BUILD = ROOT / "build"
KUBERNETES = ("1.25", "1.29", "1.34")
# Operations through ansible-playbook, and every way to connect.
MAIN_TESTS = [
    "tests/integration/test_recover.py",
    "tests/integration/test_connections.py",
    "tests/integration/test_unstick.py",
    "tests/integration/test_rollback.py",
]
LAB_NEEDS = ("cryptography", "Flask", "flask-cors", "moto", "py-rattler", "pytest", "pytest-timeout", "PySocks")


def run(*command: str | Path, **variables: str) -> bool:
    print("+", *(f"{name}={value}" for name, value in variables.items()), *command, flush=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["tests", "collections"]), **variables}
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


def environment(name: str, python: Path, requirements: list[str]) -> Path:
    folder = BUILD / name
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    wanted = [*pinned(*LAB_NEEDS, "google-cloud-compute"), "filelock", "moto[ec2]", "PyJWT", *requirements]
    pip("--python", folder / "bin/python", "install", "--upgrade", *wanted)
    return folder / "bin/python"


def slow(_: argparse.Namespace) -> Iterator[bool]:
    old_azure = ("azure-mgmt-compute==33.0.0", "azure-common")
    pip("install", "--upgrade", "--no-deps", "--target", BUILD / "azure-33", *old_azure)
    yield run(sys.executable, "tools/prepare_tests.py")
    yield run(sys.executable, "-m", "pytest", "-n", "2", "--dist", "loadfile", "-m", "full", "--ignore=tests/crash")


def versions(arguments: argparse.Namespace) -> Iterator[bool]:
    pythons = interpreters()
    for name, python, requirements in [
        ("oldest", pythons[min(pythons)], ["ansible-core==2.19.*", "kubernetes==33.1.0"]),
        ("newest", pythons[max(pythons)], ["ansible-core", "kubernetes<38"]),
    ]:
        program = environment(name, python, requirements)
        show = "import sys, importlib.metadata as m; print(sys.version, *map(m.version, sys.argv[1:]))"
        yield run(program, "-c", show, "ansible-core", "kubernetes")
        yield run(program, "-m", "pytest", "-q", "-k", arguments.k, *MAIN_TESTS)


def faults(arguments: argparse.Namespace) -> Iterator[bool]:
    for version in KUBERNETES:
        everything = ("-m", "full or not full", "-k", arguments.k, "tests/crash")
        yield run(sys.executable, "-m", "pytest", "-q", *everything, LIFEBOAT_LAB_KUBERNETES=version)


def matrix(arguments: argparse.Namespace) -> Iterator[bool]:
    yield run(sys.executable, "-m", "crash", *["--resume"] * arguments.resume, "--kubernetes", *KUBERNETES)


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
