"""A validating webhook on loopback that allows everything, and takes as long as a test wants."""

import base64
import contextlib
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.waiting import wait_until


@contextlib.contextmanager
def volume_update_webhook(lab, volume, review):
    """The API server holds each update of the volume until `review(request)`, given the AdmissionRequest, returns."""
    loaded = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = body.pop("request")
            loaded.set()
            if request["name"] == volume and not request["dryRun"]:
                review(request)
            reply = json.dumps(body | {"response": {"uid": request["uid"], "allowed": True}}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

    def is_loaded():
        probe = {"metadata": {"labels": {"probe": "true"}}}
        lab.api.request("PATCH", lab.api.path("pv", volume), probe, "application/merge-patch+json", dryRun="All")
        return loaded.is_set()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*lab.control_plane.serving)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, contextlib.ExitStack() as stack:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True, name="lab-webhook").start()
        stack.callback(server.shutdown)
        name = f"slow-{uuid.uuid4().hex[:8]}"
        lab.api.create(_configuration(name, f"https://127.0.0.1:{server.server_port}", lab.ca_cert))
        stack.callback(lab.api.delete, "validatingwebhookconfiguration", name)
        wait_until(is_loaded, name)
        yield


def _configuration(name, url, ca_cert):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumes"]}
    hook = {
        "name": f"{name}.lab.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
        "clientConfig": {"url": url, "caBundle": base64.b64encode(ca_cert.read_bytes()).decode()},
        "rules": [rule],
    }
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    return header | {"metadata": {"name": name}, "webhooks": [hook]}
