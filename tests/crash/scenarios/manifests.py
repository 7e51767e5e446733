"""Tearing down and rebuilding."""

from crash.scenarios.catalogue import scenario
from crash.scenarios.clouds import snapshot
from crash.scene import Command
from lab.applications import password_of
from lab.examples import manifest, statefulset, write


def installed(scene, *more, **spec):
    """A database of one replica with a volume that its class would delete. Returns the modules' options."""
    claim = scene.claim("data-db-0")
    path = write(scene.lab.folder / f"{scene.name}.yaml", statefulset(scene.name, "", 1, **spec), *more)
    options = {"manifests": [str(path)]}
    scene.succeed(Command("k8s_rebuild", options))
    scene.lab.wait_running(scene.name, "db", 1)
    return claim, options


def _with_namespace(scene):
    return installed(scene, manifest("Namespace", scene.name), manifest("ConfigMap", "settings", scene.name))


@scenario("teardown")
def teardown(scene):
    _, options = _with_namespace(scene)
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options)


@scenario("teardown")
def teardown_keeping_the_claim(scene):
    _, options = installed(scene, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options)


def _leaves_no_checkpoint(scene):
    for kind in ("configmap", "secret"):
        assert scene.api.list(kind, scene.journal, labelSelector=f"lifeboat.k8s/checkpoint-of={scene.name}") == []


@scenario("teardown", check=_leaves_no_checkpoint)
def teardown_erasing(scene):
    _, options = installed(scene, manifest("Secret", "db", scene.name, stringData={"password": "golden"}))
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options | {"keep_data": False})


@scenario("rebuild")
def rebuild(scene):
    _, options = _with_namespace(scene)
    scene.succeed(Command("k8s_teardown", options))
    return Command("k8s_rebuild", options)


def _has_the_golden_password(scene):
    assert password_of(scene.lab, scene.name) == "golden"


@scenario("rebuild", ["gcp"], check=_has_the_golden_password)
def rebuild_from_snapshots(scene):
    claim, options = installed(scene, manifest("Secret", "db", scene.name, stringData={"password": "rendered"}))
    scene.api.patch("secret", "db", {"stringData": {"password": "golden"}}, scene.name)
    scene.succeed(snapshot(scene, snapshot_name="golden"))
    scene.api.patch("secret", "db", {"stringData": {"password": "changed"}}, scene.name)
    scene.lab.disks.write(claim.pv, f"scribbles in {scene.name}")
    scene.succeed(Command("k8s_teardown", options))
    return Command("k8s_rebuild", options | {"snapshot_name": "golden"})


def keeps_the_earlier_disk(scene):
    volumes = [each for each in scene.api.list("pv") if each["spec"].get("claimRef", {}).get("namespace") == scene.name]
    earlier = [each for each in volumes if scene.lab.disks.read(each) == f"scribbles in {scene.name}"]
    assert [each["spec"]["claimRef"]["name"] for each in earlier] == ["data-db-0-replaced"]


@scenario("rebuild", check=keeps_the_earlier_disk)
def rebuild_from_a_volume_snapshot(scene):
    classes = {"cloud": False, "snapshot_class": scene.lab.snapshotter.add_class(name=scene.name)}
    storage_class = scene.lab.storage_class(extra={"metadata": {"name": scene.name}})
    claim = scene.claim("data-db-0", storage_class=storage_class)
    path = write(scene.lab.folder / f"{scene.name}.yaml", statefulset(scene.name, storage_class, 1))
    options = {"manifests": [str(path)]}
    scene.succeed(Command("k8s_rebuild", options))
    scene.succeed(snapshot(scene, snapshot_name="golden", **classes))
    scene.lab.disks.write(claim.pv, f"scribbles in {scene.name}")
    scene.succeed(Command("k8s_teardown", options))
    return Command("k8s_rebuild", options | classes | {"snapshot_name": "golden"})
