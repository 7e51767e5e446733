"""The disks behind volumes. Each holds a text that tests compare."""

import hashlib
import os
import shutil
import uuid
from pathlib import Path
from typing import Protocol

from lab import drivers
from lab.errors import LabError


class DiskBackend(Protocol):
    drivers: frozenset[str]

    def owns(self, pv: dict) -> bool: ...

    def exists(self, pv: dict) -> bool: ...

    def read(self, pv: dict) -> str: ...

    def write(self, pv: dict, content: str) -> None: ...

    def delete(self, pv: dict) -> None: ...

    def size(self, pv: dict) -> int: ...

    def resize(self, pv: dict, size_gib: int) -> None: ...

    def provision(self, driver: str, name: str, size_gib: int, zone: str, parameters: dict) -> dict:
        """Make an empty disk, and return the `csi` source of its volume."""


class FileBackend:
    """A disk is a folder with one file. It stands in for any kind of volume that no cloud simulator serves."""

    drivers = frozenset(drivers.BY_NAME)

    def __init__(self, folder: Path):
        self.folder = folder
        self._made: set[Path] = set()

    def owns(self, pv: dict) -> bool:
        return self._path(pv) in self._made

    def exists(self, pv: dict) -> bool:
        return self._path(pv).is_dir()

    def folder_of(self, pv: dict) -> Path:
        return self._path(pv)

    def is_same(self, one: dict, other: dict) -> bool:
        return self._path(one) == self._path(other)

    def on_node(self, node: str, path: str, *, create: bool = False) -> Path:
        """The stand-in for a folder that is no disk, and that each node has for itself."""
        folder = self.folder / "nodes" / node / os.path.normpath(f"/{path}").lstrip("/")
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    def read(self, pv: dict) -> str:
        data = self._path(pv) / "data"
        return data.read_text() if data.exists() else ""

    def write(self, pv: dict, content: str) -> None:
        (self._path(pv) / "data").write_text(content)

    def size(self, pv: dict) -> int:
        return self._device(pv).stat().st_size

    def resize(self, pv: dict, size_gib: int) -> None:
        with self._device(pv).open("ab") as device:
            device.truncate(max(device.tell(), size_gib * 2**30))

    def create(self, pv: dict) -> None:
        path = self._path(pv)
        if not path.exists():
            path.mkdir(parents=True, exist_ok=True)
            self._made.add(path)

    def delete(self, pv: dict) -> None:
        if not self.owns(pv):
            raise LabError(f"The lab did not make {self._path(pv)}, so it will not erase it.")
        shutil.rmtree(self._path(pv), ignore_errors=True)
        self._device(pv).unlink(missing_ok=True)

    def erase(self) -> None:
        for path in self._made:
            shutil.rmtree(path, ignore_errors=True)

    def provision(self, driver: str, name: str, size_gib: int, zone: str, parameters: dict) -> dict:
        handle = {
            drivers.LAB.name: f"disk-{uuid.uuid4().hex[:12]}",
            drivers.EBS.name: f"vol-{uuid.uuid4().hex[:17]}",
            drivers.GCE.name: f"projects/lab-project/zones/{zone}/disks/{name}",
            drivers.AZURE.name: f"/subscriptions/lab/resourceGroups/lab/providers/Microsoft.Compute/disks/{name}",
        }[driver]
        source = {"driver": driver, "volumeHandle": handle, "fsType": "ext4"}
        self.create({"spec": {"csi": source}})
        self.resize({"spec": {"csi": source}}, size_gib)
        return source

    def _device(self, pv: dict) -> Path:
        """A sparse file beside the folder, as long as the block device is."""
        return Path(f"{self._path(pv)}.device")

    def _path(self, pv: dict) -> Path:
        spec = pv["spec"]
        driver, disk_id = drivers.attachable(pv)
        if driver:
            driver = drivers.EBS.name if driver == drivers.EKS_AUTO.name else driver  # they serve the same disks
            identity = f"{driver}/{drivers.last_part(disk_id)}"
        elif "nfs" in spec:
            identity = f"{spec['nfs']['server']}:{spec['nfs']['path']}"
        else:
            identity = (spec.get("hostPath") or spec.get("local") or {"path": "unsupported"})["path"]
            # Below /tmp the disk must be the very folder that the real controller erases. Elsewhere it is a stand-in.
            if Path("/tmp") in Path(os.path.normpath(identity)).parents:
                return Path(identity)
        return self.folder / hashlib.sha256(identity.encode()).hexdigest()[:24]


class Disks:
    """Sends each volume to the backend that holds its disk."""

    def __init__(self, folder: Path):
        self.files = FileBackend(folder)
        self.clouds: list[DiskBackend] = []

    def exists(self, pv: dict) -> bool:
        return self._backend(pv).exists(pv)

    def read(self, pv: dict) -> str | None:
        """The disk's content, or None if it is gone."""
        return self._backend(pv).read(pv) if self.exists(pv) else None

    def write(self, pv: dict, content: str) -> None:
        if not self.exists(pv):
            raise LabError(f"Volume {pv['metadata']['name']} has no disk to write to.")
        self._backend(pv).write(pv, content)

    def delete(self, pv: dict) -> None:
        if self.exists(pv):
            self._backend(pv).delete(pv)

    def size(self, pv: dict) -> int:
        """Of a block disk, in bytes."""
        return self._backend(pv).size(pv)

    def resize(self, pv: dict, size_gib: int) -> None:
        """A disk never shrinks."""
        self._backend(pv).resize(pv, size_gib)

    def provision(self, driver: str, name: str, size_gib: int, zone: str, parameters: dict) -> dict:
        backend = next(backend for backend in [*self.clouds, self.files] if driver in backend.drivers)
        return backend.provision(driver, name, size_gib, zone, parameters)

    def _backend(self, pv: dict) -> DiskBackend:
        return next((backend for backend in [self.files, *self.clouds] if backend.owns(pv)), self.files)
