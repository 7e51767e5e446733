"""What a large checkpoint costs beyond its snapshots, and what nights of an unchanged namespace take of etcd.

The snapshots' own time is that of the same disks given by ID, less an empty playbook. The storage is the size of the
checkpoints' ConfigMaps and Secrets as etcd holds them.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from bench.measure import at_most, empty_playbook, seconds
from lab import Lab
from lab.clock import NIGHT
from lab.clouds.builder import cloud_claim
from lab.environment import guard_this_process
from lab.examples import deployment, manifest

MOST_EMPTY_PLAYBOOKS = 4
MOST_GROWTH = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("objects", 2000), ("disks", 50), ("nights", 30), ("runs", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    guard_this_process()
    with Lab() as lab:
        space, disks = _staged(lab, size.objects, size.disks)
        lab.playbook(
            "protect", lifeboat_namespaces=space, lifeboat_snapshot=False, lifeboat_save_objects=False
        ).succeeded()
        samples = []
        for _ in range(size.runs):
            journal = lab.namespace()  # An empty store, so that every object has to be written.
            empty = seconds(empty_playbook, lab)
            alone = seconds(_snapshots, lab, disks)
            samples.append((empty, alone - empty, seconds(_protect, lab, space, journal, size.disks)))
        first = _stored_bytes(lab, journal)
        for _ in range(size.nights - 1):
            lab.pass_time(NIGHT, journal)
            _protect(lab, space, journal, size.disks)
        last = _stored_bytes(lab, journal)
        assert len(lab.api.list("configmap", journal, labelSelector="lifeboat.k8s/checkpoint")) == size.nights
    empty, own, whole = map(statistics.median, zip(*samples, strict=True))
    print(f"{size.objects} objects, a fifth of them Secrets, and {size.disks} EBS disks that are on Retain already.")
    print(f"Medians of {size.runs} on Kubernetes {lab.version}: an empty playbook takes {empty:.2f} s,")
    print(f"the snapshots alone {own:.2f} s more, and protect {whole:.2f} s.")
    print(f"One checkpoint takes {first:,} bytes of etcd, and {size.nights} take {last:,}.")
    met = [
        at_most(MOST_EMPTY_PLAYBOOKS, (whole - own) / empty, "protect without the snapshots' time, in empty playbooks"),
        at_most(MOST_GROWTH, last / first, f"The storage of {size.nights} nights, in that of one"),
    ]
    return 0 if all(met) else 1


def _staged(lab, objects, count):
    aws, space = lab.clouds.aws, lab.namespace()
    aws.rate_limits, aws.delay = False, 0
    disks = [cloud_claim(lab, aws, space, f"data-{index}", pod=False).disk for index in range(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: lab.api.create(_object(space, index)), range(objects)))
    return space, [f"aws://{disk.zones[0]}/{disk.id}" for disk in disks]


def _object(namespace, index):
    name, text = f"object-{index}", f"{index:08}" * 128
    if index % 5 == 0:
        return manifest("Secret", name, namespace, stringData={"password": text})
    if index % 50 == 1:
        found = deployment(namespace, name)
        return found | {"spec": found["spec"] | {"replicas": 0}}
    return manifest("ConfigMap", name, namespace, data={"settings": text})


def _snapshots(lab, disks):
    lab.playbook("protect", lifeboat_disks=disks, lifeboat_snapshot_reuse_minutes=0).succeeded()


def _protect(lab, space, journal, count):
    before = len(lab.clouds.aws.snapshots())
    variables = {"lifeboat_namespaces": space, "lifeboat_journal_namespace": journal, "lifeboat_save_objects": True}
    lab.playbook("protect", **variables).succeeded()
    assert len(lab.clouds.aws.snapshots()) == before + count


def _stored_bytes(lab, journal):
    keys = lab.etcd.keys()
    return sum(len(lab.etcd.get(key)) for key in keys if f"/{journal}/checkpoint-" in key)


if __name__ == "__main__":
    sys.exit(main())
