"""Repairs under Argo CD's own controllers, which sync from a Git repository."""

import json
import re
import shlex

import pytest
from managed import CONSENT, restored, writes_to

from in_process import call, done
from lab import Lab
from lab.managers.real_argo_cd import RealArgoCd
from lab.storage import claim_spec
from lab.workloads import pod_template
from repairs import assert_healthy, assert_pod_sees, delete_claims, open_records, rebind, refusal, succeeded

pytestmark = pytest.mark.full
INSTANCE = "app.kubernetes.io/instance"


@pytest.fixture(scope="module")
def lab():
    """Argo CD watches the whole cluster, and needs other CRDs than its stand-in."""
    with Lab() as own:
        yield own


@pytest.fixture
def argo_cd(lab, space, stack):
    return stack.enter_context(RealArgoCd(lab))


def database(lab, space):
    pods = pod_template("db", hold=3)
    pods["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    del pods["spec"]["volumes"], pods["spec"]["nodeSelector"]
    spec = {"replicas": 2, "serviceName": "db", "selector": {"matchLabels": pods["metadata"]["labels"]}}
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(lab.storage_class())}]
    head = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": space}}
    return head | {"spec": spec | {"template": pods, "volumeClaimTemplates": claims}}


def filled(lab, space):
    claims = [lab.fill(space, f"data-db-{index}") for index in range(2)]
    lab.wait_running(space, "db", 2)
    return claims


def assert_heals(lab, space):
    lab.api.patch("sts", "db", {"spec": {"replicas": 1}}, space)
    lab.api.wait_for("sts", "db", space, lambda found: found["spec"]["replicas"] == 2)


def test_an_application_set_over_an_app_of_apps(lab, space, argo_cd):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}
    apps = [argo_cd.commit("shop", [database(lab, space)], space), argo_cd.commit("other", [settings], space)]
    made = argo_cd.application_set("roots", argo_cd.commit("root", apps, argo_cd.namespace))
    root, shop, other = map(argo_cd.synced, ("root", "shop", "other"))
    claims = filled(lab, space)
    assert_heals(lab, space)
    lab.wait_running(space, "db", 2)
    delete_claims(lab, claims[-1:])

    said = refusal(rebind(lab, namespaces=space, allow_downtime=True))
    assert re.findall(rf"managed by (\w+) {argo_cd.namespace}/(\w+)", said) == [
        ("Application", "shop"),
        ("Application", "root"),
        ("ApplicationSet", "roots"),
    ]

    mark = lab.mark()
    with restored(lab, [made, root, shop, other]):
        result = succeeded(rebind(lab, namespaces=space, **CONSENT))
        for name in ("root", "shop"):
            argo_cd.synced(name)
    assert writes_to(lab, mark, [made, root, shop, other]) == ["roots", "root", "shop", "shop", "root", "roots"]
    assert not [note for note in result["notes"] if "undone" in note]
    assert_healthy(lab, claims)
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert open_records(lab) == []
    assert_heals(lab, space)


def test_a_pvc_that_it_prunes_for_its_label_is_named_and_then_kept(lab, space, stack):
    by_label = {"application.resourceTrackingMethod": "label", "application.instanceLabelKey": INSTANCE}
    argo_cd = stack.enter_context(RealArgoCd(lab, by_label))
    claim = lab.claim(space, "data")
    pods = {"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": pod_template("web", claim)}
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": pods}
    lab.api.create(argo_cd.commit("shop", [web], space))
    shop, running = argo_cd.synced("shop"), lab.wait_running(space, "web", 1)
    lab.api.patch("pvc", claim.name, {"metadata": {"labels": {INSTANCE: "shop"}}}, space)
    lab.api.wait_for("pvc", claim.name, space, lambda found: "deletionTimestamp" in found["metadata"])

    (keep,) = re.findall("would prune [^`]*`(.*?)`", refusal(rebind(lab, namespaces=space, **CONSENT)))
    assert [*lab.pod_uids(space).values()] == [running[0]["metadata"]["uid"]]

    lab.kubectl(*shlex.split(keep)[1:])
    with restored(lab, [shop]):
        succeeded(rebind(lab, namespaces=space, **CONSENT))
    lab.api.patch("deploy", "web", {"spec": {"replicas": 0}}, space)
    lab.api.wait_for("deploy", "web", space, lambda found: found["spec"]["replicas"] == 1)  # It has synced since.
    assert_pod_sees(lab, space, "web", [claim.content])
    assert_healthy(lab, [claim])


def test_it_puts_nothing_back_between_a_teardown_and_the_rebuild(lab, space, argo_cd, tmp_path):
    (tmp_path / "db.json").write_text(json.dumps(manifest := database(lab, space)))
    lab.api.create(argo_cd.commit("shop", [manifest], space))
    shop, claims = argo_cd.synced("shop"), filled(lab, space)
    options = {"manifests": str(tmp_path), "timeout": 120}

    with restored(lab, [shop]):
        succeeded(call("k8s_teardown", lab.kubeconfig, pause_managers=True, **options))
        argo_cd.wait_for("shop", lambda status: status["sync"]["status"] == "OutOfSync")
        assert lab.api.list("sts", space) == []
        assert done(succeeded(call("k8s_rebuild", lab.kubeconfig, cloud=False, **options)), "resume_manager") == [
            "shop"
        ]
    argo_cd.synced("shop")
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert open_records(lab) == []
