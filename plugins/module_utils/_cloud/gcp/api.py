"""Compute Engine through google-cloud-compute, with typed errors and replies in their REST shape."""

from __future__ import annotations

import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..._errors import MissingLibrary
from ..errors import (
    DENIED,
    AccessDenied,
    AlreadyExists,
    CloudError,
    NotFound,
    PolicyDenied,
    QuotaExceeded,
    Throttled,
    Unreachable,
)
from ..options import Redactor
from ..patience import Deadline, retry
from .credentials import sign_in

Json = dict[str, Any]
_REMEDY = "Check the gcp option, or GOOGLE_APPLICATION_CREDENTIALS."


class Compute:
    def __init__(self, options: Mapping[str, Any]) -> None:
        try:
            from google.cloud import compute_v1
        except ImportError as error:
            raise MissingLibrary("google-cloud-compute", "for Compute Engine disks") from error
        self._sdk = compute_v1
        self._redact = Redactor("gcp", options)
        self._endpoint = {"api_endpoint": options["endpoint"].rstrip("/")} if "endpoint" in options else None
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        with self._translated("sign in"):
            self._credentials, project = sign_in(options)
        self.default_project: str = options.get("project") or project

    def _once(self, service: str, method: str, what: str, request: Json) -> Json:
        with self._translated(what):
            with self._lock:
                if service not in self._clients:
                    make = getattr(self._sdk, f"{service}Client")
                    self._clients[service] = make(credentials=self._credentials, client_options=self._endpoint)
            reply = getattr(self._clients[service], method)(request=request, retry=None, timeout=60)
            message = next(iter(reply.pages)) if hasattr(type(reply), "pages") else reply
            return dict(json.loads(type(message).to_json(message, use_integers_for_enums=False, indent=None)))

    def call(self, service: str, method: str, what: str, **request: Any) -> Json:
        return retry(partial(self._once, service, method, what, request))

    def pages(self, service: str, method: str, what: str, **request: Any) -> Iterator[Json]:
        while True:
            page = self.call(service, method, what, max_results=500, **request)
            yield page
            if not page.get("nextPageToken"):
                return
            request["page_token"] = page["nextPageToken"]

    def start(self, service: str, method: str, what: str, **request: Any) -> Json:
        """The operation. Its request ID makes our retries harmless, and is new each time so no failure is replayed."""
        for field, kind in (("snapshot_resource", self._sdk.Snapshot), ("disk_resource", self._sdk.Disk)):
            if field in request:
                request[field] = kind.from_json(json.dumps(request[field]))
        # The plain methods poll compute.googleapis.com whatever the endpoint is.
        return self.call(service, f"{method}_unary", what, request_id=str(uuid.uuid4()), **request)

    def poll(self, project: str, operation: Json, what: str) -> bool:
        """Whether the operation is over. Raises its error: DONE does not mean that it worked."""
        if operation.get("status") != "DONE":
            place = {key: operation[key].rpartition("/")[2] for key in ("zone", "region") if operation.get(key)}
            service = f"{next(iter(place), 'global').title()}Operations"
            operation = self.call(service, "get", what, project=project, operation=operation["name"], **place)
        for error in operation.get("error", {}).get("errors", []):
            code = error.get("code", "")
            message = f"Cannot {what}: Google Cloud answered {code}: {self._redact(error.get('message', ''))}."
            if code in ("QUOTA_EXCEEDED", "RESOURCE_OPERATION_RATE_EXCEEDED"):
                raise QuotaExceeded(f"{message} Try again later, or have the quota raised.", code)
            if denial := _policy_denial(message, code):
                raise denial
            raise (AlreadyExists if code == "RESOURCE_ALREADY_EXISTS" else CloudError)(message, code)
        return bool(operation.get("status") == "DONE")

    def finish(self, project: str, operation: Json, what: str, deadline: Deadline) -> None:
        while not self.poll(project, operation, what):
            deadline.pause(f"Google Cloud to {what}")

    @contextmanager
    def _translated(self, what: str) -> Iterator[None]:
        import requests
        from google.api_core import exceptions
        from google.auth import exceptions as auth
        from google.protobuf.json_format import ParseError

        try:
            yield
        except exceptions.GoogleAPICallError as error:
            raise self._refusal(what, error) from None
        except (requests.RequestException, auth.TransportError, ParseError) as error:
            raise Unreachable(f"Cannot {what}: Google Cloud gave no usable reply: {self._redact(error)}.") from None
        except auth.GoogleAuthError as error:
            raise AccessDenied(
                f"Cannot {what}: no usable Google credentials: {self._redact(error)}. {_REMEDY}"
            ) from None

    def _refusal(self, what: str, error: Any) -> CloudError:
        status = int(error.code or 0)
        code = next((e["reason"] for e in error.errors if isinstance(e, dict) and "reason" in e), str(status))
        # The SDK puts the request's method and address before the server's words.
        words = str(error.message).partition(": ")[2] or error.message
        message = f"Cannot {what}: Google Cloud answered {code}: {self._redact(words)}."
        if status == 429 or code in ("rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady"):
            return Throttled(message, code)
        if code in ("quotaExceeded", "limitExceeded"):
            return QuotaExceeded(f"{message} Free some of the quota, or have it raised.", code)
        if denial := _policy_denial(message, code):
            return denial
        if status == 403:
            return PolicyDenied(f"{message} {DENIED}", code)
        if status == 401:
            return AccessDenied(f"{message} {_REMEDY}", code)
        by_reason = {"notFound": NotFound, "alreadyExists": AlreadyExists}
        return by_reason.get(code, Unreachable if status >= 500 else CloudError)(message, code)


def _policy_denial(message: str, code: str) -> PolicyDenied | None:
    """An organisation's policy is told only by the words."""
    if "gcp.resourceLocations" in message:
        remedy = "A location policy forbids this. For a snapshot, set the gcp option's snapshot_location to a region."
        return PolicyDenied(f"{message} {remedy}", code)
    if "org policy" in message.lower() or "constraints/" in message:
        return PolicyDenied(f"{message} {DENIED}", code)
    return None
