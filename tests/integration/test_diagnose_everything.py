"""One cluster with every incident at once: each is found, nothing else is, and the printed commands clear them all."""

import re
import shlex

import pytest
import verdicts

from lab import drivers, wait_until
from lab.clouds.builder import cloud_claim
from lab.environment import ROOT
from lab.incidents import load
from repairs import creates_a_volume

HOLD = "example.com/hold"


def stage_volumes(lab):
    expected = set()
    for incident, codes in {
        "deleted-volumes": ["pv_terminating"],
        "deleted-both": ["pv_terminating", "pvc_terminating"],
        "released-volume": ["pv_released"],
        "lost-claim": ["pvc_lost"],
    }.items():
        load(incident).stage(lab, space := lab.namespace(incident))
        for claim in lab.api.list("pvc", space):
            names = {"pvc": (space, claim["metadata"]["name"]), "pv": ("", claim["spec"]["volumeName"])}
            expected |= {(code, *names[code.partition("_")[0]]) for code in codes}
    lab.claim(space := lab.namespace("archive"), "scans", "nfs")
    lab.api.delete("pvc", "scans", space)
    lab.api.wait_for("pv", "archive-scans", until="Failed")
    return expected | {("pv_failed", "", "archive-scans")}


def stage_disks(lab):
    aws, space = lab.clouds.aws, lab.namespace("billing")
    gone = cloud_claim(lab, aws, space, "ledger", pod=False)
    aws.create_snapshot(gone.disk, "nightly")
    aws.delete_disk(gone.disk)
    first = cloud_claim(lab, aws, space, "invoices", pod=False)
    twin = lab.api.create(aws.pv(first.disk, "invoices-twin"))["metadata"]["name"]
    unknown = lab.claim(space, "exports", "gce")
    lab.clouds.gcp.inject("*", "deny", times=None)
    return {
        ("disk_missing", "", gone.claim.volume),
        ("disk_shared", "", first.claim.volume),
        ("disk_shared", "", twin),
        ("disk_unknown", "", unknown.volume),
    }


