"""`adopt`: the disks of a lost cluster get their PVs and PVCs back."""

import pytest

from in_process import call, done
from lab import Lab, drivers
from lab.adversaries.webhook import volume_webhook
from lab.clouds.builder import cloud_claim, left_behind
from lab.storage import claim_spec
from lab.workloads import pod_template
from repairs import assert_pod_sees, check_run_and_repeat, open_records, rebind, refusal, release, succeeded

pytestmark = [pytest.mark.core(order=3), pytest.mark.usefixtures("cloud_environment")]
KINDS = {"aws": "ebs", "gcp": "gce", "azure": "azure"}
EVERY_CLOUD = pytest.mark.parametrize("name", KINDS)
DEFAULT = {"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}


def adopt(lab, **options):
    return call("pv_adopt", lab.kubeconfig, **{"timeout": 120} | options)


def volume_of(lab, namespace, name):
    return lab.api.get("pv", lab.api.get("pvc", name, namespace)["spec"]["volumeName"])


def pending_claim(lab, namespace, name, storage_class="", **spec):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}}
    return lab.api.create(claim | {"spec": claim_spec(storage_class) | spec}, namespace)


def statefulset(storage_class):
    template = pod_template("db")
    template["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    spec = {"replicas": 3, "serviceName": "db", "selector": {"matchLabels": {"app": "db"}}, "template": template}
    spec |= {"podManagementPolicy": "Parallel"}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}]
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}


@pytest.fixture
def aws(lab, space):
    lab.storage_class("ebs")
    return lab.clouds.aws


def test_a_cluster_is_thrown_away_and_each_replica_reads_its_own_bytes_in_a_new_one(lab, space):
    """One namespace on each cloud. The first cluster has an etcd of its own, and shares only the clouds."""
    contents = {}
    with Lab() as old:
        old.disks.clouds.extend(lab.clouds.backends)
        for name, kind in KINDS.items():
            lab.clouds[name].cluster_name = "production"
            namespace = old.namespace(f"{space}-{name}")
            claims = old.statefulset(namespace, "db", storage_class=old.storage_class(kind, cloud=False))
            contents[namespace] = [claim.content for claim in claims]
    classes = {f"{space}-{name}": lab.storage_class(kind) for name, kind in KINDS.items()}
    disks = {name: lab.clouds[name].disks() for name in KINDS}
    assert [len(each) for each in disks.values()] == [3, 3, 3]
    variables = {"lifeboat_namespaces": list(contents), "lifeboat_from_cluster": "production"}

    check_run_and_repeat(lab, "adopt", **variables)

    for namespace, storage_class in classes.items():
        lab.namespace(namespace)
        lab.api.create(statefulset(storage_class), namespace)
    for namespace, expected in contents.items():
        lab.wait_running(namespace, "db", 3)
        assert len(set(expected)) == 3
        assert [lab.pod_content(namespace, f"db-{n}") for n in range(3)] == expected
        spec = volume_of(lab, namespace, "data-db-0")["spec"]
        assert (spec["persistentVolumeReclaimPolicy"], spec["storageClassName"]) == ("Retain", classes[namespace])
    assert {name: lab.clouds[name].disks() for name in KINDS} == disks
    assert not succeeded(adopt(lab, namespaces=list(contents), from_cluster="production"))["changed"]


def test_the_pv_has_the_disks_size_and_zone_and_the_default_class_if_that_fits(lab, space):
    aws = lab.clouds.aws
    default = lab.storage_class("ebs", zone=aws.zones[0], extra=DEFAULT)
    lab.storage_class("ebs", zone=aws.zones[0], extra={"metadata": {"name": "aaa"}})
    xfs = lab.storage_class("ebs", zone=aws.zones[1], extra={"parameters": {"csi.storage.k8s.io/fstype": "xfs"}})
    left_behind(aws, space, "near", size_gib=7)
    left_behind(aws, space, "far", size_gib=30, zone=aws.zones[1])

    succeeded(adopt(lab, namespaces=space))

    near, far = (volume_of(lab, space, name)["spec"] for name in ("near", "far"))
    assert (near["capacity"], near["storageClassName"]) == ({"storage": "7Gi"}, default)
    assert (far["capacity"], far["storageClassName"], far["csi"]["fsType"]) == ({"storage": "30Gi"}, xfs, "xfs")
    assert far["nodeAffinity"] == drivers.affinity(drivers.ZONE_LABEL, aws.zones[1])
    assert [request.operation for request in aws.writes] == ["create_snapshot"] * 2


