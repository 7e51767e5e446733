"""A reset against kubectl, which starts empty, and a reset of few differences among many objects."""

import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from bench.measure import at_least, at_most, empty_playbook, seconds
from lab import Lab, examples
from lab.environment import guard_this_process
from lab.examples import manifest

TIMES_AS_FAST, MOST_EMPTY_PLAYBOOKS = 3, 4


def main(rounds=5):
    guard_this_process()
    with Lab() as lab:
        lab.snapshotter.add_class()
        met = [_against_kubectl(lab, rounds), _among_many(lab, rounds)]
    return 0 if all(met) else 1


def _object(namespace, index):
    name, text = f"object-{index}", f"{index:08}" * 16
    if index % 4 == 0:
        return manifest("Secret", name, namespace, stringData={"password": text})
    if index % 4 == 1:
        return manifest("Service", name, namespace, spec={"clusterIP": "None", "ports": [{"port": 80}]})
    return manifest("ConfigMap", name, namespace, data={"settings": text})


def _give_a_demo(lab, namespace):
    """Make ten objects differ."""
    for index in range(6):
        lab.api.patch("configmap", f"object-{4 * index + 2}", {"data": {"settings": "demo"}}, namespace)
    for index in range(2):
        lab.api.delete("secret", f"object-{4 * index}", namespace)
        lab.api.create(manifest("ConfigMap", f"added-{index}", namespace))


def _reset(lab, namespace, **variables):
    run = lab.playbook("reset", lifeboat_namespaces=namespace, **variables).succeeded()
    assert "is identical to" in run.stdout


def _against_kubectl(lab, rounds):
    storage_class, spaces = lab.storage_class(), {side: lab.namespace() for side in ("ours", "kubectl")}

    def install(namespace):
        items = [*(_object(namespace, index) for index in range(39)), examples.statefulset(namespace, storage_class)]
        lab.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        lab.kubectl("rollout", "status", "-n", namespace, "statefulset/db")

    def by_kubectl():
        lab.kubectl("delete", "all,configmap,secret,pvc", "--all", "-n", spaces["kubectl"])
        install(spaces["kubectl"])

    for namespace in spaces.values():
        install(namespace)
    written = examples.fill(lab, spaces["ours"])
    lab.playbook("protect", lifeboat_namespaces=spaces["ours"], lifeboat_snapshot_name="golden").succeeded()
    samples = []
    for _ in range(rounds):
        times = []
        for variables in ({}, {"lifeboat_keep_data": False}):
            examples.fill(lab, spaces["ours"], "demo")
            _give_a_demo(lab, spaces["ours"])
            times.append(seconds(lambda given=variables: _reset(lab, spaces["ours"], **given)))
            assert examples.contents(lab, spaces["ours"]) == written
        _give_a_demo(lab, spaces["kubectl"])
        samples.append((*times, seconds(by_kubectl)))
    keeping, erasing, kubectl = map(statistics.median, zip(*samples, strict=True))
    print(f"Three replicas and 40 objects, of which ten differ. Medians of {rounds} on Kubernetes {lab.version}.")
    print(f"reset takes {keeping:.1f} s, or {erasing:.1f} s with lifeboat_keep_data=false. kubectl: {kubectl:.1f} s.")
    return at_least(TIMES_AS_FAST, kubectl / keeping, "Times as fast as kubectl delete and apply")


def _among_many(lab, rounds, count=2000):
    namespace = lab.namespace()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: lab.api.create(_object(namespace, index)), range(count)))
    lab.playbook("protect", lifeboat_namespaces=namespace, lifeboat_snapshot_name="golden").succeeded()
    samples = []
    for _ in range(rounds):
        _give_a_demo(lab, namespace)
        samples.append((seconds(_reset, lab, namespace), seconds(empty_playbook, lab)))
    ours, empty = map(statistics.median, zip(*samples, strict=True))
    print(f"{count} objects, a quarter of them Secrets, of which ten differ: {ours:.2f} s. Empty: {empty:.2f} s.")
    return at_most(MOST_EMPTY_PLAYBOOKS, ours / empty, "In empty playbooks")


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
