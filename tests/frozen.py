"""Record what this version stores of namespaces, and put it back: `python -m frozen FILE SCENE...`, once a format."""

import json
import re
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from in_process import call
from lab import Lab, examples
from lab.database import Database
from lab.environment import guard_this_process

JOURNAL = "lifeboat-system"
# The folder in etcd of each kind that is recorded, in the order in which they are put back.
FOLDERS = {
    "namespace": "namespaces",
    "storageclass": "storageclasses",
    "volumesnapshotclass": "snapshot.storage.k8s.io/volumesnapshotclasses",
    "secret": "secrets",
    "configmap": "configmaps",
    "pv": "persistentvolumes",
    "pvc": "persistentvolumeclaims",
    "volumesnapshotcontent": "snapshot.storage.k8s.io/volumesnapshotcontents",
    "volumesnapshot": "snapshot.storage.k8s.io/volumesnapshots",
    "statefulset": "statefulsets",
}


def database(lab, namespace, storage_class):
    return Database(lab, namespace, disks=("data", "wal"), secret_in_manifests=False, storage_class=storage_class)


def manifests_of(db, folder):
    examples.write(db.write_manifests(folder) / "namespace.yml", examples.manifest("Namespace", db.namespace))
    return folder


def _installed(lab, namespace, password, write):
    db = database(lab, lab.namespace(namespace), lab.storage_class())
    db.password = password
    db.install().write(write)
    return db


def _protect(lab, namespace, **variables):
    time.sleep(2)  # Field managers give their times in whole seconds.
    variables |= {"lifeboat_save_objects": True, "lifeboat_snapshot_reuse_minutes": 0}
    lab.playbook("protect", lifeboat_namespaces=namespace, **variables).succeeded()
    time.sleep(2)


def _delete(lab, namespace):
    lab.api.delete("namespace", namespace)
    lab.api.wait_gone("namespace", namespace, timeout=120)


def nightly(lab, namespace):
    """A named set under the first password, two unnamed ones under the second, and a write since."""
    lab.snapshotter.add_class()
    db = _installed(lab, namespace, "first", "Monday")
    _protect(lab, namespace, lifeboat_snapshot_name="golden")
    db.change_password("second")
    for day in ("Tuesday", "Wednesday"):
        db.write(day)
        _protect(lab, namespace)
    db.write("Thursday")
    return db


def deleted(lab, namespace):
    """Two namespaces had this name. Each was saved and then deleted, and only the first had a ConfigMap `retired`."""
    _installed(lab, namespace, "first", "Monday")
    lab.api.create(examples.manifest("ConfigMap", "retired", namespace))
    _protect(lab, namespace, lifeboat_snapshot=False)
    _delete(lab, namespace)
    db = _installed(lab, namespace, "second", "Tuesday")
    _protect(lab, namespace, lifeboat_snapshot=False)
    _delete(lab, namespace)
    return db


def torn_down(lab, namespace):
    """A named set, a write since, and a teardown of manifests that have the Namespace and lack the Secret."""
    lab.snapshotter.add_class()
    db = _installed(lab, namespace, "generated", "Monday")
    time.sleep(2)
    lab.playbook("protect", lifeboat_namespaces=namespace, lifeboat_snapshot_name="golden").succeeded()
    db.write("Tuesday")
    with tempfile.TemporaryDirectory() as folder:
        result = call("k8s_teardown", lab.kubeconfig, manifests=[str(manifests_of(db, Path(folder)))])
    assert result["succeeded"], result
    return db


def reinstalled(lab, namespace):
    """Three installations in one namespace, each with its own disks and password, and each saved once."""
    for password, write in (("first", "Monday"), ("second", "Tuesday"), ("third", "Wednesday")):
        if password == "first":
            db = _installed(lab, namespace, password, write)
        else:
            db.uninstall()
            db.password = password
            db.install().write(write)
        _protect(lab, namespace, lifeboat_snapshot=False)
    return db


def checkpointed(lab, namespace):
    """One named checkpoint, of two PVCs, a Secret and a ConfigMap."""
    lab.snapshotter.add_class()
    db = database(lab, lab.namespace(namespace), lab.storage_class())
    lab.api.create(examples.manifest("Secret", "db", namespace, stringData={"password": "first"}))
    lab.api.create(examples.manifest("ConfigMap", "settings", namespace, data={"mode": "a"}))
    for disk in db.disks:
        lab.claim(namespace, disk, content=f"{disk} on Monday")
    result = call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[namespace], snapshot_name="golden", retain=True)
    assert result["succeeded"], result
    return db


def freeze(lab, scene):
    namespace = scene.__name__.replace("_", "-")
    with lab.scope():
        lab.snapshotter.stored()  # It installs the CRDs.
        before = set(lab.etcd.keys())
        db = scene(lab, namespace)
        keys, objects = set(lab.etcd.keys()) - before, {}
        for kind, folder in FOLDERS.items():
            for obj in lab.api.list(kind):
                metadata = obj["metadata"]
                key = "/".join(filter(None, (folder, metadata.get("namespace"), metadata["name"])))
                if f"{lab.etcd.prefix.rstrip('/')}/{key}" in keys and metadata["name"] != "kube-root-ca.crt":
                    objects[key] = lab.api.get(kind, metadata["name"], metadata.get("namespace"))
                    del objects[key]["metadata"]["resourceVersion"]
        return {
            "time": int(time.time()),
            "cluster": _cluster(lab),
            "namespace": namespace,
            "storage_class": db.storage_class,
            "disks": {key: lab.disks.read(obj) for key, obj in objects.items() if obj["kind"] == "PersistentVolume"},
            "snapshots": lab.snapshotter.stored(),
            "objects": objects,
        }


def thaw(lab, frozen, *, hours_ago=None):
    """Put a scene straight into etcd, since it names objects by uid, as if of this cluster. Return its database."""
    cluster, now = _cluster(lab), int(time.time())
    texts = {key: json.dumps(obj).replace(frozen["cluster"], cluster) for key, obj in frozen["objects"].items()}
    for key, text in texts.items():
        # The journal's entries have checksums.
        if hours_ago is not None and "lifeboat.k8s/operation" not in frozen["objects"][key]["metadata"].get(
            "labels", {}
        ):
            texts[key] = _moved(text, now - hours_ago * 3600 - frozen["time"])
    for handle, content in frozen["snapshots"].items():
        lab.snapshotter.put(handle, content)
    for key, content in frozen["disks"].items():
        volume = frozen["objects"][key]
        lab.disks.files.create(volume)
        lab.disks.files.resize(volume, 1)
        lab.disks.write(volume, content)
    lab.etcd.put_all(texts)
    return database(lab, frozen["namespace"], frozen["storage_class"])


def _moved(text, seconds):
    """Move each time by so many seconds: those in RFC 3339, and a snapshot's, which is in nanoseconds."""

    def later(match):
        return (datetime.fromisoformat(match[0]) + timedelta(seconds=seconds)).isoformat()

    text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", later, text)
    return re.sub(r'("creationTime": )(\d{10})', lambda m: f"{m[1]}{int(m[2]) + seconds}", text)


def _cluster(lab):
    return lab.api.get("namespace", "kube-system")["metadata"]["uid"]


def main(path, *names):
    guard_this_process()
    with Lab() as lab:
        frozen = {name: freeze(lab, globals()[name]) for name in names}
    with Path(path).open("x") as file:
        file.write(json.dumps(frozen, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
