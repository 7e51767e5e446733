"""Every way to reach a cluster, against the real API server, and what is said when it goes wrong."""

import json
import os
import select
import socket
import socketserver
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube import connection
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.transport import Transport
from in_process import call
from lab.processes import Port
from repairs import assert_healthy, creates_a_volume, delete_volumes, rebind, refusal, succeeded

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
ALL_RULES = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
LOGIN_COMMAND = """#!{python}
import json, pathlib
folder = pathlib.Path(__file__).parent
with open(folder / "logins", "a") as log:
    log.write(".")
status = json.loads((folder / "status.json").read_text())
print(json.dumps({{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}}))
"""


def who(transport):
    """The user that the API server takes us for."""
    return transport.request("POST", REVIEW, {})["status"]["userInfo"]


def connect(**options):
    return Transport(connection.Connection(options))


def config(lab, name="lab", user=None, **cluster):
    cluster = {"server": lab.server, "certificate-authority": str(lab.ca_cert), **cluster}
    return {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": lab.token} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def saved(path, content):
    path.write_text(json.dumps(content))
    return str(path)


def through(proxy, kubeconfig):
    content = json.loads(Path(kubeconfig).read_text())
    content["clusters"][0]["cluster"]["server"] = proxy.url
    return saved(Path(kubeconfig), content)


def failure(kubeconfig, **options):
    result = call("k8s_pv_retain", kubeconfig, all=True, check=True, **options)
    assert not result["succeeded"]
    return result["msg"]


@pytest.fixture
def dead_address():
    port = Port()
    yield f"https://127.0.0.1:{port.number}"
    port.release()


@pytest.fixture
def login(lab, tmp_path):
    """A kubeconfig whose exec plugin, named by a relative path, prints status.json."""
    (tmp_path / "login").write_text(LOGIN_COMMAND.format(python=sys.executable))
    (tmp_path / "login").chmod(0o755)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}
    return saved(tmp_path / "config", config(lab, user={"exec": plugin}))


@contextmanager
def tunnel(lab):
    """An HTTP and SOCKS5 proxy that leads to the lab whatever is asked for. Yields its address and the requests."""
    asked = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            request = client.recv(4096)
            if request[0] == 5:
                client.sendall(b"\5\0")
                request = client.recv(4096)
                client.sendall(b"\5\0\0\1" + bytes(6))
            else:
                while not request.endswith(b"\r\n\r\n"):
                    request += client.recv(4096)
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            asked.append(request)
            with socket.create_connection(("127.0.0.1", int(lab.server.rpartition(":")[2]))) as server:
                while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                    (server if source is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{proxy.server_address[1]}", asked
        proxy.shutdown()


def test_several_files_merge_as_kubectl_merges_them(lab, tmp_path, monkeypatch, dead_address):
    whole = config(lab, "first")
    users = {"users": whole.pop("users")}
    rival = config(lab, "first", server=dead_address) | {"current-context": "second"}
    files = [saved(tmp_path / f"{n}", each) for n, each in enumerate([whole, users, config(lab, "second"), rival])]
    monkeypatch.setenv("KUBECONFIG", ":".join(["", str(tmp_path / "absent"), *files]))

    transport = connect()
    assert (transport.connection.context, who(transport)["username"]) == ("first", "lifeboat")
    assert connect(context="second").connection.context == "second"
    assert connect(kubeconfig=files[2:]).connection.context == "second"
    assert "Did you mean second?" in failure("", context="secnod")


def test_a_kubeconfig_may_be_content_and_windows_text(lab, tmp_path):
    text = json.dumps(config(lab), indent=2).replace("\n", "\r\n")
    (tmp_path / "utf16").write_bytes(text.encode("utf-16"))
    for source in (config(lab), text, str(tmp_path / "utf16")):
        assert who(connect(kubeconfig=source))["username"] == "lifeboat"


def test_a_client_certificate_logs_in(lab):
    cert, key = map(str, lab.control_plane.authority.issue("dana"))
    in_file = connect(kubeconfig=config(lab, user={"client-certificate": cert, "client-key": key}))
    as_options = connect(host=lab.server, ca_cert=str(lab.ca_cert), client_cert=cert, client_key=key)
    assert who(in_file)["username"] == who(as_options)["username"] == "dana"


def test_an_exec_plugin_runs_again_only_when_its_token_has_expired(lab, space, tmp_path, login, monkeypatch):
    expiry = time.time() + 600
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expiry))
    saved(tmp_path / "status.json", {"token": lab.service_account(space, [], "early"), "expirationTimestamp": stamp})
    transport = connect(kubeconfig=login)
    saved(tmp_path / "status.json", {"token": lab.token})
    assert who(transport)["username"].endswith(":early")

    monkeypatch.setattr(connection, "time", type("Later", (), {"time": lambda: expiry + 1}))
    assert who(transport)["username"] == who(transport)["username"] == "lifeboat"
    assert (tmp_path / "logins").read_text() == ".."


