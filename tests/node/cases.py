"""The repairs under real kubelets. `make test-node` runs this file; its name keeps it from any other run."""

import json
import shlex
import time

import pytest

from lab import applications, examples, wait_until
from lab.adversaries import delete_namespace
from lab.drivers import affinity
from lab.node.cluster import NodeLab
from lab.node.disks import serial_of
from lab.node.writer import CLAIM, POD, Writer
from lab.nodes import is_ready
from lab.reconciler import is_terminating
from lab.storage import claim_spec
from repairs import creates_a_volume, open_records


@pytest.fixture(scope="module")
def lab():
    with NodeLab() as real:
        yield real


@pytest.fixture
def start_writer(lab):
    lab.wait_for_nodes()
    namespace = lab.namespace()
    yield lambda **pod_spec: Writer(lab, namespace, lab.storage_class(), pod_spec).start()
    lab.api.delete("namespace", namespace)


@pytest.fixture
def writer(start_writer):
    return start_writer()


def assert_nothing_lost(lab, writer, lives):
    print(f"{writer.check()} synced writes, none lost", end=" ")
    assert writer.lives == lives
    assert open_records(lab) == []


def volume_of(writer):
    return writer.pv["metadata"]["name"]


def attachment_of(lab, writer):
    attachments = lab.api.list("volumeattachment")
    [found] = (each for each in attachments if volume_of(writer) in each["spec"]["source"].values())
    return found


def is_in_use(lab, writer):
    in_use = lab.api.get("node", writer.node)["status"].get("volumesInUse", [])
    return any(name.endswith(serial_of(writer.pv)) for name in in_use)


def critical_findings(lab, writer):
    report = lab.playbook("diagnose", lifeboat_namespaces=writer.namespace).report
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "critical"]


def test_a_live_swap_goes_unnoticed(lab, writer):
    calls, attachment = lab.driver_calls(writer.pv), attachment_of(lab, writer)
    assert {"ControllerPublishVolume", "NodeStageVolume", "NodePublishVolume"} == set(calls)
    lab.api.delete("pv", volume_of(writer))

    lab.playbook("recover", lifeboat_namespaces=writer.namespace).succeeded()

    writer.wait_for_writes()
    pv = lab.api.get("pv", volume_of(writer))
    assert pv["metadata"]["uid"] != writer.pv["metadata"]["uid"]
    assert not is_terminating(pv)
    assert lab.driver_calls(pv) == calls
    assert attachment_of(lab, writer) == attachment
    assert_nothing_lost(lab, writer, lives=1)


def test_a_terminating_pvc_comes_back_on_its_disk(lab, writer):
    lab.api.delete("pvc", CLAIM, writer.namespace)

    lab.playbook("recover", lifeboat_namespaces=writer.namespace, lifeboat_allow_downtime=True).succeeded()

    assert not is_terminating(lab.api.get("pvc", CLAIM, writer.namespace))
    assert_nothing_lost(lab, writer, lives=2)


def test_a_kill_in_mid_swap_and_both_restarts_end_with_a_new_pod(lab, writer):
    selection = {"lifeboat_namespaces": writer.namespace}
    lab.api.delete("pv", volume_of(writer))
    with lab.proxy() as proxy:
        proxy.kill_before(creates_a_volume, lambda: killed.kill())
        killed = lab.start_playbook("recover", env=proxy.env, **selection)
        killed.wait()
    assert lab.api.get("pv", volume_of(writer)) is None
    assert is_in_use(lab, writer)

    lab.kubelet.restart(writer.node)
    wait_until(lambda: not is_in_use(lab, writer), "the kubelet to give the volume up")
    lab.restart("controller-manager")
    wait_until(lambda: attachment_of(lab, writer)["status"].get("detachError"), "the attachment to be deleted")

    refused = lab.playbook("recover", **selection)
    assert refused.rc != 0
    assert "lifeboat_allow_downtime" in json.dumps(refused.report["refusals"])
    assert lab.api.get("pv", volume_of(writer)) is None
    writer.wait_for_writes()

    lab.playbook("recover", lifeboat_allow_downtime=True, **selection).succeeded()

    assert_nothing_lost(lab, writer, lives=2)


def test_a_deleted_namespace_comes_back(lab, writer):
    uid = lab.api.get("namespace", writer.namespace)["metadata"]["uid"]
    writer.hold()
    delete_namespace(lab, writer.namespace)

    run = lab.start_playbook("recover", lifeboat_namespaces=writer.namespace, lifeboat_recreate_namespace=True)
    wait_until(lambda: applications.saved(lab, writer.namespace) or run.process.poll() is not None, "the save")
    writer.release()
    run.wait().succeeded()

    assert lab.api.get("namespace", writer.namespace)["metadata"]["uid"] != uid
    assert_nothing_lost(lab, writer, lives=2)


