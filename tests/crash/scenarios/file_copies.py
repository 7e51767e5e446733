"""Copies of files: a pod's two folders and its Secret are copied, go back, and go forward again."""

from file_copies import content_of, records, stored

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.rollback import killed, rollback
from crash.scene import Command
from crash.state import require_data
from crash.tap import KILL_BEFORE
from lab.applications import encoded, password_of
from lab.examples import deployment, manifest, write
from lab.storage import claim_spec

_NAMES = ("data", "wal")
_GOLDEN = {"snapshot_name": "golden", "allow_downtime": True}


def _protect(scene):
    return Command("cloud_disk_snapshot", {"namespaces": scene.name, **_GOLDEN}, role="protect")


def _copies(scene):
    """What each of the scene's copies holds. Each record must have its files, and no other files may be left."""
    held = {name: text for name, folder in stored(scene.lab).items() if scene.name in (text := content_of(folder))}
    assert held.keys() == records(scene.lab, scene.journal)
    assert scene.api.list("pod", scene.journal) == []
    return list(held.values())


def _ends_with(password, *texts):
    """Return the check that the Secret has this password, and that there is a copy of each folder with each text."""

    def check(scene):
        assert password_of(scene.lab, scene.name, "db") == password
        copies = _copies(scene)
        assert [sum(text in copy for copy in copies) >= 2 for text in texts] == [True] * len(texts)
        assert scene.api.get("deployment", "db", scene.name)["spec"]["replicas"] == 1

    return check


def _no_pod_can_start_on_two_times(scene):
    """Whoever scaled the Deployment up now would get whole files with their Secret, or a pod that cannot mount."""
    contents = [scene.lab.content(scene.name, name) for name in _NAMES]
    is_stopped = not scene.api.get("deployment", "db", scene.name)["spec"]["replicas"]
    if None not in contents:
        times = {content.startswith("data of") for content in contents}
        assert times == {password_of(scene.lab, scene.name, "db") == "golden"} or (is_stopped and len(times) == 1)
        assert all(contents)


def _staged(scene):
    claims = [scene.claim("data", "local", policy="Retain"), scene.claim("wal", "local", used=False, policy="Retain")]
    scene.api.create(manifest("Secret", "db", scene.name, data={"password": encoded("golden")}))
    # An image of its own gives it a template hash that no other scene has.
    main = {"name": "main", "image": scene.name, "envFrom": [{"secretRef": {"name": "db"}}]}
    scene.lab.deployment(scene.name, "db", claims, extra={"spec": {"template": {"spec": {"containers": [main]}}}})
    scene.adopt(scene.lab.pods(scene.name)[0]["metadata"]["labels"]["pod-template-hash"], "HASH")
    return claims


def _has_a_golden_checkpoint(scene):
    """It must bring the files back, and must not have saved the Deployment as it was while its pod was stopped."""
    _ends_with("golden", "data of")(scene)
    for part in scene.api.list("configmap", scene.journal, labelSelector="lifeboat.k8s/checkpoint-part=objects"):
        assert '"replicas":0' not in part["data"]["items"].replace(" ", "")
    scene.lab.disks.write(scene.lab.bound(scene.name, "data").pv, "demo")
    scene.succeed(rebind(scene, cloud=True, from_snapshot=True, **_GOLDEN))
    require_data(scene)


@scenario("protect", check=_has_a_golden_checkpoint)
def copy_files(scene):
    _staged(scene)
    return _protect(scene)


@scenario("restore", check=_ends_with("golden", "data of", "demo's"), check_after_fault=_no_pod_can_start_on_two_times)
def restore_files(scene):
    claims = _staged(scene)
    scene.succeed(_protect(scene))
    scene.api.patch("secret", "db", {"data": {"password": encoded("demo")}}, scene.name)
    for claim in claims:
        scene.lab.disks.write(claim.pv, f"demo's {claim.name} in {scene.name}")
    return rebind(scene, cloud=True, from_snapshot=True, **_GOLDEN)


@scenario("rollback", check=_ends_with("demo", "data of", "demo's"), check_after_fault=_no_pod_can_start_on_two_times)
def undo_restore_files(scene):
    operation = scene.succeed(restore_files(scene))["operation"]
    require_data(scene)
    scene.contents = {f"{scene.name}/{name}": f"demo's {name} in {scene.name}" for name in _NAMES}
    scene.running = [scene.contents[f"{scene.name}/data"]]
    return rollback(scene, operation, cloud=True)


@scenario("rollback", check=_ends_with("demo", "data of", "demo's"), check_after_fault=_no_pod_can_start_on_two_times)
def undo_killed_restore_files(scene):
    operation = killed(
        scene, restore_files(scene), "DELETE /namespaces/SCENE-journal/pods/lifeboat-fill-ID #1", KILL_BEFORE
    )
    scene.contents = {f"{scene.name}/{name}": f"demo's {name} in {scene.name}" for name in _NAMES}
    scene.running = [scene.contents[f"{scene.name}/data"]]
    return rollback(scene, operation, cloud=True)


def _has_both_times(scene):
    assert sorted("demo's" in copy for copy in _copies(scene)) == [False, True]


@scenario("rebuild", check=_has_both_times)
def rebuild_from_files(scene):
    claim = scene.claim("data", "local", policy="Retain")
    workload = deployment(scene.name, "db", [claim])
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = scene.name
    scene.api.create(workload)
    scene.lab.wait_running(scene.name, "db", 1)
    scene.adopt(scene.lab.pods(scene.name)[0]["metadata"]["labels"]["pod-template-hash"], "HASH")
    scene.succeed(_protect(scene))
    scene.lab.disks.write(claim.pv, f"demo's data in {scene.name}")
    listed = manifest("PersistentVolumeClaim", "data", scene.name, spec=claim_spec(""))
    selection = {"manifests": [str(write(scene.lab.folder / f"{scene.name}.yml", listed, workload))]}
    scene.succeed(Command("k8s_teardown", selection))
    return Command("k8s_rebuild", {**selection, "snapshot_name": "golden"})
