"""A pod's two disks and its Secret go back together, and forward again."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.clouds import snapshot
from crash.scenarios.rollback import rollback
from crash.state import require_data
from lab.applications import encoded, password_of
from lab.examples import manifest

_MAIN = {"name": "main", "envFrom": [{"secretRef": {"name": "db"}}]}


def _has_password(password):
    def check(scene):
        assert password_of(scene.lab, scene.name, "db") == password
        copies = [each["data"]["password"] for each in scene.api.list("secret", scene.journal) if _is_ours(scene, each)]
        assert set(copies) == {encoded("monday's"), encoded("friday's")}

    return check


def _is_ours(scene, copy):
    return copy["metadata"].get("labels", {}).get("lifeboat.k8s/checkpoint-of") == scene.name


def _is_stopped_or_of_one_time(scene):
    if scene.api.get("deployment", "db", scene.name)["spec"]["replicas"]:
        is_monday = {scene.lab.content(scene.name, name).startswith("data of") for name in ("data", "wal")}
        assert is_monday == {password_of(scene.lab, scene.name, "db") == "monday's"}


def _secret(scene, password):
    return manifest("Secret", "db", scene.name, immutable=True, data={"password": encoded(password)})


@scenario("restore", ["gcp"], check=_has_password("monday's"), check_after_fault=_is_stopped_or_of_one_time)
def restore_with_secret(scene):
    claims = [scene.claim("data"), scene.claim("wal", used=False)]
    scene.api.create(_secret(scene, "monday's"))
    # An image of its own gives it a template hash that no other scene has.
    pod = {"containers": [_MAIN | {"image": scene.name}]}
    scene.lab.deployment(scene.name, "db", claims, extra={"spec": {"template": {"spec": pod}}})
    scene.adopt(scene.lab.pods(scene.name)[0]["metadata"]["labels"]["pod-template-hash"], "HASH")
    scene.succeed(snapshot(scene))
    scene.api.delete("secret", "db", scene.name)
    scene.api.create(_secret(scene, "friday's"))
    for claim in claims:
        scene.lab.disks.write(claim.pv, f"friday's {claim.name} in {scene.name}")
    return rebind(scene, from_snapshot=True, allow_downtime=True)


@scenario("rollback", ["gcp"], check=_has_password("friday's"), check_after_fault=_is_stopped_or_of_one_time)
def undo_restore_with_secret(scene):
    operation = scene.succeed(restore_with_secret(scene))["operation"]
    require_data(scene)
    scene.contents = {f"{scene.name}/{name}": f"friday's {name} in {scene.name}" for name in ("data", "wal")}
    scene.running = [scene.contents[f"{scene.name}/data"]]
    return rollback(scene, operation)
