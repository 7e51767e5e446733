"""The fault proxy, in front of the real API server and etcd."""

import signal

import pytest
import urllib3

from lab import ApiError, LabError, wait_until
from lab.api import Api
from lab.etcd import Etcd
from lab.faults import Request, is_write
from lab.processes import parents
from lab.proxy import Proxy


@pytest.fixture
def proxy(lab):
    with lab.proxy() as running:
        yield running


@pytest.fixture
def create(lab, space, proxy):
    """Creates a ConfigMap through the proxy, with no retry."""
    pool = urllib3.PoolManager(ca_certs=str(lab.ca_cert), retries=False)

    def post(name, query=""):
        url = f"{proxy.url}/api/v1/namespaces/{space}/configmaps{query}"
        return pool.request("POST", url, json={"metadata": {"name": name}}, headers={"Authorization": bearer(lab)})

    return post


def bearer(lab):
    return f"Bearer {lab.token}"


def test_the_proxy_and_the_audit_log_agree_on_what_is_a_write(lab, space, proxy):
    mark = lab.mark()
    api = Api(proxy.url, lab.ca_cert, lab.token)
    path = f"/api/v1/namespaces/{space}/configmaps"
    api.request("POST", path, {"metadata": {"name": "dry"}}, dryRun="All")
    api.request("POST", path, {"metadata": {"name": "real"}})
    api.request("DELETE", f"{path}/real", {"dryRun": ["All"]})
    api.request("GET", f"{path}/real")
    review = {"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}}
    api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    lab.claim(space, "by-the-lab")

    assert [(w.number, w.json()["metadata"]["name"], w.status) for w in proxy.writes] == [(1, "real", 201)]
    assert [(w.verb, w.resource, w.name, w.code) for w in lab.writes(mark)] == [("create", "configmaps", "real", 201)]
    assert len(proxy.requests) == len(lab.requests(mark)) == 5
    assert len(proxy._connections) == 1


def test_each_fault_hits_the_chosen_write(lab, space, proxy, create):
    seen = []
    proxy.answer(1, 429, {"Retry-After": "3"})
    proxy.drop_reply(2)
    proxy.kill_after(4, lambda: seen.append(lab.api.get("cm", "after", space) is not None))
    throttled = create("throttled")
    assert (throttled.status, throttled.headers["Retry-After"]) == (429, "3")
    assert throttled.json()["reason"] == "TooManyRequests"
    with pytest.raises(urllib3.exceptions.ProtocolError):
        create("dropped")
    assert create("plain").status == 201
    for name in ("after", "too-late"):
        with pytest.raises(urllib3.exceptions.ProtocolError):
            create(name)
    assert seen == [True]
    assert {cm["metadata"]["name"] for cm in lab.api.list("cm", space)} - {"kube-root-ca.crt"} == {
        "dropped",
        "plain",
        "after",
    }
    proxy.reset()
    assert create("again").status == 201
    assert [write.number for write in proxy.writes] == [1]


def test_a_predicate_expires_a_page_token_and_watches_stream(lab, space, proxy):
    api = Api(proxy.url, lab.ca_cert, lab.token)
    rule = proxy.answer(lambda request: "continue" in request.query, 410)
    first = api.request("GET", "/api/v1/namespaces", limit=1)["metadata"]
    with pytest.raises(ApiError, match=r"410.*Expired"):
        api.request("GET", "/api/v1/namespaces", **{"continue": first["continue"]})
    assert api.request("GET", "/api/v1/namespaces", **{"continue": first["continue"]})["items"]
    assert rule.hits == 1
    name = lab.namespace()
    assert any(e["object"]["metadata"].get("name") == name for e in api.watch("ns", first["resourceVersion"]))


def test_a_killed_run_takes_its_module_with_it(lab, space, proxy):
    processes = []

    def kill():
        processes.extend(run.descendants())
        run.kill()

    rule = proxy.kill_before(1, kill)
    request = {
        "url": f"{proxy.url}/api/v1/namespaces/{space}/configmaps",
        "method": "POST",
        "body_format": "json",
        "body": {"metadata": {"name": "never"}},
        "headers": {"Authorization": bearer(lab)},
        "ca_path": lab.ca_cert,
    }
    run = lab.start_tasks([{"ansible.builtin.uri": request}])
    assert run.wait().rc == -signal.SIGKILL
    assert (rule.hits, lab.api.get("cm", "never", space), lab.writes(run)) == (1, None, [])
    assert len(processes) >= 2
    wait_until(lambda: parents().keys().isdisjoint(processes), "the worker and the module to die", 30)


def test_any_upstream_can_be_proxied_and_a_failing_hook_fails_the_test(lab, space):
    with Proxy(lab.etcd.endpoint) as proxy:
        etcd = Etcd(proxy.url, lab.etcd.prefix)
        etcd.put("scratch/key", b"\0value")
        assert etcd.get("scratch/key") == b"\0value"
        assert [request.is_write for request in proxy.requests] == [True, False]
        proxy.on(2, before=lambda _request: 1 / 0)
        with pytest.raises(urllib3.exceptions.ProtocolError):
            etcd.put("scratch/key", b"other")
        with pytest.raises(LabError, match="ZeroDivisionError"):
            proxy.reset()


@pytest.mark.parametrize(
    ("form", "expected"), [("Action=CreateSnapshot", True), ("Action=DescribeVolumes", False), ("grant_type=x", False)]
)
def test_cloud_reads_that_are_posted_are_not_writes(form, expected):
    request = Request("POST", "/", {}, {"content-type": "application/x-www-form-urlencoded"}, form.encode())
    assert is_write(request) is expected
