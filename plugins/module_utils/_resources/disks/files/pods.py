"""Run the script in short-lived pods: one for each node, with a container for each folder."""

from __future__ import annotations

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ...._cloud.model import Disk
from ...._engine.context import Context
from ...._engine.recreate import create_or_find
from ...._errors import LifeboatError, TimedOut
from ...._kube.errors import Forbidden, Invalid, KubeError
from ...._kube.kinds import EVENT, POD
from ...._kube.objects import Obj, Ref, annotations_of, dig, name_of, phase_of, uid_of
from ...._text import listed
from ...volumes.disk_users import COPYING_POD
from .folders import STORE
from .script import SCRIPT

# It has GNU tar. BusyBox's tools fill the holes of a sparse file.
DEFAULT_IMAGE = "debian:12-slim"
Action: TypeAlias = Literal["measure", "copy", "fill", "remove"]

# On a pod: the uids of its folders and the IDs of its copies.
_WORKS_ON = "lifeboat.k8s/works-on"
_COPIES, _VOLUME, _RESULT = "/copies", "/volume", "/dev/termination-log"
_NO_IMAGE = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError")
_PACE_SECONDS = 0.25
_SECURITY = {
    "runAsUser": 0,
    "runAsGroup": 0,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"]},
    # Under SELinux, no other type of container may use a node's folders.
    "seLinuxOptions": {"type": "spc_t"},
}


@dataclass(frozen=True)
class Task:
    """What one container works on."""

    node: str
    copy_id: str = ""
    folder: Disk | None = None
    # Those of the archive and of the listing, for a copy that is read.
    checksums: tuple[str, str] = ("", "")

    @property
    def keys(self) -> set[str]:
        return {self.copy_id, self.folder.uid if self.folder else ""} - {""}

    def __str__(self) -> str:
        return f"folder {self.folder.ref}" if self.folder else f"copy {self.copy_id}"


