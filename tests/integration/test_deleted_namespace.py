"""A namespace that was deleted by mistake is saved, and comes back with its application."""

import json
import secrets
import time

import pytest
from role_links import run_chain
from secrecy import LOUD, assert_unseen
from verdicts import assert_for_a_person

from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.checkpoints import capture
from in_process import call, done
from lab import applications, demo_namespace, wait_until
from lab.applications import encoded, password_of, saved
from lab.examples import manifest, statefulset
from lab.incidents._deletions import install, owned_by, resource
from repairs import JOURNAL, assert_healthy, assert_pod_sees, open_records, policy, rebind, refusal, succeeded

pytestmark = pytest.mark.core(order=7)
PART = "lifeboat.k8s/checkpoint-part"


def bring_back(lab, space, **options):
    return rebind(lab, namespaces=[space], recreate_namespace=True, cloud=False, **options)


def protect(lab, space, **options):
    return call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], save_objects=True, **options)


def delete(lab, space):
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)


def headers(lab, space):
    return [each for each in saved(lab, space) if "header" in each["data"]]


def saved_kinds(lab, space):
    parts = (each for each in saved(lab, space) if each["metadata"]["labels"].get(PART) == "objects")
    return {item["object"]["kind"] for part in parts for item in json.loads(part["data"]["items"]) if "object" in item}


def findings(result, code):
    return [each for each in result["findings"] if each["code"] == code]


def test_the_demo_brings_everything_back_with_one_command_and_shows_no_value(lab, space, capsys):
    run, password = demo_namespace.show(lab, space, LOUD)
    assert capsys.readouterr().out.partition("4. Afterwards.")[2].count(" yes") == 6
    assert_unseen(lab, [password], run)
    writes = [(each.verb, each.resource) for each in lab.writes(run)]
    assert writes[:2] == [("patch", "persistentvolumes")] * 2
    assert (len(headers(lab, space)), open_records(lab)) == (1, [])

    mark = lab.mark()
    assert not succeeded(run_chain("pv_rebind", lab.kubeconfig, namespaces=space, recreate_namespace=True))["changed"]
    assert lab.writes(mark) == []


def test_one_command_saves_and_another_brings_back(lab, space):
    claims, password = applications.install(lab, space, when_deleted="Delete")
    crd, key = install(lab), secrets.token_hex(8)
    owner = resource(lab, crd, space, finalizers=())
    generated = manifest("Secret", "generated", space, stringData={"password": key})
    lab.kubectl("apply", "-f", "-", stdin=json.dumps(generated))  # Its annotation repeats the value.
    lab.api.patch("secret", "generated", owned_by(owner), space)
    settings = manifest("ConfigMap", "settings", space, data={"mode": "a"})
    lab.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(settings))
    lab.api.patch("serviceaccount", "default", {"imagePullSecrets": [{"name": "registry"}]}, space)
    lab.api.create(manifest("Secret", "unreadable", space, type="helm.sh/release.v1", stringData={"release": "x"}))
    lab.deployment(space, "web")
    lab.job(space, "migration", exit_code=0)
    lab.api.wait_for("pvc", claims[0].name, space, lambda pvc: pvc["metadata"].get("ownerReferences"))

    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        mark = lab.mark()
        preview = succeeded(bring_back(lab, space, check=True))
        assert lab.writes(mark) == []
        first = rebind(lab, namespaces=[space], labels={"team": "storage"})
        assert not rebind(lab, namespaces=[space])["changed"]
    assert "lifeboat_recreate_namespace=true" in refusal(first)
    assert [each["action"] for each in first["actions"]] == ["retain", "reserve", "checkpoint"]
    holders = [*saved(lab, space), *saved(lab, space, "secret")]
    assert {each["metadata"]["labels"]["team"] for each in holders} == {"storage"}
    assert_unseen(lab, [password, key], preview, first)

    result = succeeded(bring_back(lab, space, expect_plan=preview["plan_id"]))

    restored = {(each["kind"], each["name"]) for each in result["actions"] if each["action"] == "restore_object"}
    assert restored == {(a["kind"], a["name"]) for a in preview["actions"] if a["action"] == "restore_object"}
    assert {kind for kind, _ in restored} == {
        *("Namespace", "Secret", "ConfigMap", "Service", "ServiceAccount", "StatefulSet", "Deployment", "Widget")
    }
    assert_healthy(lab, claims, same_uid=False)
    assert_pod_sees(lab, space, "db", [claims[0].content])
    assert (password_of(lab, space), password_of(lab, space, "generated")) == (password, key)
    for kind, name, its_owner in [
        ("secret", "generated", (crd.name, "main")),
        ("pvc", "data-db-0", ("statefulset", "db")),
    ]:
        [reference] = lab.api.get(kind, name, space)["metadata"]["ownerReferences"]
        assert reference["uid"] == lab.api.get(*its_owner, space)["metadata"]["uid"]
    assert lab.api.get("serviceaccount", "default", space)["imagePullSecrets"] == [{"name": "registry"}]
    lab.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(settings | {"data": {"mode": "b"}}))
    assert (len(headers(lab, space)), len(saved(lab, space, "secret"))) == (1, 3)
    assert_unseen(lab, [password, key], result)


