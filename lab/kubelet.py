"""The simulated kubelet: it mounts volumes, and starts and ends pods, without running their containers.

Only a pod with Debian's image has its command run: see `containers.py`.
"""

import hashlib
import time
from dataclasses import dataclass, field

from lab import containers, database_server, drivers
from lab.nodes import is_ready, now
from lab.reconciler import annotations, is_terminating, key_of

HOLD = "lab.example/hold"  # seconds, or "forever", for which a deleted pod keeps running
LAST_WRITE = "lab.example/last-write"  # written to the pod's disks just before it stops
EXIT = "lab.example/exit"  # the exit code with which the pod finishes as soon as it runs
SLOW_START = "lab.example/slow-start"  # seconds, or "forever", that a pod takes to start once its disks are there
_CSI = "kubernetes.io/csi/"
_RESTART_SECONDS = 0.5  # a real kubelet backs off for up to five minutes
_PROCESS_SECONDS = 0.03
_BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"


@dataclass
class Sandbox:
    uid: str
    node: str
    volumes: dict = field(default_factory=dict)  # by claim name, as they were when mounted
    devices: set = field(default_factory=set)
    deleted_at: float | None = None
    mounted_at: float = field(default_factory=time.monotonic)
    dead: set = field(default_factory=set)  # the claims whose disks were detached while it ran
    containers: object = None  # if its command is run


def claims_of(pod):
    for volume in pod["spec"].get("volumes", []):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"


def _waiting(pod):
    return pod["status"].get("containerStatuses", [{}])[0].get("state", {}).get("waiting")


def _device_of(pv):
    """The name under which a node reports the PV's disk, or None. An in-tree PV goes by its CSI translation."""
    driver, handle = drivers.attachable(pv)
    if "awsElasticBlockStore" in pv["spec"]:
        handle = drivers.last_part(handle)
    elif "gcePersistentDisk" in pv["spec"]:
        labels = pv["metadata"].get("labels", {})
        zones = labels.get(_BETA_ZONE_LABEL) or labels.get(drivers.ZONE_LABEL) or "UNSPECIFIED"
        zone, _, others = zones.partition("__")
        place = f"regions/{drivers.region_of(zone)}" if others else f"zones/{zone}"
        handle = f"projects/UNSPECIFIED/{place}/disks/{handle}"
    return driver and f"{_CSI}{driver}^{handle}"