def test_teardown_and_rebuild_keep_the_data(lab, writer, tmp_path):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": writer.namespace}}
    for manifest in (namespace, writer.manifest):
        (tmp_path / f"{manifest['kind']}.json").write_text(json.dumps(manifest))

    lab.playbook("teardown", lifeboat_manifests=tmp_path).succeeded()
    assert lab.api.get("namespace", writer.namespace) is None
    lab.playbook("rebuild", lifeboat_manifests=tmp_path).succeeded()

    assert_nothing_lost(lab, writer, lives=2)


def test_a_real_container_copies_files_and_puts_them_back(lab):
    lab.wait_for_nodes()
    namespace, machine, path = lab.namespace(), lab.machines["node-1"], "/srv/it's $(odd)"
    machine.run("sh /lab/import_debian.sh")

    def in_folder(command):
        return machine.run(f"mkdir -p {shlex.quote(path)} && cd {shlex.quote(path)} && {command}")

    def files():
        return in_folder("find . -printf '%p %y %m %U:%G %n %T@ %l\\n' | sort; cksum file sparse; du -k sparse")

    in_folder("echo golden > file && ln file hard && ln -s /nowhere soft && mkdir -m 700 empty && mkfifo pipe")
    in_folder("truncate -s 20M sparse && echo end >> sparse && chown -hR 999:998 . && chmod 4750 file && chmod 2770 .")
    golden = files()
    spec = claim_spec("") | {"volumeName": namespace}
    source = {"hostPath": {"path": path}, "nodeAffinity": affinity("kubernetes.io/hostname", machine.name)}
    offer = {"capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"], **source}
    lab.api.create(examples.manifest("PersistentVolume", namespace, spec=offer))
    lab.api.create(examples.manifest("PersistentVolumeClaim", "data", namespace, spec=spec))
    main = {"name": "main", "image": "lab.example/busybox:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    workload = examples.deployment(namespace, "db")
    workload["spec"]["template"]["spec"] = {
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [main],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    lab.api.create(workload)
    lab.wait_running(namespace, "db", 1)
    variables = {"lifeboat_namespaces": namespace, "lifeboat_snapshot_name": "golden", "lifeboat_allow_downtime": True}

    lab.playbook("protect", **variables).succeeded()
    in_folder("echo demo > file && rm hard soft && echo added > empty/added && chown 0:0 . && cp file sparse")
    demo = files()
    restored = lab.playbook("restore", **variables).succeeded()
    assert files() == golden
    lab.playbook("rollback", lifeboat_operation=restored.report["operation"], lifeboat_allow_downtime=True).succeeded()
    assert files() == demo != golden

    lab.wait_running(namespace, "db", 1)
    assert (open_records(lab), lab.api.list("pod", "lifeboat-system")) == ([], [])
    lab.api.delete("namespace", namespace)


def test_control_a_detach_under_the_pod_fails_the_check(lab, writer):
    time.sleep(1)  # Kubernetes attaches it anew, and diagnose tells the two apart by times in whole seconds.
    lab.api.delete("volumeattachment", attachment_of(lab, writer)["metadata"]["name"])
    wait_until(lambda: writer.reported("failed"), "a write to fail")

    assert "disk_detached" in critical_findings(lab, writer)
    assert (writer.pod["status"]["phase"], writer.lives) == ("Running", 1)
    with pytest.raises(AssertionError, match=r"and [1-9]\d* writes failed") as failure:
        writer.check()
    print(failure.value, end=" ")


def test_control_a_deleted_pvc_without_a_repair_fails_the_check(lab, writer):
    lab.api.delete("pvc", CLAIM, writer.namespace)
    writer.scale(0)
    lab.wait_disk_gone(writer.pv)
    writer.scale(1)

    with pytest.raises(AssertionError, match=r"^[1-9]\d* of \d+ synced writes are lost") as failure:
        writer.check()
    print(failure.value, end=" ")


# Last, since the next case would have to boot the machine again.
def test_the_pod_of_a_machine_that_is_off_moves_with_its_data(lab, start_writer):
    at_once = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    writer = start_writer(tolerations=[at_once | {"tolerationSeconds": 0}])
    lab.machines[writer.node].switch_off()
    lab.api.wait_for("node", writer.node, until=lambda node: not is_ready(node))
    lab.api.wait_for("pod", POD, writer.namespace, is_terminating)
    assert is_in_use(lab, writer)

    lab.playbook("recover", lifeboat_dead_nodes=writer.node).succeeded()

    assert writer.pod["spec"]["nodeName"] != writer.node
    assert_nothing_lost(lab, writer, lives=2)