def test_protect_saves_ahead_and_what_was_made_since_is_kept(lab, space):
    claims, password = applications.install(lab, space)
    lab.api.create(manifest("ConfigMap", "dropped", space))
    succeeded(protect(lab, space))
    lab.api.delete("configmap", "dropped", space)
    assert done(succeeded(protect(lab, space))) == [space]
    assert not succeeded(protect(lab, space))["changed"]
    assert not succeeded(bring_back(lab, space))["changed"]
    delete(lab, space)
    lab.namespace(space)
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("newer")}))

    result = succeeded(bring_back(lab, space))

    assert [each["name"] for each in findings(result, "made_since")] == ["db"]
    assert (password_of(lab, space), lab.api.get("configmap", "dropped", space)) == ("newer", None)
    assert_pod_sees(lab, space, "db", [claims[0].content])
    assert not succeeded(bring_back(lab, space))["changed"]
    assert [each["data"] for each in saved(lab, space, "secret")] == [{"password": encoded(password)}]

    assert f"lifeboat_state=discarded -e lifeboat_namespaces={space}" in str(
        call("k8s_recovery_journal", lab.kubeconfig)
    )
    discard = {"state": "discarded", "namespaces": [space]}
    plan = call("k8s_recovery_journal", lab.kubeconfig, check=True, **discard)["plan_id"]
    assert succeeded(call("k8s_recovery_journal", lab.kubeconfig, expect_plan=plan, **discard))["changed"]
    assert saved(lab, space) == saved(lab, space, "secret") == []
    assert not succeeded(call("k8s_recovery_journal", lab.kubeconfig, **discard))["changed"]


@pytest.mark.parametrize(("later", "kept"), [([None], "0"), (["1", "2", "3"], "0123")])
def test_the_next_protect_keeps_the_copy_of_a_secret_that_was_deleted_or_overwritten(lab, space, later, kept):
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("0")}))
    succeeded(protect(lab, space))
    for password in later:
        if password:
            lab.api.patch("secret", "db", {"data": {"password": encoded(password)}}, space)
        else:
            lab.api.delete("secret", "db", space)
        succeeded(protect(lab, space))

    assert sorted(each["data"]["password"] for each in saved(lab, space, "secret")) == sorted(map(encoded, kept))
    assert not succeeded(protect(lab, space))["changed"]


