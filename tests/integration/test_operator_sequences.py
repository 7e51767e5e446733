"""After several ordinary steps, an operator's resource runs on its own data and Secrets, or the run is refused."""

import pytest

from in_process import call
from lab.examples import write
from lab.managers import OPERATORS
from lab.managers._stand_in import kind_of, manifest_of, wait_collected
from lab.managers.ledger import LEDGER, Ledger
from repairs import assert_pod_sees, rebind, refusal, succeeded

MAKERS = {name: OPERATORS[name] for name in ("crunchy", "strimzi", "zalando")} | {"made-up": Ledger}


@pytest.fixture(scope="module", autouse=True)
def crds(lab, module_space):
    for maker in MAKERS.values():
        maker(lab, module_space)
    wait_collected(lab, module_space, LEDGER)


class Database:
    """A resource with one instance, from a manifest file, running on data of its own."""

    def __init__(self, operator, folder, name="db", **spec):
        self.operator, self.lab, self.space, self.name = operator, operator.lab, operator.namespace, name
        self.manifests = operator.manifests(name, 1, self.lab.storage_class())
        self.manifests[0]["spec"].update(spec)
        self.path = write(folder / f"{name}.yaml", *self.manifests)
        others = self._names("pvc")
        for each in self.manifests:
            self.lab.api.apply(each, manager="kubectl")
        self.lab.wait_running(self.space, name, 1)
        [claim] = self._names("pvc") - others
        self.claim = self.lab.fill(self.space, claim, operator.data_for(claim))
        self.secrets = self._secrets()

    def _names(self, kind):
        return {each["metadata"]["name"] for each in self.lab.api.list(kind, self.space)}

    def _secrets(self):
        return {each["metadata"]["name"]: each["data"] for each in self.lab.api.list("secret", self.space)}

    def run(self, module, **options):
        options = {"manifests": [str(self.path)], "timeout": 30, "grace_seconds": 3} | options
        return call(f"k8s_{module}", self.lab.kubeconfig, **options)

    def protect(self, **options):
        succeeded(call("cloud_disk_snapshot", self.lab.kubeconfig, namespaces=self.space, retain=True, **options))

    def retain(self):
        self.lab.api.patch("pv", self.claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})

    def delete_by_hand(self):
        for each in self.manifests:
            self.lab.api.delete(kind_of(each), each["metadata"]["name"], self.space)
        self.lab.api.wait_for("pv", self.claim.volume, until="Released")

    def recover_claim(self):
        succeeded(rebind(self.lab, volumes=self.claim.volume, cloud=False))

    def assert_as_before(self):
        assert_pod_sees(self.lab, self.space, self.name, [self.claim.content])
        assert (self._secrets(), self.operator.harm) == (self.secrets, [])


@pytest.fixture
def install(lab, space, stack, tmp_path):
    return lambda maker, **spec: Database(stack.enter_context(MAKERS[maker](lab, space)), tmp_path, **spec)


def test_golden_disks_get_the_identity_of_their_time_and_not_that_of_the_disks_they_replace(lab, install):
    lab.snapshotter.add_class()
    db = install("strimzi")
    db.protect(snapshot_name="golden")
    succeeded(db.run("teardown", keep_data=False))
    succeeded(db.run("rebuild"))
    succeeded(db.run("teardown"))

    succeeded(db.run("rebuild", snapshot_name="golden"))

    db.assert_as_before()


def test_a_resource_that_was_rebuilt_and_then_deleted_by_hand_gets_its_secret_back(install):
    db = install("made-up")
    db.protect()
    succeeded(db.run("teardown"))
    succeeded(db.run("rebuild"))
    db.delete_by_hand()

    succeeded(db.run("rebuild"))

    db.assert_as_before()


def test_so_does_one_whose_operator_sets_no_owner(install):
    db = install("zalando")
    db.protect()
    db.delete_by_hand()

    succeeded(db.run("rebuild"))

    db.assert_as_before()


def test_and_one_beside_which_the_rest_of_the_manifests_still_runs(lab, space, install):
    db = install("made-up")
    web = manifest_of(lab.deployment(space, "web"))
    write(db.path, *db.manifests, web)
    lab.wait_running(space, "web", 1)
    db.protect()
    db.delete_by_hand()

    succeeded(db.run("rebuild"))

    db.assert_as_before()


def test_and_one_whose_pvc_is_there_already_and_has_been_protected_since(install):
    db = install("zalando")
    db.protect()
    db.delete_by_hand()
    db.recover_claim()
    db.protect()

    succeeded(db.run("rebuild"))

    db.assert_as_before()


def test_a_resource_does_not_start_empty_beside_a_released_pv_that_is_named_after_it(install):
    db = install("zalando")
    db.retain()
    db.delete_by_hand()

    assert "Only its PV is left" in refusal(db.run("rebuild"))

    db.recover_claim()
    succeeded(db.run("rebuild"))
    assert_pod_sees(db.lab, db.space, "db", [db.claim.content])


def test_a_data_source_is_not_restored_over_a_disk_of_which_no_status_was_saved(lab, install):
    db = install("crunchy", dataSource={"pgbackrest": {}})
    db.retain()
    db.delete_by_hand()
    db.recover_claim()
    for command in refusal(db.run("rebuild")).split("`")[1].split(" && "):
        lab.kubectl(*command.split()[1:])

    assert "spec.dataSource" in refusal(db.run("rebuild"))

    del db.manifests[0]["spec"]["dataSource"]
    write(db.path, *db.manifests)
    succeeded(db.run("rebuild"))
    assert_pod_sees(lab, db.space, "db", [db.claim.content])


def test_a_pvc_that_is_recovered_from_its_released_pv_has_the_labels_that_were_protected(install):
    db = install("made-up")
    db.protect()
    db.delete_by_hand()
    db.recover_claim()

    succeeded(db.run("rebuild"))

    db.assert_as_before()
