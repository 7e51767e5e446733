"""VolumeSnapshots, and retention. With the clouds off, only a scene that names its class takes a VolumeSnapshot."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.clouds import snapshot
from crash.scene import Command
from lab.adversaries import delete_owner
from lab.snapshotter import CONTENT

DAY = 86400


def staged(scene):
    """A claim, and the options that give it VolumeSnapshots."""
    options = {"cloud": False, "snapshot_class": scene.lab.snapshotter.add_class(name=scene.name)}
    storage_class = scene.lab.storage_class(extra={"metadata": {"name": scene.name}})
    return scene.claim("data", used=False, storage_class=storage_class), options


def contents(scene):
    return [each for each in scene.api.list(CONTENT) if each["spec"]["volumeSnapshotRef"]["namespace"] == scene.name]


def has_one_kept_snapshot(scene):
    [content] = contents(scene)
    assert content["spec"]["deletionPolicy"] == "Retain"
    assert "lifeboat.k8s/record" in content["metadata"]["annotations"]
    assert [text for text in scene.lab.snapshotter.stored().values() if scene.name in text] == [
        *scene.contents.values()
    ]


def has_made_one_disk(scene):
    has_one_kept_snapshot(scene)
    stored = [path.read_text() for path in scene.lab.disks.files.folder.glob("*/data")]
    assert sorted(text for text in stored if scene.name in text) == [
        f"damage in {scene.name}",
        *scene.contents.values(),
    ]


@scenario("protect", check=has_one_kept_snapshot)
def volume_snapshot_in_place_of_the_last(scene):
    claim, options = staged(scene)
    scene.lab.disks.write(claim.pv, f"yesterday in {scene.name}")
    scene.succeed(snapshot(scene, **options))
    scene.lab.snapshotter.age(DAY, *(each["metadata"]["name"] for each in contents(scene)))
    scene.lab.disks.write(claim.pv, claim.content)
    return snapshot(scene, keep_last=1, **options)


def is_out_of_reach(scene):
    [content] = contents(scene)
    assert content["spec"]["deletionPolicy"] == "Retain"
    assert [text for text in scene.lab.snapshotter.stored().values() if scene.name in text] == [
        f"data of {scene.name}/data"
    ]
    claim = scene.api.get("pvc", "data", scene.name)
    assert "uid" not in scene.api.get("pv", claim["spec"]["volumeName"])["spec"]["claimRef"]


@scenario("protect", check=is_out_of_reach)
def volume_snapshot_under_a_going_owner(scene):
    """The PVC is bound and held for its snapshot, and no kill may leave it so for good."""
    claim, options = staged(scene)
    scene.contents.clear()  # It ends Lost, and such a PVC shows no content.
    delete_owner(scene.lab, scene.name, ("pvc", claim.name))
    scene.succeed(Command("k8s_pv_retain", {"namespaces": scene.name}))
    return snapshot(scene, **options)


@scenario("restore", check=has_made_one_disk)
def restore_volume_snapshot(scene):
    claim, options = staged(scene)
    scene.succeed(snapshot(scene, snapshot_name="good", **options))
    scene.lab.disks.write(claim.pv, f"damage in {scene.name}")
    return rebind(scene, from_snapshot=True, snapshot_name="good", **options)


@scenario("protect", ["aws"])
def retention(scene):
    scene.claim("data", used=False)
    scene.succeed(snapshot(scene))
    scene.cloud.age_snapshot(*scene.snapshots(), DAY)
    return snapshot(scene, keep_last=1)
