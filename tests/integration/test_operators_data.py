"""An operator's resource comes back on its own data, with its identity. The stand-ins do real harm otherwise."""

import threading

import pytest
from managed import CONSENT

from in_process import call, done
from lab import wait_until
from lab.adversaries import delete_namespace
from lab.examples import write
from lab.managers import OPERATORS, cloudnative_pg, crunchy, kubevirt, strimzi
from lab.managers._stand_in import kind_of, wait_collected
from lab.managers.ledger import LEDGER, Ledger
from repairs import JOURNAL, assert_pod_sees, open_records, rebind, refusal, sends, succeeded

MAKERS = {name: OPERATORS[name] for name in ("cloudnative-pg", "crunchy", "kubevirt", "rabbitmq", "strimzi", "zalando")}
MAKERS["made-up"] = Ledger
ALONE = ("kubevirt", "made-up")


@pytest.fixture(scope="module", autouse=True)
def crds(lab, module_space):
    for maker in MAKERS.values():
        maker(lab, module_space)
    wait_collected(lab, module_space, LEDGER)


class Installed:
    """A resource from a manifest file, running on data of its own."""

    def __init__(self, lab, space, stack, folder, name, change=lambda manifests: None, replicas=2):
        self.lab, self.space, self.replicas = lab, space, 1 if name in ALONE else replicas
        self.operator = stack.enter_context(MAKERS[name](lab, space, outlives_namespace=True))
        self.manifests = self.operator.manifests("db", self.replicas, lab.storage_class())
        change(self.manifests)
        self.path = write(folder / "db.yaml", *self.manifests)
        self.options = {"manifests": [str(self.path)], "timeout": 40, "grace_seconds": 3}
        for each in self.manifests:
            lab.api.apply(each, manager="kubectl")
        self.claims = self.operator.fill("db", self.replicas)
        self.before = self.state()

    def state(self):
        secrets = {each["metadata"]["name"]: each["data"] for each in self.lab.api.list("secret", self.space)}
        claims = {}
        for claim in self.lab.api.list("pvc", self.space):
            metadata = claim["metadata"]
            owners = [(each["kind"], each["name"]) for each in metadata.get("ownerReferences", ())]
            claims[metadata["name"]] = metadata.get("labels"), owners
        status = self.resource().get("status", {})
        return secrets, claims, [status.get(key) for key in ("clusterId", "PostgresClusterStatus")]

    def run(self, module, kubeconfig=None, **options):
        return call(f"k8s_{module}", kubeconfig or self.lab.kubeconfig, **self.options | options)

    def tear_down(self, **options):
        result = succeeded(self.run("teardown", **options))
        wait_until(lambda: not self.lab.pods(self.space), "the pods to go")
        for claim in self.claims if self.before[1][self.claims[0].name][1] else ():
            self.lab.api.wait_gone("pvc", claim.name, self.space)
        return result

    def lose_namespace(self):
        succeeded(protect(self.lab, self.space))
        delete_namespace(self.lab, self.space)
        self.lab.api.wait_gone("namespace", self.space)

    def recover(self, **options):
        return rebind(self.lab, namespaces=self.space, recreate_namespace=True, cloud=False, timeout=40, **options)

    def resource(self, position=0):
        return self.operator.live(self.manifests[position])

    def assert_as_before(self):
        assert self.operator.harm == []
        assert_pod_sees(self.lab, self.space, "db", [claim.content for claim in self.claims])
        assert self.state() == self.before
        for each in (*self.lab.api.list("pvc", self.space), *map(self.operator.live, self.manifests)):
            assert not {"lifeboat.k8s/interim", "lifeboat.k8s/awaits-operator"} & set(annotations(each))
        assert open_records(self.lab) == []


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def protect(lab, space, **options):
    return call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True, **options)


@pytest.fixture
def install(lab, space, stack, tmp_path):
    return lambda *arguments, **options: Installed(lab, space, stack, tmp_path, *arguments, **options)


def cases(quick):
    return [pytest.param(each, marks=[pytest.mark.full] * (each not in quick)) for each in MAKERS]


