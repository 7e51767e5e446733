"""Whoever repeats a secret, and wherever it came from, it is masked."""

import json
import sys
import time
import uuid

import jwt
import pytest
import yaml
from echoing import MARK, echoing_server, encoded, kubeconfig, leaks

from in_process import call
from lab.api import ApiError
from lab.examples import manifest, write
from lab.waiting import wait_until


@pytest.fixture
def secret():
    """A new one for each test, since this process remembers what it has masked."""
    return f"Dummy-{uuid.uuid4().hex[:12]}"


def saved(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def login_command(script, **more):
    return {"exec": {"apiVersion": "v1", "command": sys.executable, "args": ["-c", script], **more}}


def assert_masked(result, *secrets):
    assert MARK in json.dumps(result)
    assert leaks(secrets, json.dumps(result)) == []


@pytest.mark.parametrize("login", ["token", "token_file", "password", "command", "gcp", "proxy_url", "environment"])
def test_a_credential_from_a_file_or_a_command(login, secret, tmp_path, monkeypatch):
    printed = saved(tmp_path / "printed", {"apiVersion": "v1", "status": {"token": secret}})
    users = {
        "token": {"token": secret},
        "token_file": {"tokenFile": saved(tmp_path / "token", f"{secret}\n")},
        "password": {"username": "dana", "password": secret},
        "command": login_command(f"print(open({printed!r}).read())"),
        "gcp": {"auth-provider": {"name": "gcp", "config": {"access-token": secret, "expiry": "2999-01-01T00:00:00Z"}}},
    }
    if login == "environment":
        monkeypatch.setenv("K8S_AUTH_API_KEY", f"Bearer {secret}\n")
    with echoing_server(secret) as server:
        cluster = {"proxy-url": server.replace("//", f"//dana:{secret}@")} if login == "proxy_url" else {}
        path = saved(tmp_path / "config", kubeconfig(server, users.get(login, {}), **cluster))
        assert_masked(call("k8s_recovery_info", path), secret, f"dana:{secret}")


def test_an_oidc_login(secret, tmp_path):
    token = jwt.encode({"exp": time.time() + 600}, "k" * 32)
    settings = {"id-token": token, "refresh-token": secret, "client-secret": secret[::-1]}
    with echoing_server(f"{secret} {secret[::-1]}") as server:
        path = saved(tmp_path / "config", kubeconfig(server, {"auth-provider": {"name": "oidc", "config": settings}}))
        assert_masked(call("k8s_recovery_info", path), *settings.values())


def test_a_login_command_that_prints_what_it_was_given(secret, tmp_path):
    user = login_command(
        f"import os, sys; sys.exit(' '.join([{MARK!r}, os.environ['PIN'], os.environ['AWS_PROFILE'], *sys.argv]))",
        env=[{"name": "PIN", "value": secret}, {"name": "AWS_PROFILE", "value": "production"}],
    )
    user["exec"]["args"] += [f"--oidc-client-secret={secret[::-1]}", "--password", secret.upper(), "--token=true"]
    result = call("k8s_recovery_info", saved(tmp_path / "config", kubeconfig("http://127.0.0.1:1", user)))
    assert_masked(result, secret, secret[::-1], secret.upper())
    assert ("production" in result["msg"], "--token=true" in result["msg"]) == (True, True)


def test_a_gateways_page_that_is_cut_short_inside_the_token(secret, tmp_path):
    with echoing_server(reply=lambda said: f"{MARK} {'.' * 170}{secret}") as server:
        result = call("k8s_recovery_info", saved(tmp_path / "config", kubeconfig(server, {"token": secret})))
    assert_masked(result, secret[:12])


@pytest.mark.parametrize("option", ["client_key", "kubeconfig"])
def test_content_in_the_place_of_a_files_name(option, lab):
    body = encoded(uuid.uuid4().hex * 5)
    content = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----" if option == "client_key" else body
    options = {"client_cert": str(lab.ca_cert), "client_key": content} if option == "client_key" else {}
    result = call("k8s_recovery_info", lab.kubeconfig if options else content, **options)
    assert "********" in result["msg"]
    assert leaks([body], json.dumps(result)) == []


def test_a_session_token_that_the_sdk_found_by_itself(secret, tmp_path, monkeypatch):
    profile = f"[default]\naws_access_key_id=dummy\naws_secret_access_key=dummy\naws_session_token={secret}\n"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", saved(tmp_path / "credentials", profile))
    # AWS quotes the canonical request when a signature does not match.
    error = f"<Code>SignatureDoesNotMatch</Code><Message>{MARK} x-amz-security-token:{secret}</Message>"
    with echoing_server(reply=lambda said: f"<Response><Errors><Error>{error}</Error></Errors></Response>") as server:
        aws = {"endpoint_url": server, "sts_endpoint_url": server, "region": "us-east-1"}
        result = call("cloud_disk_snapshot", "", disks=["aws://us-east-1a/vol-0123456789abcdef0"], aws=aws)
    assert_masked(result, secret)


def deny(lab, space, method, denied, quoted):
    """Have the API server refuse this request, with the value of the expression `quoted` in its message."""
    group, chosen = "admissionregistration.k8s.io/v1", {"matchLabels": {"kubernetes.io/metadata.name": space}}
    kind, operation = denied["kind"].lower(), method.replace("POST", "CREATE")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [f"{kind}s"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": chosen},
        "validations": [{"expression": "false", "messageExpression": f"'{MARK} ' + {quoted}"}],
    }
    binding = {"policyName": space, "validationActions": ["Deny"]}
    lab.api.create(manifest("ValidatingAdmissionPolicy", space, api_version=group, spec=policy))
    lab.api.create(manifest("ValidatingAdmissionPolicyBinding", space, api_version=group, spec=binding))
    path = f"/api/v1/namespaces/{space}/{kind}s" + ("/db" if method == "DELETE" else "")

    def is_denied():
        try:
            lab.api.request(method, path, denied if method == "POST" else None, dryRun="All")
        except ApiError:
            return True
        return False

    wait_until(is_denied, "the policy to be in force")


def test_a_secrets_value_in_the_rejection_of_another_object(lab, space, secret, tmp_path):
    settings = manifest("ConfigMap", "db", space, data={"dsn": f"user=postgres password={secret}"})
    login = manifest("Secret", "db", space, stringData={"user": "postgres", "password": secret})
    deny(lab, space, "POST", settings, "object.data.dsn")

    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(write(tmp_path / "app.yaml", settings, login))])

    assert_masked(result, secret)
    assert "user=postgres" in result["msg"]


