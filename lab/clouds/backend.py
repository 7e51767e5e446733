"""A cloud's disks as the lab's simulated CSI driver and nodes use them."""


class Backend:
    """The lab's `DiskBackend` for one cloud."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.drivers = cloud.drivers
        self._provisioned = {}

    def owns(self, pv):
        spec = pv["spec"]
        return self.cloud.in_tree_field in spec or spec.get("csi", {}).get("driver") in self.drivers

    def exists(self, pv):
        """Whether the volume's disk could be attached: one still being restored, or failed, could not."""
        disk = self.disk(pv)
        return bool(disk and self.cloud.can_attach(disk))

    def objection(self, pv):
        disk = self.disk(pv)
        return disk and self.cloud.objection(pv, disk)

    def read(self, pv):
        return self._require(pv).content

    def write(self, pv, content):
        self.cloud.write(self._require(pv), content)

    def delete(self, pv):
        with self.cloud.settled():
            if disk := self.disk(pv):
                self.cloud.delete_disk(disk)

    def size(self, pv):
        return self._require(pv).size_gib * 2**30

    def resize(self, pv, size_gib):
        self.cloud.resize_disk(self._require(pv), size_gib)

    def provision(self, driver, name, size_gib, zone, parameters):
        parameters = {key.lower(): value for key, value in (parameters or {}).items()}
        with self.cloud.settled():
            # CreateVolume is idempotent by name.
            disk = self.cloud.disk(self._provisioned.get(name, ""))
            disk = disk or self.cloud.provision(driver, name, size_gib, zone or None, parameters)
            self._provisioned[name] = disk.id
        return self.cloud.pv_source(disk)["csi"] | {"driver": driver}

    def disk(self, pv):
        with self.cloud.settled():
            identifier = self.cloud.locate(pv)
            return self.cloud.disk(identifier) if identifier else None

    def _require(self, pv):
        disk = self.disk(pv)
        if not disk:
            raise FileNotFoundError(f"{self.cloud.name} has no disk for volume {pv['metadata']['name']}")
        return disk
