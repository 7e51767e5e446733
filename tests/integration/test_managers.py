"""Repairs under GitOps tools, autoscalers and operators, whose stand-ins fight back."""

import json
import re
import shlex

import pytest
import yaml
from managed import CONSENT, doomed, restored, snapshot, writes_to

from in_process import call, done
from lab import wait_until
from lab.adversaries import GitOps, release_pods
from lab.clouds.builder import add_nodes, cloud_claim
from lab.environment import ROOT
from lab.incidents import managed_database
from lab.managers import OPERATORS, ArgoCd, Flux, Keda
from lab.managers._operator import StatefulSetOperator
from lab.managers._stand_in import manifest_of
from lab.managers.gitops import APPLICATION, SELF_HEAL
from repairs import (
    assert_healthy,
    assert_pod_sees,
    check_run_and_repeat,
    delete_claims,
    open_records,
    rebind,
    refusal,
    succeeded,
)

pytestmark = pytest.mark.usefixtures("manager_crds")
INSTANCE = "app.kubernetes.io/instance"


@pytest.fixture(scope="module")
def manager_crds(lab, module_space):
    for stand_in in (ArgoCd, Flux, Keda, StatefulSetOperator, *OPERATORS.values()):
        stand_in(lab, module_space)


@pytest.fixture
def start(lab, space, stack):
    return lambda stand_in: stack.enter_context(stand_in(lab, space))


def cases(every, quick=()):
    return [pytest.param(each, marks=[pytest.mark.full] * (each not in quick)) for each in every]


def shipped_rules(*files):
    documents = (each for name in files for each in yaml.safe_load_all((ROOT / "rbac" / name).read_text()))
    return [rule for each in documents for rule in each.get("rules", ())]


def repair_under(lab, space, managers, claims, app="web", rules=(), **options):
    """Refused without consent, and repaired with it, by an account that has only the shipped roles and `rules`.

    `managers` are those to be paused, from the top down.
    """
    account = lab.kubeconfig_for(lab.service_account(space, [*shipped_rules("repair.yml", "managers.yml"), *rules]))
    pods = lab.pod_uids(space)
    said = refusal(rebind(lab, account, namespaces=space, allow_downtime=True, **options))
    assert "lifeboat_pause_managers=true" in said
    assert all(f"{each['kind']} {space}/{each['metadata']['name']}" in said for each in managers)
    assert lab.pod_uids(space) == pods

    mark = lab.mark()
    with restored(lab, managers):
        result = succeeded(rebind(lab, account, namespaces=space, **CONSENT, **options))
    names = [each["metadata"]["name"] for each in managers]
    assert writes_to(lab, mark, managers) == [*names, *reversed(names)]
    assert_healthy(lab, claims)
    assert_pod_sees(lab, space, app, [claim.content for claim in claims])
    assert open_records(lab) == []
    return result


@pytest.mark.parametrize("name", cases(OPERATORS, quick=["cloudnative-pg"]))
def test_each_operator_is_paused_and_resumed(lab, space, start, name):
    resource, claims = start(OPERATORS[name]).deploy()
    pods = lab.pod_uids(space)
    delete_claims(lab, claims[-1:])

    repair_under(lab, space, [resource], claims, "db")

    others_stop = name.startswith("percona")
    assert len(pods.items() & lab.pod_uids(space).items()) == (0 if others_stop else len(claims) - 1)
    assert [lab.api.get("pvc", c.name, space)["metadata"]["uid"] for c in claims[:-1]] == [c.uid for c in claims[:-1]]


@pytest.mark.full
@pytest.mark.parametrize("name", OPERATORS)
def test_each_stand_in_undoes_a_plain_stop(lab, space, start, name):
    operator = start(OPERATORS[name])
    _, claims = operator.deploy()
    operator.fights.clear()
    for kind in ("statefulset", "replicaset", "replicationcontroller"):
        for workload in lab.api.list(kind, space):
            lab.api.patch(kind, workload["metadata"]["name"], {"spec": {"replicas": 0}}, space)
    release_pods(lab, space)
    for pod in lab.pod_uids(space):
        lab.api.delete("pod", pod, space)
    wait_until(lambda: operator.fights, "it to fight back")
    lab.wait_running(space, "db", len(claims))