@pytest.mark.parametrize("name", ["gcp", "azure"])
def test_a_regional_disk_serves_a_pod_in_its_second_zone(lab, space, name):
    cloud = lab.clouds[name]
    lab.storage_class(KINDS[name], zone=cloud.zones[1])
    regional = {"replication-type": "regional-pd"} if name == "gcp" else {"skuname": "Premium_ZRS"}
    disk = left_behind(cloud, space, "data", **regional)
    succeeded(adopt(lab, claims=f"{space}/data"))
    lab.deployment(space, "app", "data", node=lab.nodes.in_zone(cloud.zones[1]))
    assert_pod_sees(lab, space, "app", [disk.content])


def test_an_auto_mode_disk_is_tagged_for_the_new_cluster_and_is_still_found_by_the_old_name(lab, space):
    aws, auto = lab.clouds.aws, drivers.EKS_AUTO
    lab.nodes.add("auto", aws.zones[0], runs=[auto])
    lab.storage_class("ebs", extra={"provisioner": auto.name})
    disk = left_behind(aws, space, "data", cluster="old", driver=auto.name)
    aws.attach_needs = {"eks:eks-cluster-name": "new"}

    assert "cluster_name" in " ".join(succeeded(adopt(lab, namespaces=space))["notes"])
    options = {"namespaces": space, "from_cluster": "old", "aws": {"cluster_name": "new"}}
    assert done(succeeded(adopt(lab, **options))) == [disk.id]

    lab.deployment(space, "app", "data", node="auto")
    assert_pod_sees(lab, space, "app", [disk.content])
    assert volume_of(lab, space, "data")["spec"]["csi"]["driver"] == auto.name
    assert not succeeded(adopt(lab, **options))["changed"]


def test_the_former_cluster_no_longer_owns_an_adopted_disk(lab, space, aws):
    aws.cluster_name = "new"
    lab.dynamic_claim(space, "sibling", lab.storage_class("ebs"))
    disk = left_behind(aws, space, "data", cluster="old")
    succeeded(adopt(lab, claims=f"{space}/data"))
    assert [key for key, value in aws.disk(disk).tags.items() if value == "owned"] == ["kubernetes.io/cluster/new"]


@EVERY_CLOUD
def test_a_snapshots_record_gives_an_unmarked_disk_its_pvc_and_its_volume_mode(lab, space, name):
    cloud, block = lab.clouds[name], {"spec": {"volumeMode": "Block"}, "metadata": {"labels": {"tier": "gold"}}}
    lab.storage_class(KINDS[name])
    claim = cloud_claim(lab, cloud, space, "raw", "in-tree", pod=False, policy="Retain", extra=block).claim
    lab.api.patch("pvc", "raw", {"metadata": {"labels": {"app": "db"}}}, space)
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, claims=claim.ref))
    release(lab, claim)
    lab.api.delete("pv", claim.volume)
    lab.api.wait_gone("pv", claim.volume)
    pending_claim(lab, space, "raw")
    assert "records it as Block" in refusal(adopt(lab, namespaces=space))
    lab.api.delete("pvc", "raw", space)
    lab.api.wait_gone("pvc", "raw", space)

    succeeded(adopt(lab, namespaces=space))

    pv, pvc = lab.api.get("pv", claim.volume), lab.api.get("pvc", "raw", space)
    assert (pvc["spec"]["volumeMode"], pvc["metadata"]["labels"]) == ("Block", {"app": "db"})
    assert (pv["metadata"]["labels"], lab.content(space, "raw")) == ({"tier": "gold"}, claim.content)


