"""No value of a live Secret is overwritten without a copy, and the report says how to get it back."""

import os
import re
import subprocess

import pytest

from in_process import call
from lab.applications import encoded, password_of, saved
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import rebind, refusal, succeeded


def run(lab, module, path, kubeconfig=None, **options):
    return call(module, kubeconfig or lab.kubeconfig, manifests=[str(path)], timeout=120, **options)


def secret(space, **values):
    return manifest("Secret", "db", space, data={key: encoded(value) for key, value in values.items()})


def change_password(lab, space, password):
    lab.api.patch("secret", "db", {"data": {"password": encoded(password)}}, space)


def copies(lab, space):
    return [each["data"] for each in saved(lab, space, "secret")]


def put_back(lab, result):
    """Runs the command that the report gives."""
    (command,) = re.findall(r"To put them back: `(.*?)`", " ".join(result["notes"]))
    env = os.environ | {"PATH": f"{lab.bin}{os.pathsep}{os.environ['PATH']}", "KUBECONFIG": str(lab.kubeconfig)}
    subprocess.run(["bash", "-o", "pipefail", "-c", command], env=env, check=True, capture_output=True)


@pytest.fixture
def back_by_kubectl(lab, space, tmp_path):
    """Torn down, applied again by hand, and given another password since."""
    claim = manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(lab.storage_class()))
    path = write(tmp_path / "app.yaml", claim, secret(space, password="first"))
    succeeded(run(lab, "k8s_rebuild", path))
    succeeded(run(lab, "k8s_teardown", path))
    lab.kubectl("apply", "-f", str(path))
    lab.fill(space, "data")
    change_password(lab, space, "changed-since")
    return path


def test_a_password_that_was_changed_after_a_teardown_is_saved_before_it_goes(lab, space, back_by_kubectl):
    before = copies(lab, space)
    assert "lifeboat_keep_secrets" in refusal(run(lab, "k8s_rebuild", back_by_kubectl))
    check = succeeded(run(lab, "k8s_rebuild", back_by_kubectl, keep_secrets=False, check=True))
    assert copies(lab, space) == before

    result = succeeded(run(lab, "k8s_rebuild", back_by_kubectl, keep_secrets=False))

    assert {"password": encoded("changed-since")} in copies(lab, space)
    assert "checkpoint" in [action["action"] for action in check["actions"]]
    assert "changed-since" not in str(result)
    assert not succeeded(run(lab, "k8s_rebuild", back_by_kubectl))["changed"]
    put_back(lab, result)
    assert password_of(lab, space) == "changed-since"


def test_keep_secrets_keeps_that_password(lab, space, back_by_kubectl):
    succeeded(run(lab, "k8s_rebuild", back_by_kubectl, keep_secrets=True))
    assert password_of(lab, space) == "changed-since"


def test_a_live_password_that_gives_way_to_a_saved_one_is_saved_too(lab, space, back_by_kubectl):
    write(back_by_kubectl, manifest_of(lab, space), secret(space, password="rendered-anew"))

    result = succeeded(run(lab, "k8s_rebuild", back_by_kubectl, keep_secrets=True))

    assert password_of(lab, space) == "first"
    assert {"password": encoded("changed-since")} in copies(lab, space)
    put_back(lab, result)
    assert password_of(lab, space) == "changed-since"


def manifest_of(lab, space):
    storage_class = lab.api.get("pvc", "data", space)["spec"]["storageClassName"]
    return manifest("PersistentVolumeClaim", "data", space, spec=claim_spec(storage_class))


@pytest.mark.parametrize("values", [{"password": "second"}, {"user": "app"}], ids=["changed", "removed"])
def test_a_value_is_saved_in_a_namespace_with_no_disk_too(lab, space, tmp_path, values):
    path = write(tmp_path / "app.yaml", secret(space, password="first"))
    succeeded(run(lab, "k8s_rebuild", path))

    result = succeeded(run(lab, "k8s_rebuild", write(path, secret(space, **values))))

    assert copies(lab, space) == [{"password": encoded("first")}]
    assert not succeeded(run(lab, "k8s_rebuild", path))["changed"]
    put_back(lab, result)
    assert password_of(lab, space) == "first"


def test_an_account_that_can_keep_no_copy_overwrites_nothing(lab, space, tmp_path):
    path = write(tmp_path / "app.yaml", secret(space, password="first"))
    succeeded(run(lab, "k8s_rebuild", path))
    plain = ["configmaps", "namespaces", "persistentvolumes", "persistentvolumeclaims", "pods"]
    rules = [
        {"apiGroups": [""], "resources": plain, "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "patch"]},
        {"apiGroups": ["apps", "coordination.k8s.io", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]
    kubeconfig = lab.kubeconfig_for(lab.service_account(space, rules))
    write(path, secret(space, password="second"))

    assert "may not keep a copy" in refusal(run(lab, "k8s_rebuild", path, kubeconfig))
    assert password_of(lab, space) == "first"


def test_a_namespace_that_comes_back_keeps_both_a_new_password_and_the_saved_one(lab, space):
    lab.api.create(secret(space, password="first"))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    lab.namespace(space)
    lab.api.create(secret(space, password="made-since"))

    succeeded(rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False))

    assert password_of(lab, space) == "made-since"
    assert copies(lab, space) == [{"password": encoded("first")}]


def test_a_password_that_was_changed_before_a_teardown_stays_saved_with_no_disk_too(lab, space, tmp_path):
    path = write(tmp_path / "app.yaml", secret(space, password="first"))
    succeeded(run(lab, "k8s_rebuild", path))
    change_password(lab, space, "rotated")
    succeeded(run(lab, "k8s_teardown", path))

    result = succeeded(run(lab, "k8s_rebuild", path))

    assert (password_of(lab, space), copies(lab, space)) == ("first", [{"password": encoded("rotated")}])
    assert not succeeded(run(lab, "k8s_rebuild", path))["changed"]
    put_back(lab, result)
    assert password_of(lab, space) == "rotated"