def test_a_chain_of_three_is_repaired_by_one_command_and_no_other_application_is_written(lab, space, stack):
    managers, claims = managed_database.build(lab, space, stack)
    argo_cd = stack.enter_context(ArgoCd(lab, space))
    other = argo_cd.application("other", [lab.deployment(space, "other")])
    # It has the name that a Helm label gives, but does not have the StatefulSet.
    namesake = argo_cd.application("db", [lab.deployment(space, "namesake")], label=INSTANCE)
    for instance in lab.api.list("sts", space):
        lab.api.patch("sts", instance["metadata"]["name"], {"metadata": {"labels": {INSTANCE: "db"}}}, space)
    delete_claims(lab, claims[-1:])

    with restored(lab, managers):
        run = check_run_and_repeat(
            lab, "recover", lifeboat_namespaces=space, lifeboat_allow_downtime=True, lifeboat_pause_managers=True
        )

    names = [each["metadata"]["name"] for each in managers]
    assert writes_to(lab, run, [*managers, other, namesake]) == [*names, *reversed(names)]
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])


@pytest.mark.parametrize("label", cases([None, INSTANCE, "argocd.argoproj.io/instance", "example.com/app"], [INSTANCE]))
def test_argo_cd_is_found_by_each_of_its_marks(lab, space, start, label):
    claim, web = doomed(lab, space)
    application = start(ArgoCd).application("shop", [web], label=label)
    repair_under(lab, space, [application], [claim])


@pytest.mark.full
def test_argo_cd_that_would_prune_the_pvc_is_named_before_any_pod_stops(lab, space, start):
    claim, _ = doomed(lab, space)
    pods = lab.pod_uids(space)
    application = start(ArgoCd).application("shop", label=INSTANCE, strays=[lab.api.get("pvc", claim.name, space)])

    said = refusal(rebind(lab, namespaces=space, allow_downtime=True))
    assert f"PersistentVolumeClaim {claim.ref} is managed by Application {space}/shop (Argo CD)" in said
    (keep,) = re.findall("would prune .*`(.*)`", refusal(rebind(lab, namespaces=space, **CONSENT)))
    assert lab.pod_uids(space) == pods

    lab.kubectl(*shlex.split(keep)[1:])
    repair_under(lab, space, [application], [claim])


@pytest.mark.parametrize("rules", cases([None, [{"name": "other", "jsonPointers": ["/spec/syncPolicy"]}]]))
def test_an_application_set_is_told_to_leave_the_pause_alone(lab, space, start, rules):
    claim, web = doomed(lab, space)
    argo_cd = start(ArgoCd)
    application = argo_cd.application("shop", [web])
    made = argo_cd.application_set("shops", application, **({"ignoreApplicationDifferences": rules} if rules else {}))
    repair_under(lab, space, [made, application], [claim])
    assert argo_cd.fights == []


@pytest.mark.full
def test_a_sync_under_way_is_waited_for_and_a_time_out_stops_nothing(lab, space, start):
    claim, web = doomed(lab, space)
    argo_cd, spare = start(ArgoCd), lab.claim(space, "spare")
    application = argo_cd.application("shop", [web, lab.deployment(space, "spare", spare)])
    pods = lab.pod_uids(space)
    argo_cd.patch(application, {"status": {"operationState": {"phase": "Running"}}}, "status")

    with restored(lab, [application]):
        assert "to show that it has stopped" in refusal(rebind(lab, namespaces=space, timeout=2, **CONSENT))
    with restored(lab, [application]):
        stop = call("k8s_workload_pause", lab.kubeconfig, claims=spare.ref, timeout=1, pause_managers=True)
        assert "to show that it has stopped" in refusal(stop)
    assert lab.pod_uids(space) == pods

    argo_cd.patch(application, {"status": {"operationState": {"phase": "Succeeded"}}}, "status")
    repair_under(lab, space, [application], [claim])


@pytest.mark.full
def test_flux_is_paused_up_to_the_kustomization_that_manages_itself(lab, space, start):
    claim, web = doomed(lab, space)
    flux = start(Flux)
    release = flux.helm_release("shop", [web], suspend=False)
    root = flux.kustomization("root", [release])
    flux.patch(root, {"metadata": {"labels": flux.live(release)["metadata"]["labels"]}})
    repair_under(lab, space, [root, release], [claim])
    assert flux.fights == []


