"""Disks that are ext4 images, and the attacher that plugs them into machines."""

import tempfile
from pathlib import Path

from lab.disks import FileBackend
from lab.errors import LabError
from lab.node.image import run
from lab.sidecars import Attacher


def serial_of(pv):
    return pv["spec"]["csi"]["volumeHandle"]


class ImageBackend(FileBackend):
    """A disk's content is its file `data`, and only a pod writes to it."""

    def provision(self, driver, name, size_gib, zone, parameters):
        source = super().provision(driver, name, size_gib, zone, parameters)
        run("mke2fs", "-q", "-t", "ext4", "-N", 64, "-J", "size=4", self.image({"spec": {"csi": source}}))
        return source

    def image(self, pv):
        return self._device(pv)

    def read(self, pv):
        """What a machine would find after a power cut now. No guest's cache has a part in it."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            copy = Path(folder, "copy")
            run("cp", "--sparse=always", self.image(pv), copy)
            run("e2fsck", "-y", "-E", "journal_only", copy, fine=(0, 1))
            return run("debugfs", "-R", "cat /data", copy).decode(errors="replace")

    def write(self, pv, content):
        raise LabError("Only a pod writes to the disk of a real node.")


class PluggingAttacher(Attacher):
    """Like a cloud, it gives a disk to one machine at a time, and takes it away whether or not it is mounted."""

    def __init__(self, reconciler, disks, machines):
        super().__init__(reconciler, disks, None)
        self._machines = machines
        self.plugged = {}  # the node, by disk
        self.calls = []

    def _objection(self, attachment, pv):
        node = attachment["spec"]["nodeName"]
        if (holder := self.plugged.get(serial_of(pv), node)) != node:
            return f"rpc error: code = FailedPrecondition desc = the disk is attached to {holder}"
        if not self._machines[node].is_on:
            return f"rpc error: code = Unavailable desc = {node} is off"
        return super()._objection(attachment, pv)

    def _plug(self, node, pv):
        if serial_of(pv) not in self.plugged:
            self._machines[node].plug(serial_of(pv), self._disks.files.image(pv))
            self.plugged[serial_of(pv)] = node
            self.calls.append(f"ControllerPublishVolume {serial_of(pv)}")

    def _unplug(self, node, pv):
        if self.plugged.get(serial_of(pv)) == node:
            if self._machines[node].is_on:
                self._machines[node].unplug(serial_of(pv))
            del self.plugged[serial_of(pv)]
            self.calls.append(f"ControllerUnpublishVolume {serial_of(pv)}")
