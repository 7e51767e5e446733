"""Compute Engine: the test API."""

import json
import uuid

from ..base import Cloud
from ..schema import merged, present
from ..volumes import ZONE_LABEL
from . import auth
from .api import ComputeApi
from .rules import REGIONS, last, region_of_zone

_BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"


class Gcp(Cloud):
    name = "gcp"
    driver = "pd.csi.storage.gke.io"
    drivers = frozenset({driver, "gcp.csi.confidential.cloud"})
    in_tree_field = "gcePersistentDisk"
    in_tree_provisioner = "kubernetes.io/gce-pd"
    topology_key = "topology.gke.io/zone"
    project = auth.PROJECT
    region = "us-central1"
    zones = ("us-central1-a", "us-central1-b", "us-central1-c")
    key = f"projects/{project}/locations/{region}/keyRings/lab/cryptoKeys/disks"
    fast_type = "hyperdisk-balanced"

    def reset(self):
        with self.lock:
            self.projects = {self.project}
            self.known_zones = {f"{region}-{letter}" for region, letters in REGIONS.items() for letter in letters}
            super().reset()

    def _restore_defaults(self):
        super()._restore_defaults()
        self.unreachable = set()
        # Permissions that the account lacks, of compute.resourcePolicies.use and compute.storagePools.use.
        self.lacking = set()
        # The snapshot locations that the organisation's policy allows; None allows all.
        self.allowed_locations = None
        # Fourth-generation machines take Hyperdisk only.
        self.hyperdisk_only = False

    def can_attach(self, disk):
        return disk.ready and (disk.type.startswith("hyperdisk-") or not self.hyperdisk_only)

    @property
    def _endpoint_env(self):
        host = self.url.removeprefix("http://")
        return {
            "GCP_PROJECT": self.project,
            "LIFEBOAT_GCP_ENDPOINT": self.url,
            # Should google-auth look for a metadata server all the same, it finds this one, which has none.
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": host,
            "GCE_METADATA_IP": host,
        }

    @property
    def env(self):
        return self._endpoint_env | {"GCP_AUTH_KIND": "accesstoken", "GCP_ACCESS_TOKEN": auth.ACCESS_TOKEN}

    @property
    def wrong_env(self):
        return self.env | {"GCP_ACCESS_TOKEN": "wrong-google-token"}

    @property
    def service_account_env(self):
        """What AWX injects for a Google credential. Use it in place of `env`."""
        return self._key_file_env("right")

    @property
    def wrong_service_account_env(self):
        return self._key_file_env("wrong")

    def _key_file_env(self, which):
        path = self.folder / f"gcp-{which}-key.json"
        path.write_text(json.dumps(auth.key_file(which, f"{self.url}/token")))
        files = ("GCP_SERVICE_ACCOUNT_FILE", "GCE_CREDENTIALS_FILE_PATH", "GOOGLE_APPLICATION_CREDENTIALS")
        account = {"GCP_AUTH_KIND": "serviceaccount", "GCE_EMAIL": auth.EMAIL, "GCE_PROJECT": self.project}
        return self._endpoint_env | account | dict.fromkeys(files, str(path))

    def index(self, identifier):
        """Full URLs name the same resource."""
        return identifier.rpartition("/compute/v1/")[2]

    def region_of(self, disk):
        return region_of_zone(disk.zones[0])

    def locate(self, pv):
        spec, labels = pv["spec"], pv["metadata"].get("labels") or {}
        if "csi" in spec:
            parts = spec["csi"]["volumeHandle"].split("/")
            if len(parts) != 6 or (parts[0], parts[4]) != ("projects", "disks"):
                return None
            _, project, kind, place, _, name = parts
        else:
            zones = (labels.get(_BETA_ZONE_LABEL) or labels.get(ZONE_LABEL) or "UNSPECIFIED").split("__")
            kind, place = ("regions", region_of_zone(zones[0])) if len(zones) > 1 else ("zones", zones[0])
            project, name = "UNSPECIFIED", spec[self.in_tree_field]["pdName"]
        project = self.project if project == "UNSPECIFIED" else project
        places = [place]
        if place in ("UNSPECIFIED", "multi-zone"):
            places = [self.region, *sorted(z for z in self.known_zones if region_of_zone(z) == self.region)]
        found = [i for p in places if (i := f"projects/{project}/{kind}/{p}/disks/{name}") in self.stored_disks]
        return found[0] if len(found) == 1 or (found and place == "multi-zone") else None

    def provision(self, driver, name, size_gib, zone, parameters):
        performance = {
            option: int(parameters[key].removesuffix("Mi"))
            for option in ("iops", "throughput")
            if (key := f"provisioned-{option}-on-create") in parameters
        }
        description = self._created_for(name, parameters) | {"storage.gke.io/created-by": driver}
        return self.create_disk(
            name,
            size_gib=size_gib,
            zone=zone,
            type=parameters.get("type"),
            key=parameters.get("disk-encryption-kms-key"),
            regional=parameters.get("replication-type") == "regional-pd",
            tags=present(**{"goog-k8s-cluster-name": self.cluster_name or None}),
            fields={"description": json.dumps(description)},
            **performance,
        )

    def _new_api(self):
        return ComputeApi(self)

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
        project=None,
    ):
        project, zone = project or self.project, zone or self.zones[0]
        self.projects.add(project)
        self.known_zones.add(zone)
        region = region_of_zone(zone)
        scope = f"projects/{project}/" + (f"regions/{region}" if regional else f"zones/{zone}")
        others = sorted(other for other in self.known_zones - {zone} if region_of_zone(other) == region)
        body = present(
            name=name,
            sizeGb=size_gib,
            type=f"{scope}/diskTypes/{type or 'pd-balanced'}",
            provisionedIops=iops,
            provisionedThroughput=throughput,
            labels=tags,
            diskEncryptionKey=key and {"kmsKeyName": key},
            replicaZones=[f"projects/{project}/zones/{z}" for z in (zone, *others[:1])] if regional else None,
        )
        self.api.resources.insert_disk(scope, merged(body, fields))
        return self.stored_disks[f"{scope}/disks/{name}"]

    def _create_snapshot(self, source, name, tags, fields):
        scope, name = f"projects/{source.id.split('/')[1]}/global", name or f"snapshot-{uuid.uuid4().hex[:12]}"
        self.api.resources.insert_snapshot(
            scope, merged({"name": name, "sourceDisk": source.id, "labels": tags}, fields)
        )
        return self.stored_snapshots[f"{scope}/snapshots/{name}"]

    def _resize(self, stored, size_gib):
        stored.fields["sizeGb"] = str(size_gib)

    def _disk_facts(self, raw):
        key = raw.get("diskEncryptionKey", {}).get("kmsKeyName")
        return {
            "name": raw["name"],
            "zones": tuple(last(zone) for zone in raw.get("replicaZones") or [raw["zone"]]),
            "regional": "region" in raw,
            "size_gib": int(raw["sizeGb"]),
            "type": last(raw["type"]),
            "iops": int(raw.get("provisionedIops", 0)) or None,
            "throughput": int(raw.get("provisionedThroughput", 0)) or None,
            "key": key and key.partition("/cryptoKeyVersions/")[0],
            "tags": raw.get("labels", {}),
        }

    def _name_and_tags(self, raw):
        return raw["name"], raw.get("labels", {})

    def _in_tree_source(self, disk):
        return {"pdName": disk.name}
