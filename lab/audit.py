"""What the API server itself recorded about everyone but the lab and the control plane."""

import json
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

LAB_USER = "lab"
PRODUCT_USER = "lifeboat"
CONTROL_PLANE_USER = "control-plane"
_WRITE_VERBS = ["create", "update", "patch", "delete", "deletecollection"]

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted"],
    "rules": [
        {"level": "None", "users": [LAB_USER, CONTROL_PLANE_USER, "system:apiserver"]},
        {"level": "Request", "verbs": _WRITE_VERBS},
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True)
class Call:
    verb: str
    resource: str
    namespace: str
    name: str
    subresource: str
    code: int | None  # None while the request is in flight
    user: str = field(repr=False)
    uri: str = field(repr=False)
    body: object = field(repr=False)

    @property
    def is_dry_run(self):
        in_options = self.verb.startswith("delete") and isinstance(self.body, dict) and self.body.get("dryRun")
        return bool(in_options or parse_qs(urlsplit(self.uri).query).get("dryRun"))

    @property
    def is_write(self):
        """True for an attempt to change something, whether or not it succeeded."""
        is_review = self.uri.startswith(("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/"))
        return self.verb in _WRITE_VERBS and not self.is_dry_run and not is_review


def position(log):
    return log.stat().st_size


def read(log, since=0):
    """The calls received after `since`, in the order of their arrival."""
    with log.open("rb") as stream:
        stream.seek(since)
        lines = stream.read().split(b"\n")[:-1]
    events = {}
    for line in lines:
        if not line.startswith(b'{"kind":"Event"'):  # `since` fell inside this line
            continue
        event = json.loads(line)
        if event["stage"] == "RequestReceived" or event["auditID"] in events:
            events[event["auditID"]] = event
    return [_call(event) for event in events.values()]


def _call(event):
    target = event.get("objectRef", {})
    return Call(
        event["verb"],
        *(target.get(key, "") for key in ("resource", "namespace", "name", "subresource")),
        code=event.get("responseStatus", {}).get("code"),
        user=event["user"].get("username", ""),
        uri=event["requestURI"],
        body=event.get("requestObject"),
    )
