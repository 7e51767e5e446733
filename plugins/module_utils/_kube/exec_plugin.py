"""Run a kubeconfig's login command, by the ExecCredential protocol."""

from __future__ import annotations

import base64
import json
import os
import signal
import subprocess
from contextlib import suppress
from datetime import datetime

from .._masking import hide_in, masked
from .credentials import Credentials, LoginHangs, pem_in
from .errors import Unauthorized
from .objects import Obj, dig

_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


def log_in(plugin: Obj, cluster: Obj, seconds: float) -> Credentials:
    command = dig(plugin, "command")
    try:
        return _credentials_in(_output_of(plugin, cluster, seconds), plugin["apiVersion"])
    except subprocess.TimeoutExpired:
        raise LoginHangs(
            f"The login to {cluster['server']} by {command} has not ended after {seconds} s, so it was stopped. It may "
            "have asked a question that cannot be shown here. Log in with `kubectl version`, and run this again."
        ) from None
    except (OSError, ValueError, TypeError, KeyError) as error:
        cause = f"its exec entry has no {error}" if isinstance(error, KeyError) else error
        raise Unauthorized(
            f"The kubeconfig's login command {command} gave no credentials: {cause}. Check that it is installed "
            f"and that you are logged in to the cloud. {dig(plugin, 'installHint') or ''}".strip()
        ) from None


def _output_of(plugin: Obj, cluster: Obj, seconds: float) -> bytes:
    spec = {"interactive": False, **({"cluster": _described(cluster)} if dig(plugin, "provideClusterInfo") else {})}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {str(each["name"]): str(each["value"]) for each in plugin.get("env") or ()}
    with subprocess.Popen(
        [str(word) for word in (plugin["command"], *(plugin.get("args") or ()))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
        start_new_session=True,  # It is often a wrapper, whose children must end with it.
    ) as process:
        try:
            output, said = process.communicate(timeout=seconds)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        with suppress(ValueError):
            hide_in(json.loads(output))
        last_words = masked(said.decode(errors="replace")).strip()[-2000:]
        raise ValueError(f"it ended with status {process.returncode}. {last_words}")
    return output


def _described(cluster: Obj) -> Obj:
    described = {key: cluster[key] for key in _CLUSTER_KEYS if cluster.get(key)}
    if ca := pem_in(cluster, "certificate-authority"):
        described["certificate-authority-data"] = base64.b64encode(ca).decode()
    for extension in cluster.get("extensions") or ():
        if dig(extension, "name") == "client.authentication.k8s.io/exec":
            described["config"] = extension.get("extension")
    return described


def _credentials_in(output: bytes, api_version: str) -> Credentials:
    try:
        reply = json.loads(output)
    except ValueError:
        raise ValueError("what it printed is not JSON") from None
    if dig(reply, "apiVersion") != api_version:
        raise ValueError(f"it answered in {dig(reply, 'apiVersion')}, and the kubeconfig asks for {api_version}")
    token, cert, key, expiry = (
        str(dig(reply, "status", name) or "").strip()
        for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if not (token or (cert and key)):
        raise ValueError("it printed neither a token nor a certificate with its key")
    return Credentials(
        f"Bearer {token}" if token else None,
        cert.encode() or None,
        key.encode() or None,
        expires=datetime.fromisoformat(expiry).timestamp() if expiry else None,
    )
