"""Record killed runs as a fixture of the present journal format: `python -m crash.freeze`. Once for each format."""

import json
from pathlib import Path

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import FORMAT
from crash import matrix
from crash.forks import Forks
from crash.scenarios import SCENARIOS
from crash.scenarios.rollback import killed
from crash.state import objects_of
from crash.tap import KILL_BEFORE
from lab import Lab
from lab.environment import guard_this_process

# In each, the journal holds the only copy of something.
KILLS = {
    "renamed-topology": "PATCH /persistentvolumes/SCENE-data annotations labels nodeAffinity #1",
    "lost-claim": "POST /persistentvolumes/SCENE-data #1",
    "claim-of-statefulset": "POST /namespaces/SCENE/persistentvolumeclaims/data-db-0 #1",
    "claim-of-bare-pod": "POST /namespaces/SCENE/persistentvolumeclaims/data #1",
    "move-to-claim": "POST /namespaces/SCENE/persistentvolumeclaims/moved #1",
}


def freeze(lab, forks, name, write):
    with matrix.staged(lab, forks, SCENARIOS[name]) as (scene, command):
        disks = [{"spec": each["spec"]} for each in objects_of(scene) if each["kind"] == "PersistentVolume"]
        killed(scene, command, write, KILL_BEFORE)
        records = lab.api.list("configmap", scene.journal, labelSelector="lifeboat.k8s/operation")
        for record in records:
            entries = [json.loads(text) for key, text in record["data"].items() if key.endswith(".json")]
            disks += [{"spec": entry["data"]["volume"]["spec"]} for entry in entries if entry["data"].get("volume")]
        objects = [each for each in objects_of(scene) + records if each["kind"] not in ("Namespace", "Pod")]
        for each in objects:
            del each["metadata"]["resourceVersion"]
        by_content = {lab.disks.read(disk): disk for disk in disks}
        head = {"scene": scene.name, "module": command.module, "options": command.options}
        return head | {"contents": scene.contents, "running": scene.running, "disks": by_content, "objects": objects}


def main():
    guard_this_process()
    with Lab() as lab, Forks(lab) as forks:
        frozen = {name: freeze(lab, forks, name, write) for name, write in KILLS.items()}
    with Path(__file__).with_name(f"journal_format_{FORMAT}.json").open("x") as file:
        file.write(json.dumps(frozen, indent=1) + "\n")


if __name__ == "__main__":
    main()
