"""The real Helm, which `make prepare` installs."""

import os
import subprocess

from lab.environment import ROOT
from lab.errors import LabError

CHART = ROOT / "examples/chart"


def helm(lab, major, namespace, *arguments):
    """Returns what it prints."""
    program = ROOT / f"build/prepared/helm-{major}/bin/helm"
    if not program.exists():
        raise LabError(f"Helm {major} is not installed. Run `make prepare`.")
    env = {"PATH": os.environ["PATH"], "HOME": str(lab.folder / "helm"), "KUBECONFIG": str(lab.kubeconfig)}
    command = [program, "--namespace", namespace, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode:
        raise LabError(f"helm {' '.join(map(str, arguments))} failed: {done.stderr}")
    return done.stdout
