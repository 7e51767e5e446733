"""Helm releases, Secrets and the user's own tools, through a teardown and a rebuild. Helm and kubectl are real."""

import json
from functools import partial

import pytest
from secrecy import LOUD, assert_unseen

from in_process import call
from lab import applications
from lab.applications import encoded, password_of, saved
from lab.examples import manifest, statefulset, write
from lab.helm import CHART, helm
from lab.incidents._deletions import install, owned_by
from lab.storage import claim_spec
from repairs import assert_pod_sees, rebind, refusal, succeeded

UPGRADE = ("upgrade", "db", CHART, "--reuse-values", "--set", "image=lab.example/database:2")
full = partial(pytest.param, marks=pytest.mark.full)


def teardown_of(lab, **options):
    return call("k8s_teardown", lab.kubeconfig, **options)


def rebuild(lab, **options):
    return call("k8s_rebuild", lab.kubeconfig, cloud=False, **options)


def installed(lab, space, major):
    """Returns Helm, the database's claim and its password."""
    run = partial(helm, lab, major, space)
    run("install", "db", CHART, "--set", f"storageClass={lab.storage_class()}")
    claim = lab.fill(space, "data-db-0")
    lab.wait_running(space, "db", 1)
    return run, claim, password_of(lab, space)


def assert_upgrades(lab, space, run, password, revisions):
    run(*UPGRADE)
    assert lab.api.get("statefulset", "db", space)["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":2")
    assert [each["revision"] for each in json.loads(run("history", "db", "-o", "json"))] == revisions
    assert password_of(lab, space) == password


@pytest.mark.parametrize(("major", "whole"), [full(3, False), (4, False), full(3, True), full(4, True)])
def test_a_release_goes_down_and_up_with_its_data_password_and_history(lab, space, major, whole):
    run, claim, password = installed(lab, space, major)
    run("upgrade", "db", CHART, "--reuse-values")
    options = {"helm_releases": [f"{space}/db"], "namespaces": [space] * whole}
    mark = lab.mark()
    assert succeeded(teardown_of(lab, check=True, **options))["changed"]
    assert lab.writes(mark) == []

    down = succeeded(teardown_of(lab, labels={"team": "storage"}, **options))

    assert (password_of(lab, space), json.loads(run("list", "-o", "json"))) == (None, [])
    assert [each["metadata"]["labels"]["team"] for each in saved(lab, space, "secret")] == ["storage"] * 3
    assert not succeeded(teardown_of(lab, **options))["changed"]
    mark = lab.mark()
    assert succeeded(rebuild(lab, check=True, **options))["changed"]
    assert lab.writes(mark) == []

    up = succeeded(rebuild(lab, **options))

    assert_pod_sees(lab, space, "db", [claim.content])
    assert len(saved(lab, space, "secret")) == 3
    assert not succeeded(rebuild(lab, **options))["changed"]
    assert_unseen(lab, [password], down, up)
    assert_upgrades(lab, space, run, password, [1, 2, 3])
    run("rollback", "db", "1")


@pytest.mark.parametrize("major", [4, full(3)])
def test_helm_upgrades_after_a_rebuild_of_its_saved_manifest(lab, space, tmp_path, major):
    run, claim, password = installed(lab, space, major)
    (path := tmp_path / "db.yaml").write_text(run("get", "manifest", "db"))
    variables = {"lifeboat_manifests": str(path), "lifeboat_namespaces": space}

    runs = [lab.playbook(name, args=LOUD, **variables).succeeded() for name in ("teardown", "rebuild")]

    assert_pod_sees(lab, space, "db", [claim.content])
    assert_unseen(lab, [password], *runs)
    assert_upgrades(lab, space, run, password, [1, 2])


def test_a_template_with_a_new_password_is_refused_and_the_saved_one_can_win(lab, space, tmp_path):
    def render():
        path.write_text(helm(lab, 4, space, "template", "db", CHART, "--set", values))

    path, values = tmp_path / "db.yaml", f"storageClass={lab.storage_class()}"
    options = {"manifests": [str(path)], "namespaces": [space]}
    render()
    succeeded(rebuild(lab, **options))
    claim, password = lab.fill(space, "data-db-0"), password_of(lab, space)
    succeeded(teardown_of(lab, **options))
    render()
    assert "Its manifest changes password" in refusal(rebuild(lab, check=True, **options))

    kept = succeeded(rebuild(lab, keep_secrets=True, **options))

    assert password_of(lab, space) == password
    assert_pod_sees(lab, space, "db", [claim.content])
    assert not succeeded(rebuild(lab, keep_secrets=True, **options))["changed"]

    # With no teardown between, the live Secret is saved before it is overwritten.
    assert "lifeboat_keep_secrets=false" in refusal(rebuild(lab, **options))
    changed = succeeded(rebuild(lab, keep_secrets=False, **options))
    generated = password_of(lab, space)
    assert generated != password
    assert [(each["reason"], each["use"]) for each in changed["checkpoints"]] == [("rebuild", "written")]
    assert {each["data"]["password"] for each in saved(lab, space, "secret")} == {encoded(password)}
    assert_unseen(lab, [password, generated], kept, changed)


@pytest.mark.parametrize("flags", [("--server-side",), full(()), full(None)])
@pytest.mark.full
def test_kubectl_apply_goes_on_working(lab, space, tmp_path, flags):
    """For None, kubectl has not applied the manifests before."""

    def manifests(replicas, **settings):
        claim = manifest("PersistentVolumeClaim", "files", space, spec=claim_spec(storage_class))
        config = manifest("ConfigMap", "settings", space, data=settings)
        return write(tmp_path / "app.yaml", claim, statefulset(space, storage_class, replicas), config)

    storage_class = lab.storage_class()
    options = {"manifests": [str(path := manifests(1, mode="a", dropped="yes"))]}
    if flags is None:
        succeeded(rebuild(lab, **options))
    else:
        lab.kubectl("apply", *flags, "-f", path)
    lab.wait_running(space, "db", 1)
    succeeded(teardown_of(lab, **options))
    succeeded(rebuild(lab, **options))
    # A repair scales the StatefulSet, and so takes its replicas.
    lab.api.delete("pvc", "data-db-0", space)
    succeeded(rebind(lab, namespaces=[space], allow_downtime=True))
    succeeded(rebuild(lab, **options))
    assert not succeeded(rebuild(lab, **options))["changed"]

    applied = lab.kubectl("apply", *(("--server-side",) if flags is None else flags), "-f", manifests(2, mode="b"))

    assert applied.stderr == ""
    assert lab.api.get("configmap", "settings", space)["data"] == {"mode": "b"}
    assert lab.api.get("statefulset", "db", space)["spec"]["replicas"] == 2


def test_a_listed_pv_and_what_the_first_release_applied_are_given_up(lab, space, tmp_path):
    pv = lab.volume(space, content="kept", policy="Retain")
    volume = manifest("PersistentVolume", space, spec=pv["spec"] | {"mountOptions": ["noatime"]})
    settings = manifest("ConfigMap", "settings", space, data={"mode": "a"})
    path = write(tmp_path / "app.yaml", volume, settings)
    lab.kubectl("apply", "--server-side", "--field-manager=lifeboat", "-f", path)

    assert succeeded(rebuild(lab, manifests=[str(path)]))["changed"]
    assert not succeeded(rebuild(lab, manifests=[str(path)]))["changed"]

    volume["spec"]["mountOptions"], settings["data"] = ["ro"], {"mode": "b"}
    lab.kubectl("apply", "--server-side", "-f", write(path, volume, settings))
    assert lab.api.get("pv", space)["spec"]["mountOptions"] == ["ro"]


def test_a_secret_that_an_operator_generated_comes_back_under_its_new_owner(lab, space, tmp_path):
    crd = install(lab)
    path = write(tmp_path / "app.yaml", manifest(crd.kind, "main", space, f"{crd.group}/v1"))
    succeeded(rebuild(lab, manifests=[str(path)]))
    for name in ("db", "another"):
        lab.api.create(manifest("Secret", name, space, data={"password": encoded(name)}))
    lab.api.patch("secret", "db", owned_by(lab.api.get(crd.name, "main", space)), space)

    succeeded(teardown_of(lab, manifests=[str(path)]))
    lab.api.wait_gone("secret", "db", space)
    assert len(saved(lab, space, "secret")) == 2
    succeeded(rebuild(lab, manifests=[str(path)]))

    [owner] = lab.api.get("secret", "db", space)["metadata"]["ownerReferences"]
    assert (password_of(lab, space), owner["uid"]) == ("db", lab.api.get(crd.name, "main", space)["metadata"]["uid"])


@pytest.mark.full
def test_an_account_that_cannot_save_a_password_deletes_nothing_and_without_the_data_none_is_saved(lab, space):
    applications.install(lab, space)
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch", "delete"]}]
    rules += [{"apiGroups": ["*"], "resources": ["configmaps", "leases", "namespaces"], "verbs": ["create"]}]
    limited = lab.kubeconfig_for(lab.service_account("default", rules))

    assert "create secrets in lifeboat-system" in refusal(call("k8s_teardown", limited, namespaces=[space]))
    assert password_of(lab, space)
    lab.wait_running(space, "db", 1)

    succeeded(call("k8s_teardown", limited, namespaces=[space], keep_data=False))
    assert saved(lab, space, "secret") == []


def test_a_release_that_is_misspelt_or_damaged_is_refused_by_name(lab, space):
    name = "sh.helm.release.v1.db.v1"
    record = manifest("Secret", name, space, type="helm.sh/release.v1", stringData={"release": "x"})
    record["metadata"]["labels"] = {"name": "db"}
    lab.api.create(record)
    mark = lab.mark()
    for release, words in [
        ("db", "Write namespace/name"),
        (f"{space}/bd", f"Did you mean {space}/db?"),
        (f" {space} / db ", f"{name} cannot be read"),
    ]:
        assert words in refusal(teardown_of(lab, helm_releases=[release]))
    assert lab.writes(mark) == []
