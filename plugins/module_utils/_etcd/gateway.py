"""The two etcd calls that we need, made through its JSON gateway. Nothing is ever sent twice behind our back."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from dataclasses import dataclass
from typing import Any

from .endpoint import Endpoint
from .errors import CertificateRefused, EtcdError, GatewayUnavailable, Unreachable

_TIMEOUT_SECONDS = 15
# etcd's own default limit for a value is 1.5 MiB.
_LARGEST_REPLY = 16 * 2**20
_CLIENT_CERTIFICATE = (
    "Set lifeboat_etcd_cert and lifeboat_etcd_key to the files of the API server's --etcd-certfile and --etcd-keyfile."
)


@dataclass(frozen=True)
class Stored:
    value: bytes
    revision: int


class Gateway:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @classmethod
    def first_reachable(cls, endpoints: list[Endpoint]) -> Gateway:
        failures = []
        for gateway in map(cls, endpoints):
            try:
                gateway.revision()
            except Unreachable as error:
                failures.append(str(error))
            else:
                return gateway
        raise Unreachable(" ".join(failures))

    def revision(self) -> int:
        """The number of the latest write to any key."""
        return int(self._call("range", {"key": _encode(b"/"), "count_only": True})["header"]["revision"])

    def get(self, key: str) -> Stored | None:
        found = self._call("range", {"key": _encode(key.encode())}).get("kvs")
        return Stored(base64.b64decode(found[0].get("value", "")), int(found[0]["mod_revision"])) if found else None

    def swap(self, key: str, revision: int, value: bytes) -> bool:
        """Write the value only if the key has not changed, nor gone, since that revision."""
        name = _encode(key.encode())
        transaction = {
            "compare": [{"key": name, "target": "MOD", "result": "EQUAL", "mod_revision": str(revision)}],
            "success": [{"request_put": {"key": name, "value": _encode(value)}}],
        }
        return bool(self._call("txn", transaction).get("succeeded"))

    def _call(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        try:
            status, body = self._post(f"/v3/kv/{method}", json.dumps(request))
        except (OSError, http.client.HTTPException) as error:
            raise self._connection_failure(error) from error
        try:
            reply = json.loads(body)
        except ValueError:
            reply = None
        if status == 200 and isinstance(reply, dict) and "header" in reply:
            return reply
        said = reply.get("message", "") if isinstance(reply, dict) else body.decode(errors="replace")
        raise self._refusal(status, " ".join(str(said).split())[:200])

    def _post(self, path: str, body: str) -> tuple[int, bytes]:
        host, port, tls = self.endpoint.host, self.endpoint.port, self.endpoint.tls
        connection = (
            http.client.HTTPSConnection(host, port, timeout=_TIMEOUT_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)
        )
        try:
            connection.connect()
            try:
                connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
            except (ConnectionError, ssl.SSLEOFError):
                # TLS 1.3 rejects a client's certificate after the handshake. Reading brings out the reason.
                if connection.sock:
                    connection.sock.recv(1)
                raise
            response = connection.getresponse()
            return response.status, response.read(_LARGEST_REPLY)
        finally:
            connection.close()

    def _connection_failure(self, error: Exception) -> EtcdError:
        where = f"etcd at {self.endpoint}"
        if isinstance(error, ssl.SSLCertVerificationError):
            return CertificateRefused(
                f"The certificate of {where} is not trusted: {error.verify_message.rstrip('.')}. Set "
                "lifeboat_etcd_ca_cert to the file of the API server's --etcd-cafile, and use an address that the "
                "certificate names."
            )
        if isinstance(error, ssl.SSLError) and "_ALERT_" in str(error):
            return CertificateRefused(f"{where} refused our client certificate ({error.reason}). {_CLIENT_CERTIFICATE}")
        if isinstance(error, ConnectionRefusedError | TimeoutError) or not isinstance(
            error, ConnectionError | ssl.SSLError | http.client.HTTPException
        ):
            return Unreachable(
                f"Cannot connect to {where}: {error}. Check lifeboat_etcd_endpoint; if etcd listens only on its own "
                "machine, name that machine in lifeboat_etcd_host."
            )
        other = "http" if self.endpoint.tls else "https"
        return Unreachable(
            f"{where} closed the connection without a reply ({error!r}). If this repeats, it may expect {other}:// in "
            "lifeboat_etcd_endpoint."
        )

    def _refusal(self, status: int, said: str) -> EtcdError:
        where, answer = f"etcd at {self.endpoint}", f"HTTP {status} {said!r}"
        instead = "Or run lifeboat.k8s.recover, which needs no access to etcd."
        if status in (200, 404, 405, 415):
            return GatewayUnavailable(
                f"The JSON gateway of {where} is disabled, or this is not etcd's client port ({answer}). Start etcd "
                f"with --enable-grpc-gateway. {instead}"
            )
        if "CommonName" in said:
            return CertificateRefused(
                f"{where} has authentication on, so its gateway refuses client certificates that have a CommonName. "
                f"{instead}"
            )
        if status == 503 and "etcdserver:" not in said:
            return GatewayUnavailable(
                f"The JSON gateway of {where} cannot reach etcd itself ({answer}). It signs in with etcd's server "
                f"certificate, which must also allow client authentication (clientAuth). {instead}"
            )
        if status >= 500:
            return Unreachable(f"{where} is not healthy ({answer}). Check `etcdctl endpoint health`, then run again.")
        return EtcdError(f"{where} refused the request ({answer}). {instead}")


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
