"""An application that can tell: its pods are Ready only on disks of one time, with the password of that time."""

import itertools
import re
import secrets
from dataclasses import replace

from lab import examples
from lab.applications import encoded, password_of
from lab.database_server import IMAGE, Data, objection
from lab.errors import LabError
from lab.reconciler import is_terminating
from lab.storage import claim_spec
from lab.waiting import PATIENCE, wait_until


class Database:
    """What a user does with one database. Its Secret, its workload and its pods' `app` label are called `name`.

    The attributes say what the manifests hold. What is read back comes from the cluster and the disks.
    """

    def __init__(
        self,
        lab,
        namespace,
        kind="csi",
        *,
        name="db",
        workload="StatefulSet",
        disks=("data",),
        replicas=1,
        secret_in_manifests=True,
        storage_class=None,
        folder=None,
    ):
        self.lab, self.namespace, self.name, self.workload = lab, namespace, name, workload
        self.disks, self.replicas, self.secret_in_manifests = list(disks), replicas, secret_in_manifests
        self.storage_class = storage_class or lab.storage_class(kind)
        self.folder = folder
        self.password, self.version, self.size_gib = secrets.token_hex(12), 1, 1
        self._writes = itertools.count(1)

    # Manifests.

    def manifests(self):
        found = [self._secret()] if self.secret_in_manifests else []
        found.append(examples.manifest("ConfigMap", self.name, self.namespace, data={"version": str(self.version)}))
        if self.workload == "Deployment":
            for claim in self.claims(0).values():
                spec = claim_spec(self.storage_class, self.size_gib)
                found.append(examples.manifest("PersistentVolumeClaim", claim, self.namespace, spec=spec))
        return [*found, self._workload()]

    def write_manifests(self, folder=None):
        """Write the manifests to a folder, and return it. Later changes to the application are written there too."""
        self.folder = folder or self.folder
        self.folder.mkdir(parents=True, exist_ok=True)
        examples.write(self.folder / f"{self.name}.yml", *self.manifests())
        return self.folder

    def selection(self):
        """The options by which a teardown or a rebuild names it."""
        return {"manifests": [str(self.folder)]}

    def claims(self, replica=0):
        """The names of one pod's PVCs, by disk."""
        suffix = f"-{replica}" if self.workload == "StatefulSet" else ""
        return {disk: f"{disk}-{self.name}{suffix}" for disk in self.disks}

    # What users do.

    def install(self, *, wait=True):
        """Apply the manifests. A Secret that is not among them is created with `password`, unless it exists."""
        if not self.secret_in_manifests:
            self.lab.api.ensure(self._secret())
        self.apply(with_secret=True)
        return self.wait_ready() if wait else self

    def apply(self, *, with_secret=False):
        """By default it leaves the Secret alone, which a restore may have changed."""
        for manifest in self.manifests():
            if with_secret or manifest["kind"] != "Secret":
                self.lab.api.apply(manifest, manager="kubectl")
        if self.folder:
            self.write_manifests()

    def uninstall(self):
        """Delete the workload, the settings, the Secret and the PVCs. The disks go as their PVs' policy says."""
        self._delete_workload()
        self.lab.api.delete("configmap", self.name, self.namespace)
        self.lab.api.delete("secret", self.name, self.namespace)
        self.delete_claims()

    def delete_claims(self):
        """Delete the PVCs, also those of replicas that were scaled away, and wait for them if no pod holds them."""
        own = re.compile(rf"({'|'.join(self.disks)})-{self.name}(-\d+)?")
        names = [claim["metadata"]["name"] for claim in self.lab.api.list("pvc", self.namespace)]
        names = list(filter(own.fullmatch, names))
        for name in names:
            self.lab.api.delete("pvc", name, self.namespace)
        if not self.pods():
            for name in names:
                self.lab.api.wait_gone("pvc", name, self.namespace)

    def write(self, text=None):
        """Move all disks of every pod on to a new write, and return its text."""
        text = text or f"write {next(self._writes)}"
        self._rewrite(write=text)
        return text

    def change_password(self, password=None):
        """Change it on the disks, in the Secret and in the manifests, and return it."""
        self.password = password or secrets.token_hex(12)
        self._rewrite(password=self.password)
        self.lab.api.apply(self._secret(), manager="kubectl")
        if self.folder:
            self.write_manifests()
        return self.password

    def add_disk(self, disk="wal"):
        """A StatefulSet's claim templates cannot change, so the workload is deleted and applied again."""
        self.disks.append(disk)
        self._delete_workload()
        self._apply_changes()

    def scale(self, replicas):
        """A new replica is a database of its own. A Deployment has one pod at most, as they would share the disks."""
        self.replicas = replicas
        self._apply_changes()

    def upgrade(self):
        """Roll out a new image and new settings."""
        self.version += 1
        self._apply_changes()
        wait_until(lambda: self._images() <= {f"{IMAGE}:{self.version}"}, f"the new pods of {self}")
        self.wait_ready()

    def restart(self):
        """Delete the pods, so that their successors read the Secret and the disks anew. They are not waited for."""
        pods = self.lab.pod_uids(self.namespace, self.name)
        for name in pods:
            self.lab.api.delete("pod", name, self.namespace)
        for name, uid in pods.items():
            self.lab.api.wait_gone("pod", name, self.namespace, uid)
        return self

    # Reading back.

    def pods(self):
        return self.lab.pods(self.namespace, self.name)

    def read(self):
        """The `Data` on each PVC's disk, by the PVC's name; None for a PVC with no disk, or with an empty one."""
        names = [claim for replica in range(self.replicas) for claim in self.claims(replica).values()]
        return {name: Data.parse(self.lab.content(self.namespace, name)) for name in names}

    def writes(self):
        """The set of the writes that the disks hold."""
        return {data and data.write for data in self.read().values()}

    def passwords(self):
        """The set of the passwords that the disks were written with."""
        return {data and data.password for data in self.read().values()}

    def secret(self):
        """The password in the live Secret, or None."""
        return password_of(self.lab, self.namespace, self.name)

    def why_not_ready(self, timeout=PATIENCE):
        """Wait until every pod is Ready or one has failed to start for good, and return the cause, or ""."""
        cause = ""

        def is_settled():
            nonlocal cause
            cause, is_final = self._state()
            return is_final

        try:
            wait_until(is_settled, f"{self} to start", timeout)
        except LabError:
            if not cause:
                raise
        return cause

    def wait_ready(self, timeout=PATIENCE):
        if cause := self.why_not_ready(timeout):
            raise LabError(f"{self} is not Ready: {cause}")
        return self

    def why_no_restart(self):
        """Why a pod that has its disks would not start on them now, whether or not it is Ready; or ""."""
        for pod in self.pods():
            name = pod["metadata"]["name"]
            is_mounted = (self.namespace, name) in self.lab.kubelet.sandboxes and not is_terminating(pod)
            if cause := is_mounted and self._objection_to(pod):
                return f"pod {name}: {cause}"
        return ""

    def __str__(self):
        return f"{self.workload} {self.namespace}/{self.name}"

    def _state(self):
        """Why the pods are not Ready, and whether waiting would not change that."""
        workload = self.lab.api.get(self.workload, self.name, self.namespace)
        if not workload:
            return f"there is no {self.workload}", True
        pods, wanted = self.pods(), workload["spec"]["replicas"]
        if len(pods) != wanted or any(map(is_terminating, pods)):
            return f"it has {len(pods)} pods, with those that are stopping, and wants {wanted}", False
        for pod in pods:
            name, container = pod["metadata"]["name"], pod["status"].get("containerStatuses", [{}])[0]
            if container.get("ready"):
                continue
            if "waiting" not in container.get("state", {}):
                return f"pod {name} waits for {self.lab.kubelet.waits_for(pod) or 'a node'}", False
            # The status is of the last try. The next one passes if the cause has been mended since.
            cause = self._objection_to(pod)
            return f"pod {name}: {cause or 'it has yet to try again'}", bool(cause)
        return "", True

    def _objection_to(self, pod):
        if (password := self.secret()) is None:
            return f'secret "{self.name}" not found'
        texts = {}
        for volume in pod["spec"]["volumes"]:
            if claim := volume.get("persistentVolumeClaim"):
                texts[volume["name"]] = self.lab.content(self.namespace, claim["claimName"])
        return objection(texts, password)

    def _rewrite(self, **changes):
        """Only a database that runs can write, and it writes to the disks that it has mounted."""
        self.wait_ready()
        for pod in self.pods():
            for pv in self.lab.kubelet.sandboxes[self.namespace, pod["metadata"]["name"]].volumes.values():
                self.lab.disks.write(pv, replace(Data.parse(self.lab.disks.read(pv)), **changes).text())

    def _apply_changes(self):
        self.apply()
        self.wait_ready()

    def _delete_workload(self):
        self.lab.api.delete(self.workload, self.name, self.namespace)
        wait_until(lambda: not self.pods(), f"the pods of {self} to go")

    def _images(self):
        return {pod["spec"]["containers"][0]["image"] for pod in self.pods()}

    def _secret(self):
        return examples.manifest("Secret", self.name, self.namespace, data={"password": encoded(self.password)})

    def _workload(self):
        container = {
            "name": "main",
            "image": f"{IMAGE}:{self.version}",
            "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": self.name, "key": "password"}}}],
            "volumeMounts": [{"name": disk, "mountPath": f"/{disk}"} for disk in self.disks],
        }
        # The namespace controller looks again after half of the grace period.
        pod = {"containers": [container], "terminationGracePeriodSeconds": 1}
        labels = {"app": self.name}
        spec = {
            "replicas": self.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        if self.workload == "Deployment":
            spec["strategy"] = {"type": "Recreate"}
            pod["volumes"] = [
                {"name": disk, "persistentVolumeClaim": {"claimName": claim}} for disk, claim in self.claims().items()
            ]
        else:
            spec |= {"serviceName": self.name, "podManagementPolicy": "Parallel"}
            spec["volumeClaimTemplates"] = [
                {"metadata": {"name": disk}, "spec": claim_spec(self.storage_class, self.size_gib)}
                for disk in self.disks
            ]
        return examples.manifest(self.workload, self.name, self.namespace, "apps/v1", spec=spec)
