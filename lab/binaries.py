"""Finds the control plane's programs, and installs them from conda-forge on first use."""

import os
from pathlib import Path

from filelock import FileLock

from lab import conda
from lab.errors import LabError

VERSIONS = ("1.25", "1.29", "1.34")
DEFAULT_VERSION = "1.34"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kustomize")


def chosen_version() -> str:
    return os.environ.get("LIFEBOAT_LAB_KUBERNETES") or DEFAULT_VERSION


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lifeboat-lab"


def locate(version: str | None = None) -> Path:
    """The folder with the programs. The user's own serve whenever no particular version is asked for."""
    own = os.environ.get("LIFEBOAT_LAB_BIN")
    if own and version is None:
        missing = [name for name in PROGRAMS if not os.access(Path(own) / name, os.X_OK)]
        if missing:
            raise LabError(f"LIFEBOAT_LAB_BIN={own} lacks {', '.join(missing)}. Add them, or unset the variable.")
        return Path(own).resolve()
    return install(version or chosen_version())


def install(version: str) -> Path:
    if version not in VERSIONS:
        raise LabError(f"The lab has no Kubernetes {version}. Set LIFEBOAT_LAB_KUBERNETES to {', '.join(VERSIONS)}.")
    wanted = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd", "kustomize"]
    way_past = f", or set LIFEBOAT_LAB_BIN to a folder with {', '.join(PROGRAMS)}"
    return from_conda_forge(f"Kubernetes {version}", version, wanted, way_past)


def from_conda_forge(title: str, folder: str, wanted: list[str], way_past: str = "") -> Path:
    """The folder with the programs of these packages."""
    prefix = cache_folder() / folder
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "install.lock"):
            if not complete.exists():
                print(f"Installing {title} from conda-forge into {prefix}", flush=True)
                if error := conda.install(prefix, wanted):
                    raise LabError(
                        f"{title} could not be installed from conda-forge: {error}\nCheck the network{way_past}."
                    )
                complete.touch()
    return prefix / "bin"
