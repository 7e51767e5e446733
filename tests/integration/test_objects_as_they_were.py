"""What the cluster gave an object is asked for again, ended work stays ended, and a teardown proves its rebuild."""

import pytest
from verdicts import assert_for_a_person

from in_process import call
from lab import applications
from lab.adversaries import delete_namespace
from lab.examples import deployment, manifest, write
from lab.incidents._deletions import Crd, install, unique
from lab.storage import merged
from lab.workloads import pod_template
from repairs import rebind, refusal, succeeded


class Way:
    """One of the two ways down and up again."""

    def __init__(self, lab, space, path, is_rebuild):
        self.lab, self.space, self.path, self.is_rebuild = lab, space, path, is_rebuild
        self.options = {"manifests": [str(path)], "namespaces": [space], "timeout": 30, "grace_seconds": 2}

    def apply(self, *manifests):
        write(self.path, *manifests)
        return [self.lab.api.apply(each, manager="kubectl") for each in manifests]

    def down(self):
        if self.is_rebuild:
            return succeeded(call("k8s_teardown", self.lab.kubeconfig, **self.options))
        self.lab.claim(self.space, "witness")
        succeeded(call("cloud_disk_snapshot", self.lab.kubeconfig, namespaces=self.space, retain=True))
        delete_namespace(self.lab, self.space)
        return self.lab.api.wait_gone("namespace", self.space)

    def up(self):
        if self.is_rebuild:
            return succeeded(call("k8s_rebuild", self.lab.kubeconfig, **self.options))
        return succeeded(rebind(self.lab, namespaces=self.space, recreate_namespace=True, cloud=False, timeout=30))


@pytest.fixture(params=["rebuild", "recover"])
def way(lab, space, tmp_path, request):
    return Way(lab, space, tmp_path / "app.yaml", request.param == "rebuild")


def found(result, code):
    return [each for each in result["findings"] if each["code"] == code]


def service(space, name, **spec):
    return manifest("Service", name, space, spec={"type": "NodePort", "ports": [{"port": 80}], **spec})


def allocated(obj):
    return obj["spec"]["clusterIP"], obj["spec"]["ports"][0]["nodePort"]


@pytest.mark.follows("reassigned")
def test_addresses_and_ports_are_asked_for_again_and_a_change_is_reported(lab, space, way):
    kept, taken = way.apply(service(space, "kept"), service(space, "taken"))
    other, port = lab.namespace(), allocated(taken)[1]
    lab.api.create(manifest("ConfigMap", "client", other, data={"url": f"http://node:{port}/"}))
    way.down()
    lab.api.create(service(other, "thief", ports=[{"port": 80, "nodePort": port}]))

    result = way.up()

    assert allocated(lab.api.get("service", "kept", space)) == allocated(kept)
    address, new_port = allocated(lab.api.get("service", "taken", space))
    assert address == allocated(taken)[0]
    [finding] = found(result, "reassigned")
    assert f"was {port}, and is now {new_port}" in finding["detail"]
    assert f"ConfigMap {other}/client" in finding["detail"]
    assert_for_a_person(finding, "Change whatever names the old one")
    lab.kubectl("apply", "--server-side", "-f", way.path)
    assert allocated(lab.api.get("service", "kept", space)) == allocated(kept)


def test_a_load_balancer_is_asked_for_its_address_and_then_left_to_its_manifest(lab, space, tmp_path):
    way = Way(lab, space, tmp_path / "app.yaml", is_rebuild=True)
    way.apply(service(space, "shop", type="LoadBalancer"))
    lab.api.patch("service", "shop", {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}, space, "status")
    way.down()

    with lab.proxy() as proxy:
        result = succeeded(call("k8s_rebuild", proxy.kubeconfig, **way.options))
        asked = [each for each in proxy.requests if each.method == "POST" and each.path.endswith("/services")]

    assert b'"192.0.2.7"' in asked[0].body
    assert "loadBalancerIP" not in lab.api.get("service", "shop", space)["spec"]
    assert "was 192.0.2.7, and it has none yet" in found(result, "reassigned")[0]["detail"]


