"""A scene's end state, in a form that two stagings of one incident can be compared in."""

import difflib
import json
import time

from lab import ApiError, drivers
from lab.waiting import PATIENCE

# Made by controllers from what is compared.
_DERIVED = {"events", "replicasets", "controllerrevisions", "serviceaccounts", "endpointslices", "services"}
# These say only who won a race to bind, when, or how many rollouts there have been.
_HISTORY = {
    "pv.kubernetes.io/bound-by-controller",
    "lifeboat.k8s/rebound-at",
    "lifeboat.k8s/restored-at",
    "lifeboat.k8s/held-claims",
    "deprecated.daemonset.template.generation",
    "pod-template-generation",
    # The snapshot controller adds this finalizer if it sees the content before that is on Retain.
    "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection",
}


def objects_of(scene):
    """Found by their keys in etcd, so that orphans and unexpected kinds show too."""
    lists = set()
    for key in scene.stored():
        parts = key.removeprefix(scene.lab.etcd.prefix).strip("/").split("/")
        kind, *place = [f"{parts[1]}.{parts[0]}", *parts[2:]] if "." in parts[0] else parts
        kind = "nodes" if kind == "minions" else kind  # Their name in etcd.
        if kind not in _DERIVED and place[0] != scene.journal and place[-1] != "kube-root-ca.crt":
            lists.add((kind, place[0] if len(place) > 1 else None, key if "." in parts[0] else ""))
    found = scene.attachments()
    for kind, namespace, key in lists:
        if key:  # A custom kind may no longer be served, and its objects are plain JSON.
            found += map(json.loads, filter(None, [scene.lab.etcd.get(key)]))
        else:
            every = scene.api.list(kind, namespace)
            found += [each for each in every if namespace or scene.owns(each["metadata"]["name"])]
    return [each for each in found if each["metadata"]["name"] not in ("kube-root-ca.crt", scene.journal)]


def remember(scene):
    """Call before the first run: what is there now counts as original."""
    scene.uids |= {each["metadata"]["uid"] for each in objects_of(scene)}
    for each in (*scene.disks(), *scene.snapshots()):
        scene.uids.add(each.id)


def state_of(scene):
    objects, disks = objects_of(scene), scene.disks()
    names = {}
    for each, word in [*((disk, "DISK") for disk in disks), *((each, "SNAPSHOT") for each in scene.snapshots())]:
        names[drivers.last_part(each.id)] = f"{'OLD' if each.id in scene.uids else 'NEW'}-{word}"
    for volume in (each for each in objects if each["kind"] == "PersistentVolume"):
        spec = volume["spec"]
        path = (spec.get("nfs") or spec.get("hostPath") or spec.get("local") or {}).get("path")
        if source := path or drivers.attachable(volume)[1]:
            names.setdefault(drivers.last_part(source), "OLD-DISK")
    described = [_describe(scene, each) for each in objects]
    if not any(each["original"] for each in described if each["is"].startswith("Pod ")):
        # Between an old pod and a new one, Kubernetes may or may not find the time to detach.
        described = [each | {"original": None} if "VolumeAttachment" in each["is"] else each for each in described]
    described += [_disk(scene, disk) for disk in disks] + [_snapshot(each) for each in scene.snapshots()]
    records = scene.open_records()
    described += [{"is": "open journal entry", "type": each} for record in records for each in _open_types(record)]
    lines = []
    for text in (json.dumps(each, sort_keys=True) for each in described):
        for name, word in names.items():
            text = text.replace(name, word) if name not in _volume_names(objects) else text
        lines.append(scene.plain(text))
    return sorted(lines)


def difference(expected, actual):
    def spread(lines):
        return [part for line in lines for part in json.dumps(json.loads(line), indent=1).splitlines()]

    missing, extra = list(expected), []
    for line in actual:
        missing.remove(line) if line in missing else extra.append(line)
    heads = " ".join(sorted({json.loads(line)["is"] for line in missing + extra}))
    diff = difflib.unified_diff(spread(missing), spread(extra), "undisturbed", "now", lineterm="", n=1)
    return "\n".join([f"Differs in: {heads}", *list(diff)[:60]])


