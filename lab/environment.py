"""An environment that holds the guard, and no way to a real cluster or cloud."""

import os
import re
import sys
from pathlib import Path

from lab.guard import loopback_guard

ROOT = Path(__file__).resolve().parents[1]
GUARD = Path(__file__).resolve().parent / "guard"
FOREIGN = "^(ARM|AWS|AZURE|CLOUDSDK|EC2|GCE|GCP|GOOGLE|K8S_AUTH|KUBERNETES)_|_(proxy|PROXY)$"
# Keeps SDKs away from the files in the user's home folder.
NO_REAL_ACCOUNTS = {
    "KUBECONFIG": os.devnull,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


def guarded(source=os.environ):
    kept = {name: value for name, value in source.items() if not re.search(FOREIGN, name)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # Each run would compile Ansible again.
    folders = [str(GUARD), *filter(None, source.get("PYTHONPATH", "").split(os.pathsep))]
    programs = [str(Path(sys.executable).parent), *source.get("PATH", os.defpath).split(os.pathsep)]
    paths = {"PYTHONPATH": folders, "PATH": programs}
    return kept | NO_REAL_ACCOUNTS | {name: os.pathsep.join(dict.fromkeys(path)) for name, path in paths.items()}


def guard_this_process():
    """Guard this process and every Python process that it starts."""
    safe = guarded()
    for name in set(os.environ) - set(safe):
        del os.environ[name]
    os.environ.update(safe)
    loopback_guard.install()