def test_a_pending_and_a_lost_pvc_are_bound_and_one_that_asks_for_too_much_is_refused(lab, space, aws):
    disks = {name: left_behind(aws, space, name) for name in ("pending", "pinned", "greedy")}
    uids = {
        "pending": pending_claim(lab, space, "pending", "absent")["metadata"]["uid"],
        "pinned": pending_claim(lab, space, "pinned", volumeName=f"{space}-gone")["metadata"]["uid"],
    }
    pending_claim(lab, space, "greedy", resources={"requests": {"storage": "11Gi"}})

    result = adopt(lab, namespaces=space)

    assert [each["name"] for each in result["refusals"]] == [disks["greedy"].id]
    for name, uid in uids.items():
        assert (lab.bound(space, name) and lab.api.get("pvc", name, space))["metadata"]["uid"] == uid
        assert lab.content(space, name) == disks[name].content


@EVERY_CLOUD
def test_doubtful_disks_are_refused_by_id_and_the_others_go_on(lab, space, name):
    cloud = lab.clouds[name]
    lab.storage_class(KINDS[name])
    good, attached, named = (left_behind(cloud, space, claim) for claim in ("good", "attached", "named"))
    older, newer = (left_behind(cloud, space, "twice", size_gib=size) for size in (100, 20))
    far = left_behind(cloud, space, "far", zone=cloud.zones[2])
    cloud.age_disk(older, 40 * 86400)
    cloud.attach(attached, "i-0123456789abcdef0")
    lab.api.create(cloud.pv(named, f"{space}-by-hand", "in-tree"))

    result = adopt(lab, namespaces=space)

    refused = {each["name"].lower(): each["detail"] for each in result["refusals"]}
    assert set(refused) == {disk.id.lower() for disk in (attached, named, older, newer, far)}
    assert "i-0123456789abcdef0" in refused[attached.id.lower()]
    assert f"{space}-by-hand" in refused[named.id.lower()]
    assert "100 GiB, 40 days old" in refused[newer.id.lower()]
    assert "lifeboat.k8s.move" in refused[far.id.lower()]
    assert [claim["metadata"]["name"] for claim in lab.api.list("pvc", space)] == ["good"]
    assert [each["disk"].lower() for each in result["adopted"]] == [good.id.lower()]

    succeeded(adopt(lab, disks=older.id))
    assert volume_of(lab, space, "twice")["spec"]["capacity"] == {"storage": "100Gi"}
    assert not succeeded(adopt(lab, claims=f"{space}/twice", allow_replace=True))["changed"]


def test_a_disk_that_no_node_reaches_is_adopted_by_force_and_then_moved(lab, space, aws):
    disk = left_behind(aws, space, "data", zone=aws.zones[2])
    aws.rate_limits = False
    succeeded(adopt(lab, disks=disk.id, force=True))
    succeeded(rebind(lab, claims=f"{space}/data", to_zone=aws.zones[0], allow_downtime=True))
    lab.deployment(space, "app", "data")
    assert_pod_sees(lab, space, "app", [disk.content])


def test_disks_of_two_clusters_are_not_mixed(lab, space, aws):
    production = left_behind(aws, space, "data-0", cluster="production")
    left_behind(aws, space, "data-1", cluster="staging")
    assert "lifeboat_from_cluster" in refusal(adopt(lab, namespaces=space))
    assert "marked with: production, staging" in refusal(adopt(lab, namespaces=space, from_cluster="prod"))
    assert "not of cluster staging" in refusal(adopt(lab, disks=production.id, from_cluster="staging"))
    assert lab.api.list("pvc", space) == []
    arn = "arn:aws:eks:us-east-1:123456789012:cluster/production"
    assert [each["disk"] for each in succeeded(adopt(lab, all=True, from_cluster=arn))["adopted"]] == [production.id]


