"""Azure managed disks: the test API."""

import uuid

from ..base import Cloud
from ..schema import merged, present
from . import auth
from .api import ArmApi
from .rules import TIERED_SKUS, resource_id


class Azure(Cloud):
    name = "azure"
    driver = "disk.csi.azure.com"
    drivers = frozenset({driver})
    in_tree_field = "azureDisk"
    in_tree_provisioner = "kubernetes.io/azure-disk"
    topology_key = "topology.disk.csi.azure.com/zone"
    subscription = "5ab5c41b-0000-4000-8000-00000000a1ab"
    group = "MC_lab_cluster_eastus"
    region = "eastus"
    zones = ("eastus-1", "eastus-2", "eastus-3")
    key = resource_id(subscription, group, "diskEncryptionSets", "lab")
    fast_type = "PremiumV2_LRS"

    def reset(self):
        with self.lock:
            self.groups = set()
            self.add_group(self.group)
            super().reset()

    def _restore_defaults(self):
        super()._restore_defaults()
        self.retry_after = 1
        # Groups under a deny assignment, as AKS puts on its node group. In lower case.
        self.locked_groups = set()
        # Whether a snapshot that is still being copied has a completionPercent. The field is optional.
        self.reports_percent = True
        # The resource manager for which tokens are given: each national cloud has its own.
        self.audience = "https://management.azure.com"

    def add_group(self, name, subscription=None):
        self.groups.add(((subscription or self.subscription).lower(), name.lower()))

    @property
    def ca_bundle(self):
        return self.folder / "azure-ca.pem"

    @property
    def env(self):
        return {
            "AZURE_SUBSCRIPTION_ID": self.subscription,
            "AZURE_CLIENT_ID": auth.CLIENT,
            "AZURE_TENANT": auth.TENANT,
            "AZURE_SECRET": auth.SECRET,
            "AZURE_AUTHORITY_HOST": self.url,
            "LIFEBOAT_AZURE_ENDPOINT": self.url,
            "LIFEBOAT_AZURE_CA_BUNDLE": str(self.ca_bundle),
            # Should azure-identity look for a managed identity, it asks here and gets none.
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
        }

    @property
    def wrong_env(self):
        return self.env | {"AZURE_SECRET": "wrong-azure-secret"}

    def index(self, identifier):
        return identifier.lower()

    def region_of(self, disk):
        return disk.raw["location"]

    def locate(self, pv):
        spec = pv["spec"]
        return spec["csi"]["volumeHandle"] if "csi" in spec else spec[self.in_tree_field]["diskURI"]

    def pv_source(self, disk, form="csi"):
        """With the attributes that a working StorageClass would have given a shared or an Ultra disk."""
        source, shares = super().pv_source(disk, form), disk.raw["properties"].get("maxShares", 1)
        if form == "csi" and (shares > 1 or disk.type == "UltraSSD_LRS"):
            shared = {"maxShares": str(shares)} if shares > 1 else {}
            source["csi"]["volumeAttributes"] = {"skuName": disk.type, "cachingMode": "None", **shared}
        return source

    def objection(self, pv, disk):
        """The driver reads shares and caching from the PV. It turns caching off only for Premium v2 and from 4 TiB."""
        spec = pv["spec"]
        stated = spec["csi"].get("volumeAttributes", {}) if "csi" in spec else spec[self.in_tree_field]
        stated = {key.lower(): value for key, value in stated.items()}
        if any(mode.endswith("Many") for mode in spec["accessModes"]):
            if spec.get("volumeMode") != "Block":
                return "code = InvalidArgument desc = a mounted volume cannot have a multi-node access mode"
            if int(stated.get("maxshares", 1)) < 2:
                return "code = InvalidArgument desc = a multi-node access mode needs a shared disk"
        is_cached = stated.get("cachingmode", "ReadOnly") != "None"
        is_shared_premium = disk.raw["properties"].get("maxShares", 1) > 1 and disk.type in TIERED_SKUS
        if is_cached and disk.size_gib < 4096 and (disk.type == "UltraSSD_LRS" or is_shared_premium):
            return f"code = Internal desc = this {disk.type} disk supports only the caching mode None"
        return None

    def provision(self, driver, name, size_gib, zone, parameters):
        sku = parameters.get("skuname") or parameters.get("storageaccounttype") or "StandardSSD_LRS"
        performance = {
            option: int(parameters[key])
            for option, key in (("iops", "diskiopsreadwrite"), ("throughput", "diskmbpsreadwrite"))
            if key in parameters
        }
        marks = {key.replace("/", "-"): value for key, value in self._created_for(name, parameters).items()}
        node_group = self.cluster_name and f"MC_lab_{self.cluster_name}_{self.region}"
        return self.create_disk(
            name,
            size_gib=size_gib,
            zone=zone,
            type=sku,
            key=parameters.get("diskencryptionsetid"),
            group=parameters.get("resourcegroup") or node_group,
            tags={"k8s-azure-created-by": "kubernetes-azure-dd"} | marks,
            fields={"properties": {"maxShares": int(parameters["maxshares"])}} if "maxshares" in parameters else None,
            **performance,
        )

    def _tls(self):
        return auth.server_context(self.ca_bundle)

    def _new_api(self):
        return ArmApi(self)

    def _create_disk(
        self,
        name,
        size_gib,
        zone,
        key,
        type=None,
        iops=None,
        throughput=None,
        tags=None,
        regional=False,
        fields=None,
        group=None,
        subscription=None,
    ):
        """An empty `zone` makes a disk that is in no zone."""
        sku = type or ("Premium_ZRS" if regional else "Premium_LRS")
        location, _, number = (self.zones[0] if zone is None else zone).rpartition("-")
        properties = present(
            creationData={"createOption": "Empty"},
            diskSizeGB=size_gib,
            diskIOPSReadWrite=iops,
            diskMBpsReadWrite=throughput,
            encryption=key and {"type": "EncryptionAtRestWithCustomerKey", "diskEncryptionSetId": key},
        )
        zones = [number] if location and not (regional or sku.endswith("_ZRS")) else None
        body = present(
            location=location or self.region, sku={"name": sku}, zones=zones, tags=tags, properties=properties
        )
        self.add_group(group or self.group, subscription)
        path = resource_id(subscription or self.subscription, group or self.group, "disks", name)
        if self.index(path) in self.stored_disks:
            raise ValueError(f"{path} exists already.")
        return self.api.resources.put(path, merged(body, fields)).stored

    def _create_snapshot(self, source, name, tags, fields):
        path = f"{source.id.rpartition('/disks/')[0]}/snapshots/{name or f'snapshot-{uuid.uuid4()}'}"
        properties = {"creationData": {"createOption": "Copy", "sourceResourceId": source.id}, "incremental": True}
        body = {"location": source.fields["location"], "tags": tags, "properties": properties}
        return self.api.resources.put(path, merged(body, fields)).stored

    def _resize(self, stored, size_gib):
        stored.fields["properties"] |= {"diskSizeGB": size_gib, "diskSizeBytes": size_gib << 30}

    def _disk_facts(self, raw):
        properties, redundant = raw["properties"], raw["sku"]["name"].endswith("_ZRS")
        return {
            "name": raw["name"],
            "zones": tuple(f"{raw['location']}-{number}" for number in ("123" if redundant else raw.get("zones", ()))),
            "regional": redundant,
            "size_gib": properties["diskSizeGB"],
            "type": raw["sku"]["name"],
            "iops": properties["diskIOPSReadWrite"],
            "throughput": properties["diskMBpsReadWrite"],
            "key": properties["encryption"].get("diskEncryptionSetId"),
            "tags": raw.get("tags", {}),
        }

    def _name_and_tags(self, raw):
        return raw["name"], raw.get("tags", {})

    def _csi_zones(self, disk):
        if disk.regional:
            return (*(f"{self.region_of(disk)}-{number}" for number in "1234"), "")
        return disk.zones or ("",)

    def _in_tree_source(self, disk):
        return {"diskName": disk.name, "diskURI": disk.id, "kind": "Managed", "cachingMode": "None"}
