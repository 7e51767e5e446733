"""An environment that holds the guard, and no way to a real cluster or cloud."""

import os
import sys
from pathlib import Path

from lab.guard import loopback_guard

ROOT = Path(__file__).resolve().parents[2]
GUARD = Path(__file__).resolve().parent / "guard"
_FOREIGN = ("ARM_", "AWS_", "AZURE_", "CLOUDSDK_", "EC2_", "GCE_", "GCP_", "GOOGLE_", "K8S_AUTH_", "KUBERNETES_")


def guarded(source=os.environ):
    kept = {
        name: value
        for name, value in source.items()
        if not name.startswith(_FOREIGN) and not name.lower().endswith("_proxy")
    }
    folders = [str(GUARD), *filter(None, source.get("PYTHONPATH", "").split(os.pathsep))]
    programs = [str(Path(sys.executable).parent), *source.get("PATH", os.defpath).split(os.pathsep)]
    return kept | {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(folders)),
        "PATH": os.pathsep.join(dict.fromkeys(programs)),
        # Keeps SDKs away from the files in the user's home folder.
        "KUBECONFIG": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def guard_this_process():
    """Guard this process and every Python process that it starts."""
    safe = guarded()
    for name in set(os.environ) - set(safe):
        del os.environ[name]
    os.environ.update(safe)
    loopback_guard.install()
