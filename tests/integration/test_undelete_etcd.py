"""pv_etcd_undelete and undelete_etcd against real etcd servers."""

import base64
import contextlib
import http.server
import json
import shlex
import sys
import threading

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._etcd import value
from in_process import call, done
from lab import Lab, wait_until
from lab.control_plane import FRUGAL_GO
from lab.etcd import Etcd
from lab.examples import manifest
from lab.pki import Authority
from lab.processes import Daemon, Port
from lab.storage import claim_spec
from repairs import delete_both, let_go, takes_the_lease

pytestmark = pytest.mark.core(order=6)

JOURNAL = "lifeboat-system"


@pytest.fixture(scope="module")
def secure_lab():
    with Lab(etcd_tls=True, etcd_prefix="/kubernetes.io", go_env=FRUGAL_GO) as lab:
        yield lab


def access(lab):
    etcd = lab.etcd
    files = {"etcd_ca_cert": etcd.ca_cert, "etcd_cert": etcd.cert, "etcd_key": etcd.key} if etcd.ca_cert else {}
    return {"etcd_endpoint": etcd.endpoint, "etcd_prefix": etcd.prefix, **files}


def variables(lab, **options):
    return {f"lifeboat_{name}": each for name, each in (access(lab) | options).items()}


def undelete(lab, namespace, **options):
    return call("pv_etcd_undelete", lab.kubeconfig, **{"namespaces": namespace} | access(lab) | options)


def deleted_in_use(lab, namespace, name="data", **options):
    """A claim and its volume, both deleted under a running pod."""
    claim = lab.claim(namespace, name, **options)
    lab.pod(namespace, name, claim)
    delete_both(lab, claim)
    return claim


def marks(lab, claim):
    """Whether the claim, and whether its volume, is Terminating."""
    objects = lab.api.get("pvc", claim.name, claim.namespace), lab.api.get("pv", claim.volume)
    return tuple("deletionTimestamp" in obj["metadata"] for obj in objects)


def policy(lab, claim):
    return lab.api.get("pv", claim.volume)["spec"]["persistentVolumeReclaimPolicy"]


def journalled(lab):
    """Each undelete entry's state and data."""
    records = [record.get("data", {}) for record in lab.api.list("configmap", JOURNAL)]
    entries = [
        (data[key.replace(".json", ".state")], json.loads(text))
        for data in records
        for key, text in data.items()
        if key.endswith(".json")
    ]
    return [(state, entry["data"]) for state, entry in entries if entry["type"] == "undelete"]


def assert_refused(lab, claim, result, *words):
    assert not result["succeeded"]
    assert all(each in result["msg"] for each in words), result["msg"]
    assert (marks(lab, claim), policy(lab, claim)) == ((True, True), "Retain")
    assert done(result, "undelete") == []