def test_the_manager_of_a_pv_that_was_not_on_retain_is_paused(lab, space, start):
    claim, _ = doomed(lab, space)
    flux = start(Flux)
    volumes = flux.kustomization("volumes", [lab.api.get("pv", claim.volume)])
    repair_under(lab, space, [volumes], [claim])
    assert claim.volume in flux.fights


@pytest.mark.full
@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize("operation", ["restore", "move"])
def test_a_new_disk_under_managers(lab, space, start, operation):
    gcp = lab.clouds.gcp
    add_nodes(lab, gcp)
    staged = cloud_claim(lab, gcp, space, "web", zone=gcp.zones[0])
    options = {"to_zone": gcp.zones[1]}
    if operation == "restore":
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, snapshot_name="good"))
        gcp.write(staged.disk, "damaged")
        options = {"from_snapshot": True, "snapshot_name": "good"}
    flux = start(Flux)
    release = flux.helm_release("shop", [lab.api.get("deploy", "web", space)])
    repair_under(lab, space, [flux.kustomization("root", [release]), release], [staged.claim], **options)
    assert len(gcp.disks()) == 2
    assert flux.fights == []


@pytest.mark.full
def test_an_application_without_self_heal_is_paused_since_any_commit_would_sync_it(lab, space, start):
    claim, web = doomed(lab, space)
    repair_under(lab, space, [start(ArgoCd).application("shop", [web], sync={"automated": {}})], [claim])


@pytest.mark.full
def test_keda_above_a_rollout_is_paused_before_the_rollout_stops(lab, space, start):
    rollout, claims = start(OPERATORS["argo-rollouts"]).deploy()
    keda = start(Keda)
    scaled = keda.scaled_object("scaler", rollout)
    lab.api.wait_for("scaledobject", "scaler", space, lambda found: found.get("status"))
    delete_claims(lab, claims)
    repair_under(lab, space, [scaled, rollout], claims, "db")
    assert keda.fights == []


@pytest.mark.parametrize("annotations", cases([None, {"autoscaling.keda.sh/paused-replicas": "1"}], [None]))
def test_keda_is_paused_until_its_autoscaler_has_gone(lab, space, start, annotations):
    claim, web = doomed(lab, space)
    keda = start(Keda)
    scaled = keda.scaled_object("web", web, {"metadata": {"annotations": annotations}})
    lab.api.wait_for("scaledobject", "web", space, lambda found: found.get("status"))
    repair_under(lab, space, [scaled], [claim])


@pytest.mark.full
def test_the_real_autoscaler_controller_stands_still_at_zero(lab, space):
    claims = lab.statefulset(space, "db", replicas=1)
    spec = {"minReplicas": 2, "maxReplicas": 2}
    spec["scaleTargetRef"] = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "db"}}
    autoscaler = lab.api.create(head | {"spec": spec}, space)
    lab.wait_running(space, "db", 2)
    claims.append(lab.fill(space, "data-db-1"))
    delete_claims(lab, claims[1:])

    with restored(lab, [autoscaler]):
        result = succeeded(rebind(lab, namespaces=space, allow_downtime=True))
    assert "Scale from 2 to 0" in str(result["actions"])
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])


