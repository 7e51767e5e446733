"""The journal, the lease and the client, against the real API server."""

import threading
import time
from types import SimpleNamespace

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine import lease as leases
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.journal import Journal
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import TimedOut
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import transport
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.connection import Connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.errors import Replaced
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import CONFIG_MAP, PV
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport

pytestmark = pytest.mark.core(order=21)


@pytest.fixture
def client(lab):
    return Client(Transport(Connection({"kubeconfig": str(lab.kubeconfig)})))


def test_a_journal_larger_than_one_configmap_is_read_back_whole(lab, space, client):
    journal = Journal(client, space, "test", {})
    entries = [Entry("test", (Ref(PV, "", f"v{n}"),), {"text": "é" * 20_000, "n": n}) for n in range(20)]
    journal.save(entries)
    journal.close(entries[1:])

    assert len(journal.operation.records) > 2
    read = Journal(client, space, "other", {}).read()
    assert {e.id: e.data for e in read.entries("test")} == {e.id: e.data for e in entries}
    assert [entry.data["n"] for entry in journal.read(only_open=True).entries("test", "open")] == [0]
    assert len(journal.read(only_open=True).operations[0].records) == 1


def test_leases_keep_apart_only_runs_that_overlap(space, client):
    first, apart, overlapping = (leases.Lease(client, space, name) for name in ("first", "apart", "overlapping"))
    waiting = threading.Event()
    first.acquire({"namespaces/a"}, 0, pytest.fail)
    apart.acquire({"namespaces/b"}, 0, pytest.fail)
    try:
        with pytest.raises(TimedOut, match="run-first"):
            overlapping.acquire({"namespaces/a"}, -leases.DURATION_SECONDS, pytest.fail)
        threading.Thread(target=lambda: waiting.wait(60) and first.release(), daemon=True).start()
        overlapping.acquire({"namespaces/a"}, 60, lambda message: waiting.set())
        assert leases.running_operations(client, space) == {"apart", "overlapping"}
    finally:
        for lease in (first, apart, overlapping):
            lease.release()


def test_a_run_whose_lease_was_taken_stops_before_its_next_write(lab, space, client):
    lease = leases.Lease(client, space, "stalled")
    lease.acquire({"namespaces/a"}, 0, pytest.fail)
    client.transport.before_write = lease.check
    lab.api.delete("lease", "run-stalled", space)
    lease._renewed = 0  # As after a long stall.

    with pytest.raises(leases.LeaseLost):
        client.create(CONFIG_MAP, {"metadata": {"name": "late", "namespace": space}})
    lease.release()
    assert lab.api.get("configmap", "late", space) is None


def test_a_run_whose_clock_stood_still_learns_of_its_stall_from_the_server(lab, space, client, monkeypatch):
    paused_at = time.time()
    for module in (leases, transport):
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"time": lambda: paused_at}))
    lease = leases.Lease(client, space, "stalled")
    lease.acquire({"namespaces/a"}, 0, pytest.fail)
    client.transport.before_write = lease.check
    with lease._lock:  # No renewal gets through.
        time.sleep(leases.DURATION_SECONDS)
        lab.api.delete("lease", "run-stalled", space)
        client.get(late := Ref(CONFIG_MAP, space, "late"))

    with pytest.raises(leases.LeaseLost):
        client.create(CONFIG_MAP, {"metadata": {"name": late.name, "namespace": space}})
    lease.release()
    assert lab.api.list("lease", space) == []


def test_writes_never_reach_another_object_of_the_same_name(lab, space, client):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "same", "namespace": space}}
    old = client.create(CONFIG_MAP, manifest)
    lab.api.delete("configmap", "same", space)
    new = lab.api.create(manifest, space)

    with pytest.raises(Replaced):
        client.edit(CONFIG_MAP, old, lambda current: current.update(data={"a": "b"}))
    client.delete(CONFIG_MAP, old)

    assert lab.api.get("configmap", "same", space) == new
