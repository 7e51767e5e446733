"""Operations that take snapshots or make disks."""

from crash.scenarios.catalogue import CLOUDS, rebind, scenario
from crash.scenarios.volumes import used
from crash.scene import Command
from lab.clouds.builder import left_behind
from lab.storage import claim_spec
from repairs import delete_volumes, release

# The nodes and PVs of the scenes side by side are of several regions.
_REGION = {"region": "us-east-1"}


def snapshot(scene, **options):
    return Command("cloud_disk_snapshot", {"namespaces": scene.name, **options})


@scenario("protect", CLOUDS)
def protect(scene):
    scene.claim("data", used=False)
    return snapshot(scene, retain=True)


@scenario("recover", CLOUDS)
def snapshot_and_swap(scene):
    delete_volumes(scene.lab, [scene.claim("data", used=False)])
    return rebind(scene)


@scenario("recover", ["aws"])
def missing_disk(scene):
    disk = scene.disk_of(scene.claim("data", used=False))
    scene.cloud.create_snapshot(disk, "nightly")
    scene.cloud.delete_disk(disk)
    return rebind(scene, allow_restore=True)


@scenario("recover", ["aws"])
def recycled_disk(scene):
    disk = scene.disk_of(scene.claim("data", used=False))
    scene.cloud.delete_disk(disk, recycle=True)
    scene.uids.add(disk.id)
    return rebind(scene)


@scenario("restore", ["gcp"])
def restore_in_use(scene):
    claim = used(scene, "deployment")
    scene.succeed(snapshot(scene, snapshot_name="good"))
    scene.lab.disks.write(claim.pv, f"damage in {scene.name}")
    return rebind(scene, from_snapshot=True, snapshot_name="good", allow_downtime=True)


@scenario("restore", ["azure"])
def restore_from_nothing(scene):
    claim = scene.claim("data", used=False, policy="Retain")
    scene.succeed(snapshot(scene, snapshot_name="good"))
    release(scene.lab, claim)
    delete_volumes(scene.lab, [claim])
    scene.api.wait_gone("pv", claim.volume)
    scene.cloud.delete_disk(scene.disk_of(claim))
    return rebind(scene, claims=claim.ref, from_snapshot=True, snapshot_name="good")


@scenario("move", CLOUDS)
def move_to_zone(scene):
    """The pod writes as it stops, and that write must arrive."""
    claim, last = scene.claim("data"), f"last write in {scene.name}"
    scene.lab.deployment(scene.name, "data", claim, last_write=last)
    scene.adopt(scene.lab.pods(scene.name)[0]["metadata"]["labels"]["pod-template-hash"], "HASH")
    scene.contents, scene.running = {claim.ref: last}, [last]
    scene.cloud.rate_limits = False  # EBS would make each trial wait 15 s for its second snapshot.
    return rebind(scene, to_zone=scene.cloud.zones[1], allow_downtime=True)


def _left_behind(scene, **options):
    scene.lab.storage_class(scene.kind, extra={"metadata": {"name": scene.name}})
    disk = left_behind(scene.cloud, scene.name, "data", **options)
    scene.adopt(disk.name, "OLD")
    scene.contents[f"{scene.name}/data"] = disk.content
    return disk


@scenario("adopt", CLOUDS)
def adopt(scene):
    _left_behind(scene, cluster="old")
    # A PVC that waits, since the scenes side by side share their StorageClasses.
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim_spec("")}
    scene.api.create(claim, scene.name)
    return Command("pv_adopt", {"namespaces": scene.name, "aws": {"cluster_name": "new", **_REGION}})


@scenario("adopt", ["aws"])
def adopt_in_place_of_newer(scene):
    used(scene, "deployment")
    scene.running = [_left_behind(scene, content=f"old data of {scene.name}").content]
    consent = {"allow_replace": True, "allow_downtime": True}
    return Command("pv_adopt", {"namespaces": scene.name, "aws": _REGION, **consent})
