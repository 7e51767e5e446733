"""A chart with hooks, a webhook, a node port and generated passwords comes back as it was. Helm is real."""

import base64
import gzip
import json

import pytest

from in_process import call
from lab import wait_until
from lab.adversaries import delete_namespace
from lab.api import ApiError
from lab.environment import ROOT
from lab.errors import LabError
from lab.examples import manifest
from lab.helm import helm
from lab.managers import Flux
from lab.served_webhook import ServedWebhook
from repairs import assert_pod_sees, rebind, refusal, succeeded

CHART = ROOT / "lab/chart"
CRD = "shelves.shop.lab.example"
# These four are the list in docs/objects.md, under "What differs afterwards".
SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
NOTES = ("lifeboat.k8s/", "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "deployment.")
MADE_BY_CONTROLLERS = ("Pod", "ReplicaSet", "Endpoints", "EndpointSlice", "Event")
ENDED = ("Job", "seed")


class Shop:
    def __init__(self, lab, space, stack, major=4):
        self.lab, self.space, self.major = lab, space, major
        self.webhook = stack.enter_context(ServedWebhook(lab, space))
        stack.callback(lab.api.delete, "validatingwebhookconfiguration", space)
        values = f"storageClass={lab.storage_class()},webhookPort={self.webhook.port}"
        self.helm("install", "shop", CHART, "--set", values)
        # What the Job of ingress-nginx's hook does.
        lab.api.create(manifest("Secret", "admission", space, stringData={"ca": self.webhook.ca_bundle}))
        patch = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": self.webhook.ca_bundle}]
        lab.api.patch("validatingwebhookconfiguration", space, patch)
        self.claim = lab.fill(space, "data")
        lab.wait_running(space, "db", 1)
        wait_until(self.admits, "the webhook to answer")

    def helm(self, *arguments):
        return helm(self.lab, self.major, self.space, *arguments)

    def run(self, module, **options):
        options = {"helm_releases": [f"{self.space}/shop"], "timeout": 40} | options
        return call(f"k8s_{module}", self.lab.kubeconfig, **options)

    def lose_and_recover_namespace(self):
        succeeded(call("cloud_disk_snapshot", self.lab.kubeconfig, namespaces=self.space, retain=True))
        delete_namespace(self.lab, self.space)
        self.lab.api.wait_gone("namespace", self.space)
        return rebind(self.lab, namespaces=self.space, recreate_namespace=True, cloud=False, timeout=40)

    def ingress(self, name):
        spec = {"defaultBackend": {"service": {"name": "db", "port": {"number": 5432}}}}
        return manifest("Ingress", name, self.space, "networking.k8s.io/v1", spec=spec)

    def admits(self):
        self.webhook.calls.clear()
        try:
            self.lab.api.request(
                "POST", self.lab.api.path("ingress", None, self.space), self.ingress("x"), dryRun="All"
            )
        except ApiError:
            return False
        return "x" in self.webhook.calls

    def objects(self):
        """Every object of the namespace, and the release's others, without the differences that are allowed."""
        types = self.lab.kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name").stdout.split()
        found = json.loads(self.lab.kubectl("-n", self.space, "get", ",".join(types), "-o", "json").stdout)["items"]
        found += [self.lab.api.get(kind, self.space) for kind in ("namespace", "validatingwebhookconfiguration")]
        objects = {}
        for obj in (*found, self.lab.api.get("crd", CRD)):
            metadata = {key: value for key, value in obj["metadata"].items() if key not in SERVERS_OWN}
            notes = metadata.pop("annotations", {})
            metadata["annotations"] = {key: value for key, value in notes.items() if not key.startswith(NOTES)}
            if obj["kind"] not in MADE_BY_CONTROLLERS and (obj["kind"], metadata["name"]) != ENDED:
                objects[obj["kind"], metadata["name"]] = obj | {"metadata": metadata, "status": None}
        return objects

    def assert_as(self, before):
        assert self.objects() == before
        assert self.admits()
        assert_pod_sees(self.lab, self.space, "db", [self.claim.content])


@pytest.fixture
def shop(lab, space, stack):
    return Shop(lab, space, stack)


@pytest.mark.parametrize("major", [4, pytest.param(3, marks=pytest.mark.full)])
def test_every_object_is_as_it_was_after_each_way_down_and_up(lab, space, stack, major):
    shop = Shop(lab, space, stack, major)
    shop.helm("upgrade", "shop", CHART, "--reuse-values")  # It renders the hooks anew, and runs none.
    before = shop.objects()
    assert {("ConfigMap", "settings"), ("Secret", "key"), ("Shelf", "top")} <= before.keys()

    succeeded(shop.run("teardown", namespaces=[space]))
    lab.api.delete("crd", CRD)
    lab.api.wait_gone("crd", CRD)
    succeeded(shop.run("rebuild", namespaces=[space]))

    shop.assert_as(before)
    assert lab.api.get("job", "seed", space) is None
    assert not succeeded(shop.run("rebuild", namespaces=[space]))["changed"]

    succeeded(shop.lose_and_recover_namespace())

    shop.assert_as(before)
    shop.helm("upgrade", "shop", CHART, "--reuse-values")
    assert shop.admits()


def test_an_ingress_waits_for_the_webhook_of_its_own_namespace_and_holds_nothing_up(lab, shop):
    lab.api.create(shop.ingress("shop"))
    before = shop.objects()

    succeeded(shop.lose_and_recover_namespace())

    shop.assert_as(before)


def test_what_is_marked_keep_is_spared_and_named(lab, space, shop):
    before = shop.objects()

    result = succeeded(shop.run("teardown", keep_data=False))

    assert (lab.content(space, "data"), lab.api.get("deployment", "db", space)) == (shop.claim.content, None)
    assert f"resource-policy: keep: PersistentVolumeClaim {space}/data" in str(result["notes"])
    succeeded(shop.run("rebuild"))
    shop.assert_as(before)
    with_namespace = shop.run("teardown", keep_data=False, namespaces=[space], check=True)
    assert "would be erased with its namespace" in refusal(with_namespace)
    succeeded(shop.run("teardown", keep_data=False, force=True))
    lab.wait_disk_gone(shop.claim.pv)


def test_what_hooks_made_is_back_after_an_erasing_teardown_of_the_namespace(lab, space, shop):
    before = shop.objects()
    succeeded(shop.run("teardown", keep_data=False, namespaces=[space], force=True))

    succeeded(shop.run("rebuild", namespaces=[space]))

    after = shop.objects()
    assert [key for key in before if before[key] != after.get(key)] == [("PersistentVolumeClaim", "data")]


def test_after_a_failed_upgrade_the_deployed_revision_comes_back(lab, space, shop):
    with pytest.raises(LabError, match="70000"):
        shop.helm("upgrade", "shop", CHART, "--reuse-values", "--set", "broken=true")
    before = shop.objects()
    del before["ConfigMap", "added"]

    succeeded(shop.run("teardown"))
    result = succeeded(shop.run("rebuild"))

    assert "revision 1 is used" in str(result["notes"])
    shop.assert_as(before)


def rewrite_record(lab, space, change):
    record = lab.api.get("secret", "sh.helm.release.v1.shop.v1", space)
    release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(record["data"]["release"]))))
    change(release)
    record["data"]["release"] = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(release).encode()))).decode()
    return record