def test_an_exec_plugin_is_asked_as_kubectl_asks_it_and_may_give_a_certificate(lab, tmp_path, login):
    cert, key = (path.read_text() for path in lab.control_plane.authority.issue("dana", ["system:masters"]))
    saved(tmp_path / "status.json", {"clientCertificateData": cert, "clientKeyData": key})
    wrapper = f'echo "[\\"$0 $WHO\\", $KUBERNETES_EXEC_INFO]" >> {tmp_path}/asked; exec {tmp_path}/login'
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", wrapper, "hello"]}
    plugin |= {"env": [{"name": "WHO", "value": "dana"}], "provideClusterInfo": True, "interactiveMode": "Never"}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}]
    path = saved(tmp_path / "config", config(lab, user={"exec": plugin}, extensions=extensions))

    lab.kubectl("--kubeconfig", path, "get", "--raw", "/api")
    assert who(connect(kubeconfig=path))["username"] == "dana"
    by_kubectl, by_us = map(json.loads, (tmp_path / "asked").read_text().replace("\n]", "]").splitlines())
    assert by_us == by_kubectl


def test_a_gcp_provider_and_a_password_still_give_their_header(lab):
    provider = {"name": "gcp", "config": {"access-token": lab.token, "expiry": "2999-01-01T00:00:00Z"}}
    assert who(connect(kubeconfig=config(lab, user={"auth-provider": provider})))["username"] == "lifeboat"
    basic = connect(kubeconfig=config(lab, user={"username": "dana", "password": "p@ss"}))
    assert basic.connection.credentials().authorization == "Basic ZGFuYTpwQHNz"


def test_an_exec_plugin_that_waits_for_an_answer_is_ended_with_its_children(lab, tmp_path, login):
    os.mkfifo(tmp_path / "status.json")
    (tmp_path / "login").write_text(f"#!/bin/sh\ncat {tmp_path}/status.json | cat\n")
    run = lab.playbook("diagnose", lifeboat_kubeconfig=login, lifeboat_timeout=2)
    with pytest.raises(OSError, match="No such device"):  # Nothing reads it any more.
        os.open(tmp_path / "status.json", os.O_WRONLY | os.O_NONBLOCK)
    assert run.rc == 2
    assert f"by {tmp_path}/login has not ended after 2 s" in run.report["errors"][0]
    assert "Traceback" not in run.stdout


def test_a_login_that_hangs_halfway_is_waited_for_once_and_the_next_run_finishes(lab, space, tmp_path, login):
    claims, status = lab.claims(space, 4), tmp_path / "status.json"
    delete_volumes(lab, claims)
    saved(status, {"token": lab.token})

    def log_out(request):
        status.unlink()
        os.mkfifo(status)

    with lab.proxy() as proxy:
        proxy.on(lambda request: status.is_fifo(), times=None, forward=False, status=401)
        proxy.on(creates_a_volume, before=log_out, forward=False, status=401)
        result = call("pv_rebind", through(proxy, login), namespaces=[space], timeout=5, concurrency=1)

    assert "has not ended after 5 s" in refusal(result)
    assert (tmp_path / "logins").read_text() == ".."
    succeeded(rebind(lab, namespaces=space))
    assert_healthy(lab, claims, same_uid=True)


