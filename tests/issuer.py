"""An OIDC issuer on loopback, whose refresh tokens work once."""

import base64
import json
import ssl
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from lab.pki import Authority

CLIENT = "kubernetes"


class Issuer:
    def __init__(self, url, ca):
        self.url, self.ca, self.refreshes, self.lifetime = url, ca, 0, 600
        self._key, self._unspent = rsa.generate_private_key(65537, 2048), set()

    def id_token(self, lifetime):
        claims = {"iss": self.url, "aud": CLIENT, "sub": "dana", "groups": ["system:masters"]}
        return jwt.encode(claims | {"exp": int(time.time() + lifetime)}, self._key, "RS256")

    def refresh_token(self):
        self._unspent.add(token := uuid.uuid4().hex)
        return token

    def answer(self, path, form, authorization):
        if path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", "token_endpoint": f"{self.url}/token"}
        if path == "/keys":
            return 200, {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)]}
        # A public client, which has no secret and so names itself in the form.
        if form.get("client_id") != CLIENT or base64.b64decode(authorization.removeprefix("Basic ")):
            return 401, {"error": "invalid_client"}
        if form.get("refresh_token") not in self._unspent:
            return 400, {"error": "invalid_grant", "error_description": f"{form.get('refresh_token')} was used"}
        self._unspent.remove(form["refresh_token"])
        self.refreshes += 1
        tokens = {"id_token": self.id_token(self.lifetime), "refresh_token": self.refresh_token()}
        return 200, {"access_token": "unused", "token_type": "Bearer", **tokens}


@contextmanager
def running_issuer(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
            status, reply = issuer.answer(self.path, form, self.headers.get("Authorization", ""))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    authority, context = Authority(folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("issuer"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        issuer = Issuer(f"https://127.0.0.1:{server.server_port}", authority.cert)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield issuer
        server.shutdown()
