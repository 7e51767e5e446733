"""Azure through azure-mgmt-compute, with typed errors.

Requests and replies stay in their REST shape, the only one that versions 33 and 39 of the SDK treat alike.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..._errors import MissingLibrary
from .. import patience
from ..errors import DENIED, AccessDenied, CloudError, NotFound, PolicyDenied, QuotaExceeded, Throttled, Unreachable
from ..options import Redactor
from ..patience import Deadline, retry, unless_gone
from . import credentials

Json = dict[str, Any]
_REMEDY = "Check the azure option, or AZURE_CLIENT_ID, AZURE_SECRET and AZURE_TENANT."
_LOCKED = (
    "The group is locked, as AKS and ARO do with a cluster's own. Set the azure option's resource_group, or for disks "
    "disk_resource_group, to another group. If the disk itself may not be read, take a VolumeSnapshot in the cluster."
)


class Arm:
    """`kind` is `disks` or `snapshots` throughout."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        try:
            from azure.mgmt.compute import ComputeManagementClient
        except ImportError as error:
            raise MissingLibrary("azure-mgmt-compute", "for Azure disks") from error
        self._make_client = ComputeManagementClient
        self.options = credentials.with_profile(given)
        self._redact = Redactor("azure", self.options)
        self._endpoints = credentials.endpoints(self.options)
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()
        try:
            self._credential = credentials.sign_in(self.options, self._endpoints)
        except ImportError as error:
            raise MissingLibrary("azure-identity", "for Azure disks") from error
        except (ValueError, TypeError, OSError) as error:
            raise AccessDenied(f"No usable Azure credentials: {self._redact(error)}. {_REMEDY}") from None

    def _operations(self, subscription: str, kind: str) -> Any:
        with self._lock:
            if subscription not in self._clients:
                self._clients[subscription] = self._make_client(
                    self._credential,
                    subscription,
                    base_url=self._endpoints.manager,
                    credential_scopes=[self._endpoints.scope],
                    connection_verify=self._endpoints.verify,
                    connection_timeout=10,
                    read_timeout=60,
                    retry_total=0,
                )
            return getattr(self._clients[subscription], kind)

    def _read(self, subscription: str, kind: str, method: str, what: str, *args: str) -> list[Json]:
        """The body of each page."""
        bodies: list[Json] = []

        def keep(reply: Any) -> None:
            if reply.http_response.status_code == 200:
                bodies.append(json.loads(reply.http_response.text()))

        def first() -> Any:
            with self._translated(what):
                return getattr(self._operations(subscription, kind), method)(*args, raw_response_hook=keep)

        result = retry(first)
        if method != "get":
            pages = result.by_page()

            def turn() -> bool:
                with self._translated(what):
                    return next(pages, None) is not None

            while retry(turn):
                pass
        return bodies

    def get(self, subscription: str, kind: str, group: str, name: str) -> Json | None:
        what = f"read {kind[:-1]} {name} in resource group {group}"
        return unless_gone(lambda: self._read(subscription, kind, "get", what, group, name)[-1])

    def list_all(self, subscription: str, kind: str, group: str = "") -> list[Json]:
        """Of one group, or of the whole subscription. A group that does not exist holds nothing."""
        try:
            if group:
                what = f"list the {kind} of resource group {group}"
                pages = self._read(subscription, kind, "list_by_resource_group", what, group)
            else:
                pages = self._read(subscription, kind, "list", f"list the {kind} of subscription {subscription}")
        except NotFound as error:
            if error.code != "ResourceGroupNotFound":
                raise
            return []
        return [item for page in pages for item in page["value"]]

    def put(
        self, subscription: str, kind: str, group: str, name: str, body: Json, what: str, deadline: Deadline
    ) -> None:
        def attempt() -> None:
            # Repeating a PUT succeeds and keeps the old data, so the caller could not tell: look first.
            if self.get(subscription, kind, group, name) is None:
                self._run(subscription, kind, "begin_create_or_update", what, deadline, group, name, body)

        try:
            retry(attempt)
        except NotFound as error:
            if error.code != "ResourceGroupNotFound":
                raise
            raise NotFound(f"{error} Set the azure option's resource_group to one that exists.", error.code) from None

    def add_tags(self, subscription: str, group: str, name: str, added: Mapping[str, str], deadline: Deadline) -> None:
        """Tag a disk. An update replaces all its tags, so they are read just before."""
        what = f"tag disk {name} in resource group {group}"

        def attempt() -> None:
            tags = self._read(subscription, "disks", "get", what, group, name)[-1].get("tags") or {}
            self._run(subscription, "disks", "begin_update", what, deadline, group, name, {"tags": {**tags, **added}})

        retry(attempt)

    def delete(self, subscription: str, kind: str, group: str, name: str, what: str, deadline: Deadline) -> None:
        unless_gone(lambda: retry(lambda: self._run(subscription, kind, "begin_delete", what, deadline, group, name)))

    def _run(self, subscription: str, kind: str, method: str, what: str, deadline: Deadline, *args: Any) -> None:
        with self._translated(what):
            begin = getattr(self._operations(subscription, kind), method)
            poller = begin(*args, polling_interval=patience.FIRST_PAUSE * 2)
            # On a timeout the poller returns as if it had finished.
            while not poller.done():
                deadline.pause(f"Azure to {what}", 0)
                poller.wait(min(1.0, max(0.0, deadline.left())))
            poller.wait()

    @contextmanager
    def _translated(self, what: str) -> Iterator[None]:
        from azure.core import exceptions

        try:
            yield
        except exceptions.ClientAuthenticationError as error:
            raise AccessDenied(f"Cannot {what}: Azure refused to sign in: {self._redact(error)}. {_REMEDY}") from None
        except (exceptions.DecodeError, exceptions.IncompleteReadError, json.JSONDecodeError) as error:
            raise Unreachable(f"Cannot {what}: Azure gave no usable reply: {self._redact(error)}.") from None
        except exceptions.HttpResponseError as error:
            raise self._refusal(what, error) from None
        except exceptions.AzureError as error:
            raise Unreachable(f"Cannot {what}: Azure gave no reply: {self._redact(error)}.") from None

    def _refusal(self, what: str, error: Any) -> CloudError:
        status = error.status_code or 0
        code = getattr(error.error, "code", None) or str(status)
        words = self._redact(getattr(error.error, "message", None) or error.message)
        message = f"Cannot {what}: Azure answered {code}: {words}."
        if status == 429:
            wait = str(error.response.headers.get("Retry-After", ""))
            return Throttled(message, code, int(wait) if wait.isdigit() else 0)
        if code == "DenyAssignmentAuthorizationFailed" or "deny assignment" in words:
            return PolicyDenied(f"{message} {_LOCKED}", code)
        if status == 403 or code == "RequestDisallowedByPolicy":
            return PolicyDenied(f"{message} {DENIED}", code)
        if status == 401:
            return AccessDenied(f"{message} {_REMEDY}", code)
        # SubscriptionNotFound is a 404 as well, and says nothing about the disk.
        if code in ("ResourceNotFound", "ResourceGroupNotFound", "NotFound"):
            return NotFound(message, code)
        if "quota" in f"{code} {words}".lower():
            return QuotaExceeded(f"{message} Free some of the quota, or have it raised.", code)
        return (Unreachable if status >= 500 else CloudError)(message, code)