def test_a_secrets_values_in_the_refusal_of_its_deletion(lab, space, secret, tmp_path):
    values = {"password": secret, "pin": "7q41x", "namespace": space}
    lab.api.create(login := manifest("Secret", "db", space, stringData=values))
    deny(lab, space, "DELETE", login, "string(oldObject.data.password) + ' and ' + string(oldObject.data.pin)")

    path = write(tmp_path / "app.yaml", manifest("Secret", "db", space))
    result = call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], timeout=5)

    assert_masked(result, secret, values["pin"])
    assert f"{space}/db" in result["msg"]


def test_a_password_that_equals_a_name_does_not_derail_the_chain(lab, space):
    claim = lab.claim(space, "data")
    lab.api.delete("pv", claim.volume)

    run = lab.playbook("recover", lifeboat_namespaces=space, lifeboat_azure={"secret": claim.volume}).succeeded()

    assert claim.volume in [action["name"] for action in run.report["actions"]]
    assert "deletionTimestamp" not in lab.api.get("pv", claim.volume)["metadata"]


def test_a_kubeconfig_given_as_text_is_in_no_command_that_is_printed(lab, space):
    claim = lab.claim(space, "data")
    lab.api.delete("pv", claim.volume)

    run = lab.playbook("diagnose", lifeboat_namespaces=space, lifeboat_kubeconfig=lab.kubeconfig.read_text())

    [command] = {finding["next"] for finding in run.report["findings"] if "lifeboat.k8s.recover" in finding["next"]}
    assert leaks([lab.token], run.stdout + json.dumps(run.report)) == []
    assert f"lifeboat_expect_cluster={run.report['cluster']['uid']}" in command


def test_a_hooks_failure_in_the_reports_and_the_summary_of_a_fleet(lab, space, tmp_path):
    lab.claim(space, "data")
    hook = [{"fail": {"msg": MARK + " {{ lifeboat_connection.api_key }}"}}]
    connection = {"host": lab.server, "api_key": lab.token, "ca_cert": str(lab.ca_cert)}
    fleet = {"fleet": {"hosts": {"eu": {}, "us": {}}, "vars": {"lifeboat_connection": connection}}}
    variables = {"lifeboat_hosts": "fleet", "lifeboat_before_snapshot": saved(tmp_path / "hook.yml", hook)}

    arguments = ["-i", saved(tmp_path / "fleet.yml", yaml.safe_dump(fleet))]
    run = lab.playbook("protect", args=arguments, lifeboat_namespaces=space, **variables)

    assert_masked(json.loads((run.home / "report-eu.json").read_text()), lab.token)
    assert_masked(" ".join(run.stdout.partition("Fleet: 2 clusters")[2].split()), lab.token)
