"""States of Flux, Argo CD and autoscalers in which the plain rule would wait in vain, refuse, or let one act."""

import pytest
from managed import CONSENT, doomed, restored, writes_to

from in_process import call
from lab.examples import write
from lab.managers import OPERATORS, ArgoCd, Flux
from lab.managers._stand_in import manifest_of
from lab.managers.gitops import SELF_HEAL
from repairs import assert_pod_sees, delete_claims, rebind, refusal, succeeded

EXEMPT = {"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}}


@pytest.fixture
def flux(lab, space, stack):
    return stack.enter_context(Flux(lab, space))


def tear_down(lab, tmp_path, obj, **options):
    return call(
        "k8s_teardown", lab.kubeconfig, manifests=[str(write(tmp_path / "a.yaml", manifest_of(obj)))], **options
    )


def test_a_helm_release_that_is_stuck_on_its_chart_is_not_waited_for(lab, space, flux):
    claim, web = doomed(lab, space)
    release = flux.helm_release("shop", [web])
    stuck = [{"type": "Reconciling", "status": "True", "reason": "Progressing"}, {"type": "Ready", "status": "False"}]
    flux.patch(release, {"status": {"conditions": stuck}}, "status")

    succeeded(rebind(lab, namespaces=space, timeout=20, **CONSENT))

    assert_pod_sees(lab, space, "web", [claim.content])


def test_an_exemption_from_flux_counts_for_a_deletion_only_if_it_is_in_the_source(lab, space, flux, tmp_path):
    web = lab.deployment(space, "web")
    flux.kustomization("shop", [web])
    lab.api.patch("deployment", "web", EXEMPT, space)
    assert "lifeboat_pause_managers=true" in refusal(tear_down(lab, tmp_path, web))
    lab.api.patch("deployment", "web", {"metadata": {"annotations": None}}, space)

    flux.patch(web, EXEMPT)

    succeeded(tear_down(lab, tmp_path, web, check=True))


def test_nor_does_it_count_on_a_pvc_that_a_repair_deletes(lab, space, flux):
    claim = lab.claim(space, "data")
    lab.deployment(space, "web", claim)
    flux.kustomization("shop", [lab.api.get("pvc", "data", space)])
    lab.api.patch("pvc", "data", EXEMPT, space)
    lab.api.delete("pvc", "data", space)

    assert "lifeboat_pause_managers=true" in refusal(rebind(lab, namespaces=space, allow_downtime=True))


@pytest.mark.parametrize(
    ("spec", "deletes"),
    [
        ({"prune": True}, True),
        ({"prune": False}, False),
        ({"prune": True, "suspend": True}, False),
        ({"prune": False, "deletionPolicy": "Delete"}, True),
    ],
)
def test_a_kustomization_is_refused_only_if_flux_would_delete_what_it_deployed(lab, flux, tmp_path, spec, deletes):
    kustomization = flux.patch(
        flux.kustomization("shop", **spec), {"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}
    )

    assert tear_down(lab, tmp_path, kustomization, check=True)["succeeded"] is not deletes


def test_an_application_that_prunes_nothing_is_not_said_to_prune_the_pvc(lab, space, stack):
    claim, web = doomed(lab, space)
    argo_cd, sync = stack.enter_context(ArgoCd(lab, space)), SELF_HEAL | {"syncOptions": ["Prune=false"]}
    argo_cd.application(
        "shop", [web], sync=sync, label="app.kubernetes.io/instance", strays=[lab.api.get("pvc", "data", space)]
    )

    succeeded(rebind(lab, namespaces=space, **CONSENT))

    assert_pod_sees(lab, space, "web", [claim.content])


def test_a_canary_that_an_analysis_has_halted_has_its_replica_set_scaled(lab, space, stack):
    rollouts = stack.enter_context(OPERATORS["argo-rollouts"](lab, space))
    rollout, claims = rollouts.deploy(spec={"strategy": {"canary": {}}})
    rollouts.patch(rollout, {"status": {"pauseConditions": [{"reason": "InconclusiveAnalysisRun"}]}}, "status")
    delete_claims(lab, claims)

    succeeded(rebind(lab, namespaces=space, timeout=20, **CONSENT))

    assert_pod_sees(lab, space, "db", [claims[0].content])


def test_an_autoscaler_that_has_scaled_to_zero_gets_no_minimum(new_lab):
    """From Kubernetes 1.37 it has this condition, and would start a pod for a minimum. The lab's has neither."""
    lab = new_lab(apiserver_flags=["--feature-gates=HPAScaleToZero=true"])
    claim, _ = doomed(lab, space := lab.namespace())
    metric = {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "1"}}
    spec = {"minReplicas": 0, "maxReplicas": 1, "metrics": [{"type": "External", "external": metric}]}
    spec["scaleTargetRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}}
    autoscaler = lab.api.create(head | {"spec": spec}, space)
    lab.api.wait_for("hpa", "web", space, lambda each: each["status"].get("conditions"))
    scaled = {"status": {"conditions": [{"type": "ScaledToZero", "status": "True"}]}}
    lab.api.patch("hpa", "web", scaled, space, "status", style="strategic")
    mark = lab.mark()

    with restored(lab, [autoscaler]):
        result = succeeded(rebind(lab, namespaces=space, **CONSENT))

    assert writes_to(lab, mark, [autoscaler]) == ["web", "web"]
    assert "minReplicas" not in str(result["actions"])
    assert_pod_sees(lab, space, "web", [claim.content])
