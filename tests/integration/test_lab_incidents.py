"""Each incident of the lab is over, with its data intact, after the commands that `make lab-stage` prints."""

import os
import re
import subprocess

import pytest

from lab import LabError, applications, incidents, wait_until
from lab.incidents import _deletions as deletions
from lab.kubelet import HOLD
from lab.overview import state_of
from lab.practice import shell_settings, stage_incident
from lab.reconciler import annotations, is_terminating

DATABASE = [f"data-db-{replica}" for replica in range(3)]


def unfinished_deletions(lab):
    for kind in ("namespace", "crd", "pv", "pvc", "pod"):
        for each in lab.api.list(kind):
            if is_terminating(each):
                yield f"{kind} {each['metadata']['name']} is Terminating"


def pods_that_are_down(lab, namespace):
    for pod in lab.api.list("pod", namespace):
        name = pod["metadata"]["name"]
        if pod["status"]["phase"] != "Running":
            yield f"pod {name} does not run"
        for volume in pod["spec"].get("volumes", []):
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            if claim and not is_data_of(namespace, claim, lab.pod_content(namespace, name, claim)):
                yield f"pod {name} does not see the data of {claim}"


def pvcs_without_their_data(lab, namespace):
    for claim in lab.api.list("pvc", namespace):
        name = claim["metadata"]["name"]
        if state_of(claim) != "Bound" or not is_data_of(namespace, name, lab.content(namespace, name)):
            yield f"PVC {name} is not Bound to its data"


def is_data_of(namespace, claim, content):
    return content in (f"data of {namespace}/{claim}", f"data of {claim}")


def missing_pvcs(lab, namespace):
    return [f"PVC {name} is missing" for name in DATABASE if not lab.api.get("pvc", name, namespace)]


def small_disks(lab, namespace):
    for claim in lab.api.list("pvc", namespace):
        size = lab.disks.size(lab.api.get("pv", claim["spec"]["volumeName"]))
        if (size, claim["status"]["capacity"]["storage"]) != (5 * 2**30, "5Gi"):
            yield f"PVC {claim['metadata']['name']} is too small"


def deletable_pvcs(lab, namespace):
    for claim in lab.api.list("pvc", namespace):
        name = claim["metadata"]["name"]
        attempt = lab.kubectl("delete", "pvc", name, "-n", namespace, "--dry-run=server", check=False)
        if "lifeboat" not in attempt.stderr:
            yield f"PVC {name} can be deleted"


def keys_in_etcd(lab, namespace):
    return [f"{key} is in etcd" for key in deletions.keys_of(lab, namespace) if "/events/" not in key]


# The incidents that end with their namespace gone.
DELETIONS = {"dead-apiservice", "dead-webhook", "namespace-deleted-first", "operator-removed", "orphans"}
# What is wrong in an incident, beyond what `symptoms` looks for in all.
OWN_SYMPTOMS = {
    "cluster-lost": missing_pvcs,
    "hung-kustomize-delete": missing_pvcs,
    "full-disks": small_disks,
    "unguarded-database": deletable_pvcs,
} | dict.fromkeys(DELETIONS, keys_in_etcd)


def symptoms(lab, incident, namespace):
    found = [*unfinished_deletions(lab), *pods_that_are_down(lab, namespace), *pvcs_without_their_data(lab, namespace)]
    if incident in OWN_SYMPTOMS:
        found += OWN_SYMPTOMS[incident](lab, namespace)
    return found


def application(lab, namespace):
    """The PVCs, the workloads with their sizes, and the password."""
    found = {("pvc", claim["metadata"]["name"]): True for claim in lab.api.list("pvc", namespace)}
    for kind in ("deployment", "statefulset"):
        for workload in lab.api.list(kind, namespace):
            found[kind, workload["metadata"]["name"]] = workload["spec"]["replicas"]
    if password := applications.password_of(lab, namespace):
        found["secret", "db"] = password
    return found


def run_in_a_shell(lab, namespace, commands, home):
    """Run the commands as a person does, after `. .lab/env`. Each must succeed. Return their output."""
    (home / "env").write_text(shell_settings(lab, home))
    env = os.environ | {"HOME": str(home), "LC_ALL": "C.UTF-8", "ANSIBLE_REMOTE_TMP": str(home / "remote")}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    output = ""
    with subprocess.Popen(["bash", "-ec", f". ./env\n{commands}"], cwd=home, env=env, **streams) as shell:
        for line in shell.stdout:
            output += line
            if "Waiting for" in line:
                end_slow_shutdowns(lab, namespace)
    assert shell.returncode == 0, output
    return output


def end_slow_shutdowns(lab, namespace):
    """An incident may give a person minutes to act. Once the repair is waiting, the test skips the rest of them."""
    for pod in lab.api.list("pod", namespace):
        if is_terminating(pod) and annotations(pod).get(HOLD, "").isdigit():
            lab.release_pod(namespace, pod["metadata"]["name"])


@pytest.fixture
def lab(unused_lab):
    unused_lab.start_clouds()
    with unused_lab.scope():
        yield unused_lab


@pytest.mark.parametrize("incident", incidents.names())
def test_the_printed_commands_end_the_incident(lab, tmp_path, incident):
    printed = stage_incident(lab, incident)
    namespace = re.search(r"In namespace (\S+):", printed)[1]
    commands = printed.partition("To repair it:\n")[2]
    disks = [(pv, lab.disks.read(pv)) for pv in lab.api.list("pv") if lab.disks.exists(pv)]
    before = application(lab, namespace)
    assert symptoms(lab, incident, namespace), "This test sees nothing wrong. Add the incident to OWN_SYMPTOMS."

    output = run_in_a_shell(lab, namespace, commands, tmp_path)

    try:
        wait_until(lambda: not symptoms(lab, incident, namespace), "the incident to be over", 30)
    except LabError:
        pytest.fail(f"Still wrong: {symptoms(lab, incident, namespace)}\n{output}")
    assert [(pv, lab.disks.read(pv)) for pv, _ in disks] == disks
    assert deletions.open_records(lab) == []
    if incident not in DELETIONS:
        after = application(lab, namespace)
        # A reset is meant to take a Deployment and a password back.
        assert before.items() <= after.items() or (incident == "after-a-demo" and ("deployment", "hello") not in after)
        for (kind, name), replicas in after.items():
            if kind in ("deployment", "statefulset"):
                lab.api.wait_for(kind, name, namespace, lambda w, n=replicas: w["status"].get("readyReplicas") == n)