class Kubelet:
    def __init__(self, reconciler, disks):
        self.sandboxes = {}
        self._cluster, self._api, self._disks = reconciler, reconciler.api, disks
        self._reported = {}
        # By pod that waits: its node, and the CSI devices that it waits for.
        self._awaited = {}
        # By pod's uid: why it was not started at the last look.
        self._lacks = {}
        # The images that no registry has.
        self.unpullable = set()
        # A folder whose programs take the place of the image's own, to make a command slow or fail.
        self.programs = None
        reconciler.on("pod", "kubelet", self._sync)
        reconciler.on("node", "kubelet", lambda key, _node: self._report_in_use(key[1]))

    def restart(self, node):
        """It cannot rebuild the mount of a volume whose object is absent, and stops reporting it as in use.

        The containers keep their own mounts.
        """
        for sandbox in list(self.sandboxes.values()):
            for pv in sandbox.volumes.values() if sandbox.node == node else ():
                if not self._api.get("pv", pv["metadata"]["name"]) and (disk_id := drivers.attachable(pv)[1]):
                    sandbox.devices = {
                        name for name in sandbox.devices if not name.endswith(drivers.last_part(disk_id))
                    }
        self._report_in_use(node)

    def stop(self):
        for sandbox in list(self.sandboxes.values()):
            if sandbox.containers:
                sandbox.containers.remove()

    def unplug(self, node, volume):
        """A detach takes the device from under any pod that still has it. The pod stays Running."""
        for sandbox in self.sandboxes.values():
            if sandbox.node == node:
                sandbox.dead |= {claim for claim, pv in sandbox.volumes.items() if pv["metadata"]["name"] == volume}

    def waits_for(self, pod):
        """What keeps it from starting or ending this pod; empty if nothing, or if the pod has no node."""
        sandbox = self.sandboxes.get(key_of(pod))
        if not sandbox or sandbox.uid != pod["metadata"]["uid"]:
            return self._lacks.get(pod["metadata"]["uid"], "")
        delay = HOLD if is_terminating(pod) else SLOW_START
        return f"{delay}={annotations(pod)[delay]}" if delay in annotations(pod) else ""

    def _sync(self, key, pod):
        sandbox = self.sandboxes.get(key)
        if pod is None or (sandbox and pod["metadata"]["uid"] != sandbox.uid):
            self._unmount(key)
        if pod is None or not self._on_ready_node(pod):
            return
        if is_terminating(pod):
            self._terminate(key, pod)
        elif pod["status"]["phase"] in ("Succeeded", "Failed"):
            self._unmount(key)
        elif sandbox and sandbox.containers and key in self.sandboxes:
            self._follow(key, pod, sandbox.containers)
        elif pod["status"]["phase"] == "Pending":
            self._start(key, pod)
        elif EXIT in annotations(pod):
            self._stop(key, pod, int(annotations(pod)[EXIT]))
        elif key in self.sandboxes and _waiting(pod):
            self._run_container(pod, self.sandboxes[key])

    def _on_ready_node(self, pod):
        node = self._cluster.lookup("node", pod["spec"].get("nodeName"))
        return node is not None and is_ready(node)

    def _start(self, key, pod):
        sandbox = self.sandboxes.get(key) or self._mount(pod)
        if not sandbox:
            self._await_devices(key, pod)
        elif key in self.sandboxes or self._secures_devices(key, sandbox):
            self._awaited.pop(key, None)
            self.sandboxes[key] = sandbox
            self._report_in_use(sandbox.node)
            delay = annotations(pod).get(SLOW_START, "0")
            if delay == "forever":
                return
            if (left := sandbox.mounted_at + float(delay) - time.monotonic()) > 0:
                self._cluster.again_in(left)
                return
            self._run_container(pod, sandbox)

    def _run_container(self, pod, sandbox):
        """Of the simulated containers, only the lab's database can fail to start. Each try reads its Secret again."""
        if (image := pod["spec"]["containers"][0]["image"]) in self.unpullable:
            self._try_again(pod, "Pending", "ImagePullBackOff", f'Back-off pulling image "{image}"')
            return
        if containers.is_run(pod):
            self._run_commands(pod, sandbox)
            return
        try:
            if database_server.is_database(pod):
                database_server.start(self._api, self._disks, pod, sandbox.volumes)
        except database_server.NoSecret as error:
            self._try_again(pod, pod["status"]["phase"], "CreateContainerConfigError", str(error))
        except database_server.Crash as error:
            ended = {"terminated": {"exitCode": 1, "reason": "Error", "message": str(error), "finishedAt": now()}}
            self._try_again(pod, "Running", "CrashLoopBackOff", "back-off restarting failed container=main", ended)
        else:
            self._set_status(pod, "Running", {"running": {"startedAt": now()}})

    def _run_commands(self, pod, sandbox):
        files = self._disks.files
        try:
            folders = {each["name"]: self._folder(each, sandbox) for each in pod["spec"].get("volumes", [])}
        except containers.FailedMount as error:
            self._warn(pod, "FailedMount", str(error))
            self._try_again(pod, "Pending", "ContainerCreating", "")
            return
        sandbox.containers = containers.Containers(pod, folders, files.folder / "containers", self.programs)
        self._follow(key_of(pod), pod, sandbox.containers)

    def _folder(self, volume, sandbox):
        """The lab's own folder that stands for a pod's volume. No other is ever given to a command."""
        files, claim = self._disks.files, volume.get("persistentVolumeClaim", {}).get("claimName")
        disk = sandbox.volumes[claim] if claim else {"spec": volume}
        failed = f'MountVolume.SetUp failed for volume "{volume["name"]}"'
        if not (claim or "hostPath" in volume or "nfs" in volume):
            return files.on_node(sandbox.node, f"/var/lib/kubelet/pods/{sandbox.uid}/{volume['name']}", create=True)
        creates = volume.get("hostPath", {}).get("type") == "DirectoryOrCreate"
        if files.owns(disk) or any(files.is_same(disk, pv) for pv in self._cluster.all("pv")) or "nfs" in volume:
            if creates:
                files.create(disk)
            folder = files.folder_of(disk) if files.owns(disk) else None
        else:
            folder = files.on_node(sandbox.node, volume["hostPath"]["path"], create=creates)
        if folder and folder.is_dir():
            return folder
        if "hostPath" not in volume:
            raise containers.FailedMount(f"{failed} : mount failed: exit status 32: No such file or directory")
        path = volume["hostPath"]["path"]
        raise containers.FailedMount(f"{failed} : hostPath type check failed: {path} is not a directory")

    def _follow(self, key, pod, running):
        """Report the containers' states. The pod ends with the last of them, as under restartPolicy Never."""
        states = running.states()
        codes = [state["terminated"]["exitCode"] for state in states.values() if "terminated" in state]
        if len(codes) == len(states):
            self._set_status(pod, "Failed" if any(codes) else "Succeeded", {"terminated": {}}, states=states)
            self._unmount(key)
            return
        if pod["status"]["phase"] == "Pending":
            self._set_status(pod, "Running", {"running": {}}, states=states)
        self._cluster.again_in(_PROCESS_SECONDS)

    def _warn(self, pod, reason, message):
        subject = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("namespace", "name", "uid")}}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": f"{subject['uid']}.{reason.lower()}"}}
        event |= {"involvedObject": subject, "type": "Warning", "reason": reason, "message": message}
        self._api.ensure(event | {"lastTimestamp": now()}, subject["namespace"])

    def _try_again(self, pod, phase, reason, message, last_state=None):
        waiting = {"reason": reason, "message": message} if message else {"reason": reason}
        if _waiting(pod) != waiting:
            self._set_status(pod, phase, {"waiting": waiting}, last_state)
        self._cluster.again_in(_RESTART_SECONDS)

    def _secures_devices(self, key, sandbox):
        """A kubelet says that it uses a device, and only then reads whether it is attached.

        The controller does both in the other order, so it detaches no device that is being mounted.
        """
        if not sandbox.devices:
            return True
        self._awaited[key] = sandbox.node, sandbox.devices
        self._report_in_use(sandbox.node)
        status = (self._api.get("node", sandbox.node) or {}).get("status", {})
        if leaving := sandbox.devices - {entry["name"] for entry in status.get("volumesAttached", [])}:
            self._lacks[sandbox.uid] = f"{', '.join(sorted(leaving))} to be attached again"
        return not leaving

    def _await_devices(self, key, pod):
        """A kubelet reports a volume as in use once it wants it, whether or not the attach succeeds."""
        claims = filter(None, (self._cluster.lookup("pvc", name, key[0]) for name in claims_of(pod)))
        volumes = filter(None, (self._cluster.lookup("pv", claim["spec"].get("volumeName")) for claim in claims))
        node = pod["spec"]["nodeName"]
        self._awaited[key] = node, set(filter(None, map(_device_of, volumes)))
        self._report_in_use(node)

    def _mount(self, pod):
        sandbox = Sandbox(pod["metadata"]["uid"], pod["spec"]["nodeName"])
        self._lacks.pop(sandbox.uid, None)
        for name in claims_of(pod):
            claim = self._cluster.lookup("pvc", name, pod["metadata"]["namespace"])
            if not claim or claim["status"]["phase"] != "Bound" or is_terminating(claim):
                self._lacks[sandbox.uid] = f"PVC {name} to be live and Bound"
                return None
            pv = self._cluster.lookup("pv", claim["spec"]["volumeName"])
            if not pv or pv["spec"].get("claimRef", {}).get("uid") != claim["metadata"]["uid"]:
                self._lacks[sandbox.uid] = f"PV {claim['spec']['volumeName']} to exist and to name PVC {name}"
                return None
            if drivers.attachable(pv)[0]:
                if not (device := self._attached_device(pv, sandbox.node)):
                    self._lacks[sandbox.uid] = f"PV {pv['metadata']['name']} to be attached"
                    return None
                sandbox.devices.add(device)
            if pv["spec"].get("hostPath", {}).get("type") == "DirectoryOrCreate":
                self._disks.files.create(pv)
            if not self._disks.exists(pv):
                self._lacks[sandbox.uid] = f"the disk of PV {pv['metadata']['name']} to exist"
                self._cluster.again_in(2)
                return None
            sandbox.volumes[name] = pv
        return sandbox

    def _attached_device(self, pv, node):
        driver, disk_id = drivers.attachable(pv)
        for entry in self._cluster.lookup("node", node)["status"].get("volumesAttached", []):
            attached_by, _, handle = entry["name"].removeprefix(_CSI).partition("^")
            # The controller translates an in-tree ID into a handle that ends in the same way.
            same = handle == disk_id if "csi" in pv["spec"] else drivers.last_part(handle) == drivers.last_part(disk_id)
            if attached_by == driver and same:
                name = "csi-" + hashlib.sha256(f"{handle}{driver}{node}".encode()).hexdigest()
                attachment = self._cluster.lookup("volumeattachment", name)
                if attachment and attachment["status"]["attached"] and not is_terminating(attachment):
                    return entry["name"]
        return None

    def _terminate(self, key, pod):
        if sandbox := self.sandboxes.get(key):
            sandbox.deleted_at = sandbox.deleted_at or time.monotonic()
            hold = annotations(pod).get(HOLD, "0")
            if hold == "forever":
                return
            if (left := sandbox.deleted_at + float(hold) - time.monotonic()) > 0:
                self._cluster.again_in(left)
                return
        if pod["status"]["phase"] in ("Pending", "Running"):
            # A server shuts down cleanly; a batch job is cut short.
            self._stop(key, pod, 0 if sandbox and pod["spec"]["restartPolicy"] == "Always" else 143)
        self._unmount(key)
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            namespace, name = key
            self._api.delete(
                "pod", name, namespace, gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]}
            )

    def _stop(self, key, pod, exit_code):
        if key in self.sandboxes and self.sandboxes[key].containers:
            self.sandboxes[key].containers.kill()
        if key in self.sandboxes and LAST_WRITE in annotations(pod):
            sandbox = self.sandboxes[key]
            alive = (pv for claim, pv in sandbox.volumes.items() if claim not in sandbox.dead)
            for pv in filter(self._disks.exists, alive):
                self._disks.write(pv, annotations(pod)[LAST_WRITE])
        state = {"terminated": {"exitCode": exit_code, "finishedAt": now()}}
        self._set_status(pod, "Failed" if exit_code else "Succeeded", state)
        self._unmount(key)

    def _unmount(self, key):
        if awaited := self._awaited.pop(key, None):
            self._report_in_use(awaited[0])
        if sandbox := self.sandboxes.get(key):
            if sandbox.containers:
                sandbox.containers.remove()
            self._report_in_use(sandbox.node, without=sandbox)
            del self.sandboxes[key]

    def _report_in_use(self, node, without=None):
        found = self._cluster.lookup("node", node)
        if found and not is_ready(found):
            return  # What it last said stands, so only the out-of-service taint gets its disks detached early.
        here = [sandbox for sandbox in list(self.sandboxes.values()) if sandbox.node == node and sandbox is not without]
        awaited = (devices for host, devices in list(self._awaited.values()) if host == node)
        devices = sorted(set().union(*(sandbox.devices for sandbox in here), *awaited))
        if devices != self._reported.get(node, []) and found:
            self._api.patch("node", node, {"status": {"volumesInUse": devices or None}}, subresource="status")
        self._reported[node] = devices

    def _set_status(self, pod, phase, state, last_state=None, states=None):
        """`states` gives each container, by its name, a state of its own."""
        running = "running" in state
        conditions = [
            {"type": name, "status": str(holds), "lastTransitionTime": now()}
            for name, holds in (("Initialized", True), ("ContainersReady", running), ("Ready", running))
        ]
        common = {"imageID": "", "ready": running, "started": running, "restartCount": 0, "state": state}
        if last_state:
            common |= {"restartCount": 1, "lastState": last_state}
        status = {
            "phase": phase,
            "startTime": pod["status"].get("startTime", now()),
            "conditions": conditions,
            "containerStatuses": [{"name": c["name"], "image": c["image"]} | common for c in pod["spec"]["containers"]],
        }
        for container in status["containerStatuses"] if states else ():
            container["state"] = states[container["name"]]
        metadata = pod["metadata"]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._api.patch("pod", metadata["name"], patch, metadata["namespace"], "status", style="strategic")
