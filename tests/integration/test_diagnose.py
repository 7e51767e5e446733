"""k8s_recovery_info against the real control plane: what it selects, what it cannot see, and odd states."""

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.entry import Entry
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.journal import Journal
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.lease import Lease, scopes_of
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.connection import Connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PVC
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.objects import Ref
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from in_process import call

pytestmark = pytest.mark.core(order=13)

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def lab(unused_lab):
    return unused_lab


def diagnose(kubeconfig, **options):
    return call("k8s_recovery_info", kubeconfig, **options)


def incidents(result):
    return {(f["code"], f["name"]): f for f in result["findings"] if f["severity"] != "advice"}


def reader(lab, space, *resources):
    rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["get", "list"]}]
    return lab.kubeconfig_for(lab.service_account(space, rules))


@pytest.fixture(scope="class")
def shop(lab):
    with lab.scope():
        space = lab.namespace()
        broken = lab.claim(space, "broken", claim_extra={"metadata": {"labels": {"tier": "db"}}})
        lab.deployment(space, "web", broken)
        lab.claim(space, "healthy")
        lab.api.delete("pvc", "broken", space)
        yield space


class TestWithOneDeletedClaim:
    def test_the_chain_names_the_workload_and_the_broken_link(self, lab, shop):
        result = diagnose(lab.kubeconfig, namespaces=shop)
        [chain] = result["chains"]
        assert chain["workloads"] == [{"name": "Deployment web", "state": "1 Running", "broken": False}]
        assert [noun for noun in ("claim", "volume", "disk") if chain[noun]["broken"]] == ["claim"]
        assert result["examined"] == {"volumes": 2, "claims": 2}

    def test_each_kind_of_selection_narrows_it(self, lab, shop):
        for chosen in ({"claims": f"{shop}/broken"}, {"workloads": f"{shop}/deploy/web"}, {"selector": "tier=db"}):
            assert list(incidents(diagnose(lab.kubeconfig, **chosen))) == [("pvc_terminating", "broken")]
        for chosen in ({"volumes": f"{shop}-healthy"}, {"namespaces": "default"}):
            result = diagnose(lab.kubeconfig, **chosen)
            assert (result["succeeded"], incidents(result)) == (True, {})

    def test_a_mistyped_name_is_no_clean_bill_of_health(self, lab, shop):
        assert f"Did you mean {shop}" in diagnose(lab.kubeconfig, namespaces=shop + "x")["msg"]
        assert "matches no claim" in diagnose(lab.kubeconfig, selector="tier=bd")["msg"]

    def test_it_fails_only_when_asked_and_only_at_that_severity(self, lab, shop):
        assert diagnose(lab.kubeconfig)["succeeded"]
        assert not diagnose(lab.kubeconfig, fail_on="critical")["succeeded"]
        assert diagnose(lab.kubeconfig, claims=f"{shop}/healthy", fail_on="warning")["succeeded"]
        assert not diagnose(lab.kubeconfig, claims=f"{shop}/healthy", fail_on="advice")["succeeded"]

    def test_read_permissions_are_enough_and_only_reads_are_sent(self, lab, shop):
        kubeconfig, mark = reader(lab, shop, "*"), lab.mark()
        result = diagnose(kubeconfig)
        assert (list(incidents(result)), result["unseen"]) == ([("pvc_terminating", "broken")], [])
        assert {request.verb for request in lab.requests(mark)} == {"get", "list"}

    def test_with_claims_alone_it_says_what_it_could_not_see(self, lab, shop):
        kubeconfig = reader(lab, shop, "persistentvolumeclaims")
        result = diagnose(kubeconfig)
        assert result["succeeded"]
        assert incidents(result)["pvc_terminating", "broken"]["severity"] == "critical"
        [chain] = result["chains"]
        assert (chain["workloads"], chain["volume"]["state"], chain["volume"]["broken"]) == (None, "not seen", False)
        for what in ("the volumes", "the pods", "the nodes", "the journal"):
            assert any(line.startswith(f"Could not see {what}") for line in result["unseen"])
        assert "could not be looked up" in diagnose(kubeconfig, volumes="unheard-of")["msg"]

    def test_a_scheduled_check_does_not_pass_by_being_blind(self, lab, shop):
        result = diagnose(reader(lab, shop, "persistentvolumes"), fail_on="critical")
        assert incidents(result) == {}
        assert "could not be seen" in result["msg"]

    def test_a_user_confined_to_one_namespace_can_diagnose_it(self, lab, shop):
        token = lab.service_account(shop, [], name="tenant")
        rules = [{"apiGroups": [""], "resources": ["persistentvolumeclaims", "pods"], "verbs": ["list"]}]
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "tenant"}}
        lab.api.create(head | {"kind": "Role", "rules": rules}, shop)
        role, subject = {"apiGroup": RBAC, "kind": "Role"}, {"kind": "ServiceAccount", "namespace": shop}
        binding = {"roleRef": role | {"name": "tenant"}, "subjects": [subject | {"name": "tenant"}]}
        lab.api.create(head | {"kind": "RoleBinding"} | binding, shop)
        lab.wait_allowed(shop, "tenant", "list", "pods")
        result = diagnose(lab.kubeconfig_for(token), namespaces=shop)
        assert list(incidents(result)) == [("pvc_terminating", "broken")]
        assert result["chains"][0]["workloads"][0]["name"] == "Deployment web"

    def test_a_list_that_fails_is_not_an_empty_list(self, lab, shop):
        with lab.proxy() as proxy:
            proxy.answer(lambda request: request.path.endswith("/pods"), 500, {"Retry-After": "0"}, times=1000)
            result = diagnose(proxy.kubeconfig, claims=f"{shop}/broken")
        assert result["chains"][0]["workloads"] is None
        assert "HTTP 500" in result["unseen"][0]


