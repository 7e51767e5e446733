import copy

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology import rename
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.conflict import explain
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.csi import Untranslatable, to_csi
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.keys import (
    deprecated_keys,
    in_tree_driver,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.nodes import Nodes
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.pods import open_nodes
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.rename import renamed
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.scheduler import fitting_nodes
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.topology.zones import region_of, volume_zones

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
EBS_ZONE, GKE_ZONE = "topology.ebs.csi.aws.com/zone", "topology.gke.io/zone"
AZURE_ZONE, HOSTNAME = "topology.disk.csi.azure.com/zone", "kubernetes.io/hostname"

VOLUME_ID = "vol-0123456789abcdef0"
DISK_URI = "/subscriptions/s/resourcegroups/MC_Group/providers/Microsoft.Compute/disks/d"
EBS = {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": VOLUME_ID}}
AZURE = {"csi": {"driver": "disk.csi.azure.com", "volumeHandle": DISK_URI}}
IN_TREE_EBS = {"awsElasticBlockStore": {"volumeID": f"aws://us-east-1a/{VOLUME_ID}", "fsType": "xfs", "partition": 2}}
IN_TREE_GCE = {"gcePersistentDisk": {"pdName": "data", "readOnly": True}}
IN_TREE_AZURE = {"azureDisk": {"diskURI": DISK_URI, "kind": "Managed", "cachingMode": "None", "fsType": "ext4"}}
LOCAL = {"local": {"path": "/mnt/data"}}


def volume(*terms, source=AZURE, labels=None, **metadata):
    """Each term maps keys to the values that it accepts."""
    spec = {"accessModes": ["ReadWriteOnce"], **copy.deepcopy(source)}
    if terms:
        listed = [[{"key": key, "operator": "In", "values": values} for key, values in t.items()] for t in terms]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": each} for each in listed]}}
    return {"metadata": {"name": "pv", "labels": dict(labels or {}), **metadata}, "spec": spec}


def nodes(*label_sets, provider=""):
    return [
        {"metadata": {"name": f"n{number}", "labels": labels}, "spec": {"providerID": provider}}
        for number, labels in enumerate(label_sets)
    ]


def csi_node(driver=None, migrated=""):
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
    return {"metadata": {"name": "n0", "annotations": annotations}, "spec": {"drivers": driver and [{"name": driver}]}}


AKS = nodes(*({ZONE: zone, AZURE_ZONE: zone, REGION: "westus2"} for zone in ("westus2-1", "westus2-2")))


def test_the_aks_incident_is_a_rename_that_keeps_values_and_order():
    zones = ["westus2-2", "westus2-1"]
    pv = volume({BETA_REGION: ["westus2"], BETA_ZONE: zones}, labels={BETA_REGION: "westus2", "app": "db"})
    before = copy.deepcopy(pv)

    conflict = explain(pv, AKS)

    assert conflict.cause == "renamed_key"
    assert BETA_REGION in conflict.detail
    assert renamed(pv, AKS) == volume({REGION: ["westus2"], ZONE: zones}, labels={REGION: "westus2", "app": "db"})
    assert pv == before
    assert deprecated_keys(pv) == [BETA_REGION, BETA_ZONE]


@pytest.mark.parametrize(
    ("old", "source", "node_keys", "new"),
    [
        (EBS_ZONE, EBS, [ZONE], ZONE),
        (ZONE, EBS, [EBS_ZONE], EBS_ZONE),
        (BETA_ZONE, EBS, [EBS_ZONE], EBS_ZONE),
        (BETA_ZONE, EBS, [EBS_ZONE, ZONE], ZONE),
        (BETA_ZONE, EBS, [GKE_ZONE], None),
        ("example.com/rack", EBS, [ZONE], None),
    ],
)
def test_zone_keys_are_renamed_only_to_their_equals(old, source, node_keys, new):
    result = renamed(volume({old: ["z-1"]}, source=source), nodes(dict.fromkeys(node_keys, "z-1")))
    assert result == (new and volume({new: ["z-1"]}, source=source))


def test_a_rename_that_works_in_place_beats_one_that_fits_more_nodes():
    cluster = nodes({EBS_ZONE: "z-1"}, {EBS_ZONE: "z-1"}, {ZONE: "z-1"})
    assert renamed(volume({BETA_ZONE: ["z-1"]}, source=EBS), cluster) == volume({ZONE: ["z-1"]}, source=EBS)


def test_a_node_whose_old_label_disagrees_justifies_no_rename():
    assert renamed(volume({BETA_ZONE: ["z-1"]}), nodes({BETA_ZONE: "z-2", ZONE: "z-1"})) is None


def test_contradicting_labels_are_not_merged():
    pv = volume(labels={BETA_ZONE: "westus2-3", ZONE: "westus2-1"})
    assert renamed(pv, AKS) is None
    assert explain(pv, AKS).cause == "wrong_value"


def test_beta_labels_alone_conflict_only_on_old_servers():
    pv = volume(labels={BETA_ZONE: "westus2-1__westus2-3"})
    assert explain(pv, Nodes(AKS, minor=28)) is None
    assert renamed(pv, Nodes(AKS, minor=27)) == volume(labels={ZONE: "westus2-1__westus2-3"})


@pytest.mark.parametrize(
    ("term", "cause", "words"),
    [
        ({BETA_ZONE: ["westus2-3"]}, "wrong_value", "zone westus2-3, but the nodes are in westus2-1 and westus2-2"),
        ({BETA_REGION: ["eastus"]}, "wrong_value", "region eastus, but the nodes are in westus2"),
        ({AZURE_ZONE: [""]}, "wrong_value", "In '', but the nodes have 'westus2-1' and 'westus2-2'"),
        ({BETA_REGION: ["westus2"], ZONE: ["0"]}, "wrong_value", "In '0'"),
        ({ZONE: ["westus2-1"], AZURE_ZONE: ["westus2-2"]}, "wrong_value", "No single node"),
        ({"example.com/rack": ["7"]}, "missing_label", "example.com/rack In '7', but no node has that label"),
    ],
)
def test_what_no_rename_cures_is_explained(term, cause, words):
    conflict = explain(volume(term), AKS)
    assert (conflict.cause, conflict.node_zones) == (cause, ("westus2-1", "westus2-2"))
    assert words in conflict.detail
    assert renamed(volume(term), AKS) is None


def test_fault_domains_and_empty_values_are_not_zones():
    assert volume_zones(volume({AZURE_ZONE: ["westus2-1", ""]}, {BETA_ZONE: ["0"]})) == ("westus2-1",)
    assert Nodes(nodes({ZONE: "0", AZURE_ZONE: ""})).zones == ()
    assert renamed(volume({AZURE_ZONE: [""]}), nodes({ZONE: ""})) is None
    assert renamed(volume({BETA_ZONE: ["0"]}), nodes({AZURE_ZONE: "0"})) is None
    assert renamed(volume({BETA_ZONE: ["0"]}), nodes({ZONE: "0"})) == volume({ZONE: ["0"]})


@pytest.mark.parametrize(
    ("wanted", "cause", "words"),
    [("old", "node_gone", "tied to node old"), ("n0", "hostname_differs", f"has {HOSTNAME}=n0.internal")],
)
def test_local_volumes(wanted, cause, words):
    conflict = explain(volume({HOSTNAME: [wanted]}, source=LOCAL), nodes({HOSTNAME: "n0.internal"}))
    assert conflict.cause == cause
    assert words in conflict.detail


def test_a_driver_key_is_not_renamed_away_when_the_driver_is_missing():
    pv, cluster = volume({EBS_ZONE: ["z-1"]}, source=EBS), nodes({ZONE: "z-1"})
    assert explain(pv, Nodes(cluster, [csi_node()])).cause == "driver_missing"
    assert explain(pv, Nodes(cluster, [csi_node("ebs.csi.aws.com")])).cause == "renamed_key"


def test_a_migrated_volume_is_judged_by_its_drivers_key():
    pv, migrated = volume({BETA_ZONE: ["z-1"]}, source=IN_TREE_EBS), [csi_node(migrated="kubernetes.io/aws-ebs")]
    assert fitting_nodes(pv, Nodes(nodes({EBS_ZONE: "z-1"}), migrated)) == {"n0"}
    assert explain(pv, Nodes(nodes({ZONE: "z-1", BETA_ZONE: "z-1"}), migrated)).cause == "driver_missing"


def test_no_nodes_is_no_verdict_and_a_healthy_volume_is_left_alone():
    assert explain(volume({ZONE: ["z-1"]}), []) is None
    assert renamed(volume({BETA_ZONE: ["z-1"]}), []) is None
    assert explain(volume({ZONE: ["westus2-1"]}), AKS) is None
    assert renamed(volume({BETA_ZONE: ["z-1"]}), nodes({BETA_ZONE: "z-1", ZONE: "z-1"})) is None


def test_equal_volumes_share_one_search(monkeypatch):
    searches, search = [], rename._search
    monkeypatch.setattr(rename, "_search", lambda *arguments: searches.append(1) or search(*arguments))
    index = Nodes(AKS)
    causes = {explain(volume({BETA_ZONE: [f"westus2-{1 + n % 3}"]}), index).cause for n in range(300)}
    assert (causes, len(searches)) == ({"renamed_key", "wrong_value"}, 3)


@pytest.mark.parametrize(
    ("zone", "region"),
    [
        ("us-west-2a", "us-west-2"),
        ("us-gov-east-1a", "us-gov-east-1"),
        ("us-west-2-lax-1a", "us-west-2"),
        ("us-east-1-wl1-bos-wlz-1", "us-east-1"),
        ("northamerica-northeast1-b", "northamerica-northeast1"),
        ("westus2-1", "westus2"),
        ("0", None),
        ("", None),
    ],
)
def test_region_of(zone, region):
    assert region_of(zone) == region


def test_ebs_keeps_its_handle_and_passes_to_the_csi_provisioner():
    pv = volume(
        source=IN_TREE_EBS,
        labels={BETA_REGION: "us-east-1"},
        annotations={"pv.kubernetes.io/provisioned-by": "kubernetes.io/aws-ebs", "pv.kubernetes.io/migrated-to": "x"},
        finalizers=["kubernetes.io/pv-controller", "external-attacher/ebs-csi-aws-com"],
    )
    before = copy.deepcopy(pv)
    expected = volume(
        {ZONE: ["us-east-1a"]},
        source={"csi": {**EBS["csi"], "fsType": "xfs", "volumeAttributes": {"partition": "2"}}},
        labels={REGION: "us-east-1"},
        annotations={"pv.kubernetes.io/provisioned-by": "ebs.csi.aws.com"},
        finalizers=["external-attacher/ebs-csi-aws-com"],
    )
    assert to_csi(pv, nodes({ZONE: "us-east-1a", EBS_ZONE: "us-east-1a", REGION: "us-east-1"})) == (expected, True)
    assert pv == before
    assert (in_tree_driver(pv), in_tree_driver(expected)) == ("ebs.csi.aws.com", None)


@pytest.mark.parametrize(
    ("label", "provider", "handle", "same"),
    [
        ("us-east1-b", "gce://shop/us-east1-b/n0", "projects/shop/zones/us-east1-b", False),
        ("us-east1-b__us-east1-c", "gce://shop/us-east1-b/n0", "projects/shop/regions/us-east1", False),
        ("us-east1-b", "", "projects/UNSPECIFIED/zones/us-east1-b", True),
    ],
)
def test_gce_handles(label, provider, handle, same):
    pv = volume(source={**IN_TREE_GCE, "accessModes": ["ReadWriteMany"]}, labels={BETA_ZONE: label})
    csi = {"driver": "pd.csi.storage.gke.io", "volumeHandle": f"{handle}/disks/data", "readOnly": True}
    source = {"csi": {**csi, "volumeAttributes": {"partition": ""}}}
    expected = volume({GKE_ZONE: label.split("__")}, source=source, labels={ZONE: label})
    assert to_csi(pv, nodes({ZONE: "us-east1-b", GKE_ZONE: "us-east1-b"}, provider=provider)) == (expected, same)


@pytest.mark.parametrize(("zone", "key"), [("westus2-1", AZURE_ZONE), ("0", ZONE)])
def test_azure_keeps_the_spelling_of_its_handle(zone, key):
    attributes = {"kind": "Managed", "cachingmode": "None", "fstype": "ext4"}
    source = {"csi": {**AZURE["csi"], "fsType": "ext4", "volumeAttributes": attributes}}
    pv = volume({BETA_REGION: ["westus2"], BETA_ZONE: [zone]}, source=IN_TREE_AZURE)
    assert to_csi(pv, AKS) == (volume({REGION: ["westus2"], key: [zone]}, source=source), True)


@pytest.mark.parametrize(
    ("pv", "words"),
    [
        (volume(source=EBS), "already a CSI volume"),
        (volume(source=LOCAL), "only awsElasticBlockStore"),
        (volume(source={"cinder": {"volumeID": "x"}}), "only awsElasticBlockStore"),
        (volume(source={"azureDisk": {"diskURI": "https://a.example/vhds/d.vhd"}}), "unmanaged"),
        (volume(source={"awsElasticBlockStore": {"volumeID": "aws://z/disk"}}), "malformed"),
        (volume(source=IN_TREE_GCE, labels={ZONE: "us-east1-b__us-west1-a"}), "not zones of one region"),
    ],
)
def test_untranslatable(pv, words):
    with pytest.raises(Untranslatable, match=words):
        to_csi(pv, AKS)


@pytest.mark.parametrize(
    ("operator", "value", "is_open"), [("Gt", "900", True), ("Lt", "900", False), ("Gt", "x", False)]
)
def test_a_toleration_may_compare_numbers(operator, value, is_open):
    taint = {"key": "sla", "value": "1000", "effect": "NoSchedule"}
    nodes = Nodes([{"metadata": {"name": "a"}, "spec": {"taints": [taint]}}])

    assert bool(open_nodes({"tolerations": [{"key": "sla", "operator": operator, "value": value}]}, nodes)) is is_open