@pytest.mark.parametrize("name", MAKERS)
def test_a_resource_keeps_its_data_through_teardown_and_rebuild(lab, install, name):
    db = install(name)
    db.tear_down()
    mark = lab.mark()
    plan = succeeded(db.run("rebuild", check=True))["plan_id"]
    assert lab.writes(mark) == []

    succeeded(db.run("rebuild", expect_plan=plan))

    db.assert_as_before()
    assert not succeeded(db.run("rebuild"))["changed"]


@pytest.mark.parametrize("name", cases(quick=["made-up"]))
def test_and_with_its_namespace(space, install, name):
    db = install(name)
    db.tear_down(namespaces=[space])

    succeeded(db.run("rebuild", namespaces=[space]))

    db.assert_as_before()


@pytest.mark.parametrize("name", cases(quick=["cloudnative-pg", "made-up", "strimzi", "zalando"]))
def test_and_through_the_deletion_and_recovery_of_its_namespace(install, name):
    db = install(name)
    db.lose_namespace()

    succeeded(db.recover())

    db.assert_as_before()
    assert not succeeded(db.recover())["changed"]


def test_the_owner_waits_for_an_operator_that_is_late(lab, install):
    """CloudNativePG initialises a PVC that has an owner at its first look."""
    db = install("cloudnative-pg")
    db.lose_namespace()
    act, db.operator.act = db.operator.act, lambda: None

    late = rebind(lab, namespaces=db.space, recreate_namespace=True, timeout=5)

    assert "has not taken" in refusal(late)
    db.operator.act = act
    succeeded(db.recover())
    db.assert_as_before()


def test_a_resource_that_was_deleted_by_hand_comes_back_on_the_disks_of_its_checkpoint(lab, space, install):
    db = install("made-up")
    succeeded(protect(lab, space))
    lab.api.delete(LEDGER.name, "db", space)
    lab.api.wait_gone("pvc", db.claims[0].name, space)

    succeeded(db.run("rebuild"))

    db.assert_as_before()


@pytest.mark.parametrize("name", ["made-up", "strimzi"])
def test_a_resource_comes_back_from_its_golden_snapshots(lab, space, install, name):
    lab.snapshotter.add_class()
    db = install(name, replicas=1)
    succeeded(protect(lab, space, snapshot_name="golden"))
    db.tear_down(keep_data=False)

    succeeded(db.run("rebuild", snapshot_name="golden"))

    db.assert_as_before()


def test_a_resource_that_does_not_take_its_pvc_fails_every_run(lab, install):
    db = install("made-up")
    db.tear_down()
    db.manifests[0]["spec"]["disks"] = ["other"]
    write(db.path, *db.manifests)

    first, second = (refusal(db.run("rebuild", timeout=4)) for _ in range(2))

    [claim] = db.claims
    assert all(f"has not taken PersistentVolumeClaim {claim.ref}" in each for each in (first, second))
    assert lab.content(claim.namespace, claim.name) == claim.content
    assert "lifeboat_force lets that be" in str(succeeded(db.run("rebuild", force=True))["notes"])


def test_nor_one_that_has_stayed_through_the_teardown(lab, space, install):
    db = install("made-up")
    lab.api.patch("pvc", db.claims[0].name, {"metadata": {"ownerReferences": None}}, space)
    succeeded(db.run("teardown"))
    db.manifests[0]["spec"]["disks"] = ["other"]
    write(db.path, *db.manifests)

    assert "has not taken" in refusal(db.run("rebuild", timeout=4))


def test_a_machine_that_is_off_comes_back_with_no_wait_for_a_pod(lab, space, install):
    db = install("kubevirt")
    db.manifests[0]["spec"]["runStrategy"] = "Halted"
    lab.api.apply(db.manifests[0], manager="kubectl")
    write(db.path, *db.manifests)
    wait_until(lambda: not lab.pods(space), "the machine to stop")
    db.tear_down()

    succeeded(db.run("rebuild"))

    lab.api.wait_for(kubevirt.DATA_VOLUME.name, "db-root", space, "Succeeded")
    assert (lab.content(space, "db-root"), db.operator.harm) == (db.claims[0].content, [])


