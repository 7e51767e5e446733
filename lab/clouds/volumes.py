"""A disk as Kubernetes sees it."""

FORMS = ("csi", "in-tree")
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"


class VolumeForms:
    """Part of `Cloud`."""

    def pv_source(self, disk, form="csi"):
        csi = {"csi": {"driver": self.driver, "volumeHandle": disk.id, "fsType": "ext4"}}
        return {"csi": csi, "in-tree": {self.in_tree_field: self._in_tree_source(disk) | {"fsType": "ext4"}}}[form]

    def node_affinity(self, disk, form="csi"):
        """What the CSI driver or the in-tree provisioner would have written."""
        if form == "csi":
            terms = [{self.topology_key: [zone]} for zone in self._csi_zones(disk)]
        else:
            zones = {ZONE_LABEL: list(disk.zones)} if disk.zones else {}
            terms = [zones | {REGION_LABEL: [self.region_of(disk)]}]
        expressions = [[{"key": k, "operator": "In", "values": v} for k, v in term.items()] for term in terms]
        return {"required": {"nodeSelectorTerms": [{"matchExpressions": term} for term in expressions]}}

    def pv(self, disk, name=None, form="csi"):
        """A whole unbound PersistentVolume for the disk."""
        provisioner = self.driver if form == "csi" else self.in_tree_provisioner
        metadata = {"name": name or disk.name, "annotations": {"pv.kubernetes.io/provisioned-by": provisioner}}
        if form != "csi":
            zones = {ZONE_LABEL: "__".join(disk.zones)} if disk.zones else {}
            metadata["labels"] = zones | {REGION_LABEL: self.region_of(disk)}
        spec = {
            "capacity": {"storage": f"{disk.size_gib}Gi"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Delete",
            "nodeAffinity": self.node_affinity(disk, form),
            **self.pv_source(disk, form),
        }
        return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}

    def _csi_zones(self, disk):
        return disk.zones
