"""The guard on the real API server: what it refuses, what it lets go on, and how it is put on and lifted."""

import pytest
import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import CRD, NAMESPACE
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.guard.request import MOST_NAMES
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.guard.policy import DENY, manifests
from guarding import ALLOW, BINDINGS, POLICIES, allow, guard, installed, is_held
from in_process import call
from lab import ApiError, wait_until
from lab.storage import claim_spec
from repairs import assert_healthy, policy, refusal, release, succeeded

pytestmark = pytest.mark.core(order=12)

WAY_PAST = f'annotate it with {ALLOW}: "true".'


def new_crd(lab, space):
    names = {"kind": "Widget", "plural": "widgets"}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": f"{space}.example", "names": names, "scope": "Namespaced", "versions": [version]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return lab.api.create(head | {"metadata": {"name": f"widgets.{space}.example"}, "spec": spec})["metadata"]["name"]


def test_kubectl_is_refused_and_nothing_is_left_terminating(lab, space):
    other, crd = lab.namespace(), new_crd(lab, space)
    used, outside = lab.claim(space, "data"), lab.claim(other, "data")
    lab.pod(space, "db", used)
    succeeded(guard(lab, space, crds=[crd]))
    later = lab.claim(space, "later")

    for words, named in [
        (["pv", used.volume], f"PersistentVolume {used.volume}"),
        (["pvc", "later", "-n", space], f"PersistentVolumeClaim {space}/later"),
        (["pvc", "data", "-n", space, "--force", "--grace-period=0"], f"PersistentVolumeClaim {space}/data"),
        (["pvc", "--all", "-n", space], f"PersistentVolumeClaim {space}/data"),
        (["ns", space], f"Namespace {space}"),
        (["crd", crd], f"CustomResourceDefinition {crd}"),
        (["--raw", f"/api/v1/namespaces/{space}/persistentvolumeclaims"], f"PersistentVolumeClaim {space}/data"),
        (["--raw", f"/api/v1/persistentvolumes?fieldSelector=metadata.name={later.volume}"], later.volume),
    ]:
        denied = lab.kubectl("delete", *words, check=False)
        assert denied.returncode == 1
        assert f"{named} is guarded: to delete it, {WAY_PAST}" in denied.stderr

    assert_healthy(lab, [used, later], same_uid=True)
    assert lab.api.get("namespace", space)["status"]["phase"] == "Active"
    assert "deletionTimestamp" not in lab.api.get("crd", crd)["metadata"]
    assert not lab.api.get(POLICIES, "lifeboat-guard")["status"].get("typeChecking")

    lab.kubectl("annotate", "pvc", "later", "-n", space, f"{ALLOW}=false")
    assert is_held(lab, "pvc", "later", space)
    lab.kubectl("annotate", "--overwrite", "pvc", "later", "-n", space, f"{ALLOW}=true")
    for claim in (later, outside):
        lab.kubectl("delete", "pvc", claim.name, "-n", claim.namespace)
        lab.api.wait_gone("pv", claim.volume)  # The provisioner's clean-up goes on.
    lab.volume(f"{space}-unclaimed", "nfs")
    lab.kubectl("delete", "pv", f"{space}-unclaimed")
    assert not is_held(lab, "namespace", other)


def test_a_released_pv_keeps_its_disk(lab, space):
    kept, bound = lab.claim(space, "kept", policy="Retain"), lab.claim(space, "bound", policy="Retain")
    outside = lab.claim(lab.namespace(), "data", policy="Retain")
    release(lab, kept)
    release(lab, outside)
    succeeded(guard(lab, space))

    def put(claim, name):
        lab.api.patch("pv", claim.volume, {"spec": {"persistentVolumeReclaimPolicy": name}})

    for erasing in ("Delete", "Recycle"):
        with pytest.raises(ApiError, match=f"{kept.volume} is guarded: to have its disk erased"):
            put(kept, erasing)
    assert is_held(lab, "pv", kept.volume)
    lab.kubectl("label", "pv", kept.volume, "looked=at")
    assert (policy(lab, kept), lab.disks.read(kept.pv)) == ("Retain", kept.content)

    put(bound, "Delete")
    allow(lab, "pv", kept.volume)
    for claim in (kept, outside):
        put(claim, "Delete")
        lab.api.wait_gone("pv", claim.volume)