@pytest.mark.full
def test_an_autoscaler_that_scales_from_zero_gets_a_minimum_meanwhile(new_lab):
    lab = new_lab(apiserver_flags=["--feature-gates=HPAScaleToZero=true"])
    claim, _ = doomed(lab, space := lab.namespace())
    metric = {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "1"}}
    spec = {"minReplicas": 0, "maxReplicas": 1, "metrics": [{"type": "External", "external": metric}]}
    spec["scaleTargetRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}}
    repair_under(lab, space, [lab.api.create(head | {"spec": spec}, space)], [claim])


@pytest.mark.parametrize(
    "case", cases(["manual sync", "disabled", "no drift", "exempt", "copied id", "other cluster", "canary"])
)
def test_a_manager_that_would_undo_nothing_is_no_obstacle(lab, space, start, case):
    mark, app = lab.mark(), "db" if case == "canary" else "web"
    if case == "canary":
        manager, (claim,) = start(OPERATORS["argo-rollouts"]).deploy(spec={"paused": True, "strategy": {"canary": {}}})
        delete_claims(lab, [claim])
    else:
        claim, web = doomed(lab, space)
    if case in ("manual sync", "disabled"):
        manager = start(ArgoCd).application(
            "shop", [web], sync={"automated": {"enabled": False}} if case == "disabled" else {}
        )
    elif case == "no drift":
        manager = start(Flux).helm_release("shop", [web], drift="warn")
    elif case == "exempt":
        manager = start(Flux).kustomization("shop")
        labels = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/reconcile": "disabled"}
        lab.api.patch("deploy", "web", {"metadata": {"labels": labels}}, space)
    elif case == "copied id":
        manager = start(ArgoCd).application("shop")
        copied = {"argocd.argoproj.io/tracking-id": f"shop:apps/Deployment:{space}/original"}
        lab.api.patch("deploy", "web", {"metadata": {"annotations": copied}}, space)
    elif case == "other cluster":
        manager = start(ArgoCd).application("shop", server="https://other.example")
        lab.api.patch("deploy", "web", {"metadata": {"labels": {INSTANCE: "shop"}}}, space)

    succeeded(rebind(lab, namespaces=space, allow_downtime=True))
    assert writes_to(lab, mark, [manager]) == []
    assert_pod_sees(lab, space, app, [claim.content])


@pytest.mark.full
def test_the_commands_in_a_refusal_pause_the_chain_and_resume_it_exactly(lab, space, stack):
    managers, claims = managed_database.build(lab, space, stack, "rabbitmq")
    delete_claims(lab, claims[-1:])
    pause, resume = re.findall("`(.*?)`", refusal(rebind(lab, namespaces=space, allow_downtime=True)))

    def paste(commands):
        for command in commands.split(" && "):
            lab.kubectl(*shlex.split(command)[1:])

    with restored(lab, managers):
        paste(pause)
        paused = snapshot(lab, managers)
        result = succeeded(rebind(lab, namespaces=space, allow_downtime=True))
        assert snapshot(lab, managers) == paused
        assert any("RabbitmqCluster" in note and "resume it with" in note for note in result["notes"])
        paste(resume)
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])


@pytest.mark.parametrize(
    ("metadata", "named"),
    [
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "team_shop:apps/Deployment:NS/web"}},
            "team/shop, which is in",
        ),
        (
            {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}},
            "Kustomization flux-system/apps, which is in another",
        ),
        ({"annotations": {"objectset.rio.cattle.io/id": "default-shop"}}, "Rancher Fleet"),
    ],
)
@pytest.mark.full
def test_a_manager_out_of_reach_is_refused_until_the_user_answers_for_it(lab, space, metadata, named):
    ((part, marks),) = metadata.items()
    marks = {key: value.replace("NS", space) for key, value in marks.items()}
    claim, _ = doomed(lab, space, extra={"metadata": {part: marks}})
    pods = lab.pod_uids(space)

    said = refusal(rebind(lab, namespaces=space, **CONSENT))
    assert named in said
    assert "lifeboat_allow_managed=true" in said
    assert lab.pod_uids(space) == pods

    result = succeeded(rebind(lab, namespaces=space, allow_downtime=True, allow_managed=True))
    assert any(named in note and "yours to resume" in note for note in result["notes"])
    assert_pod_sees(lab, space, "web", [claim.content])


@pytest.mark.full
def test_an_operator_of_the_users_own_is_refused_until_it_is_described(lab, space, start):
    resource, claims = start(StatefulSetOperator).deploy()
    delete_claims(lab, claims[-1:])
    assert "Database db, whose way to pause is not known" in refusal(rebind(lab, namespaces=space, **CONSENT))

    way = {"pause": {"spec": {"maintenance": {"enabled": True}}}, "proof": {"status": {"phase": "Maintenance"}}}
    rights = [{"apiGroups": ["db.lab.example"], "resources": ["databases"], "verbs": ["get", "patch"]}]
    repair_under(lab, space, [resource], claims, "db", rights, operators={"Database.db.lab.example": way})


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ({"Database": {"pause": {"spec": {"a": 1}}}}, "with its API group"),
        ({"Database.example.com": "paused"}, "it needs a pause"),
        ({"Database.example.com": {"pause": {"paused": True}}}, "must set something in spec"),
        ({"Database.example.com": {"pause": {"metadata": {"annotations": {"a": True}}}}}, "put quotes around"),
        ({"Database.example.com": {"pause": {"spec": {"a": 1}}, "prof": {}}}, "Did you mean proof"),
    ],
)
def test_a_faulty_description_is_refused(lab, module_space, operators, message):
    assert message in refusal(rebind(lab, namespaces=module_space, operators=operators))