def test_a_kafka_gets_its_id_and_node_ids_back_although_the_journal_was_pruned(lab, space, stack, tmp_path):
    def with_a_gap(manifests):
        manifests[0]["metadata"]["annotations"] = {"strimzi.io/pause-reconciliation": "false"}
        pool = lab.api.create(manifests[1])
        lab.api.patch(kind_of(pool), "pool", {"status": {"nodeIds": [3, 7]}}, space, "status")

    db = Installed(lab, space, stack, tmp_path, "strimzi", with_a_gap)
    identity = db.resource()["status"]["clusterId"]
    db.tear_down()
    for record in lab.api.list("configmap", JOURNAL, labelSelector="lifeboat.k8s/operation"):
        lab.api.delete("configmap", record["metadata"]["name"], JOURNAL)

    succeeded(db.run("rebuild"))

    db.assert_as_before()
    assert (db.resource()["status"]["clusterId"], db.resource(1)["status"]["nodeIds"]) == (identity, [3, 7])
    assert annotations(db.resource())["strimzi.io/pause-reconciliation"] == "false"


def test_a_kafka_whose_pvcs_stayed_gets_its_id_back_by_a_second_run(lab, install):
    db = install("strimzi", lambda manifests: manifests[1]["spec"]["storage"].update(deleteClaim=False))
    db.tear_down()
    with lab.proxy() as proxy:
        proxy.answer(sends("PATCH", "/kafkas/db/status"), 422, times=99)
        refusal(db.run("rebuild", proxy.kubeconfig))
    assert annotations(db.resource())["strimzi.io/pause-reconciliation"] == "true"

    succeeded(db.run("rebuild"))

    db.assert_as_before()


@pytest.mark.parametrize("way", ["rebuild", "recover"])
def test_a_cluster_does_not_restore_its_data_source_a_second_time(install, way):
    db = install("crunchy", lambda manifests: manifests[0]["spec"].update(dataSource={"pgbackrest": {}}))
    db.tear_down() if way == "rebuild" else db.lose_namespace()

    succeeded(db.run("rebuild") if way == "rebuild" else db.recover())

    db.assert_as_before()
    assert crunchy.FROM_BACKUP not in [claim.content for claim in db.claims]


def inside(db, name):
    if name == "cloudnative-pg":
        return db.operator.manifest(cloudnative_pg.DATABASE, "orders", {"databaseReclaimPolicy": "delete"})
    return db.operator.topic("orders") if name == "strimzi" else db.operator.queue("orders")


def applied_inside(lab, db, name, tmp_path):
    manifest = inside(db, name)
    lab.api.apply(manifest, manager="kubectl")
    wait_until(lambda: db.operator.live(manifest)["metadata"].get("finalizers"), "its finalizer")
    return manifest, {"manifests": [str(write(tmp_path / "orders.yaml", manifest))]}


@pytest.mark.parametrize("name", ["cloudnative-pg", "rabbitmq", "strimzi"])
def test_a_teardown_erases_nothing_inside_a_disk_unless_it_is_told_to(lab, install, tmp_path, name):
    db = install(name, replicas=1)
    manifest, only = applied_inside(lab, db, name, tmp_path)

    assert done(succeeded(db.run("teardown", **only)), "spare_data") == ["orders"]

    succeeded(db.run("rebuild", **only))
    db.assert_as_before()
    assert db.operator.live(manifest)["spec"] == manifest["spec"]
    applied_inside(lab, db, name, tmp_path)
    succeeded(db.run("teardown", keep_data=False, **only))
    assert len(db.operator.harm) == 1


def test_a_topic_whose_deletion_failed_is_managed_again_after_a_rebuild(lab, install, tmp_path):
    db = install("strimzi", replicas=1)
    manifest, only = applied_inside(lab, db, "strimzi", tmp_path)
    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", f"/{strimzi.TOPIC.plural}/orders"), 422, times=99)
        refusal(db.run("teardown", proxy.kubeconfig, **only))
    assert annotations(db.operator.live(manifest))["strimzi.io/managed"] == "false"

    succeeded(db.run("rebuild", **only))

    assert not {"strimzi.io/managed", "lifeboat.k8s/interim"} & set(annotations(db.operator.live(manifest)))


