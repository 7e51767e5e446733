"""Pods that a controller has put aside, or whose turn has not come, while their storage is in order."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from in_process import call
from lab import ApiError, wait_until
from lab.adversaries import release_pods, slow_pods
from lab.examples import manifest, statefulset, write
from lab.kubelet import claims_of
from lab.nodes import now
from repairs import assert_pod_sees, delete_claims, rebind, refusal, succeeded

UNBOUND = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found"


class LateScheduler:
    """The real one after it has lost its race, which is inside its process and cannot be staged from outside.

    It turns down the pods that `overlooks` picks although their PVC is Bound, and looks again only when that changes.
    """

    def __init__(self, lab, namespace):
        self._lab, self._namespace = lab, namespace
        self.overlooks, self.turned_down = lambda name: False, {}
        self.ended = threading.Event()

    def run(self):
        while not self.ended.wait(0.1):
            for pod in self._lab.pods(self._namespace):
                try:
                    if "nodeName" not in pod["spec"]:
                        self._try(pod, pod["metadata"]["name"], pod["metadata"]["uid"])
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise

    def _try(self, pod, name, uid):
        api, namespace = self._lab.api, self._namespace
        claim = api.get("pvc", next(claims_of(pod)), namespace)
        if not claim or claim["status"]["phase"] != "Bound":
            return
        version = claim["metadata"]["resourceVersion"]
        if self.overlooks(name) and uid not in self.turned_down:
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": UNBOUND}
            api.patch("pod", name, {"status": {"conditions": [condition]}}, namespace, "status")
            self.turned_down[uid] = version
        elif self.turned_down.get(uid) != version:
            binding = manifest("Binding", name, namespace, target={"kind": "Node", "name": "node-1"})
            api.request("POST", api.path("pod", name, namespace, "binding"), binding)


@pytest.fixture
def scheduler(lab, space):
    late = LateScheduler(lab, space)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(late.run)
        yield late
        late.ended.set()
        running.result()


def test_rebuild_wakes_a_pod_that_the_scheduler_has_overlooked(lab, space, scheduler, tmp_path):
    database = statefulset(space, lab.storage_class())
    database["spec"]["template"]["spec"]["schedulerName"] = "late"
    scheduler.overlooks = "db-2".__eq__

    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(write(tmp_path / "db.yaml", database))], timeout=90))

    assert len(scheduler.turned_down) == 1
    assert [pod["status"]["phase"] for pod in lab.pods(space)] == ["Running"] * 3


def test_a_repair_wakes_a_pod_that_the_scheduler_has_overlooked(lab, space, scheduler):
    claim = lab.claim(space, "data", "nfs")
    lab.deployment(space, "db", claim, extra={"spec": {"template": {"spec": {"schedulerName": "late"}}}})
    delete_claims(lab, [claim])
    scheduler.overlooks = bool

    succeeded(rebind(lab, namespaces=space, allow_downtime=True, timeout=90))

    assert len(scheduler.turned_down) == 1
    assert_pod_sees(lab, space, "db", [claim.content])


def test_an_old_refusal_is_not_blamed_while_the_replicas_last_pod_stops(lab, space):
    lab.statefulset(space, "db", replicas=1, kind="nfs")
    subject = {"kind": "StatefulSet", "namespace": space, "name": "db"}
    subject["uid"] = lab.api.get("sts", "db", space)["metadata"]["uid"]
    said = {"type": "Warning", "reason": "FailedCreate", "message": "pvc data-db-0 is being deleted"}
    lab.api.create(manifest("Event", "earlier", space, involvedObject=subject, lastTimestamp=now(), **said))
    slow_pods(lab, space)
    old = lab.api.delete("pod", "db-0", space)["metadata"]["uid"]

    assert "to create its pod. Nothing gives a cause yet" in refusal(rebind(lab, namespaces=space, timeout=1))

    release_pods(lab, space)
    wait_until(lambda: old not in lab.pod_uids(space).values(), "the old pod to go")
    lab.wait_running(space, "db", 1)
    succeeded(rebind(lab, namespaces=space))
