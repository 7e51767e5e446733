"""One mix, staged in namespaces of its own: the application, the adversaries, the run, and what comes after it."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from crash.scene import Scene
from in_process import call
from lab import ApiError, wait_until
from lab.adversaries import (
    GitOps,
    LabelOperator,
    delete_namespace,
    delete_owner,
    policy_webhook,
    release_pods,
    slow_pods,
)
from lab.examples import manifest, write
from lab.kubelet import claims_of
from lab.reconciler import finalizers, is_terminating
from lab.storage import claim_spec
from mixes.operations import OPERATIONS

_PROTECTION = "kubernetes.io/pvc-protection"
_GUARDED_SECONDS = 6

# All trials share the guard's one policy.
_GUARD = threading.Lock()


@contextlib.contextmanager
def _unless_guarded():
    try:
        yield
    except ApiError as error:
        if "is guarded" not in str(error):
            raise


class Trial(Scene):
    def __init__(self, lab, crd, mix):
        self.mix, self.operation = mix, OPERATIONS[mix.operation]
        super().__init__(lab, None, "gcp" if mix.kind == "gce" else "")
        self._operator = LabelOperator(lab, self.name, crd)
        self._gitops = GitOps(lab, self.name, delay=mix.heal_seconds, marks=mix.gitops_marks)
        self._adversaries, self._listed = contextlib.ExitStack(), []
        self._delayed = [partial(release_pods, lab, self.name)] if mix.has("namespace", "scale-down") else []
        self.claims, self.healed = [], self._gitops.healed
        # Disks in the cloud that no PV names as the run begins.
        self.earlier_disks = []

    def __exit__(self, *error):
        self._adversaries.close()
        super().__exit__(*error)

    def run(self, command, **options):
        return call(command.module, self.lab.kubeconfig, **self.options(command, concurrency=4, **options))

    def manifests(self):
        return [str(write(self.lab.folder / f"{self.name}.yaml", *self._listed))]

    def install(self):
        lab, mix = self.lab, self.mix
        if mix.workload == "statefulset":
            scaled = {"when_scaled": "Delete"} if mix.has("scale-down") else {}
            storage = {"kind": mix.kind, "static": True}
            if self.operation.expands:
                expanding = {"metadata": {"name": self.name}, "allowVolumeExpansion": True}
                storage = {"storage_class": lab.storage_class(extra=expanding)}
            self.claims = lab.statefulset(self.name, "db", replicas=mix.claims, **storage, **scaled)
            for claim in self.claims:
                self.adopt(claim.volume, "PV")
        else:
            self.claims = lab.claims(self.name, mix.claims, mix.kind)
            lab.deployment(self.name, "db", self.claims)
            self._listed += [
                manifest("PersistentVolumeClaim", c.name, self.name, spec=claim_spec("")) for c in self.claims
            ]
        live = self.api.get(mix.workload, "db", self.name)
        self._listed.append(manifest(live["kind"], "db", self.name, "apps/v1", spec=live["spec"]))
        if mix.has("operator"):
            self._listed.append(self._operator.adopt("db", self.claims, finalizer=not self.operation.deletes))
            self._adversaries.enter_context(self._operator)

    def prevent(self, command):
        with _GUARD:
            return self.run(command)

    def unleash(self):
        """Whatever would end a pod is held back, so that the run finds every disk still there."""
        lab, mix, last = self.lab, self.mix, self.claims[-1]
        slow_pods(lab, self.name, "forever" if self._delayed else mix.slow_seconds or None)
        if mix.has("twin"):
            self._add_twin(last)
        if mix.has("webhook"):
            self._adversaries.enter_context(policy_webhook(lab, last.volume))
        if mix.has("self-heal"):
            self._gitops.heal_policy(last.volume)
        if mix.has("pruning"):
            self._gitops.prune("pvc", last.name, self.name)
        if mix.has("pruning", "self-heal"):
            self._adversaries.enter_context(self._gitops)
            if not self.operation.prevents:
                wait_until(lambda: self._gitops.is_synced, "GitOps to prune")
        for claim in self.claims:
            if mix.has("pvc"):
                with _unless_guarded():
                    self.api.delete("pvc", claim.name, self.name)
            if mix.has("pv"):
                with _unless_guarded():
                    self.api.delete("pv", claim.volume)
        with _unless_guarded():
            self._begin_endings()

    def is_ending(self, claim):
        """Its pod ends and its PVC goes, with or without the run."""
        by_operator = self.mix.has("operator") and not self.operation.deletes
        by_scale_down = self.mix.has("scale-down") and claim == self.claims[-1]
        return self.mix.has("namespace", "owner") or by_operator or by_scale_down

    def race(self, command):
        """Unless they are late, the endings go on once the run holds its lease, by when it has promised Retain."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.run, command, timeout=20)
            if not self.mix.late:
                wait_until(lambda: running.done() or self.api.list("lease", self.journal), "the run to begin", 300)
                time.sleep(self.mix.slow_seconds if self._delayed else 0)
                self.end()
            return running.result()

    def end(self):
        """Let the endings go on that were held back."""
        while self._delayed:
            self._delayed.pop(0)()

    def put_delete_back(self):
        """On each PV whose PVC has gone or is going. Returns their claims. No run can protect a PVC that stays."""
        exposed = []
        for claim in self.claims:
            pvc, pv = self.api.get("pvc", claim.name, self.name), self.api.get("pv", claim.volume)
            holder = (pv or {}).get("spec", {}).get("claimRef", {}).get("uid", claim.uid)
            is_same = pvc is not None and pvc["metadata"]["uid"] == claim.uid
            if pv and holder == claim.uid and (not is_same or is_terminating(pvc) or self.is_ending(claim)):
                with contextlib.suppress(ApiError):  # It has just gone, or the guard refuses.
                    self.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
                    exposed.append(claim)
        return exposed

    def restart_pods(self):
        """The last thing that a Terminating PVC waits for. Returns whether there was one."""
        marked = {pvc["metadata"]["name"] for pvc in self.api.list("pvc", self.name) if is_terminating(pvc)}
        for pod in self.lab.pods(self.name):
            if marked.intersection(claims_of(pod)):
                self.api.delete("pod", pod["metadata"]["name"], self.name)
        return bool(marked)

    def settle(self):
        if self.operation.prevents:
            time.sleep(_GUARDED_SECONDS)  # Whoever is refused tries again, so nothing comes to rest.
            return
        for pause in (0.5, 0):  # Twice, since the controllers hand over to each other.
            wait_until(lambda: not self._is_moving(), f"{self.name} to come to rest")
            time.sleep(pause)

    def _add_twin(self, claim):
        other = self.lab.namespace(f"{self.name}-twin")
        spec = claim.pv["spec"] | {"persistentVolumeReclaimPolicy": "Retain", "storageClassName": ""}
        spec["claimRef"] = {"namespace": other, "name": "data"}
        self.api.create(manifest("PersistentVolume", other, spec=spec))
        self.api.create(manifest("PersistentVolumeClaim", "data", other, spec=claim_spec("") | {"volumeName": other}))
        self.lab.fill(other, "data", claim.content)

    def _begin_endings(self):
        lab, mix = self.lab, self.mix
        if mix.has("scale-down"):
            self.api.patch("statefulset", "db", {"spec": {"replicas": 1}}, self.name)
            self.api.wait_for("pod", "db-1", self.name, is_terminating)
        if mix.has("owner"):
            dependents = [(mix.workload, "db"), *(("pvc", claim.name) for claim in self.claims)]
            self._delayed.append(delete_owner(lab, self.name, *dependents))
        if mix.has("operator") and not self.operation.deletes:
            self._operator.suspended = True
            self.api.delete(self._operator.crd.name, "db", self.name)
            self._delayed.append(partial(setattr, self._operator, "suspended", False))
        if mix.has("namespace"):
            delete_namespace(lab, self.name)

    def _is_moving(self):
        pods, pvcs = self.lab.pods(self.name), self.api.list("pvc", self.name)
        used = {name for pod in pods if pod["spec"].get("nodeName") for name in claims_of(pod)}
        uids, ending = {pvc["metadata"]["uid"] for pvc in pvcs}, {c.uid for c in self.claims if self.is_ending(c)}

        def is_going(pvc):
            if is_terminating(pvc):
                return finalizers(pvc) == [_PROTECTION] and pvc["metadata"]["name"] not in used
            return pvc["metadata"]["uid"] in ending and not self._is_reprieved(pvc)

        def is_being_erased(pv):
            holder = pv["spec"].get("claimRef", {}).get("uid")
            is_free = holder and holder not in uids and pv["status"]["phase"] != "Failed"
            return is_free and pv["spec"]["persistentVolumeReclaimPolicy"] == "Delete" and not is_terminating(pv)

        pvs = filter(None, (self.api.get("pv", claim.volume) for claim in self.claims))
        are_busy = not (self._gitops.is_synced and self._operator.is_idle)
        return are_busy or any(map(is_terminating, pods)) or any(map(is_going, pvcs)) or any(map(is_being_erased, pvs))

    def _is_reprieved(self, pvc):
        """The run may have scaled the set up again, had it retain its PVCs, or given a PVC another owner."""
        if not (self.mix.has("namespace", "owner", "operator") or pvc["metadata"].get("ownerReferences")):
            return True
        return not self.mix.has("namespace") and any(not is_terminating(pod) for pod in self.lab.pods(self.name))