def test_a_repair_outlives_a_token_that_is_rejected_halfway(lab, space, tmp_path, login):
    claim = lab.claim(space, "data")
    lab.api.delete("pv", claim.volume)
    saved(tmp_path / "status.json", {"token": lab.service_account(space, [ALL_RULES])})
    with lab.proxy() as proxy:
        renew = lambda request: saved(tmp_path / "status.json", {"token": lab.token})  # noqa: E731
        rule = proxy.on(creates_a_volume, before=renew, forward=False, status=401)
        mark = lab.mark()
        result = call("pv_rebind", through(proxy, login), namespaces=[space])

    assert result["succeeded"], result["msg"]
    assert (rule.hits, (tmp_path / "logins").read_text()) == (1, "..")
    assert len({write.user for write in lab.writes(mark)}) == 2
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_proxy_url_and_tls_server_name(lab, scheme):
    with tunnel(lab) as (address, asked):
        private = {"server": "https://api.cluster.invalid", "proxy-url": f"{scheme}://{address}"}
        assert who(connect(kubeconfig=config(lab, **private, **{"tls-server-name": "localhost"})))["username"]
        assert b"api.cluster.invalid" in asked[0]
        assert "tls-server-name" in failure(json.dumps(config(lab, **private)))


def test_proxy_options_log_in_and_make_exceptions(lab):
    with tunnel(lab) as (address, asked):
        who(connect(kubeconfig=config(lab), proxy=f"http://dana:p%40ss@{address}", no_proxy="127.0.0.0/8"))
        assert asked == []
        who(connect(kubeconfig=config(lab), proxy=f"http://dana:p%40ss@{address}"))
        assert b"Basic ZGFuYTpwQHNz" in asked[0]


def test_https_proxy_leads_to_a_private_server(lab, monkeypatch):
    with tunnel(lab) as (address, asked):
        monkeypatch.setenv("HTTPS_PROXY", address)
        private = config(lab, server="https://api.cluster.invalid", **{"tls-server-name": "localhost"})
        assert who(connect(kubeconfig=private))["username"]
        assert asked[0].startswith(b"CONNECT api.cluster.invalid:443")
        monkeypatch.setenv("NO_PROXY", "*.cluster.invalid:443")
        assert connection.Connection({"kubeconfig": private}).proxy is None


def test_impersonation(lab):
    acting = {"as": "dana", "as-uid": "7", "as-groups": ["sre", "dba"], "as-user-extra": {"example.com/why": ["page"]}}
    kubeconfig = config(lab, user={"token": lab.token, **acting})
    assert who(connect(kubeconfig=kubeconfig)) == {
        "username": "dana",
        "uid": "7",
        "groups": ["sre", "dba", "system:authenticated"],
        "extra": {"example.com/why": ["page"]},
    }
    other = who(connect(kubeconfig=kubeconfig, impersonate_user="eli", impersonate_groups=["a, b"]))
    assert other == {"username": "eli", "groups": ["a", "b", "system:authenticated"]}
    message = failure(lab.kubeconfig, impersonate_user="dana")
    assert 'User "dana" cannot list' in message
    assert "rbac/" in message