@pytest.mark.follows("not_started")
def test_work_that_has_ended_does_not_start_again(lab, space, way):
    crd = install(lab, Crd(f"{unique('tekton')}.example", "TaskRun"))
    once = pod_template("seed", restart="Never", exit_code=0)
    task = manifest("TaskRun", "seed", space, f"{crd.group}/v1", spec={"script": "seed"})
    job = manifest("Job", "seed", space, "batch/v1", spec={"template": once})
    way.apply(task, job, merged(manifest("Pod", "seed", space), once), deployment(space, "web"))
    lab.api.patch(crd.name, "seed", {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}, space)
    lab.api.wait_for("pod", "seed", space, "Succeeded")
    lab.api.wait_for("job", "seed", space, lambda each: each["status"].get("completionTime"))
    way.down()

    results = [way.up(), way.up()]

    assert (lab.api.get(crd.name, "seed", space), lab.pods(space, "seed")) == (None, [])
    [finding] = (each for each in found(results[0], "not_started") if "TaskRun seed" in each["detail"])
    assert_for_a_person(finding, "create it with your own tool")
    assert not results[1]["changed"]
    lab.wait_running(space, "web", 1)


def test_work_runs_again_on_empty_disks(lab, space, tmp_path):
    way = Way(lab, space, tmp_path / "app.yaml", is_rebuild=True)
    way.apply(
        manifest("Job", "seed", space, "batch/v1", spec={"template": pod_template("seed", (), "Never", exit_code=0)})
    )
    lab.api.wait_for("job", "seed", space, lambda each: each["status"].get("completionTime"))
    succeeded(call("k8s_teardown", lab.kubeconfig, keep_data=False, **way.options))

    way.up()

    assert lab.api.get("job", "seed", space)["status"]["succeeded"] == 1


def test_a_backup_is_not_taken_again_and_the_authors_finalizer_is_back(lab, space, tmp_path):
    way = Way(lab, space, tmp_path / "app.yaml", is_rebuild=False)
    crd = install(lab, Crd(f"{unique('cnpg')}.example", "Backup"))
    settings = manifest("ConfigMap", "settings", space, data={"a": "b"})
    settings["metadata"]["finalizers"] = ["percona.com/delete-pods-in-order"]
    way.apply(manifest("Backup", "monday", space, f"{crd.group}/v1", spec={"cluster": "db"}), settings)
    applications.install(lab, space)
    generated = manifest("Secret", "generated", space, stringData={"key": "an operator's"})
    lab.api.create(merged(generated, {"metadata": {"finalizers": ["operator.example/clean-up"]}}))
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True))
    lab.api.patch("configmap", "settings", {"metadata": {"finalizers": None}}, space)
    lab.api.patch("secret", "generated", {"metadata": {"finalizers": None}}, space)
    delete_namespace(lab, space)
    lab.api.wait_gone("namespace", space)

    result = way.up()

    assert lab.api.get(crd.name, "monday", space) is None
    assert "Backup monday" in str(found(result, "not_started"))
    assert lab.api.get("configmap", "settings", space)["metadata"]["finalizers"] == settings["metadata"]["finalizers"]
    assert "finalizers" not in lab.api.get("secret", "generated", space)["metadata"]


def test_a_token_secret_gets_a_new_token(lab, space, way):
    token = manifest("Secret", "token", space, type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "robot"}
    way.apply(manifest("ServiceAccount", "robot", space))
    lab.api.create(token)
    old = lab.api.wait_for("secret", "token", space, lambda each: each.get("data"))["data"]["token"]
    way.down()

    result = way.up()

    assert lab.api.wait_for("secret", "token", space, lambda each: each.get("data"))["data"]["token"] != old
    assert [each["name"] for each in found(result, "reassigned")] == ["token"]
    assert old not in str(lab.api.list("secret", "lifeboat-system"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}, "duplicate entries"),
        ({"name": "B_"}, "B_"),
    ],
    ids=["repeated", "invalid"],
)
def test_a_teardown_deletes_nothing_if_its_rebuild_would_be_rejected(lab, space, tmp_path, change, words):
    way, web = Way(lab, space, tmp_path / "app.yaml", is_rebuild=True), deployment(space, "web")
    way.apply(web, service(space, "web"))
    web["spec"]["template"]["spec"]["containers"][0] |= change
    write(way.path, web, service(space, "web"))
    mark = lab.mark()

    assert words in refusal(call("k8s_teardown", lab.kubeconfig, **way.options))

    assert lab.writes(mark) == []
    succeeded(call("k8s_teardown", lab.kubeconfig, force=True, **way.options))


def test_a_field_that_cannot_change_is_no_obstacle_to_a_teardown(lab, space, tmp_path):
    way, web = Way(lab, space, tmp_path / "app.yaml", is_rebuild=True), deployment(space, "web")
    [port] = way.apply(web, service(space, "web"))[1]["spec"]["ports"]
    web["spec"]["selector"]["matchLabels"] = web["spec"]["template"]["metadata"]["labels"] = {"app": "shop"}
    write(way.path, web, service(space, "web", ports=[port]))

    way.down()

    way.up()
    lab.wait_running(space, "shop", 1)