def test_a_disk_without_marks_needs_to_be_told_its_pvc(lab, space, aws):
    bare = aws.create_disk(content="rows", tags={"kubernetes.io/created-for/pvc/name": "../{{ x }}"})
    assert "lifeboat_to_claim" in refusal(adopt(lab, disks=bare.id))
    options = {"disks": f" {bare.id}\n", "to_claim": f"{space}/data"}
    succeeded(adopt(lab, **options))
    assert lab.content(space, "data") == "rows"
    assert not succeeded(adopt(lab, **options))["changed"]
    assert "already names it" in refusal(adopt(lab, disks=bare.id, to_claim=f"{space}/other"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Nothing is selected"),
        ({"namespaces": "shap"}, "Did you mean shop?"),
        ({"claims": "shop/date"}, "Did you mean shop/data?"),
        ({"namespaces": "shop", "to_claim": "a/b"}, "takes one disk"),
        ({"disks": "vol-0123456789abcdef0", "to_claim": "a/B c"}, "Kubernetes' names"),
        ({"disks": "vol-0123456789abcdef0"}, "AWS has no disk"),
    ],
)
def test_a_selection_that_finds_nothing_is_no_success(lab, aws, options, words):
    left_behind(aws, "shop", "data")
    mark = lab.mark()
    assert words in refusal(adopt(lab, **options))
    assert lab.writes(mark) == []


@pytest.mark.parametrize("operation", ["list_disks", "list_snapshots"])
def test_a_failed_list_adopts_nothing(lab, space, aws, operation):
    left_behind(aws, space, "data")
    aws.inject(operation, "deny", times=None)
    assert "UnauthorizedOperation" in refusal(adopt(lab, namespaces=space))
    assert lab.api.list("pvc", space) == []


def test_a_pvc_on_a_newer_disk_is_replaced_only_with_consent_and_that_disk_is_kept(lab, space, aws):
    old = left_behind(aws, space, "data", content="the old rows")
    newer = lab.dynamic_claim(space, "data", lab.storage_class("ebs"), content="a few new rows")
    lab.deployment(space, "app", newer)
    newer_disk = newer.pv["spec"]["csi"]["volumeHandle"]
    consent = {"allow_replace": True, "allow_downtime": True}

    def on_newer_disk():
        return [pv for pv in lab.api.list("pv") if pv["spec"].get("csi", {}).get("volumeHandle") == newer_disk]

    assert "lifeboat_allow_replace" in refusal(adopt(lab, namespaces=space, allow_downtime=True))
    assert "lifeboat_allow_downtime" in refusal(adopt(lab, namespaces=space, allow_replace=True))
    assert_pod_sees(lab, space, "app", [newer.content])

    result = succeeded(adopt(lab, namespaces=space, **consent))

    assert_pod_sees(lab, space, "app", [old.content])
    [kept] = on_newer_disk()
    assert kept["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert any(newer_disk in note and kept["metadata"]["name"] in note for note in result["notes"])
    assert aws.disk(newer_disk).content == newer.content
    assert not succeeded(adopt(lab, namespaces=space, **consent))["changed"]
    assert open_records(lab) == []

    succeeded(
        call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="undone", allow_downtime=True)
    )

    assert_pod_sees(lab, space, "app", [newer.content])
    assert [pv["metadata"]["name"] for pv in on_newer_disk()] == [newer.volume]
    assert aws.disk(old).content == old.content


def test_a_kept_disk_can_be_read_and_is_then_not_swapped_back_under_its_reader(lab, space, aws):
    old = left_behind(aws, space, "data", content="the old rows")
    newer = lab.dynamic_claim(space, "data", lab.storage_class("ebs"), content="a few new rows")
    result = succeeded(adopt(lab, namespaces=space, allow_replace=True))

    succeeded(rebind(lab, volumes=done(result, "keep_volume"), snapshot=False))

    assert lab.content(space, "data-replaced") == newer.content
    undo = call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="undone")
    assert "has been given to a PVC since" in refusal(undo)
    assert lab.content(space, "data") == old.content


