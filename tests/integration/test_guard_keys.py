"""The guard covers the Secrets that its PVs name, wherever they are."""

import pytest
from verdicts import assert_for_a_person

from guarding import allow, found, guard, is_held, own, wait_for_the_collector
from in_process import call
from lab import ApiError, wait_until
from repairs import refusal, succeeded

CSI_REFS = [
    f"{use}SecretRef" for use in ("controllerExpand", "controllerPublish", "nodeExpand", "nodePublish", "nodeStage")
]


def secret(lab, namespace, name="key"):
    manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"pass": "dummy"}}
    return lab.api.create(manifest, namespace)


def encrypted(lab, namespace, name="data", home=None, key="key"):
    source = {"nodeStageSecretRef": {"namespace": home or namespace, "name": key}}
    return lab.claim(namespace, name, extra={"spec": {"csi": source}})


def test_deleting_everything_leaves_the_key(lab, space):
    for name in ("another", "key"):
        secret(lab, space, name)
    claim = encrypted(lab, space)
    succeeded(guard(lab, space))

    denied = lab.kubectl("delete", "secret,pvc", "--all", "-n", space, check=False)

    assert f"Secret {space}/key is guarded: to delete it" in denied.stderr
    with pytest.raises(ApiError, match="is guarded"):
        lab.api.request("DELETE", lab.api.path("secret", None, space))
    assert [each["metadata"]["name"] for each in lab.api.list("secret", space)] == ["key"]

    allow(lab, "pvc", "data", space)
    lab.api.delete("pvc", "data", space)
    lab.api.wait_gone("pv", claim.volume)
    wait_until(lambda: not is_held(lab, "secret", "key", space), "the key to be free once its PV has gone")


def test_every_reference_of_a_later_pv_is_guarded(lab, space):
    succeeded(guard(lab, space))
    vault, outside = lab.namespace(), lab.namespace()
    csi = {field: {"namespace": vault, "name": field.lower()} for field in CSI_REFS}
    sources = {
        "csi": {"driver": "other.example", "volumeHandle": "disk", **csi},
        "azureFile": {"shareName": "share", "secretName": "azure"},
        "rbd": {"monitors": ["monitor"], "image": "image", "secretRef": {"name": "rbd"}},
        "cephfs": {"monitors": ["monitor"], "secretRef": {"name": "cephfs", "namespace": vault}},
        "cinder": {"volumeID": "id", "secretRef": {"name": "cinder", "namespace": vault}},
        "flexVolume": {"driver": "example/flex", "secretRef": {"name": "flex"}},
        "iscsi": {"targetPortal": "portal", "iqn": "iqn.2020-01.example:a", "lun": 0, "secretRef": {"name": "chap"}},
        "scaleIO": {"gateway": "gateway", "system": "system", "volumeName": "a", "secretRef": {"name": "scaleio"}},
        "storageos": {"volumeName": "a", "secretRef": {"name": "storageos", "namespace": vault}},
    }
    keys = [(space, name) for name in ("azure", "rbd", "flex", "chap", "scaleio")]
    keys += [(vault, name.lower()) for name in ("cephfs", "cinder", "storageos", *CSI_REFS)]
    for namespace, name in (*keys, (vault, "unguarded"), (vault, "rbd")):
        secret(lab, namespace, name)
    encrypted(lab, outside, home=vault, key="unguarded")
    unclaimed = {"nodeStageSecretRef": {"namespace": vault, "name": "rbd"}}
    lab.volume(f"{space}-unclaimed", extra={"spec": {"csi": unclaimed}})
    for name, source in sources.items():
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], name: source}
        spec["claimRef"] = {"namespace": space, "name": name.lower()}
        metadata = {"name": f"{space}-{name.lower()}"}
        lab.api.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})

    wait_until(lambda: all(is_held(lab, "secret", name, namespace) for namespace, name in keys), "all keys", 5)
    assert is_held(lab, "namespace", vault)
    assert not any(is_held(lab, "secret", name, vault) for name in ("unguarded", "rbd"))
    assert not is_held(lab, "namespace", outside)

    succeeded(guard(lab, space, state="absent"))
    assert not is_held(lab, "namespace", vault)


def test_a_key_keeps_its_values(lab, space):
    for name in ("another", "key"):
        secret(lab, space, name)
    encrypted(lab, space)
    succeeded(guard(lab, space))
    changes = [{"stringData": {"pass": "other"}}, {"data": {"pass": ""}}, {"data": {"pass": None}}, {"data": None}]

    for change in changes:
        with pytest.raises(ApiError, match="is guarded: to change or remove its values"):
            lab.api.patch("secret", "key", change, space)
        lab.api.patch("secret", "another", change, space)
    for harmless in ({"stringData": {"more": "x", "empty": ""}}, {"metadata": {"labels": {"a": "b"}}}):
        lab.api.patch("secret", "key", harmless, space)

    allow(lab, "secret", "key", space)
    lab.api.patch("secret", "key", changes[0], space)
    assert [(each["code"], each["name"]) for each in guard(lab, space)["findings"]] == [("guard_exempt", "key")]


def test_a_key_outlives_its_owner(lab, space):
    vault = lab.namespace()
    secret(lab, vault)
    owner = lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}}, vault)
    own(lab, owner, "secret", "key", vault)
    collected = wait_for_the_collector(lab, owner, vault)
    encrypted(lab, space, home=vault)
    succeeded(guard(lab, space))

    lab.kubectl("delete", "configmap", "owner", "-n", vault, "--cascade=foreground", "--timeout=30s")
    collected()

    assert [each["name"] for each in found(lab, "guard_holds", space)] == ["key"]
    succeeded(guard(lab, space, warn_only=True))
    assert "ownerReferences" not in lab.api.get("secret", "key", vault)["metadata"]


def test_a_key_that_is_being_deleted_fails_the_run(lab, space):
    secret(lab, space)
    encrypted(lab, space)
    lab.api.patch("secret", "key", {"metadata": {"finalizers": ["lab.example/slow"]}}, space)
    lab.api.delete("secret", "key", space)

    assert f"Secret {space}/key: A guarded PV names it" in refusal(guard(lab, space))


def test_teardown_does_not_take_another_namespaces_key(lab, space):
    vault = lab.namespace()
    secret(lab, vault)
    encrypted(lab, space, home=vault)
    succeeded(guard(lab, space))

    said = refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[vault], force=True))

    assert f"lifeboat.k8s.guard -e lifeboat_namespaces={space} -e lifeboat_state=absent" in said
    assert lab.api.get("secret", "key", vault)


@pytest.mark.full
@pytest.mark.follows("guard_keys_listed")
def test_a_server_that_has_stopped_following_pvs_gets_a_list_of_keys(new_lab):
    lab = new_lab(apiserver_flags=["--authorization-mode=RBAC"])
    space = lab.namespace()
    succeeded(guard(lab, space))
    succeeded(guard(lab, space, state="absent"))
    secret(lab, space)
    encrypted(lab, space)

    result = succeeded(guard(lab, space))

    [finding] = result["findings"]
    assert_for_a_person(finding, "Restart the API server")
    assert is_held(lab, "secret", "key", space)
    assert not succeeded(guard(lab, space))["changed"]
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "encrypted"}}
    parameters = {"csi.storage.k8s.io/node-stage-secret-name": "${pvc.name}"}
    lab.api.create(head | {"provisioner": "other.example", "parameters": parameters})
    assert "A StorageClass gives its PVs keys" in refusal(guard(lab, space))
