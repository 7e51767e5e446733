"""One refused object stops only what depends on it."""

import pytest

from in_process import call, done
from lab import examples
from lab.examples import deployment, manifest, statefulset, write
from lab.storage import claim_spec
from repairs import open_records, refusal, sends, succeeded


def tear_down(kubeconfig, *paths, **options):
    return call("k8s_teardown", kubeconfig, manifests=list(map(str, paths)) or None, **options)


def build(lab, path):
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)]))
    return path


def refused(result):
    return [each["name"] for each in result["refusals"]]


@pytest.mark.parametrize("keep_data", [True, False])
def test_a_held_pvc_keeps_its_workload_and_its_disk_and_the_rest_goes(lab, space, tmp_path, keep_data):
    other = f"{space}-other"
    scratch = manifest("PersistentVolumeClaim", "scratch", other, spec=claim_spec(storage_class := lab.storage_class()))
    database = [statefulset(space, storage_class, replicas=1), manifest("Secret", "password", space)]
    path = write(tmp_path / "app.yaml", *database, deployment(space, "web"), manifest("Namespace", other), scratch)
    build(lab, path)
    held, gone = lab.fill(space, "data-db-0", "orders"), lab.fill(other, "scratch", "notes")
    disks, pod = [held.pv, gone.pv], lab.api.get("pod", "db-0", space)
    lab.pod(space, "backup", "data-db-0", node=pod["spec"]["nodeName"])
    mark = lab.mark()
    check = tear_down(lab.kubeconfig, path, keep_data=keep_data, check=True)
    assert lab.writes(mark) == []

    result = tear_down(lab.kubeconfig, path, keep_data=keep_data, expect_plan=check["plan_id"])

    assert refused(result) == refused(check) == ["data-db-0"]
    assert done(result, "delete") == ["web", "scratch", other]
    assert f"Secret {space}/password, StatefulSet {space}/db" in " ".join(result["notes"])
    assert lab.api.get("pod", "db-0", space)["metadata"]["uid"] == pod["metadata"]["uid"]
    assert (lab.api.get("pv", held.volume), lab.disks.exists(disks[1])) == (disks[0], keep_data)
    assert open_records(lab) == []
    assert not tear_down(lab.kubeconfig, path, keep_data=keep_data)["changed"]

    lab.api.delete("pod", "backup", space)
    lab.api.wait_gone("pod", "backup", space)
    succeeded(tear_down(lab.kubeconfig, path, keep_data=keep_data))
    build(lab, path)
    contents = [lab.content(space, "data-db-0"), lab.content(other, "scratch")]
    assert contents == (["orders", "notes"] if keep_data else ["", ""])


def test_a_crd_in_use_elsewhere_keeps_its_operator_and_no_other_application(lab, space, tmp_path):
    name = f"{space}-widgets"
    folder = build(lab, examples.operator(tmp_path, name))
    lab.api.create(manifest("Widget", "theirs", space, f"{name}.example.com/v1"))
    web = build(lab, write(tmp_path / "web.yaml", deployment(space, "web")))
    before = {key for key in examples.stored(lab) if name in key}

    result = tear_down(lab.kubeconfig, folder, web)

    assert (refused(result), done(result)) == ([f"widgets.{name}.example.com"], ["web"])
    assert before <= examples.stored(lab)


def test_a_system_namespace_and_a_guarded_one_do_not_stop_a_third(lab, space, tmp_path):
    third = lab.namespace(f"{space}-third")
    claim = lab.claim(space, "data")
    path = build(lab, write(tmp_path / "web.yaml", deployment(space, "web")))
    succeeded(call("k8s_deletion_guard", lab.kubeconfig, namespaces=[space]))

    result = tear_down(lab.kubeconfig, path, namespaces=[space, third, "default"], keep_data=False, force=True)

    assert (sorted(refused(result)), done(result)) == (sorted(["default", space]), [third])
    assert lab.content(space, "data") == claim.content


def test_a_deletion_that_the_server_denies_leaves_the_operation_to_be_finished(lab, space, tmp_path):
    other = lab.namespace(f"{space}-other")
    claim = lab.claim(space, "data")
    lab.deployment(space, "db", claim)
    lab.deployment(other, "web")

    with lab.proxy() as proxy:
        proxy.answer(sends("DELETE", "/deployments/db"), 422, times=None)
        result = tear_down(proxy.kubeconfig, namespaces=[space, other], keep_data=False)

    assert f"Deployment {space}/db" in refusal(result)
    assert done(result, "delete") == ["web", other]
    assert lab.content(space, "data") == claim.content

    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="finished"))
    assert (lab.api.get("namespace", space), open_records(lab)) == (None, [])