def test_a_lost_claim_is_sent_to_recover_only_if_the_journal_has_its_volume(lab, space):
    claims = [lab.claim(space, name, policy="Retain") for name in ("copied", "forgotten")]
    assert call("k8s_pv_retain", lab.kubeconfig, claims=claims[0].ref)["succeeded"]
    for claim in claims:
        lab.api.delete("pv", claim.volume)
        lab.api.patch("pv", claim.volume, {"metadata": {"finalizers": None}})
        lab.api.wait_for("pvc", claim.name, space, "Lost")
    found = incidents(diagnose(lab.kubeconfig, namespaces=space))
    assert {name: (f["severity"], f["next"].split()[1]) for (_, name), f in found.items()} == {
        "copied": ("error", "lifeboat.k8s.recover"),
        "forgotten": ("critical", "lifeboat.k8s.restore"),
    }


def test_an_operation_is_unfinished_only_once_its_run_is_dead(lab, space):
    client = Client(Transport(Connection({"kubeconfig": str(lab.kubeconfig)}), pool_size=2))
    journal, subject = Journal(client, "lifeboat-system", "pv_rebind", {}), Ref(PVC, space, "data")
    journal.save([Entry("example", (subject,), {})])
    lease = Lease(client, "lifeboat-system", journal.operation.id)
    lease.acquire(scopes_of([subject]), 30, print)
    try:
        running = diagnose(lab.kubeconfig, namespaces=space)
    finally:
        lease.release()
    assert incidents(running) == {}
    assert "is running now" in running["notes"][0]

    [finding] = incidents(diagnose(lab.kubeconfig, namespaces=space)).values()
    assert f"rollback -e lifeboat_operation={journal.operation.id} -e lifeboat_state=finished" in finding["next"]
    assert incidents(diagnose(lab.kubeconfig, namespaces="default")) == {}

    [record] = journal.operation.records
    lab.api.patch("configmap", record, {"data": {"operation": "{"}}, "lifeboat-system")
    assert list(incidents(diagnose(lab.kubeconfig, namespaces=space))) == [("operation_unfinished", record)]


def test_a_pause_that_was_asked_for_is_only_a_warning(lab, space):
    lab.deployment(space, "web", lab.claim(space, "data"))
    assert call("k8s_workload_pause", lab.kubeconfig, namespaces=space)["succeeded"]
    [finding] = incidents(diagnose(lab.kubeconfig, namespaces=space)).values()
    assert (finding["code"], finding["severity"]) == ("operation_unfinished", "warning")
    assert f"Deployment {space}/web" in finding["detail"]


def test_a_cloud_that_refuses_makes_a_disk_unknown_and_cloud_false_never_calls_it(lab, space, monkeypatch):
    claim = lab.claim(space, "data", "ebs")
    for name, value in lab.clouds.env.items():
        monkeypatch.setenv(name, value)
    lab.clouds.aws.inject("*", "deny", times=None)
    asked = len(lab.clouds.aws.requests)
    assert incidents(diagnose(lab.kubeconfig, claims=claim.ref, cloud=False)) == {}
    assert len(lab.clouds.aws.requests) == asked
    assert list(incidents(diagnose(lab.kubeconfig, claims=claim.ref))) == [("disk_unknown", claim.volume)]