def require_state(scene, expected, timeout=45):
    """Pods start after a run has ended, so the state gets some time."""
    actual = _poll(lambda: state_of(scene), lambda state: state == expected, timeout)
    assert actual == expected, difference(expected, actual)


def require_data(scene):
    """The scenario's own expectation, which owes nothing to any run."""

    def look():
        pods = [pod["metadata"] for pod in scene.api.list("pod") if scene.owns(pod["metadata"]["namespace"])]
        mounted = (scene.lab.pod_content(pod["namespace"], pod["name"]) for pod in pods)
        return {ref: scene.lab.content(*ref.split("/")) for ref in scene.contents}, sorted(filter(None, mounted))

    expected = scene.contents, sorted(scene.running)
    actual = _poll(look, lambda seen: seen == expected, PATIENCE)
    assert actual == expected, f"The claims and pods hold {actual}, and should hold {expected}."


def settled_state(scene, quiet=2.5):
    """The state once the data is where it should be, and nothing has changed for `quiet` seconds."""
    require_data(scene)
    before, state = None, state_of(scene)
    while state != before:
        time.sleep(quiet)
        before, state = state, state_of(scene)
    return state


def _poll(look, is_right, timeout):
    deadline, pause = time.monotonic() + timeout, 0.3
    while True:
        try:
            seen = look()
        except ApiError:
            if time.monotonic() > deadline:
                raise
        else:
            if is_right(seen) or time.monotonic() > deadline:
                return seen
        time.sleep(pause)
        pause = min(pause * 1.6, 3)


def _volume_names(objects):
    return {each["metadata"]["name"] for each in objects if each["kind"] == "PersistentVolume"}


def _describe(scene, obj):
    kind, metadata = obj["kind"], obj["metadata"]
    name = metadata.get("generateName") or metadata["name"]
    facts = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata", "status")}
    facts |= {
        "is": f"{kind} {metadata.get('namespace', '')}/{name}",
        "original": metadata["uid"] in scene.uids,
        "terminating": "deletionTimestamp" in metadata,
        "phase": obj.get("status", {}).get("phase"),
        "finalizers": sorted(set(metadata.get("finalizers", [])) - _HISTORY),
        "owners": sorted(f"{owner['kind']}/{owner['name']}" for owner in metadata.get("ownerReferences", [])),
    }
    for part in ("labels", "annotations"):
        facts[part] = {key: value for key, value in metadata.get(part, {}).items() if key not in _HISTORY}
    if kind == "PersistentVolume":
        facts["content"] = scene.lab.disks.read(obj)
        facts["spec"].get("claimRef", {}).pop("resourceVersion", None)
    elif kind == "PersistentVolumeClaim":
        facts["content"] = scene.lab.content(metadata["namespace"], name)
    elif kind == "Pod":
        facts["content"] = scene.lab.pod_content(metadata["namespace"], metadata["name"])
        facts["spec"]["nodeName"] = bool(facts["spec"].get("nodeName"))
    elif kind == "VolumeAttachment":
        facts["spec"].pop("nodeName")
    return facts


def _disk(scene, disk):
    settings = {name: getattr(disk, name) for name in ("zones", "size_gib", "type", "iops", "key", "content", "ready")}
    return {"is": "disk", "original": disk.id in scene.uids, "tags": sorted(disk.tags), **settings}


def _snapshot(snapshot):
    return {"is": "snapshot", "content": snapshot.content, "state": snapshot.state}


def _open_types(record):
    data = record["data"]
    keys = (key for key, value in data.items() if key.endswith(".state") and value == "open")
    return [json.loads(data[key.replace(".state", ".json")])["type"] for key in keys]
