"""How soon after Retain a deleted namespace of many objects is saved, in empty playbooks.

The times are the API server's, from its audit log: from the Retain patch of a `recover` to the end of the last write of
its checkpoint. The controller-manager is paused, so that every object is still there to be read.
"""

import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from bench.measure import at_most, empty_playbook, seconds, under
from lab import Lab, applications
from lab.environment import guard_this_process
from lab.examples import deployment, manifest

MOST_EMPTY_PLAYBOOKS = 3


def main(count=1000, runs=3):
    guard_this_process()
    with Lab() as lab:
        lab.playbook("diagnose").succeeded()
        samples = []
        for _ in range(runs):
            with lab.scope():
                samples.append((seconds(empty_playbook, lab), *_save(lab, count)))
    empty, read, secrets, whole = map(statistics.median, zip(*samples, strict=True))
    print(f"{count} objects, a fifth of them Secrets. Medians of {runs} on Kubernetes {lab.version}.")
    print(f"An empty playbook takes {empty:.2f} s. After Retain: the Secrets are read at {secrets:.2f} s,")
    print(f"the rest at {read:.2f} s, and the checkpoint is complete at {whole:.2f} s.")
    met = [
        at_most(MOST_EMPTY_PLAYBOOKS, whole / empty, "From Retain to saved, in empty playbooks"),
        under(1, secrets / read, "The Secrets' share of the reading, since they come first"),
    ]
    return 0 if all(met) else 1


def _object(namespace, index):
    name, text = f"object-{index}", f"{index:08}" * 128
    if index % 5 == 0:
        return manifest("Secret", name, namespace, stringData={"password": text})
    if index % 5 == 1:
        return manifest("Service", name, namespace, spec={"clusterIP": "None", "ports": [{"port": 80}]})
    if index % 5 == 2:
        found = deployment(namespace, name)
        return found | {"spec": found["spec"] | {"replicas": 0}}
    return manifest("ConfigMap", name, namespace, data={"settings": text})


def _save(lab, count):
    namespace = lab.namespace()
    lab.claim(namespace, "data")
    with lab.paused("controller-manager"):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda index: lab.api.create(_object(namespace, index)), range(count)))
        lab.api.delete("namespace", namespace)
        run = lab.playbook("recover", lifeboat_namespaces=namespace, lifeboat_cloud=False)
        parts = (json.loads(each["data"].get("items", "[]")) for each in applications.saved(lab, namespace))
        # The Namespace and the PVC come on top.
        assert sum("ref" in item for part in parts for item in part) == count + 2, run.stdout
        assert len(applications.saved(lab, namespace, "secret")) == len(range(0, count, 5)), run.stdout
    with lab.control_plane.audit_log.open() as log:
        log.seek(run.mark)
        events = [json.loads(line) for line in log if line.startswith('{"kind":"Event"') and "ResponseComplete" in line]

    def ends(verb, resource=None, name=""):
        chosen = [(each, each.get("objectRef", {})) for each in events if each["verb"] == verb]
        return [
            datetime.fromisoformat(each["stageTimestamp"]).timestamp()
            for each, target in chosen
            if (target.get("resource") == resource if resource else target.get("namespace") == namespace)
            and target.get("name", "").startswith(name)
        ]

    retain = min(ends("patch", "persistentvolumes"))
    first_write = min(ends("create", "configmaps", "checkpoint-"))
    read = max(time for time in ends("list") if time < first_write)
    secrets = min(time for time in ends("list", "secrets") if time > retain)
    complete = max(ends("patch", "configmaps", "checkpoint-") + ends("update", "configmaps", "checkpoint-"))
    return read - retain, secrets - retain, complete - retain


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