def test_a_user_describes_what_their_operator_needs(lab, space, install):
    way = {"pause": {"spec": {"paused": True}}, "identity": ["status.book.id"], "pvc_annotations": {"for": "{name}"}}
    operators = {"Ledger.books.lab.example": way | {"before_deletion": {"spec": {"shred": False}}}}
    db = install("made-up")
    lab.api.patch(LEDGER.name, "db", {"status": {"book": {"id": 7}}}, space, "status")
    assert done(db.tear_down(operators=operators), "spare_data") == ["db"]

    succeeded(db.run("rebuild", operators=operators))

    db.assert_as_before()
    assert (db.resource()["status"]["book"], db.resource()["spec"].get("paused")) == ({"id": 7}, None)
    assert annotations(lab.api.get("pvc", db.claims[0].name, space))["for"] == "db"


def lose_claim_with_no_copy(lab, db):
    [claim] = db.claims
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.api.delete("pvc", claim.name, db.space)
    lab.api.delete("pod", claim.name, db.space)
    return claim


def test_a_pvc_with_no_copy_gets_the_marks_of_its_running_cluster(lab, install):
    db = install("cloudnative-pg", replicas=1)
    act, db.operator.act = db.operator.act, lambda: None
    claim = lose_claim_with_no_copy(lab, db)
    lab.api.wait_for("pv", claim.volume, until="Released")
    db.operator.act = act

    result = succeeded(rebind(lab, volumes=claim.volume, cloud=False))

    assert "No copy of" in str(result["notes"])
    assert_pod_sees(lab, db.space, "db", [claim.content])


def test_a_cluster_is_not_applied_over_a_disk_that_it_would_not_know(lab, space, install):
    db = install("cloudnative-pg", replicas=1)
    [claim] = db.claims
    lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    lab.api.delete(cloudnative_pg.CLUSTER.name, "db", space)
    lab.api.wait_for("pv", claim.volume, until="Released")
    assert "Only its PV is left" in refusal(db.run("rebuild"))
    succeeded(rebind(lab, volumes=claim.volume, cloud=False))

    said = refusal(db.run("rebuild"))

    for command in said.split("`")[1].split(" && "):
        lab.kubectl(*command.split()[1:])
    succeeded(db.run("rebuild"))
    assert_pod_sees(lab, space, "db", [claim.content])


def test_only_all_instances_of_a_cluster_are_restored(lab, space, install):
    lab.snapshotter.add_class()
    db = install("cloudnative-pg")
    succeeded(protect(lab, space))
    for claim in db.claims:
        lab.disks.write(claim.pv, "later")

    one = rebind(lab, claims=db.claims[0].ref, from_snapshot=True, **CONSENT)

    assert "also has db-2" in refusal(one)
    assert "promotes that" in str(rebind(lab, namespaces=space, from_snapshot=True, check=True, **CONSENT)["actions"])
    succeeded(rebind(lab, namespaces=space, from_snapshot=True, **CONSENT))
    assert_pod_sees(lab, space, "db", [claim.content for claim in db.claims])


@pytest.mark.full
def test_strimzi_gets_time_to_end_a_long_reconciliation(lab, space, install):
    db = install("strimzi", replicas=1)
    db.operator.lag = 25
    lab.api.delete("pvc", db.claims[0].name, space)
    result = []
    repair = threading.Thread(target=lambda: result.append(rebind(lab, namespaces=space, timeout=20, **CONSENT)))

    repair.start()
    lab.api.wait_for(strimzi.KAFKA.name, "db", space, lambda each: "ReconciliationPaused" in str(each["status"]))
    db.operator.lag = 0
    repair.join()

    succeeded(result[0])


def test_brokers_stop_although_they_lose_their_quorum(lab, space, install):
    db = install("rabbitmq", replicas=3)
    lab.api.delete("pvc", db.claims[0].name, space)

    result = succeeded(rebind(lab, namespaces=space, timeout=30, **CONSENT))

    assert "lose their quorum" in str(result["notes"])
    assert_pod_sees(lab, space, "db", [claim.content for claim in db.claims])
