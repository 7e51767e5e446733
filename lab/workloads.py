"""Builders for the workloads that use claims."""

from lab import kubelet
from lab.nodes import DEFAULT_NODES
from lab.reconciler import is_terminating
from lab.storage import Claim, claim_spec, merged
from lab.waiting import wait_until


def pod_template(name, claims=(), restart="Always", hold=None, last_write=None, exit_code=None, node=None):
    """`claims` is a claim, a claim's name, or a list of those."""
    claims = [claims] if isinstance(claims, str | Claim) else claims
    names = [claim.name if isinstance(claim, Claim) else claim for claim in claims]
    behaviour = {kubelet.HOLD: hold, kubelet.LAST_WRITE: last_write, kubelet.EXIT: exit_code}
    mounts = [{"name": f"disk-{index}", "mountPath": f"/data/{index}"} for index in range(len(names))]
    return {
        "metadata": {
            "labels": {"app": name},
            "annotations": {key: str(value) for key, value in behaviour.items() if value is not None},
        },
        "spec": {
            "restartPolicy": restart,
            "nodeSelector": {"kubernetes.io/hostname": node} if node else {},
            "containers": [{"name": "main", "image": "lab.example/database:1", "volumeMounts": mounts}],
            "volumes": [
                {"name": f"disk-{index}", "persistentVolumeClaim": {"claimName": claim}}
                for index, claim in enumerate(names)
            ],
        },
    }