def test_a_pending_revision_is_refused_before_anything_is_deleted(lab, space, shop):
    lab.api.replace(rewrite_record(lab, space, lambda release: release["info"].update(status="pending-upgrade")))
    mark = lab.mark()

    assert "is pending-upgrade, so Helm may be at work" in refusal(shop.run("teardown"))

    assert lab.writes(mark) == []
    succeeded(shop.run("teardown", force=True, check=True))


def test_a_release_whose_records_are_in_another_namespace_stays_in_its_own(lab, space, shop):
    """Flux keeps them beside the HelmRelease when that has a targetNamespace."""
    record, home = rewrite_record(lab, space, lambda release: None), lab.namespace()
    metadata = {"name": record["metadata"]["name"], "labels": record["metadata"]["labels"], "namespace": home}
    lab.api.create(record | {"metadata": metadata})
    lab.api.delete("secret", metadata["name"], space)
    namesake, before = lab.deployment(home, "db"), shop.objects()

    succeeded(shop.run("teardown", helm_releases=[f"{home}/shop"]))

    assert lab.api.get("deployment", "db", space) is None
    succeeded(shop.run("rebuild", helm_releases=[f"{home}/shop"]))
    shop.assert_as(before)
    assert lab.api.get("deployment", "db", home)["metadata"]["uid"] == namesake["metadata"]["uid"]


def test_flux_is_an_obstacle_if_the_records_go_although_it_corrects_no_drift(lab, space, stack, shop):
    flux = stack.enter_context(Flux(lab, space))
    flux.helm_release("shop", [lab.api.get("deployment", "db", space)], drift="disabled", releaseName="shop")

    assert "lifeboat_pause_managers=true" in refusal(shop.run("teardown"))

    succeeded(shop.run("teardown", pause_managers=True))
    assert flux.fights == []