def test_a_pv_that_a_webhook_would_put_on_delete_is_not_created(lab, space, aws):
    disk = left_behind(aws, space, "data")
    lab.volume(f"{space}-probe")
    patch = [{"op": "add", "path": "/spec/persistentVolumeReclaimPolicy", "value": "Delete"}]
    with volume_webhook(lab, "Mutating", ["CREATE", "UPDATE"], lambda _request: patch, f"{space}-probe", {}):
        assert "turns its policy into Delete" in refusal(adopt(lab, namespaces=space))
    assert (lab.api.get("pv", disk.name), lab.api.list("pvc", space)) == (None, [])


def test_a_younger_disk_does_not_replace_the_one_in_use_unless_it_is_named(lab, space, aws):
    claim = lab.dynamic_claim(space, "data", lab.storage_class("ebs"))
    left_behind(aws, space, "data", content="")
    assert "an older disk" in refusal(adopt(lab, namespaces=space, allow_replace=True, allow_downtime=True))
    assert lab.content(space, "data") == claim.content


@EVERY_CLOUD
def test_diagnose_lists_this_clusters_disks_that_no_pv_names(lab, space, name):
    cloud = lab.clouds[name]
    cloud.cluster_name = "here"
    lab.dynamic_claim(space, "live", lab.storage_class(KINDS[name]))
    forgotten = left_behind(cloud, space, "forgotten", cluster="here", size_gib=50)
    left_behind(cloud, space, "theirs", cluster="there")
    cloud.create_disk()
    cloud.age_disk(forgotten, 3 * 86400)

    result = succeeded(call("k8s_recovery_info", lab.kubeconfig, namespaces=space))

    [finding] = [each for each in result["findings"] if each["code"] == "disk_without_pv"]
    assert (finding["severity"], finding["name"].lower()) == ("advice", forgotten.id.lower())
    assert "50 GiB" in finding["detail"]
    assert "3 days ago" in finding["detail"]
    succeeded(adopt(lab, disks=finding["next"].partition("lifeboat_disks=")[2].split()[0]))
    again = call("k8s_recovery_info", lab.kubeconfig, namespaces=space)
    assert "disk_without_pv" not in [each["code"] for each in again["findings"]]


def test_recover_points_to_adopt_or_restore_for_a_pvc_that_only_the_cloud_knows(lab, space, aws):
    disk = left_behind(aws, space, "on-disk")
    staged = cloud_claim(lab, aws, space, "in-snapshot", pod=False, policy="Retain")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, claims=staged.claim.ref, retain=False))
    release(lab, staged.claim)
    lab.api.delete("pv", staged.claim.volume)
    lab.api.wait_gone("pv", staged.claim.volume)
    aws.delete_disk(staged.disk)

    whole = refusal(rebind(lab, namespaces=space))
    assert f"lifeboat.k8s.adopt -e lifeboat_claims={space}/on-disk`" in whole
    assert f"lifeboat.k8s.restore -e lifeboat_claims={space}/in-snapshot`" in whole
    one = refusal(rebind(lab, claims=f"{space}/on-disk"))
    assert ("lifeboat.k8s.adopt" in one, "restore" in one) == (True, False)
    assert "adopt" not in refusal(rebind(lab, claims=f"{space}/never"))
    aws.inject("list_disks", "deny", times=None)
    assert "could not be asked" in refusal(rebind(lab, claims=f"{space}/never"))

    aws.clear_faults()
    succeeded(adopt(lab, claims=f"{space}/on-disk"))
    assert lab.content(space, "on-disk") == disk.content


def test_a_pv_of_another_region_does_not_choose_where_to_look(lab, space, aws):
    lab.volume(f"a-{space}", "ebs-in-tree", zone="eu-west-1a", cloud=False)
    lab.nodes.in_zone(aws.zones[0])
    disk = left_behind(aws, space, "data")

    succeeded(adopt(lab, namespaces=space, aws={"region": aws.region}))

    assert lab.content(space, "data") == disk.content
