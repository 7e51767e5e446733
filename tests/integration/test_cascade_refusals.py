"""What a deletion takes along gets the refusals of what was named."""

import pytest

from in_process import call, done
from lab import applications
from lab.examples import deployment, manifest, write
from lab.incidents._deletions import (
    Crd,
    dead_webhook,
    held,
    install,
    owned_by,
    resource,
    unique,
    wait_terminating,
)
from lab.reconciler import is_terminating
from lab.storage import claim_spec
from repairs import creates_a_volume, delete_volumes, rebind, refusal, succeeded


def as_listed(obj):
    return manifest(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"), obj["apiVersion"])


def run(lab, module, folder, *objects, kubeconfig=None, **options):
    path = write(folder / "app.yaml", *objects)
    return call(module, kubeconfig or lab.kubeconfig, manifests=[str(path)], **options)


def tear_down(lab, folder, *objects, **options):
    return run(lab, "k8s_teardown", folder, *objects, **options)


def tenant_of(lab, namespace=None, finalizers=()):
    """A cluster-wide resource that owns the namespace. Returns its CRD and itself."""
    crd = install(lab, Crd(f"{unique('tenants')}.example", "Tenant", namespaced=False))
    tenant = resource(lab, crd, None, "acme", finalizers)
    if namespace:
        lab.api.patch("namespace", namespace, owned_by(tenant))
    return crd, tenant


@pytest.mark.parametrize("keep_data", [False, True])
def test_a_tenant_does_not_take_another_application_along(lab, space, tmp_path, keep_data):
    claim, (crd, tenant) = lab.claim(space, "orders"), tenant_of(lab, space)
    lab.deployment(space, "db", claim)
    elsewhere = lab.deployment(lab.namespace(), "web")
    listed = as_listed(tenant), deployment(elsewhere["metadata"]["namespace"], "web")

    check = tear_down(lab, tmp_path, *listed, keep_data=keep_data, check=True)
    result = tear_down(lab, tmp_path, *listed, keep_data=keep_data)

    assert lab.api.get(crd.name, "acme")
    assert f"Deployment {space}/db" in refusal(result)
    assert result["refusals"] == check["refusals"]
    assert (done(result), lab.content(space, "orders")) == (["web"], claim.content)
    forced = succeeded(tear_down(lab, tmp_path, *listed, keep_data=keep_data, force=True))
    assert done(forced, "delete") == ["acme"]


def test_an_idle_pvc_in_a_tenants_namespace_is_kept_with_its_secret_and_not_erased(lab, space, tmp_path):
    claim, (_, tenant) = lab.claim(space, "orders"), tenant_of(lab, space)
    lab.api.create(manifest("Secret", "password", space, stringData={"password": "the only copy"}))

    assert claim.ref in refusal(tear_down(lab, tmp_path, as_listed(tenant), keep_data=False))
    succeeded(tear_down(lab, tmp_path, as_listed(tenant), timeout=5))

    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert applications.saved(lab, space, "secret")


def test_a_tenant_goes_with_a_namespace_that_holds_only_what_is_selected_or_its_own(lab, space, tmp_path):
    crd, tenant = tenant_of(lab, space)
    lab.deployment(space, "web")
    lab.deployment(space, "made-for-it", extra=owned_by(tenant))

    succeeded(tear_down(lab, tmp_path, as_listed(tenant), deployment(space, "web"), keep_data=False))

    assert lab.api.get(crd.name, "acme") is None


def test_a_namespace_does_not_take_a_child_namespace_along(lab, space):
    parent, claim = lab.namespace(), lab.claim(space, "orders")
    lab.api.patch("namespace", space, owned_by(lab.api.get("namespace", parent)))

    result = call("k8s_teardown", lab.kubeconfig, namespaces=[parent], keep_data=False)

    assert claim.ref in refusal(result)
    assert not is_terminating(lab.api.get("namespace", parent))


def test_not_even_force_takes_a_system_namespace_along(lab, space, tmp_path):
    crd, tenant = tenant_of(lab, system := lab.namespace(f"openshift-{space}"))

    result = tear_down(lab, tmp_path, as_listed(tenant), force=True)

    assert lab.api.get(crd.name, "acme")
    assert "system namespace" in refusal(result)
    lab.kubectl("patch", *result["refusals"][0]["next"].split("`")[1].replace("'", "").split()[2:])
    succeeded(tear_down(lab, tmp_path, as_listed(tenant)))
    assert not is_terminating(lab.api.get("namespace", system))


def test_what_a_resource_owns_in_a_system_namespace_needs_force(lab, space, tmp_path):
    system, (crd, addon) = lab.namespace(f"gke-managed-{space}"), tenant_of(lab)
    lab.deployment(system, "dns", extra=owned_by(addon))

    assert f"{system}/dns" in refusal(tear_down(lab, tmp_path, as_listed(addon)))

    assert lab.api.get(crd.name, "acme")
    succeeded(tear_down(lab, tmp_path, as_listed(addon), force=True))


def test_a_resource_does_not_take_a_crd_along_that_others_use(lab, space, tmp_path):
    (_, package), provided = tenant_of(lab), install(lab)
    lab.api.patch("crd", provided.name, owned_by(package))
    theirs = resource(lab, provided, space, "theirs", ())

    assert f"{space}/theirs" in refusal(tear_down(lab, tmp_path, as_listed(package), force=True))

    succeeded(tear_down(lab, tmp_path, as_listed(package), as_listed(theirs)))


def test_a_guarded_namespace_does_not_go_with_its_tenant(lab, space, tmp_path):
    lab.claim(space, "orders")
    succeeded(call("k8s_deletion_guard", lab.kubeconfig, namespaces=[space], timeout=60))
    crd, tenant = tenant_of(lab, space)

    result = tear_down(lab, tmp_path, as_listed(tenant), keep_data=False, force=True, timeout=5)

    assert lab.api.get(crd.name, "acme")
    assert "guard" in refusal(result)


def test_a_pvc_that_goes_with_an_owners_owner_is_not_taken_from_another_pod(lab, space, tmp_path):
    crd, claim = install(lab), lab.claim(space, "shared")
    top, between = resource(lab, crd, space, "top", ()), resource(lab, crd, space, "between", ())
    lab.api.patch(crd.name, "between", owned_by(top), space)
    lab.api.patch("pvc", "shared", owned_by(between), space)
    lab.pod(space, "theirs", claim)

    result = tear_down(lab, tmp_path, as_listed(top), keep_data=False, timeout=5)

    assert lab.api.get(crd.name, "top", space)
    assert "Pod theirs" in refusal(result)


def test_a_resource_does_not_take_the_pv_of_another_pvc_along(lab, space, tmp_path):
    claim, (crd, owner) = lab.claim(space, "orders"), tenant_of(lab)
    lab.api.patch("pv", claim.volume, owned_by(owner))

    result = tear_down(lab, tmp_path, as_listed(owner), keep_data=False)

    assert lab.api.get(crd.name, "acme")
    assert claim.ref in refusal(result)


@pytest.mark.parametrize("module", ["ns_force_finalize", "crd_force_delete", "k8s_rebuild"])
def test_finishing_a_tenants_deletion_does_not_take_a_live_namespace_along(lab, space, tmp_path, module):
    crd, tenant = tenant_of(lab, space, ["tenants.example/clean-up"])
    lab.deployment(space, "db")
    lab.api.delete(*((crd.name, "acme") if module == "k8s_rebuild" else ("crd", crd.name)))
    wait_terminating(lab, crd.name, "acme")

    def finish(**options):
        if module == "k8s_rebuild":
            return run(lab, module, tmp_path, as_listed(tenant), grace_seconds=0, **options)
        return call(module, lab.kubeconfig, crds=[crd.name], grace_seconds=0, **options)

    result = finish()

    assert is_terminating(lab.api.get(crd.name, "acme"))
    assert f"Deployment {space}/db" in refusal(result)
    succeeded(finish(force=True))


@pytest.mark.parametrize(
    ("prefix", "module"),
    [("openshift", "ns_force_finalize"), ("gke-managed", "ns_force_finalize"), ("openshift", "k8s_rebuild")],
)
def test_the_deletion_of_a_system_namespace_is_never_finished(lab, space, tmp_path, prefix, module):
    name = lab.namespace(f"{prefix}-{space}")
    held(lab, name)
    lab.api.delete("namespace", name)
    options = {"namespaces": [name], "grace_seconds": 0, "force": True}
    if module == "k8s_rebuild":
        options["manifests"] = [str(write(tmp_path / "app.yaml", manifest("ConfigMap", "settings", name)))]

    result = call(module, lab.kubeconfig, **options)

    assert "system namespace" in refusal(result)
    assert lab.api.get("configmap", "held", name)["metadata"]["finalizers"]


@pytest.mark.parametrize("way_back", ["rebuild", "rollback"])
def test_anothers_webhook_comes_back_once_its_service_has(lab, space, tmp_path, way_back):
    service = manifest("Service", "hooks", space, spec={"ports": [{"port": 1}]})
    hook = dead_webhook(lab, space, ["CREATE"], ["limitranges"], backend={"namespace": space, "name": "hooks"})
    lab.api.create(service)
    kind = "validatingwebhookconfiguration"
    before = lab.api.get(kind, hook)["webhooks"]
    operation = succeeded(tear_down(lab, tmp_path, service, fix_cluster_blockers=True))["operation"]
    assert "rebuild" in refusal(call("k8s_recovery_journal", lab.kubeconfig, operation=operation))
    assert lab.api.get(kind, hook) is None

    def come_back(**options):
        if way_back == "rebuild":
            return succeeded(run(lab, "k8s_rebuild", tmp_path, service, **options))
        lab.api.ensure(service)
        return succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=operation, **options))

    assert hook in [action["name"] for action in come_back(check=True)["actions"]]
    assert lab.api.get(kind, hook) is None
    come_back()

    assert lab.api.get(kind, hook)["webhooks"] == before
    lab.api.delete(kind, hook)
    assert not come_back()["changed"]