@pytest.mark.parametrize("hazard", ["percona.com/delete-psmdb-pvc", "whenScaled"])
@pytest.mark.full
def test_a_pause_that_would_delete_pvcs_is_never_used(lab, space, start, hazard):
    operator = start(OPERATORS["percona-mongodb"])
    resource, claims = operator.deploy(when_scaled="Delete" if hazard == "whenScaled" else None)
    if hazard != "whenScaled":
        operator.patch(resource, {"metadata": {"finalizers": [hazard]}})
    delete_claims(lab, claims[-1:])
    mark = lab.mark()

    assert hazard in refusal(rebind(lab, namespaces=space, **CONSENT))
    assert writes_to(lab, mark, [resource]) == []
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])


def test_a_pause_that_is_undone_stops_nothing_and_names_the_writer(lab, space, start):
    claim, web = doomed(lab, space)
    application, pods = start(ArgoCd).application("shop", [web]), lab.pod_uids(space)

    def put_back(_request):
        path, patch = lab.api.path(APPLICATION.name, "shop", space), {"spec": {"syncPolicy": SELF_HEAL}}
        lab.api.request("PATCH", path, patch, "application/merge-patch+json", fieldManager="terraform")

    with lab.proxy() as proxy, restored(lab, [application]):
        proxy.on(lambda request: request.method == "PATCH" and "/applications/" in request.path, after=put_back)
        said = refusal(rebind(lab, proxy.kubeconfig, namespaces=space, **CONSENT))
    assert "undone by the field manager terraform" in said
    assert lab.pod_uids(space) == pods
    assert lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


@pytest.mark.parametrize("kind", cases(["deployment", "statefulset"]))
def test_a_scale_down_that_is_undone_leaves_the_pods_on_their_data_and_names_the_writer(lab, space, kind):
    if kind == "deployment":
        claim, _ = doomed(lab, space, hold=10)
    else:
        (claim,) = lab.statefulset(space, "web", replicas=1, hold=10)
        delete_claims(lab, [claim])
    with GitOps(lab, delay=1).heal(kind, "web", {"spec": {"replicas": 1}}, space):
        result = rebind(lab, namespaces=space, allow_downtime=True, allow_managed=True)

    assert "started again by the field manager argocd-controller" in refusal(result)
    assert_healthy(lab, [claim])
    assert_pod_sees(lab, space, "web", [claim.content])
    succeeded(rebind(lab, namespaces=space))
    assert open_records(lab) == []


@pytest.mark.full
def test_going_on_under_a_manager_that_is_acting_is_reported(lab, space):
    claim, web = doomed(lab, space)
    ArgoCd(lab, space).application("shop", [web])  # Its controller is not running.
    result = succeeded(rebind(lab, namespaces=space, allow_downtime=True, allow_managed=True))
    assert any(f"Application {space}/shop (Argo CD) is not paused" in note for note in result["notes"])
    assert_pod_sees(lab, space, "web", [claim.content])


@pytest.mark.full
def test_the_shipped_roles_suffice_and_an_unreadable_manager_is_refused(lab, space, stack):
    managers, claims = managed_database.build(lab, space, stack, "strimzi")
    delete_claims(lab, claims[-1:])
    rules, pods = shipped_rules("repair.yml"), lab.pod_uids(space)
    blind = [rule for rule in rules if "argoproj.io" not in rule["apiGroups"]]
    for granted, message in [(blind, "may not list applications"), (rules, "Permission is missing to: patch")]:
        kubeconfig = lab.kubeconfig_for(lab.service_account(space, granted))
        assert message in refusal(rebind(lab, kubeconfig, namespaces=space, **CONSENT))
        assert lab.pod_uids(space) == pods

    kubeconfig = lab.kubeconfig_for(lab.service_account(space, shipped_rules("repair.yml", "managers.yml")))
    with restored(lab, managers):
        succeeded(rebind(lab, kubeconfig, namespaces=space, **CONSENT))
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])