def test_the_save_of_an_earlier_deletion_does_not_choose_the_disk_after_a_later_one(lab, space):
    first = lab.claim(space, "data", policy="Retain")
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded("0")}))
    succeeded(protect(lab, space))
    lab.api.patch("secret", "db", {"data": {"password": encoded("1")}}, space)
    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        rebind(lab, namespaces=[space])
    lab.api.wait_gone("namespace", space)
    last = lab.volume(f"{space}-last", content="a year of orders", policy="Retain")["metadata"]["name"]
    gone = {"namespace": space, "name": "data", "uid": "00000000-0000-0000-0000-000000000001"}
    lab.api.patch("pv", last, {"spec": {"claimRef": gone}})
    time.sleep(1)  # Creation times have whole seconds, and the PV is to be older than the next namespace.

    assert "Several PVs once belonged to it" in refusal(bring_back(lab, space))

    result = succeeded(bring_back(lab, space, volumes=[last]))
    assert password_of(lab, space) is None
    assert "By its disks it is of another namespace" in " ".join(result["notes"])
    assert lab.content(space, "data") == "a year of orders"
    assert lab.disks.read(first.pv) == first.content


def test_with_nothing_saved_the_pvcs_come_back_from_their_pvs_and_a_doubt_is_refused(lab, space):
    claim, twin = lab.claim(space, "data", policy="Retain"), lab.claim(space, "logs", policy="Retain")
    older = lab.volume(f"{space}-older", content="older", policy="Retain")["metadata"]["name"]
    gone = {"namespace": space, "name": "logs", "uid": "00000000-0000-0000-0000-000000000001"}
    lab.api.patch("pv", older, {"spec": {"claimRef": gone}})
    delete(lab, space)

    assert "Several PVs once belonged to it" in refusal(bring_back(lab, space))
    assert_healthy(lab, [claim])
    assert lab.api.get("pvc", "logs", space) is None

    result = succeeded(bring_back(lab, space, volumes=[twin.volume]))
    assert_healthy(lab, [claim, twin])
    assert "Nothing was saved" in " ".join(result["notes"])
    assert open_records(lab) == []


@pytest.mark.full
def test_a_workload_whose_disk_is_lost_is_held_back_and_rollback_finishes_the_run(lab, space):
    [claim], password = applications.install(lab, space)
    succeeded(protect(lab, space))
    succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=[space], reclaim_policy="original"))
    delete(lab, space)
    lab.wait_disk_gone(claim.pv)
    lab.api.wait_gone("pv", claim.volume)

    first = bring_back(lab, space)

    assert f"Its PV {claim.volume} is gone" in refusal(first)
    assert (password_of(lab, space), lab.api.get("statefulset", "db", space)) == (password, None)
    assert findings(call("k8s_recovery_info", lab.kubeconfig, namespaces=[space]), "operation_unfinished")
    fresh = lab.claim(space, claim.name)
    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=first["operation"], state="finished"))
    assert_pod_sees(lab, space, "db", [fresh.content])
    assert open_records(lab) == []


@pytest.mark.full
def test_an_application_that_was_applied_again_meanwhile_gets_its_disk_only_with_consent(lab, space):
    [claim], _ = applications.install(lab, space)
    succeeded(protect(lab, space))
    delete(lab, space)
    applications.install(lab, lab.namespace(space))
    lab.fill(space, claim.name, "a fresh start")

    assert "lifeboat_allow_replace" in refusal(bring_back(lab, space))
    assert_pod_sees(lab, space, "db", ["a fresh start"])
    succeeded(bring_back(lab, space, allow_replace=True, allow_downtime=True))
    assert_pod_sees(lab, space, "db", [claim.content])


@pytest.mark.follows("not_saved")
def test_without_the_right_to_secrets_the_rest_is_saved_and_the_report_says_so(lab, space):
    claims, _ = applications.install(lab, space)
    readable = ["namespaces", "persistentvolumes", "persistentvolumeclaims", "configmaps", "services", "pods"]
    rules = [{"apiGroups": [""], "resources": readable, "verbs": ["*"]}]
    rules += [{"apiGroups": ["apps", "storage.k8s.io", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]}]
    limited = lab.kubeconfig_for(lab.service_account("default", rules))
    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        result = call("k8s_pv_retain", limited, namespaces=[space], before_repair={"cloud": False})

    [finding] = findings(result, "not_saved")
    assert "may not list" in finding["data"]["missing"]["Secrets"]
    assert "Secrets" in finding["detail"]
    assert_for_a_person(finding, "from your manifests")
    assert (policy(lab, claims[0]), saved(lab, space, "secret")) == ("Retain", [])
    assert saved_kinds(lab, space) == {"Namespace", "ConfigMap", "Service", "StatefulSet", "PersistentVolumeClaim"}