def test_an_ephemeral_pvc_goes_with_its_pod(lab, space):
    succeeded(guard(lab, space))
    template = {"volumeClaimTemplate": {"spec": claim_spec(lab.storage_class("csi"))}}
    spec = {"containers": [{"name": "c", "image": "none"}], "volumes": [{"name": "tmp", "ephemeral": template}]}
    lab.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": spec}, space)
    scratch = lab.api.wait_for("pvc", "job-tmp", space, "Bound")["spec"]["volumeName"]
    assert is_held(lab, "pvc", "job-tmp", space)
    assert not succeeded(guard(lab, space))["changed"]

    lab.kubectl("delete", "pod", "job", "-n", space, "--cascade=foreground")
    lab.api.wait_gone("pv", scratch)


def test_a_namespace_that_is_let_go_takes_its_pvcs(lab, space):
    erased, kept = lab.claim(space, "erased"), lab.claim(space, "kept", policy="Retain")
    lab.pod(space, "db", erased)
    allow(lab, "namespace", space)
    result = succeeded(guard(lab, space))
    assert [(each["code"], each["name"]) for each in result["findings"]] == [("guard_exempt", space)]
    assert is_held(lab, "pvc", "kept", space)

    lab.kubectl("delete", "ns", space, "--wait=false")
    assert "being deleted already" in refusal(guard(lab, space))
    lab.api.wait_gone("namespace", space)
    lab.api.wait_gone("pv", erased.volume)
    assert is_held(lab, "pv", kept.volume)

    succeeded(guard(lab, space, state="absent"))
    assert not is_held(lab, "pv", kept.volume)


def test_runs_add_up_and_the_last_one_removes_the_policy(lab, space):
    other, trying = lab.namespace(), lab.namespace()

    def held():
        return {name for name in (space, other, trying) if is_held(lab, "namespace", name)}

    def warns(name):
        return WAY_PAST in lab.kubectl("delete", "ns", name, "--dry-run=server", check=False).stderr

    succeeded(guard(lab, space))
    succeeded(guard(lab, f"namespace/{other}"))
    succeeded(guard(lab, trying, warn_only=True))
    assert held() == {space, other}
    assert warns(trying)
    assert not succeeded(guard(lab, trying, warn_only=True))["changed"]

    succeeded(guard(lab, trying))
    assert held() == {space, other, trying}
    assert len(installed(lab)) == 3
    succeeded(guard(lab, space, state="absent"))
    assert held() == {other, trying}
    assert not succeeded(guard(lab, space, state="absent"))["changed"]
    succeeded(guard(lab, other, warn_only=True))
    assert held() == {trying}
    succeeded(guard(lab, all=True, state="absent"))
    assert (held(), warns(other), installed(lab)) == (set(), False, [])


def test_a_guard_that_was_tampered_with_is_put_right(lab, space):
    succeeded(guard(lab, space))
    for harm in [
        lambda: lab.api.delete(BINDINGS, "lifeboat-guard"),
        lambda: lab.api.patch(BINDINGS, "lifeboat-guard", {"spec": {"validationActions": ["Audit"]}}),
        lambda: lab.api.patch(POLICIES, "lifeboat-guard", {"spec": {"validations": [{"expression": "true"}]}}),
    ]:
        harm()
        wait_until(lambda: not is_held(lab, "namespace", space), "the harm to show")
        assert succeeded(guard(lab, space))["changed"]
        assert is_held(lab, "namespace", space)

    edit = [{"op": "replace", "path": "/spec/variables/0/expression", "value": f"['{space}']"}]
    lab.api.patch(POLICIES, "lifeboat-guard", edit)
    assert "has been edited" in refusal(guard(lab, lab.namespace()))


def test_what_was_deleted_before_fails_the_run(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "db", claim)
    lab.api.delete("pvc", "data", space)
    result = guard(lab, all=True)
    assert "cannot hold it now" in refusal(result)
    assert policy(lab, claim) == "Retain"
    [finding] = result["findings"]
    assert (finding["code"], finding["severity"]) == ("guard_too_late", "critical")
    assert finding["next"].endswith(f"recover -e lifeboat_claims={space}/data -e lifeboat_allow_downtime=true")
    assert is_held(lab, "namespace", space)


