"""reset and its rollback. A disk that has gone back must never meet a pod with the demo's password, nor the reverse."""

from crash.scenarios.catalogue import scenario
from crash.scenarios.clouds import snapshot
from crash.scenarios.rollback import rollback
from crash.scenarios.volume_snapshots import staged
from crash.scene import Command
from crash.state import require_data
from lab.applications import encoded, password_of
from lab.examples import deployment, manifest
from lab.storage import claim_spec


def is_stopped_or_of_one_time(scene):
    if scene.api.get("statefulset", "db", scene.name)["spec"]["replicas"]:
        is_golden = scene.lab.content(scene.name, "data").startswith("data of")
        assert is_golden == (password_of(scene.lab, scene.name) == "golden")


def has_only_its_own_disk(scene):
    stored = [path.read_text() for path in scene.lab.disks.files.folder.glob("*/data")]
    assert [text for text in stored if scene.name in text] == [*scene.contents.values()], "A disk is left."
    headers = scene.api.list("configmap", scene.journal, labelSelector="lifeboat.k8s/checkpoint-part=header")
    assert len(headers) == 1, "A checkpoint of the demo is left."


def after_a_demo(scene, claim, **options):
    """The demo has written, changed the password, added a PVC and deleted the settings."""
    api, name = scene.api, scene.name
    scene.running = [claim.content]
    api.create(manifest("Secret", "db", name, data={"password": encoded("golden")}))
    api.create(manifest("ConfigMap", "settings", name, data={"colour": "gold"}))
    workload = deployment(name, "db", [claim.name]) | {"kind": "StatefulSet"}
    workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    api.create(workload)
    api.wait_for("statefulset", "db", name, lambda each: each["status"].get("readyReplicas"))
    scene.adopt(scene.lab.pods(name)[0]["metadata"]["labels"]["controller-revision-hash"], "REVISION")
    scene.succeed(snapshot(scene, snapshot_name="golden", **options))
    scene.lab.disks.write(claim.pv, f"demo in {name}")
    api.patch("secret", "db", {"data": {"password": encoded("demo")}}, name)
    api.delete("configmap", "settings", name)


@scenario("reset", reads_every_type=True, check=has_only_its_own_disk, check_after_fault=is_stopped_or_of_one_time)
def reset_and_keep_nothing(scene):
    claim, options = staged(scene)
    scene.adopt(claim.pv["spec"]["csi"]["volumeHandle"], "GOLDEN-DISK")  # The snapshot names it when it has gone.
    after_a_demo(scene, claim, **options)
    scene.api.create(manifest("PersistentVolumeClaim", "extra", scene.name, spec=claim_spec(scene.name, 1)))
    scene.lab.fill(scene.name, "extra")
    return Command("k8s_reset", {"namespaces": scene.name, "keep_data": False, **options})


def keeps_the_demos_disk(scene):
    assert f"demo in {scene.name}" in [disk.content for disk in scene.disks()]


@scenario("rollback", ["gcp"], reads_every_type=True, check_after_fault=is_stopped_or_of_one_time)
def undo_reset(scene):
    after_a_demo(scene, scene.claim("data", used=False))
    operation = scene.succeed(Command("k8s_reset", {"namespaces": scene.name}))["operation"]
    require_data(scene)
    keeps_the_demos_disk(scene)
    scene.contents = {f"{scene.name}/data": f"demo in {scene.name}"}
    scene.running = [f"demo in {scene.name}"]
    return rollback(scene, operation)