class CopyingPods:
    """They run in the journal's namespace, so an application's quota, policies and deletion do not reach them."""

    def __init__(self, context: Context, image: str, patience: float) -> None:
        """`patience` is how long the script may take."""
        self._context, self._client, self._image, self._patience = context, context.client, image, patience
        self._home = context.journal.home

    def run(self, action: Action, tasks: Sequence[Task]) -> list[list[str]]:
        """Do the action for all tasks side by side, and return the words that each has reported. No pod is left."""
        by_node = defaultdict(list)
        for task in tasks:
            by_node[task.node].append(task)
        self._end_earlier_pods({key for task in tasks for key in task.keys})
        pods = []
        results: dict[str, Iterator[list[str]]] = {}
        try:
            for node, own in by_node.items():
                pods.append(self._create(self._manifest(action, node, own)))
            for pod, (node, own) in zip(pods, by_node.items(), strict=True):
                results[node] = iter(self._results(self._wait(pod), own))
        finally:
            for pod in pods:
                self._client.delete(POD, pod)
        return [next(results[task.node]) for task in tasks]

    def _end_earlier_pods(self, keys: set[str]) -> None:
        """Delete the pods that a killed run has left on these folders and copies, and wait for those that still run."""
        running = []
        for pod in self._client.list(POD, self._home.namespace, labels=COPYING_POD):
            if keys.intersection(annotations_of(pod).get(_WORKS_ON, "").split()):
                self._client.delete(POD, pod)
                if not _has_ended(pod):
                    running.append(Ref.of(POD, pod))
        what = f"{listed(running)} of an earlier run to stop"
        self._context.wait(what, lambda: not any(map(self._client.get_same, running)), pace=_PACE_SECONDS)

    def _create(self, manifest: Obj) -> Obj:
        home = self._home.namespace
        try:
            return create_or_find(self._context, POD, manifest)
        except (Forbidden, Invalid) as error:
            if str(error).startswith("Permission denied"):
                raise
            way = f"Exempt the namespace {home} from that policy, or set lifeboat_journal_namespace to one that is."
            if "PodSecurity" in str(error):
                way = f"Allow it: `kubectl label --overwrite ns {home} pod-security.kubernetes.io/enforce=privileged`"
            raise LifeboatError(
                f"The cluster does not admit the copying pod, which runs as root and mounts a node's folders. {way} "
                f"The server said: {error}"
            ) from error

    def _manifest(self, action: Action, node: str, tasks: list[Task]) -> Obj:
        volumes: list[Obj] = [{"name": "copies", "hostPath": {"path": STORE, "type": "DirectoryOrCreate"}}]
        containers = []
        for number, task in enumerate(tasks):
            name, mounts = f"{action}-{number}", [{"name": "copies", "mountPath": _COPIES, "readOnly": False}]
            if task.folder:
                volumes.append({"name": name, **task.folder.settings["source"]})
                mounts.append({"name": name, "mountPath": _VOLUME, "readOnly": action == "copy"})
            arguments = [action, _RESULT, _COPIES, task.copy_id or "none", _VOLUME, *task.checksums]
            containers.append(
                {
                    "name": name,
                    "image": self._image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": ["sh", "-c", SCRIPT, "lifeboat", *arguments],
                    "volumeMounts": mounts,
                    "securityContext": _SECURITY,
                    "terminationMessagePath": _RESULT,
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                }
            )
        spec = {
            # It needs no scheduler, and runs on a node that is tainted or cordoned.
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            # It opens no connection, and so need not wait for an address or for a network plugin that works.
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": int(self._context.timeout + self._patience),
            "terminationGracePeriodSeconds": 1,
            "containers": containers,
            "volumes": volumes,
        }
        pod = self._home.manifest(POD, f"lifeboat-{action}-{secrets.token_hex(8)}", {COPYING_POD: action}, spec=spec)
        pod["metadata"]["annotations"] = {_WORKS_ON: " ".join(sorted(key for task in tasks for key in task.keys))}
        return pod

    def _wait(self, created: Obj) -> Obj:
        """Return the pod once its containers have ended. Raises as soon as it is clear that one will not start."""
        ref, node, since = Ref.of(POD, created), created["spec"]["nodeName"], time.monotonic()
        names = _own_containers(created)

        def ended() -> Obj | None:
            pod = self._client.get_same(ref)
            if pod is None:
                raise LifeboatError(f"The copying pod {ref.name} was deleted before it had ended.")
            if _has_ended(pod):
                return pod
            states = _states(pod)
            for waiting in (state["waiting"] for state in states.values() if "waiting" in state):
                cause = f"{waiting.get('reason')}: {waiting.get('message', '')}".rstrip(":. ")
                if waiting.get("reason") in _NO_IMAGE:
                    raise LifeboatError(
                        f"Node {node} cannot pull the image {self._image} ({cause}). Set lifeboat_copy_image to one "
                        "that it can pull, and that has GNU tar."
                    )
                if waiting.get("reason") in _NO_CONTAINER:
                    raise LifeboatError(f"Node {node} cannot start the copying pod ({cause}).")
            has_started = all(states.get(name, {}).keys() & {"running", "terminated"} for name in names)
            waited = time.monotonic() - since
            if not has_started and waited > self._context.timeout:
                raise TimedOut(
                    f"The copying pod did not start on node {node} within {self._context.timeout:.0f} s "
                    f"(lifeboat_timeout). {self._last_warning(pod)}".strip()
                )
            if has_started and waited > self._patience:
                raise TimedOut(f"The copying pod was stopped after {waited:.0f} s. Raise lifeboat_snapshot_timeout.")
            return None

        what = f"the copying pod {ref.name} on node {node}"
        return self._context.wait(what, ended, float("inf"), _PACE_SECONDS)

    def _last_warning(self, pod: Obj) -> str:
        """Return the kubelet's last complaint. Only an event tells of a folder that it cannot mount."""
        with suppress(KubeError):
            fields = f"involvedObject.uid={uid_of(pod)},type=Warning"
            if events := self._client.list(EVENT, self._home.namespace, fields=fields):
                return str(max(events, key=lambda event: event.get("lastTimestamp") or "").get("message", ""))
        return ""

    def _results(self, pod: Obj, tasks: list[Task]) -> list[list[str]]:
        states, node, results = _states(pod), pod["spec"]["nodeName"], []
        for container, task in zip(_own_containers(pod), tasks, strict=True):
            ended = dig(states.get(container), "terminated") or {}
            said = " ".join(str(ended.get("message") or "").split())
            if ended.get("exitCode") != 0:
                cause = said[-600:] or dig(pod, "status", "message") or ended.get("reason") or "It gave no cause."
                raise LifeboatError(f"The copying pod {name_of(pod)} failed on {task}, on node {node}: {cause}")
            results.append(said.split())
        return results


def _own_containers(pod: Obj) -> list[str]:
    """Return the names of the containers that run the script. A webhook may have added others, which never end."""
    prefix = f"{pod['metadata']['labels'][COPYING_POD]}-"
    return [each["name"] for each in pod["spec"]["containers"] if each["name"].startswith(prefix)]


def _states(pod: Obj) -> dict[str, Obj]:
    return {each["name"]: each.get("state") or {} for each in dig(pod, "status", "containerStatuses") or ()}


def _has_ended(pod: Obj) -> bool:
    states = _states(pod)
    is_over = phase_of(pod) in ("Succeeded", "Failed")
    return is_over or all("terminated" in states.get(name, {}) for name in _own_containers(pod))