@pytest.mark.full
def test_managers_stay_paused_while_a_pvc_is_half_repaired(lab, space, start):
    operator = start(OPERATORS["cloudnative-pg"])
    cluster, claims = operator.deploy(replicas=1)
    lab.api.patch("pod", "db-1", {"metadata": {"annotations": {"lab.example/hold": "forever"}}}, space)
    delete_claims(lab, claims)

    with restored(lab, [cluster]):
        result = rebind(lab, namespaces=space, timeout=2, **CONSENT)
        assert "waiting for pods to stop" in refusal(result)
        assert any("stays paused" in note for note in result["notes"])
        lab.release_pod(space, "db-1")
        lab.api.wait_gone("pvc", "db-1", space)
        found = call("k8s_recovery_info", lab.kubeconfig, namespaces=space, cloud=False)["findings"]
        assert [(f["name"], f["severity"]) for f in found if f["code"] == "manager_paused"] == [("db", "error")]
        succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="finished"))
    assert_pod_sees(lab, space, "db", [claims[0].content])
    assert open_records(lab) == []


@pytest.mark.full
def test_after_a_rename_the_manager_stays_paused_until_the_user_resumes_it(lab, space):
    claim = lab.claim(space, "data")
    with ArgoCd(lab, space) as argo_cd:
        application = argo_cd.application("shop", [lab.deployment(space, "web", claim)])
        before = snapshot(lab, [application])
        result = succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/moved", **CONSENT))
        assert any("Give its source the PVC's new name" in note for note in result["notes"])
        assert_pod_sees(lab, space, "web", [claim.content])
        assert snapshot(lab, [application]) != before
        assert not succeeded(rebind(lab, namespaces=space, **CONSENT))["changed"]

    succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"], state="finished"))
    assert snapshot(lab, [application]) == before
    assert open_records(lab) == []


@pytest.mark.full
def test_a_manager_above_two_stopped_workloads_is_resumed_with_the_last(lab, space, start):
    claims = [lab.claim(space, name) for name in ("one", "two")]
    argo_cd = start(ArgoCd)
    application = argo_cd.application("shop", [lab.deployment(space, claim.name, claim) for claim in claims])

    def pause(claim, **options):
        return call("k8s_workload_pause", lab.kubeconfig, claims=claim.ref, **options)

    assert "lifeboat_pause_managers" in refusal(pause(claims[0]))
    with restored(lab, [application]):
        for claim in claims:
            succeeded(pause(claim, pause_managers=True))
        assert not succeeded(pause(claims[0], pause_managers=True))["changed"]
        assert lab.pods(space) == []
        assert done(succeeded(pause(claims[0], state="resumed"))) == ["one"]
        assert done(succeeded(pause(claims[1], state="resumed"))) == ["two", "shop"]
    assert argo_cd.fights == []
    assert open_records(lab) == []


@pytest.mark.full
def test_rollback_resumes_an_operator_that_was_paused_on_request(lab, space, stack):
    managers, claims = managed_database.build(lab, space, stack, "percona-xtradb")
    with restored(lab, managers):
        result = succeeded(call("k8s_workload_pause", lab.kubeconfig, claims=claims[0].ref, pause_managers=True))
        assert lab.pods(space) == []
        undone = succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"]))
    assert done(undone)[:3] == [each["metadata"]["name"] for each in reversed(managers)]
    assert_pod_sees(lab, space, "db", [claim.content for claim in claims])
    assert open_records(lab) == []


def in_manifests(lab, space, folder):
    claim = lab.dynamic_claim(space, "data")
    objects = [lab.api.get("pvc", "data", space), lab.deployment(space, "web", claim)]
    items = [*map(manifest_of, objects)]
    (folder / "shop.json").write_text(json.dumps({"kind": "List", "apiVersion": "v1", "items": items}))
    return claim, objects