@pytest.mark.parametrize("cause", ["an unfinished repair", "a policy", "a policy, and a resource owns the Secret"])
def test_a_pvc_that_is_spared_keeps_its_secrets(lab, space, tmp_path, cause):
    claim = lab.claim(space, "data")
    listed = [manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")), manifest("Service", "db", space)]
    lab.api.create(listed[1] | {"spec": {"ports": [{"port": 5432}]}})
    secret = manifest("Secret", "password", space, stringData={"password": "the only copy"})
    lab.api.create(secret)
    if "resource" in cause:
        owner = resource(lab, install(lab), space, "generator", ())
        lab.api.patch("secret", "password", owned_by(owner), space)
        listed.append(as_listed(owner))
    else:
        listed.append(secret)

    with lab.proxy() as proxy:
        if cause == "an unfinished repair":
            delete_volumes(lab, [claim])
            proxy.answer(creates_a_volume, 422, times=None)
            refusal(rebind(lab, proxy.kubeconfig, claims=claim.ref))
        else:
            proxy.answer(lambda r: r.method == "DELETE" and "/persistentvolumeclaims/" in r.path, 403, times=None)
        result = tear_down(lab, tmp_path, *listed, keep_data=False, kubeconfig=proxy.kubeconfig)

    assert claim.ref in refusal(result)
    assert not {"password", "generator"}.intersection(done(result))
    assert lab.api.get("secret", "password", space)
    assert lab.disks.read(claim.pv) == claim.content
