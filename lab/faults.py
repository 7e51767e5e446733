"""The requests that the fault proxy sees, and the rules that say what happens to them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl

_READING_POSTS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/", "/v3/kv/range", "/v3/auth/")
_REASONS = {410: "Expired", 500: "InternalError", 504: "Timeout"}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    number: int | None = None  # its place among the writes, from 1
    forwarded: bool = False
    status: int | None = None  # the upstream's, or the canned one

    @property
    def is_write(self):
        return self.number is not None

    def json(self):
        """The body, or None if it is not JSON."""
        try:
            return json.loads(self.body)
        except ValueError:
            return None


def is_write(request):
    """Tells writes from reads for Kubernetes, etcd's gateway and the three clouds."""
    if request.method in ("GET", "HEAD", "OPTIONS") or "dryRun" in request.query:
        return False
    if request.path.startswith((*_READING_POSTS, "/v3/maintenance/status")):
        return False
    if request.method == "DELETE":
        options = request.json()
        return not (isinstance(options, dict) and options.get("dryRun"))
    if "urlencoded" in request.headers.get("content-type", ""):  # an AWS action, or a request for a token
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        return not form.get("Action", "Get").startswith(("Describe", "Get", "List")) and form.get("DryRun") != "true"
    return not (request.method == "POST" and request.path.endswith("/wait"))


@dataclass(eq=False)
class Rule:
    """What happens to a matching request, in the order of these fields."""

    when: int | Callable  # the number of a write, or a predicate
    times: int | None = 1  # None: every time
    cut: bool = False  # hang up on every later request until `reset`, as if the client had died
    before: Callable | None = None
    forward: bool | None = None  # by default, unless there is a canned status
    after: Callable | None = None
    drop: bool = False  # hang up instead of replying
    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: object = None  # by default a Kubernetes Status
    hits: int = 0

    def matches(self, request):
        if self.times is not None and self.hits >= self.times:
            return False
        return self.when(request) if callable(self.when) else request.number == self.when

    def canned_reply(self):
        phrase = HTTPStatus(self.status).phrase
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.status}
        status |= {"reason": _REASONS.get(self.status, phrase.replace(" ", "")), "message": f"injected: {phrase}"}
        body = status if self.body is None else self.body
        payload = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        return self.status, list(({"Content-Type": "application/json"} | self.headers).items()), payload
