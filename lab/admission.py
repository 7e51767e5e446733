"""Admission webhooks on loopback, which allow every request and may delay or rewrite it. Pod Security."""

import base64
import contextlib
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.api import ApiError
from lab.waiting import wait_until
from lab.workloads import pod_template


@contextlib.contextmanager
def volume_update_webhook(lab, volume, review):
    """The API server holds each update of the volume until `review(request)`, given the AdmissionRequest, returns."""

    def hold(request):
        if request["name"] == volume and not request["dryRun"]:
            review(request)

    with volume_webhook(lab, "Validating", ["UPDATE"], hold, volume):
        yield


@contextlib.contextmanager
def volume_webhook(lab, kind, operations, review, witness, labels=None, more_rules=()):
    """`review(request)` returns a JSON patch or None. It sees the PVs with `labels`, of which `witness` is one."""
    loaded = threading.Event()

    def answer(request):
        loaded.set()
        if patch := review(request):
            return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        return {}

    def is_loaded():
        probe = {"metadata": {"labels": {"probe": "true"}}}
        lab.api.request("PATCH", lab.api.path("pv", witness), probe, "application/merge-patch+json", dryRun="All")
        return loaded.is_set()

    with serving(("127.0.0.1", 0), lab.control_plane.serving, answer) as server, contextlib.ExitStack() as stack:
        name = f"{kind.lower()}-{uuid.uuid4().hex[:8]}"
        hook = _hook(name, f"https://127.0.0.1:{server.server_port}", lab.ca_cert, operations, labels)
        hook["rules"] += more_rules
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"{kind}WebhookConfiguration"}
        lab.api.create(header | {"metadata": {"name": name}, "webhooks": [hook]})
        stack.callback(lab.api.delete, header["kind"], name)
        wait_until(is_loaded, name)
        yield


@contextlib.contextmanager
def serving(address, keys, answer):
    """Allow each AdmissionRequest, with what `answer` returns for it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = body.pop("request")
            response = {"uid": request["uid"], "allowed": True} | answer(request)
            reply = json.dumps(body | {"response": response}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*keys)
    with ThreadingHTTPServer(address, Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True, name="lab-webhook").start()
        try:
            yield server
        finally:
            server.shutdown()


def restrict_pods(lab, namespace, restricted=True):
    """Have Pod Security refuse the lab's pods in a namespace, or admit them again. Returns once it does."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted" if restricted else None}
    lab.api.patch("namespace", namespace, {"metadata": {"labels": labels}})
    pod = {"metadata": {"name": "probe"}, "spec": pod_template("probe")["spec"]}

    def is_refused():
        try:
            lab.api.request("POST", lab.api.path("pod", None, namespace), pod, dryRun="All")
        except ApiError as error:
            return "violates PodSecurity" in str(error)
        return False

    wait_until(lambda: is_refused() == restricted, "Pod Security to see the label")


def _hook(name, url, ca_cert, operations, labels):
    return {
        "name": f"{name}.lab.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
        "clientConfig": {"url": url, "caBundle": base64.b64encode(ca_cert.read_bytes()).decode()},
        "objectSelector": {"matchLabels": labels or {}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": ["persistentvolumes"]}
        ],
    }