@pytest.mark.parametrize("way_back", cases(["rebuild", "rollback"], ["rebuild"]))
def test_a_teardown_leaves_its_managers_paused_for_the_way_back(lab, space, start, tmp_path, way_back):
    claim, objects = in_manifests(lab, space, tmp_path)
    argo_cd = start(ArgoCd)
    child = argo_cd.application("shop", objects)
    managers = [argo_cd.application("root", [child]), child]
    options = {"manifests": str(tmp_path), "timeout": 120}

    assert f"Application {space}/root" in refusal(call("k8s_teardown", lab.kubeconfig, **options))
    assert_healthy(lab, [claim], same_uid=True)

    with restored(lab, managers):
        result = succeeded(call("k8s_teardown", lab.kubeconfig, pause_managers=True, **options))
        assert not succeeded(call("k8s_teardown", lab.kubeconfig, pause_managers=True, **options))["changed"]
        assert str(open_records(lab)).count(".state': 'open'") == len(managers)
        found = call("k8s_recovery_info", lab.kubeconfig, namespaces=space, cloud=False)["findings"]
        codes = {(f["code"], f["severity"]) for f in found if f["kind"] in ("Application", "Operation")}
        assert codes == {("manager_paused", "warning")}
        assert argo_cd.fights == []
        if way_back == "rebuild":
            back = call("k8s_rebuild", lab.kubeconfig, cloud=False, **options)
        else:
            back = call("k8s_recovery_journal", lab.kubeconfig, operation=result["operation"])
        assert done(succeeded(back), "resume_manager") == ["shop", "root"]
    assert_pod_sees(lab, space, "web", [claim.content])
    assert open_records(lab) == []


@pytest.mark.full
def test_a_teardown_whose_pause_gets_no_proof_deletes_nothing_and_resumes(lab, space, start, tmp_path):
    claim, objects = in_manifests(lab, space, tmp_path)
    argo_cd = start(ArgoCd)
    application = argo_cd.application("shop", objects)
    argo_cd.patch(application, {"status": {"operationState": {"phase": "Running"}}}, "status")

    with restored(lab, [application]):
        result = call("k8s_teardown", lab.kubeconfig, manifests=str(tmp_path), pause_managers=True, timeout=2)
    assert "to show that it has stopped" in refusal(result)
    assert_healthy(lab, [claim], same_uid=True)
    assert open_records(lab) == []


@pytest.mark.full
@pytest.mark.parametrize("last", ["rebuild", "resume"])
def test_a_pause_that_a_teardown_and_a_stop_share_lasts_until_both_have_ended(lab, space, start, tmp_path, last):
    (claim, objects), spare = in_manifests(lab, space, tmp_path), lab.claim(space, "spare")
    argo_cd = start(ArgoCd)
    application = argo_cd.application("shop", [*objects, lab.deployment(space, "spare", spare)])
    ends = {
        "rebuild": lambda: call("k8s_rebuild", lab.kubeconfig, manifests=str(tmp_path), cloud=False),
        "resume": lambda: call("k8s_workload_pause", lab.kubeconfig, claims=spare.ref, state="resumed"),
    }

    with restored(lab, [application]):
        succeeded(call("k8s_teardown", lab.kubeconfig, manifests=str(tmp_path), pause_managers=True))
        succeeded(call("k8s_workload_pause", lab.kubeconfig, claims=spare.ref, pause_managers=True))
        first = next(name for name in ends if name != last)
        assert done(succeeded(ends[first]()), "resume_manager") == []
        assert argo_cd.fights == []
        assert done(succeeded(ends[last]()), "resume_manager") == ["shop"]
    assert_pod_sees(lab, space, "web", [claim.content])
    assert open_records(lab) == []


@pytest.mark.full
def test_after_a_rename_only_the_old_name_coming_back_resumes_the_manager_unasked(lab, space, start):
    claim, spare = lab.claim(space, "data"), lab.claim(space, "spare")
    workloads = [lab.deployment(space, "web", claim), lab.deployment(space, "spare", spare)]
    argo_cd = start(ArgoCd)
    application = argo_cd.application("shop", workloads)

    with restored(lab, [application]):
        operation = succeeded(rebind(lab, claims=claim.ref, to_claim=f"{space}/moved", **CONSENT))["operation"]
        paused = snapshot(lab, [application])
        for state in ("paused", "resumed"):
            succeeded(call("k8s_workload_pause", lab.kubeconfig, claims=spare.ref, state=state, pause_managers=True))
        assert "lifeboat_allow_downtime" in refusal(call("k8s_recovery_journal", lab.kubeconfig, operation=operation))
        assert snapshot(lab, [application]) == paused
        succeeded(call("k8s_recovery_journal", lab.kubeconfig, operation=operation, **CONSENT))
    assert argo_cd.fights == []
    assert lab.content(space, "data") == claim.content
    assert_pod_sees(lab, space, "web", [claim.content])
    assert open_records(lab) == []
