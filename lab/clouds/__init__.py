"""Simulators of EBS, Compute Engine disks and Azure managed disks, served on loopback to the real SDKs."""

from pathlib import Path

from .aws import Aws
from .azure import Azure
from .backend import Backend
from .base import Cloud
from .faults import FAULTS
from .gcp import Gcp
from .model import ApiError, Disconnect, Disk, Request, Snapshot, next_serial
from .volumes import FORMS

__all__ = ["FAULTS", "FORMS", "NAMES", "ApiError", "Cloud", "Clouds", "Disconnect", "Disk", "Request", "Snapshot"]

NAMES = ("aws", "gcp", "azure")


class Clouds:
    """All three simulators, as threads of this process. Keys and certificates go into `folder`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.aws = Aws(self.folder)
        self.gcp = Gcp(self.folder)
        self.azure = Azure(self.folder)
        self.backends = [Backend(cloud) for cloud in self]

    def __iter__(self):
        return iter((self.aws, self.gcp, self.azure))

    def __getitem__(self, name):
        return {cloud.name: cloud for cloud in self}[name]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        for cloud in self:
            cloud.start()
        return self

    def stop(self):
        for cloud in self:
            cloud.stop()

    def reset(self):
        for cloud in self:
            cloud.reset()

    @staticmethod
    def mark():
        """The present moment, for `rewind`. It can be taken before any simulator exists."""
        return next_serial()

    def rewind(self, mark):
        for cloud in self:
            cloud.rewind(mark)

    @property
    def env(self):
        """Dummy credentials and endpoints: with these a process reaches the simulators and no metadata address."""
        return self.aws.env | self.gcp.env | self.azure.env