def test_a_pod_uses_its_own_account_and_reads_a_rotated_token(lab, space, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", lab.server.rpartition(":")[2])
    assert "attach a Kubernetes credential" in failure("")

    (tmp_path / "ca.crt").write_bytes(lab.ca_cert.read_bytes())
    (tmp_path / "token").write_text("rotated-out")
    transport = connect()
    (tmp_path / "token").write_text(lab.service_account(space, [], "pod") + "\n")
    assert who(transport)["username"] == f"system:serviceaccount:{space}:pod"


@pytest.mark.parametrize("verify", ["True", "False"])
def test_the_variables_of_an_awx_credential_suffice(lab, space, monkeypatch, verify):
    monkeypatch.setenv("K8S_AUTH_HOST", f" {lab.server}/ ")
    monkeypatch.setenv("K8S_AUTH_API_KEY", f"Bearer {lab.token}\r\n")
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", verify)
    monkeypatch.setenv("K8S_AUTH_SSL_CA_CERT", str(lab.ca_cert) if verify == "True" else "")
    assert call("k8s_recovery_info", "", namespaces=[space])["cluster"]["server"] == lab.server


def test_a_credential_does_not_silently_redirect_a_named_context(lab, monkeypatch, dead_address):
    monkeypatch.setenv("K8S_AUTH_HOST", dead_address)
    assert "Two clusters are named" in failure(lab.kubeconfig)


def test_expect_cluster_takes_a_context_an_address_or_a_uid(lab, space):
    claim = lab.claim(space, "data")
    uid = lab.api.get("namespace", "kube-system")["metadata"]["uid"]
    for name in ("lab", f"{lab.server}/ ", lab.server.removeprefix("https://"), uid):
        assert call("k8s_pv_retain", lab.kubeconfig, check=True, namespaces=[space], expect_cluster=name)["succeeded"]
    mark = lab.mark()
    assert "Wrong cluster" in call("pv_rebind", lab.kubeconfig, claims=[claim.ref], expect_cluster="la")["msg"]
    assert lab.writes(mark) == []


def test_each_bad_connection_gets_its_cause_and_remedy(lab, tmp_path, dead_address):
    absent = {"apiVersion": "client.authentication.k8s.io/v1", "command": "no-such-login", "installHint": "Get it."}
    cases = [
        (config(lab, server=dead_address), "cannot be reached", "kubectl version"),
        (config(lab, server="https://[oops"), "not an API server's address", "https://name:6443"),
        (config(lab, user={"token": "s3cret-expired"}), "401", "Log in again"),
        (config(lab, user={"token": "s3cret\nbroken"}), "line break", "Copy it again"),
        (config(lab, user={}), "no credentials", "K8S_AUTH_API_KEY"),
        (config(lab, user={"exec": absent}), "no-such-login gave no credentials", "Get it."),
        (config(lab, **{"certificate-authority": str(tmp_path / "ca")}), "cannot be loaded", "does not exist"),
        (config(lab) | {"clusters": [{"name": "lab", "cluster": {"server": lab.server}}]}, "not trusted", "ca_cert"),
        (config(lab) | {"current-context": ""}, "no current context", "one of: lab"),
        (config(lab) | {"users": {"token": "s3cret"}}, "users must be a list", "name and user"),
    ]
    for content, cause, remedy in cases:
        message = failure(saved(tmp_path / "config", content))
        assert (cause in message, remedy in message, "s3cret" in message) == (True, True, False), message
    assert failure('clusters:\n  token: "s3cret\n').endswith("given as text is not valid YAML at line 2.")
    assert f"{tmp_path}/none does not exist" in failure(tmp_path / "none")


def test_module_defaults_and_empty_variables(lab, space, tmp_path):
    lab.claim(space, "data")
    defaults = {"host": lab.server, "api_key": lab.token, "ca_cert": str(lab.ca_cert)}
    tasks = [{f"lifeboat.k8s.{name}": {"namespaces": [space]}} for name in ("k8s_pv_retain", "k8s_recovery_info")]
    names = ("KUBECONFIG", "CONTEXT", "HOST", "API_KEY", "VERIFY_SSL", "SSL_CA_CERT", "PROXY", "IMPERSONATE_GROUPS")
    empty = {f"K8S_AUTH_{name}": "" for name in names} | {"KUBECONFIG": ""}
    run = lab.tasks([{"block": tasks, "module_defaults": {"group/lifeboat.k8s.all": defaults}}], env=empty).succeeded()
    assert run[0]["changed"]
    assert run[1]["cluster"]["server"] == lab.server


def test_a_missing_kubernetes_package_is_named_with_its_remedy(lab, tmp_path):
    hiding = "import sys, loopback_guard; loopback_guard.install(); sys.modules['kubernetes'] = None"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    path = f"{tmp_path}:{os.environ['PYTHONPATH']}"
    run = lab.playbook("recover", env={"PYTHONPATH": path}, lifeboat_all=True)
    assert run.rc == 2
    assert "-m pip install 'kubernetes>=" in run.report["errors"][0]
    assert "Traceback" not in run.stdout