class WorkloadBuilders:
    """Part of `Lab`. `pod` options are those of `pod_template`; pods carry the label app=NAME."""

    def pod(self, namespace, name, claims=(), *, wait=True, extra=None, **pod):
        template = pod_template(name, claims, **{"restart": "Never" if "exit_code" in pod else "Always"} | pod)
        created = self._workload("v1", "Pod", namespace, name, template["spec"], merged(template, extra))
        if not wait:
            return created
        phase = {None: "Running", 0: "Succeeded"}.get(pod.get("exit_code"), "Failed")
        return self.api.wait_for("pod", name, namespace, phase)

    def deployment(self, namespace, name, claims=(), *, replicas=1, wait=True, extra=None, **pod):
        if replicas > 1 and claims:  # a ReadWriteOnce disk attaches to one node
            pod.setdefault("node", DEFAULT_NODES[0])
        spec = {"replicas": replicas, **self._selected(name, claims, pod)}
        self._workload("apps/v1", "Deployment", namespace, name, spec, extra)
        return self._settled("deployment", namespace, name, replicas, wait)

    def daemonset(self, namespace, name, claims=(), *, wait=True, extra=None, **pod):
        """Runs on one node, unless `node=None`."""
        pod.setdefault("node", DEFAULT_NODES[0])
        self._workload("apps/v1", "DaemonSet", namespace, name, self._selected(name, claims, pod), extra)
        return self._settled("daemonset", namespace, name, 1 if pod["node"] else len(self.api.list("node")), wait)

    def job(self, namespace, name, claims=(), *, wait=True, extra=None, **pod):
        """Runs until `finish_pod`, or ends at once with `exit_code`."""
        spec = {"template": pod_template(name, claims, **{"restart": "Never"} | pod)}
        self._workload("batch/v1", "Job", namespace, name, spec, extra)
        if wait and "exit_code" in pod:
            outcome = "failed" if pod["exit_code"] else "succeeded"
            return self.api.wait_for("job", name, namespace, lambda job: job["status"].get(outcome))
        return self._settled("job", namespace, name, 1, wait)

    def cronjob(self, namespace, name, claims=(), *, schedule="0 0 29 2 *", active=False, extra=None, **pod):
        """With `active`, it also owns a Job named NAME-1, as after `kubectl create job --from`."""
        job = {"spec": {"template": pod_template(name, claims, **{"restart": "Never"} | pod)}}
        spec = {"schedule": schedule, "jobTemplate": job}
        cronjob = self._workload("batch/v1", "CronJob", namespace, name, spec, extra)
        if active:
            owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "uid": cronjob["metadata"]["uid"]}
            owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
            self._workload("batch/v1", "Job", namespace, f"{name}-1", job["spec"], owned)
            if "exit_code" not in pod:
                self.wait_running(namespace, name, 1)
        return cronjob

    def statefulset(
        self,
        namespace,
        name,
        *,
        replicas=3,
        kind="csi",
        static=False,
        storage_class=None,
        policy="Delete",
        when_scaled=None,
        when_deleted=None,
        cloud=True,
        extra=None,
        **pod,
    ):
        """Return the claims, data-NAME-0 and so on, once every replica runs with its own content."""
        names = [f"data-{name}-{index}" for index in range(replicas)]
        if static or kind in ("hostpath", "nfs", "local"):
            storage_class = storage_class or f"{namespace}-{name}"
            options = {"policy": policy, "storage_class": storage_class, "cloud": cloud}
            for claim in names:
                self.volume(f"{namespace}-{claim}", kind, reserved_for=(namespace, claim), **options)
                self.api.wait_for("pv", f"{namespace}-{claim}", until="Available")
        storage_class = storage_class or self.storage_class(kind, policy=policy, cloud=cloud)
        spec = {"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel"}
        spec |= self._selected(name, (), pod)
        spec["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}]
        if when_scaled or when_deleted:
            retention = {"whenScaled": when_scaled or "Retain", "whenDeleted": when_deleted or "Retain"}
            spec["persistentVolumeClaimRetentionPolicy"] = retention
        self._workload("apps/v1", "StatefulSet", namespace, name, spec, extra)
        claims = [self.fill(namespace, claim) for claim in names]
        self._settled("statefulset", namespace, name, replicas, True)
        return claims

    def pods(self, namespace, app=None):
        return self.api.list("pod", namespace, **({"labelSelector": f"app={app}"} if app else {}))

    def pod_uids(self, namespace, app=None):
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.pods(namespace, app)}

    def wait_running(self, namespace, app, count):
        """Return the pods once exactly `count` of them run and are not being deleted."""

        def running():
            pods = [p for p in self.pods(namespace, app) if p["status"]["phase"] == "Running" and not is_terminating(p)]
            return [pods] if len(pods) == count else None

        return wait_until(running, f"{count} running pods of {namespace}/{app}")[0]

    def wait_attach_failed(self, namespace):
        """Until the controller knows. A pod that goes sooner leaves its attachment behind: see docs/lab.md."""
        wait_until(
            lambda: self.api.list("event", namespace, fieldSelector="reason=FailedAttachVolume"),
            f"an attach to fail in {namespace}",
        )

    def pod_content(self, namespace, name, claim=None):
        """What a running pod finds on the disk that it mounted; None if it does not run or the disk is gone."""
        sandbox = self.kubelet.sandboxes.get((namespace, name))
        if not sandbox:
            return None
        claim = claim or next(iter(sandbox.volumes))
        return None if claim in sandbox.dead else self.disks.read(sandbox.volumes[claim])

    def finish_pod(self, namespace, name, exit_code=0):
        self.api.patch("pod", name, {"metadata": {"annotations": {kubelet.EXIT: str(exit_code)}}}, namespace)

    def release_pod(self, namespace, name):
        """End the hold on a deleted pod."""
        self.api.patch("pod", name, {"metadata": {"annotations": {kubelet.HOLD: None}}}, namespace)

    def _selected(self, name, claims, pod):
        return {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, claims, **pod)}

    def _workload(self, api_version, kind, namespace, name, spec, extra):
        metadata = {"name": name, "labels": {"app": name}}
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
        return self.api.create(merged(manifest, extra), namespace)

    def _settled(self, kind, namespace, name, count, wait):
        def ready(workload):
            status = workload["status"]
            return max(status.get(key, 0) for key in ("readyReplicas", "numberReady", "ready")) == count

        return self.api.wait_for(kind, name, namespace, ready if wait else None)
