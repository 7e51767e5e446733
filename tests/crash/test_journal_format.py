"""Every version must finish the runs that earlier ones left. The fixtures are history: never record them again."""

import json
from pathlib import Path

import pytest

from crash.scene import Command, Scene
from crash.state import require_data

pytestmark = pytest.mark.core(order=24)

FORMAT_1 = json.loads(Path(__file__).with_name("journal_format_1.json").read_text())


def thaw(scene, frozen):
    """Straight into etcd, since the records name objects by uid."""
    scene.lab.namespace(scene.journal)
    scene.contents, scene.running = frozen["contents"], frozen["running"]
    for content, volume in frozen["disks"].items():
        scene.lab.disks.files.create(volume)
        scene.lab.disks.write(volume, content)
    stored = {}
    for obj in frozen["objects"]:
        place = (f"{obj['kind'].lower()}s", obj["metadata"].get("namespace"), obj["metadata"]["name"])
        stored["/".join(filter(None, place))] = json.dumps(obj)
    scene.lab.etcd.put_all(stored)


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_run_that_was_killed_under_format_1_is_finished(lab, forks, name):
    frozen = FORMAT_1[name]
    with lab.scope(), Scene(lab, forks, name=frozen["scene"]) as scene:
        thaw(scene, frozen)
        assert scene.open_records()

        assert scene.succeed(Command(frozen["module"], frozen["options"]))["changed"]

        require_data(scene)
        assert scene.open_records() == []