def test_what_had_gone_before_the_save_is_named(lab, space):
    uses = {"spec": {"containers": [{"name": "main", "image": "x", "envFrom": [{"secretRef": {"name": "lost"}}]}]}}
    lab.claim(space, "data")
    lab.pod(space, "client", extra=uses)
    with lab.paused("controller-manager"):
        lab.api.delete("namespace", space)
        [finding] = findings(rebind(lab, namespaces=[space]), "not_saved")
    assert finding["data"]["missing"] == {"Secret lost": "it had been deleted already"}


def test_a_statefulset_whose_disks_had_gone_before_the_save_does_not_start_empty(lab, space):
    with lab.paused("controller-manager"):
        lab.api.create(statefulset(space, "none", 2))
        succeeded(protect(lab, space))
        lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    said = refusal(bring_back(lab, space))

    assert f"{space}/data-db-0: It and its PV had gone before the save" in said
    assert "Held back until data-db-0 has its data" in said
    assert lab.api.list("sts", space) == []


def test_past_the_limit_the_save_is_refused_after_retain_and_keeps_the_secrets(lab, space, monkeypatch):
    monkeypatch.setattr(capture, "MOST_OBJECTS", 3)
    claims, _ = applications.install(lab, space)
    assert "past the limit of 3 objects or 32 MiB" in refusal(protect(lab, space))
    assert (policy(lab, claims[0]), len(saved(lab, space, "secret"))) == ("Retain", 1)


def test_large_objects_are_spread_over_holders_and_one_too_large_is_named(lab, space):
    for name, size in {"a": 700_000, "b": 700_000, "huge": 1_040_000}.items():
        lab.api.create(manifest("ConfigMap", name, space, data={"text": "x" * size}))
    result = run_chain("protect", lab.kubeconfig, namespaces=space, save_objects=True)
    assert "ConfigMap huge" in refusal(result)
    [finding] = findings(result, "not_saved")
    assert list(finding["data"]["missing"]) == ["ConfigMap huge"]
    assert len([each for each in saved(lab, space) if len(each["data"].get("items", "")) > 700_000]) == 2


def test_a_policy_that_quotes_a_rejected_secret_does_not_leak_it(lab, space):
    password, header = (
        secrets.token_hex(8),
        {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": space}},
    )
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}]
    check = {"expression": "object.type == 'Opaque'", "messageExpression": "'no: ' + string(object.data.password)"}
    spec = {"matchConstraints": {"resourceRules": rules}, "validations": [check]}
    lab.api.create(header | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    binding = {"policyName": space, "validationActions": ["Deny"]}
    lab.api.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    lab.api.create(manifest("Secret", "db", space, data={"password": encoded(password)}))
    probe = ["create", "secret", "generic", "probe", "--type=other", "--from-literal=password=x", "--dry-run=server"]
    wait_until(lambda: lab.kubectl(*probe, check=False).returncode, "the policy")
    try:
        result = protect(lab, space)
    finally:
        lab.api.delete("validatingadmissionpolicybinding", space)
    assert f"does not take a Secret in {JOURNAL}" in refusal(result)
    assert "Secrets" in json.loads(headers(lab, space)[0]["data"]["header"])["lacks"]
    assert_unseen(lab, [password], result)
    wait_until(lambda: not lab.kubectl(*probe, check=False).returncode, "the policy to end")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"all": True}, "Name them in lifeboat_namespaces"),
        ({"namespaces": ["defautl"]}, "Did you mean default?"),
        ({"namespaces": ["Shop/"]}, "cannot be the name of a namespace"),
        ({"namespaces": ["default"], "volumes": ["nowhere"]}, "There is no PersistentVolume nowhere"),
        ({"namespaces": ["default"], "to_csi": True}, "is for recover"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(lab, options, words):
    mark = lab.mark()
    assert words in refusal(rebind(lab, recreate_namespace=True, **options))
    assert lab.writes(mark) == []