@contextlib.contextmanager
def relay(lab, on_write):
    """An address for the lab's etcd. `on_write(send)` handles each transaction; returning None drops the reply."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))

            def send():
                return lab.etcd.call(self.path.removeprefix("/v3/"), body)

            reply = None if server.down else on_write(send) if self.path.endswith("txn") else send()
            if reply is not None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.down, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def spare_etcd(lab, folder, *flags, scheme="http"):
    """The address of an empty etcd that no API server uses."""
    ports = Port(), Port()
    url, peer = f"{scheme}://127.0.0.1:{ports[0].number}", f"http://127.0.0.1:{ports[1].number}"
    command = [
        lab.bin / "etcd",
        f"--data-dir={folder / 'data'}",
        "--unsafe-no-fsync",
        f"--initial-cluster=default={peer}",
    ]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    daemon = Daemon([*command, "--heartbeat-interval=10", "--election-timeout=100", *flags], folder / "etcd.log")
    daemon.start()
    try:
        wait_until(lambda: daemon.require_alive() or "serving " in daemon.log.read_text(), "etcd")
        yield url
    finally:
        daemon.stop()
        for port in ports:
            port.release()


def rescue_a_statefulset(lab, namespace, **options):
    claims = lab.statefulset(namespace, "db", replicas=2)
    bystander = deleted_in_use(lab, namespace, "other")
    pods = lab.pod_uids(namespace)
    for claim in claims:
        delete_both(lab, claim)
    keys = [f"{lab.etcd.prefix}/persistentvolumeclaims/{claim.ref}" for claim in claims]
    stored = {key: lab.etcd.get(key) for key in keys}
    before = [lab.api.get("pvc", claim.name, namespace) for claim in claims]
    selection = {"workloads": f"{namespace}/statefulset/db", "namespaces": None}

    run = lab.playbook("undelete_etcd", **variables(lab, **selection), **options).succeeded()

    assert run.changed == 1
    assert (lab.writes(run)[0].verb, lab.writes(run)[0].resource) == ("patch", "persistentvolumes")
    for claim, old in zip(claims, before, strict=True):
        assert (marks(lab, claim), policy(lab, claim)) == ((False, False), "Retain")
        new = lab.api.get("pvc", claim.name, namespace)
        del old["metadata"]["deletionTimestamp"], old["metadata"]["deletionGracePeriodSeconds"]
        assert new == {**old, "metadata": {**old["metadata"], "resourceVersion": new["metadata"]["resourceVersion"]}}
    assert lab.pod_uids(namespace) == pods
    assert (marks(lab, bystander), policy(lab, bystander)) == ((True, True), "Delete")
    saved = {data["key"]: base64.b64decode(data["value"]) for state, data in journalled(lab) if state == "done"}
    assert (len(saved), {key: saved[key] for key in keys}) == (4, stored)

    mark = lab.mark()
    again = undelete(lab, None, **selection)
    assert (again["succeeded"], again["changed"], lab.writes(mark)) == (True, False, [])

    # The controllers must believe it too: the claim outlives its pod, and a new pod may use it.
    lab.api.delete("pod", "db-0", namespace)
    lab.api.wait_gone("pod", "db-0", namespace, uid=pods["db-0"])
    lab.wait_running(namespace, "db", 2)
    assert (lab.bound(namespace, claims[0].name).uid, lab.pod_content(namespace, "db-0")) == (
        claims[0].uid,
        claims[0].content,
    )


def test_plain(lab, space):
    rescue_a_statefulset(lab, space)


@pytest.mark.full
def test_mutual_tls_and_another_prefix_by_delegation(secure_lab, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ntouch "$0.used"\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    inventory = tmp_path / "inventory"
    inventory.write_text(f"control-plane ansible_connection=local ansible_python_interpreter={python}\n")
    with secure_lab.scope():
        rescue_a_statefulset(
            secure_lab, secure_lab.namespace(), args=["-i", inventory], lifeboat_etcd_host="control-plane"
        )
    assert (tmp_path / "python.used").exists()


@pytest.mark.parametrize("tls", [True, False])
@pytest.mark.full
def test_on_1_25(new_lab, tls):
    lab = new_lab("1.25", etcd_tls=tls)
    rescue_a_statefulset(lab, lab.namespace())


def test_check_mode_writes_nothing_and_its_plan_can_be_approved(lab, space):
    claim = deleted_in_use(lab, space)
    mark = lab.mark()
    plan = undelete(lab, space, check=True)
    assert [(action["action"], action["name"]) for action in plan["actions"]] == [
        ("retain", claim.volume),
        ("undelete", claim.name),
        ("undelete", claim.volume),
    ]
    assert (lab.writes(mark), marks(lab, claim)) == ([], (True, True))
    assert undelete(lab, space, expect_plan=plan["plan_id"])["succeeded"]
    assert marks(lab, claim) == (False, False)


def test_addresses_as_people_type_them(lab, space):
    claim, closed = deleted_in_use(lab, space), Port()
    endpoints = f" 127.0.0.1:{closed.number},\n{lab.etcd.endpoint.removeprefix('http://')}/ "
    assert undelete(lab, space, etcd_endpoint=endpoints, etcd_prefix="registry/")["succeeded"]
    closed.release()
    assert marks(lab, claim) == (False, False)


@pytest.fixture(scope="class")
def refused(secure_lab):
    """Stages one deletion, and checks that a run with bad options says the words and only sets Retain."""
    with secure_lab.scope():
        claim = deleted_in_use(secure_lab, secure_lab.namespace())

        def expect(*words, **options):
            assert_refused(secure_lab, claim, undelete(secure_lab, claim.namespace, **options), *words)
            assert all(state == "cancelled" for state, _ in journalled(secure_lab))

        yield expect


class TestBadInput:
    def test_wrong_prefix(self, refused):
        refused("no cluster under the prefix /registry", "lifeboat_etcd_prefix=/kubernetes.io", etcd_prefix="/registry")

    def test_another_clusters_etcd(self, refused, lab):
        refused("belongs to another cluster", **access(lab))

    def test_a_copy_of_this_clusters_etcd(self, refused, secure_lab, tmp_path):
        with spare_etcd(secure_lab, tmp_path) as url:
            copy, ours = Etcd(url, "/kubernetes.io"), secure_lab.etcd
            for key in ours.keys("persistentvolume") + ours.keys("namespaces/"):
                copy.put(key, ours.get(key))
            refused("holds a copy", etcd_endpoint=url)
            # A cluster that was restored from a backup and then used can be ahead of ours.
            for _ in range(int(ours.call("kv/range", {"key": "Lw=="})["header"]["revision"]) + 300):
                copy.put("filler", "x")
            before = {key: copy.get(key) for key in copy.keys()}  # noqa: SIM118 - not a dict
            refused("holds a copy", etcd_endpoint=url)
            assert {key: copy.get(key) for key in before} == before

    def test_refused_certificates(self, refused, tmp_path):
        stranger = Authority(tmp_path)
        cert, key = map(str, stranger.issue("etcd-client"))
        for _ in range(5):  # the refusal races with our request
            refused("refused our client certificate", etcd_cert=cert, etcd_key=key)
        refused("refused our client certificate", etcd_cert=None, etcd_key=None)
        refused("is not trusted", "lifeboat_etcd_ca_cert", etcd_ca_cert=str(stranger.cert))
        refused("not a PEM certificate and its unencrypted key", etcd_key=key)
        refused("holds no certificate", etcd_ca_cert=key)
        refused("lifeboat_etcd_cert", "cannot be read", etcd_cert=str(tmp_path / "absent"))
        refused("Set lifeboat_etcd_cert too", etcd_cert=None)

    def test_disabled_gateway(self, refused, secure_lab, tmp_path):
        with spare_etcd(secure_lab, tmp_path, "--enable-grpc-gateway=false") as url:
            refused("JSON gateway", "is disabled", etcd_endpoint=url)

    def test_a_gateway_that_etcd_does_not_trust(self, refused, secure_lab, tmp_path):
        stranger = Authority(tmp_path)
        cert, key = stranger.issue("etcd")
        flags = f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={secure_lab.etcd.ca_cert}"
        with spare_etcd(secure_lab, tmp_path, *flags, "--client-cert-auth", scheme="https") as url:
            refused("cannot reach etcd itself", etcd_endpoint=url, etcd_ca_cert=str(stranger.cert))

    def test_etcd_with_authentication(self, refused, secure_lab, tmp_path):
        ours, (cert, key) = secure_lab.etcd, secure_lab.control_plane.serving
        flags = f"--cert-file={cert}", f"--key-file={key}", f"--trusted-ca-file={ours.ca_cert}"
        with spare_etcd(secure_lab, tmp_path, *flags, "--client-cert-auth", scheme="https") as url:
            etcd = Etcd(url, "/", ours.ca_cert, ours.cert, ours.key)
            etcd.call("auth/user/add", {"name": "root", "password": "for this test"})
            etcd.call("auth/role/add", {"name": "root"})
            etcd.call("auth/user/grant", {"user": "root", "role": "root"})
            etcd.call("auth/enable", {})
            refused("has authentication on", etcd_endpoint=url)

    def test_wrong_addresses(self, refused, lab, secure_lab):
        closed = Port()
        refused("Cannot connect", "lifeboat_etcd_host", etcd_endpoint=f"127.0.0.1:{closed.number}")
        closed.release()
        refused("No etcd endpoint", etcd_endpoint=None)
        refused("may expect https://", etcd_endpoint=secure_lab.etcd.endpoint.replace("https", "http"))
        refused("may expect http://", etcd_endpoint=lab.etcd.endpoint.replace("http", "https"))
        for address in ("ftp://127.0.0.1", "127.0.0.1:port", "https://", f"{secure_lab.etcd.endpoint}/v3"):
            refused("must look like", etcd_endpoint=address)

    def test_missing_protobuf(self, refused, monkeypatch):
        value._message_class.cache_clear()
        monkeypatch.setitem(sys.modules, "google.protobuf.message_factory", None)
        refused("pip install 'protobuf")


def test_an_encrypted_value_is_refused_and_the_others_go_on(new_lab, tmp_path):
    provider = {"aescbc": {"keys": [{"name": "key", "secret": base64.b64encode(bytes(32)).decode()}]}}
    resources = [{"resources": ["persistentvolumeclaims", "namespaces"], "providers": [provider]}]
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources}
    (tmp_path / "encryption.json").write_text(json.dumps(config))
    lab = new_lab(apiserver_flags=[f"--encryption-provider-config={tmp_path / 'encryption.json'}"])
    claim = deleted_in_use(lab, lab.namespace())
    stored = lab.etcd.get(f"persistentvolumeclaims/{claim.ref}")

    result = undelete(lab, claim.namespace)

    [refusal] = result["refusals"]
    assert "encrypted at rest" in refusal["detail"]
    assert refusal["next"] == f"ansible-playbook lifeboat.k8s.recover -e lifeboat_claims={claim.ref}"
    assert (result["succeeded"], marks(lab, claim)) == (False, (True, False))
    assert lab.etcd.get(f"persistentvolumeclaims/{claim.ref}") == stored


def test_a_lost_owner_is_refused_until_the_printed_command_has_run(lab, space):
    def owned_by(name, **metadata):
        owner = lab.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}}, space)
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": owner["metadata"]["uid"]}
        return deleted_in_use(lab, space, name, claim_extra={"metadata": {"ownerReferences": [reference]}})

    live, gone, going = owned_by("live"), owned_by("gone"), owned_by("going", finalizers=["example.com/hold"])
    lab.api.delete("configmap", "gone", space)
    lab.api.delete("configmap", "going", space)

    refusals = {refusal["name"]: refusal for refusal in undelete(lab, space)["refusals"]}

    assert "ConfigMap gone is gone" in refusals["gone"]["detail"]
    assert "ConfigMap going is being deleted" in refusals["going"]["detail"]
    assert [marks(lab, claim) for claim in (live, gone, going)] == [(False, False), (True, False), (True, False)]
    for refusal in refusals.values():
        lab.kubectl(*shlex.split(refusal["next"])[1:])
    assert sorted(done(undelete(lab, space), "undelete")) == ["going", "gone"]


def test_a_claim_in_a_terminating_namespace_is_refused(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "user", claim, hold="forever")
    lab.api.delete("pvc", claim.name, space)
    lab.api.delete("namespace", space)
    result = undelete(lab, space)
    assert f"Namespace {space} is being deleted" in result["msg"]
    assert (marks(lab, claim), policy(lab, claim)) == ((True, False), "Retain")


def test_a_claim_that_is_already_gone_is_not_called_rescued(lab, space):
    claim = lab.claim(space, "data", policy="Retain")
    lab.api.delete("pvc", claim.name, space)
    lab.api.wait_for("pv", claim.volume, until="Released")
    assert "already gone" in undelete(lab, None, claims=claim.ref)["msg"]
    assert "already gone" in undelete(lab, space)["notes"][0]


def test_a_claim_that_goes_while_the_lease_is_taken_is_not_called_rescued(lab, space):
    claim = lab.claim(space, "data")
    lab.deployment(space, "data", claim)
    delete_both(lab, claim)
    with lab.proxy() as proxy:
        proxy.on(takes_the_lease, before=lambda request: let_go(lab, claim))
        [refused] = call("pv_etcd_undelete", proxy.kubeconfig, namespaces=space, **access(lab))["refusals"]
    assert refused["next"].endswith(f"recover -e lifeboat_volumes={claim.volume}")
    assert call("pv_rebind", lab.kubeconfig, volumes=claim.volume)["succeeded"]
    assert lab.content(space, "data") == claim.content


def test_a_claim_that_goes_and_is_applied_again_is_not_called_rescued(lab, space):
    claim = lab.claim(space, "data")
    lab.pod(space, "data", claim)
    lab.api.delete("pvc", "data", space)

    def apply_again(request):
        lab.api.delete("pod", "data", space)
        lab.api.wait_gone("pvc", "data", space)
        lab.api.create(manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))

    with lab.proxy() as proxy:
        proxy.on(takes_the_lease, before=apply_again)
        [refused] = call("pv_etcd_undelete", proxy.kubeconfig, namespaces=space, **access(lab))["refusals"]
    assert refused["next"].endswith(f"recover -e lifeboat_volumes={claim.volume}")
    assert lab.api.wait_for("pvc", "data", space, "Bound")["spec"]["volumeName"] == claim.volume


def test_a_dropped_reply_is_read_back(lab, space):
    claim, writes = deleted_in_use(lab, space), []
    with relay(lab, lambda send: writes.append(send())) as etcd:
        result = undelete(lab, space, etcd_endpoint=etcd.url)
    assert (result["succeeded"], done(result, "undelete")) == (True, [claim.name, claim.volume])
    assert (len(writes), marks(lab, claim)) == (2, (False, False))


def test_a_write_by_someone_else_is_kept(lab, space):
    claim = deleted_in_use(lab, space)

    def overtake(send):
        lab.api.patch("pvc", claim.name, {"metadata": {"labels": {"written": "in-between"}}}, space)
        return send()

    with relay(lab, overtake) as etcd:
        assert undelete(lab, space, etcd_endpoint=etcd.url, concurrency=1)["succeeded"]
    assert marks(lab, claim) == (False, False)
    assert lab.api.get("pvc", claim.name, space)["metadata"]["labels"] == {"written": "in-between"}
    assert any(b"in-between" in base64.b64decode(data["value"]) for _, data in journalled(lab))


@pytest.mark.parametrize("replaced", [False, True])
def test_a_deletion_that_completes_first_is_not_reversed(lab, space, replaced):
    metadata = {"name": "data", "finalizers": ["example.com/hold"]}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "none", "resources": {"requests": {"storage": "1"}}}

    def create_and_delete():
        lab.api.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}, space)
        lab.api.delete("pvc", "data", space)

    def overtake(send):
        lab.api.patch("pvc", "data", {"metadata": {"finalizers": None}}, space)
        if replaced:
            create_and_delete()
        return send()

    create_and_delete()
    with relay(lab, overtake) as etcd:
        assert "deletion completed meanwhile" in undelete(lab, space, etcd_endpoint=etcd.url)["msg"]
    assert ["deletionTimestamp" in claim["metadata"] for claim in lab.api.list("pvc", space)] == [True] * replaced
    assert [state for state, _ in journalled(lab)] == ["cancelled"]


def test_an_object_that_is_deleted_again_is_no_success(lab, space):
    claim = deleted_in_use(lab, space)

    def delete_again(send):
        reply = send()
        delete_both(lab, claim)
        return reply

    with relay(lab, delete_again) as etcd:
        result = undelete(lab, space, etcd_endpoint=etcd.url, timeout=1)
    assert "something has deleted it again" in result["msg"]


def test_the_same_command_finishes_after_etcd_was_lost_halfway(lab, space):
    claim = deleted_in_use(lab, space)

    def write_and_die(send):
        etcd.down = send().get("succeeded")

    with relay(lab, write_and_die) as etcd:
        assert not undelete(lab, space, etcd_endpoint=etcd.url, concurrency=1)["succeeded"]
    assert (marks(lab, claim), [state for state, _ in journalled(lab)]) == ((False, True), ["open", "open"])

    result = undelete(lab, space)

    assert (result["succeeded"], done(result)) == (True, [claim.volume])
    assert (marks(lab, claim), [state for state, _ in journalled(lab)]) == ((False, False), ["done", "done"])


@pytest.mark.full
def test_the_same_command_finishes_after_a_kill(lab, space):
    claim, written, killed = deleted_in_use(lab, space), threading.Event(), threading.Event()

    def write_and_hang(send):
        send()
        written.set()
        killed.wait(120)

    with relay(lab, write_and_hang) as etcd:
        run = lab.start_playbook(
            "undelete_etcd", **variables(lab, namespaces=space, etcd_endpoint=etcd.url, concurrency=1)
        )
        assert written.wait(120), run.output()
        run.kill()
        killed.set()
    assert marks(lab, claim) == (False, True)
    lab.playbook("undelete_etcd", **variables(lab, namespaces=space)).succeeded()
    assert (marks(lab, claim), [state for state, _ in journalled(lab)]) == ((False, False), ["done", "done"])
    assert lab.playbook("undelete_etcd", **variables(lab, namespaces=space)).succeeded().changed == 0
