"""Which cluster this is, and whether it is the one that the user means."""

from __future__ import annotations

from .._errors import BadInput
from .client import Client
from .errors import Forbidden
from .kinds import NAMESPACE
from .objects import Ref, uid_of


def identify(client: Client, expected: str | None, known_version: str = "") -> dict[str, str]:
    connection = client.transport.connection
    version = known_version or client.transport.request("GET", "/version").get("gitVersion", "")
    try:
        uid = uid_of(client.get(Ref(NAMESPACE, "", "kube-system")))
    except Forbidden:
        uid = ""
    address = connection.server.partition("://")[2]
    if expected and expected.strip().rstrip("/") not in {connection.context, connection.server, address, uid} - {""}:
        raise BadInput(
            f"Wrong cluster: lifeboat_expect_cluster is {expected}, but this is {connection.server} (context "
            f"{connection.context or 'none'}, kube-system uid {uid or 'not readable'}). Nothing was changed."
        )
    name = connection.context or address
    return {"name": name, "context": connection.context, "server": connection.server, "uid": uid, "version": version}