def stage_placement(lab):
    aws, space = lab.clouds.aws, lab.namespace("search")
    aws.rate_limits = False  # A move takes two snapshots, which EBS keeps 15 s apart.
    beta = drivers.affinity("failure-domain.beta.kubernetes.io/zone", "lab-a")
    renamed = lab.claim(space, "index", extra={"spec": {"nodeAffinity": beta}})
    lab.deployment(space, "indexer", renamed, wait=False)
    stranded = cloud_claim(lab, aws, space, "cache", pod=False, zone=aws.zones[1]).claim
    lab.nodes.remove(lab.nodes.in_zone(aws.zones[1]))
    lab.deployment(space, "cache", stranded, wait=False)
    held = lab.claim(space, "logs")
    spec = {"attacher": "other.example", "nodeName": "node-gone", "source": {"persistentVolumeName": held.volume}}
    metadata = {"name": "left-behind", "finalizers": ["external-attacher/other-example"]}
    lab.api.create({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": metadata, "spec": spec})
    return {
        ("affinity_conflict", "", renamed.volume),
        ("affinity_conflict", "", stranded.volume),
        ("attachment_stuck", "", "left-behind"),
    }


def held_config_map(lab, namespace):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held", "finalizers": [HOLD]}}
    lab.api.create(manifest, lab.namespace(namespace))
    lab.api.delete("configmap", "held", namespace)
    lab.api.delete("namespace", namespace)


def stage_deletions(lab):
    held_config_map(lab, "stuck")
    held_config_map(lab, "finalized")
    lab.api.wait_for("namespace", "finalized", until=lambda namespace: namespace["status"].get("conditions"))

    def finalize():
        if namespace := lab.api.get("namespace", "finalized"):
            namespace["metadata"].pop("resourceVersion")
            lab.api.replace(namespace | {"spec": {"finalizers": []}}, "finalize")
        return namespace is None

    wait_until(finalize, "the namespace to be forced out")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    lab.api.create(crd | {"metadata": {"name": "widgets.example.com"}})
    lab.api.create({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "finalizers": [HOLD]}})
    lab.api.delete("crd", "widgets.example.com")
    return {
        ("namespace_stuck", "", "stuck"),
        ("orphaned_object", "finalized", "held"),
        ("crd_stuck", "", "widgets.example.com"),
    }


def stage_blockers(lab):
    service = {"namespace": "default", "name": "gone"}
    spec = {"group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "spec": spec | {"service": service}}
    lab.api.create(api | {"metadata": {"name": "v1.metrics.example.com"}})
    lab.api.wait_for("apiservice", "v1.metrics.example.com", until=lambda api: api["status"].get("conditions"))
    rule = {"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["widgets"]}
    hook = {"name": "widgets.example.com", "clientConfig": {"service": service}, "rules": [rule], "sideEffects": "None"}
    configuration = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    hooks = [hook | {"admissionReviewVersions": ["v1"]}]
    lab.api.create(configuration | {"metadata": {"name": "widget-check"}, "webhooks": hooks})
    return {("apiservice_unavailable", "", "v1.metrics.example.com"), ("webhook_dead", "", "widget-check")}


def stage_healthy(lab):
    """These get advice and nothing more."""
    space = lab.namespace("healthy")
    lab.statefulset(space, "db", replicas=1)
    lab.volume("spare", policy="Retain")
    lab.claim(space, "old-plugin", "ebs-in-tree", policy="Retain")
    lab.nodes.add("node-old", labels={"failure-domain.beta.kubernetes.io/region": "old"})
    beta = drivers.affinity("failure-domain.beta.kubernetes.io/region", "old")
    lab.claim(space, "old-keys", policy="Retain", extra={"spec": {"nodeAffinity": beta}})
    return set()


def incidents(report):
    return {(f["code"], f["namespace"], f["name"]) for f in report["findings"] if f["severity"] != "advice"}


def stage_killed_run(lab):
    """recover is killed at its worst moment, while the volume object is absent."""
    claim = lab.claim(lab.namespace("killed"), "data")
    lab.api.delete("pv", claim.volume)

    with lab.proxy() as proxy:
        proxy.kill_before(creates_a_volume, lambda: run.kill())
        run = lab.start_playbook("recover", env=proxy.env, lifeboat_claims=claim.ref)
        run.wait()
    lab.api.wait_for("pvc", claim.name, claim.namespace, "Lost")
    [lease] = lab.api.list("lease", "lifeboat-system")
    # As it will be 15 s from now.
    lab.api.patch(
        "lease", lease["metadata"]["name"], {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}, "lifeboat-system"
    )
    operation = lease["metadata"]["name"].removeprefix("run-")
    return {("operation_unfinished", "", operation), ("pvc_lost", claim.namespace, claim.name)}


def summary_of(run):
    start = run.stdout.index("Cluster ")
    return run.stdout[start : run.stdout.index("ok: ", start)]


def follow(lab, run):
    """Type the summary's commands, from the top. Its one step for a person is the caller's to take."""
    for command in dict.fromkeys(re.findall(r"^  Next: (.*)", summary_of(run), re.MULTILINE)):
        program, *words = shlex.split(command)
        if program == "kubectl":
            lab.kubectl(*words)
        elif program == "ansible-playbook":
            lab.playbook(words[0], args=words[1:]).succeeded()
        else:
            assert command.startswith("Give the run credentials")


def stage_everything(lab):
    stages = (
        stage_deletions,
        stage_killed_run,
        stage_healthy,
        stage_volumes,
        stage_disks,
        stage_placement,
        stage_blockers,
    )
    return set().union(*(stage(lab) for stage in stages))


def test_each_incident_is_found_and_nothing_else(new_lab):
    lab = new_lab()
    staged = stage_everything(lab)

    run = lab.playbook("diagnose").succeeded()

    assert incidents(run.report) == staged
    documented = re.findall(r"^\| `(\w+)` \|.*\|.*\|.*\|$", (ROOT / "docs" / "reports.md").read_text(), re.MULTILINE)
    assert {finding["code"] for finding in run.report["findings"]} <= set(documented)
    advice = {(f["code"], f["name"]) for f in run.report["findings"] if f["severity"] == "advice"}
    assert {each for each in advice if each[0] != "delete_policy"} == {
        ("in_tree_volume", "healthy-old-plugin"),
        ("deprecated_topology", "healthy-old-keys"),
    }
    assert ("delete_policy", "spare") not in advice
    assert (run.changed, lab.writes(run), lab.clouds.aws.writes) == (0, [], [])
    assert [line for line in summary_of(run).splitlines() if len(line) > 100 and not line.startswith("  Next: ")] == []


def follow_each(lab, first=(), **options):
    """Until no incident is left. `first` are codes that other steps would clear on their way."""

    def look():
        return verdicts.incidents(lab, **options)

    due = look()
    while due:
        step = min(due, key=lambda finding: finding["code"] not in first)["next"]
        alike = [finding for finding in due if finding["next"] == step]
        verdicts.follow(lab, alike[0], look)
        due = look()
        left = {(each["code"], each["name"]) for each in due}
        verdicts.followed.update(each["code"] for each in alike if (each["code"], each["name"]) not in left)
    for claim in (each["metadata"] for each in lab.api.list("pvc")):
        assert lab.content(claim["namespace"], claim["name"]) == f"data of {claim['namespace']}/{claim['name']}"


@pytest.mark.follows("namespace_stuck", "crd_stuck", "orphaned_object", "apiservice_unavailable", "webhook_dead")
@pytest.mark.full
def test_the_step_of_each_stuck_deletion_clears_it(new_lab):
    stage_deletions(lab := new_lab())
    stage_blockers(lab)
    follow_each(lab, ["webhook_dead"])


@pytest.mark.follows("disk_missing", "disk_shared", "disk_unknown")
@pytest.mark.full
def test_the_step_of_each_finding_about_a_disk_clears_it(new_lab, monkeypatch):
    stage_disks(lab := new_lab())
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    [unknown] = (finding for finding in verdicts.incidents(lab, cloud=True) if finding["code"] == "disk_unknown")
    verdicts.assert_for_a_person(unknown, "Give the run credentials")
    lab.clouds.gcp.clear_faults()
    follow_each(lab, cloud=True)


@pytest.mark.full
@pytest.mark.follows("pv_terminating", "pvc_terminating", "pv_failed", "pvc_lost", "operation_unfinished")
def test_the_step_of_each_deleted_pv_or_pvc_clears_it(new_lab):
    stage_killed_run(lab := new_lab())
    stage_volumes(lab)
    follow_each(lab, ["operation_unfinished", "pvc_terminating"])


@pytest.mark.full
@pytest.mark.timeout(1500)  # Twenty playbook runs, which a busy machine makes slow.
def test_the_printed_commands_clear_every_incident(new_lab):
    lab = new_lab()
    staged = stage_everything(lab)
    run = lab.playbook("diagnose").succeeded()
    assert incidents(run.report) == staged

    lab.clouds.gcp.clear_faults()
    follow(lab, run)
    # A shared disk takes two steps: Retain, and only then the removal of the spare volume.
    run = lab.playbook("diagnose").succeeded()
    assert incidents(run.report) == {each for each in staged if each[0] == "disk_shared"}, summary_of(run)
    follow(lab, run)

    assert "No incident found." in lab.playbook("diagnose", lifeboat_fail_on="warning").succeeded().stdout
    claims = [claim["metadata"] for claim in lab.api.list("pvc")]
    assert len(claims) == 19
    for claim in claims:
        assert lab.content(claim["namespace"], claim["name"]) == f"data of {claim['namespace']}/{claim['name']}"