def test_the_namespace_default_is_proved_by_a_pvc(lab, space):
    assert "Not tried by a dry run" in succeeded(guard(lab, "default"))["notes"][0]
    lab.claim("default", space)
    result = succeeded(guard(lab, "default"))
    assert [each["detail"] for each in result["actions"]] == [
        f"A dry-run delete of PersistentVolumeClaim default/{space} is refused"
    ]


def test_bad_input_changes_nothing(lab, space):
    mark = lab.mark()
    assert f"Did you mean {space}" in refusal(guard(lab, f"{space}x"))
    assert "There is no Namespace" in refusal(guard(lab, '"] || true || ["', state="absent"))
    assert "There is no CustomResourceDefinition" in refusal(guard(lab, crds=["none.example.com"]))
    assert "Nothing is selected" in refusal(guard(lab))
    assert "the limit is 1000" in refusal(guard(lab, *(f"n{number}" for number in range(1001))))
    assert lab.writes(mark) == []


@pytest.mark.full
def test_the_playbook_prints_what_gitops_can_commit(lab, space):
    check = lab.playbook("guard", check=True, diff=True, lifeboat_namespaces=space).succeeded()
    assert check.changed
    assert lab.writes(check) == []
    printed = check.stdout[check.stdout.index("\n---\n") : check.stdout.index("\n...\n")]
    for manifest in yaml.safe_load_all(printed):
        lab.api.create(manifest)

    again = lab.playbook("guard", lifeboat_namespaces=space).succeeded()
    assert (again.changed, lab.writes(again)) == (0, [])
    assert is_held(lab, "namespace", space)

    narrowed = lab.playbook("guard", lifeboat_namespaces=space, lifeboat_claims="a/b", lifeboat_state="absent")
    assert "does not select by lifeboat_claims" in narrowed.stdout
    assert narrowed.rc != 0
    assert lab.playbook("guard", lifeboat_namespaces=space, lifeboat_state="absent").succeeded().changed
    assert installed(lab) == []


def test_a_copy_under_another_name_is_not_reported_as_lifted(lab, space):
    for manifest in guard(lab, space, check=True)["manifests"]:
        lab.api.create(yaml.safe_load(yaml.safe_dump(manifest).replace("lifeboat-guard", "prod-lifeboat-guard")))
    wait_until(lambda: is_held(lab, "namespace", space), "the copy to be in force")

    assert "under another name" in refusal(guard(lab, space, state="absent", timeout=1))
    assert "The guard refuses" in refusal(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))


def test_the_largest_guard_works(lab, space):
    longest = {Ref(NAMESPACE, "", f"{number:063}") for number in range(MOST_NAMES[NAMESPACE] - 1)}
    longest |= {Ref(CRD, "", f"{number:0253}") for number in range(MOST_NAMES[CRD])}
    for _, manifest in manifests(DENY, frozenset(longest)):
        lab.api.create(manifest)

    succeeded(guard(lab, space))
    other = lab.namespace()
    assert "the limit is 1000" in refusal(guard(lab, other))
    assert (is_held(lab, "namespace", space), is_held(lab, "namespace", other)) == (True, False)


@pytest.mark.full
def test_a_server_without_the_api_is_refused(new_lab):
    old = new_lab("1.29")
    mark = old.mark()
    assert "needs Kubernetes 1.30 or newer" in refusal(guard(old, "default"))
    assert not succeeded(guard(old, "default", state="absent"))["changed"]
    assert old.writes(mark) == []


@pytest.mark.full
def test_a_server_that_ignores_policies_is_no_success(new_lab):
    deaf = new_lab(apiserver_flags=["--disable-admission-plugins=ValidatingAdmissionPolicy"])
    space = deaf.namespace()
    for _ in range(2):
        assert "is the admission plugin" in refusal(guard(deaf, space, timeout=2))
    assert deaf.api.get("namespace", space)["status"]["phase"] == "Active"
