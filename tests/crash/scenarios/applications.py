"""Bringing an application back: its namespace, its old disk, or its password."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.manifests import installed
from crash.scenarios.rollback import rollback
from crash.scene import Command
from crash.state import require_data
from lab import applications
from lab.applications import password_of, saved
from lab.examples import manifest

PASSWORD = "correct-horse"


def _is_whole(scene):
    assert password_of(scene.lab, scene.name) == PASSWORD
    _has_a_copy(scene)


def _has_a_copy(scene):
    secrets = saved(scene.lab, scene.name, "secret", scene.journal)
    assert [each["data"] for each in secrets] == [{"password": applications.encoded(PASSWORD)}]


def _is_saved(scene):
    _has_a_copy(scene)
    data = [each["data"] for each in saved(scene.lab, scene.name, journal=scene.journal)]
    assert any("StatefulSet" in each.get("items", "") for each in data)
    assert any('"complete":true' in each.get("header", "") for each in data)


def _installed(scene):
    [claim], _ = applications.install(scene.lab, scene.name, password=PASSWORD, static=True)
    scene.expect(claim)
    return Command("k8s_pv_retain", {"namespaces": scene.name, "save_objects": True})


@scenario("protect", check=_is_saved, reads_every_type=True)
def save_objects(scene):
    return _installed(scene)


@scenario("recover", check=_is_whole, reads_every_type=True)
def recreate_namespace(scene):
    scene.succeed(_installed(scene))
    scene.api.delete("namespace", scene.name)
    scene.api.wait_gone("namespace", scene.name)
    return rebind(scene, recreate_namespace=True)


def _with_generated_password(scene):
    _, options = installed(scene, manifest("Namespace", scene.name))
    scene.api.create(manifest("Secret", "db", scene.name, stringData={"password": PASSWORD}))
    return options


@scenario("teardown", check=_has_a_copy)
def teardown_saving_secrets(scene):
    options = _with_generated_password(scene)
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options)


@scenario("rebuild", check=_is_whole)
def rebuild_with_saved_secrets(scene):
    options = _with_generated_password(scene)
    scene.succeed(Command("k8s_teardown", options))
    return Command("k8s_rebuild", options)


@scenario("recover")
def earlier_disk(scene):
    lab, old = scene.lab, f"{scene.name}-old"
    lab.deployment(scene.name, "data", scene.claim("data"))
    lab.volume(old, content=f"old data of {scene.name}", policy="Retain", reserved_for=(scene.name, "data"))
    scene.contents[f"{scene.name}/data"] = scene.running[0] = f"old data of {scene.name}"
    return rebind(scene, volumes=old, allow_replace=True, allow_downtime=True)


@scenario("rollback")
def undo_earlier_disk(scene):
    operation = scene.succeed(earlier_disk(scene))["operation"]
    require_data(scene)
    scene.contents[f"{scene.name}/data"] = scene.running[0] = f"data of {scene.name}/data"
    return rollback(scene, operation)
