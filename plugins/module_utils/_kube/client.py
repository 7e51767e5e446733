"""Reads and guarded writes of Kubernetes objects."""

from __future__ import annotations

import copy
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

from .changes import POLICIES, drops_finalizers
from .errors import Conflict, Expired, KubeError, NotFound, Replaced
from .guard_pass import guard_pass
from .kinds import NAMESPACE, Kind
from .objects import Obj, Ref, dig, finalizers_of, is_terminating, merge_patch, name_of, namespace_of, uid_of
from .transport import Transport

FIELD_MANAGER = "lifeboat"
PAGE_SIZE = 500
_CONFLICT_TRIES = 20
_LIST_TRIES = 3
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

Write: TypeAlias = Literal["delete", "orphan", "finalizer", "policy"]


class WriteGate(Protocol):
    """Either method raises to keep the request from being sent. Dry runs are not shown to it."""

    def before_write(self) -> None: ...

    def before_letting_go(self, how: Write, ref: Ref, obj: Obj) -> None: ...


class Listing(list[Obj]):
    # From where a watch shows every later change.
    resource_version = ""


class Client:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.gate: WriteGate | None = None

    def now(self) -> float:
        return self.transport.now()

    def get(self, ref: Ref) -> Obj | None:
        """The object of that name, or None when the server says that there is none."""
        try:
            return self.transport.request("GET", ref.kind.path(ref.namespace, ref.name))
        except NotFound:
            return None

    def get_same(self, ref: Ref) -> Obj | None:
        """Like get, but another object that took the name counts as absent."""
        obj = self.get(ref)
        return obj if uid_of(obj) == ref.uid else None

    def list(
        self,
        kind: Kind,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        managed_fields: bool = False,
        keep: Callable[[Obj], Obj | None] = lambda obj: obj,
        retry: bool = True,
    ) -> Listing:
        """Every object, read in pages. `keep` may shrink or drop each one to save memory."""
        query = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        query = {name: value for name, value in query.items() if value}
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        found = Listing()
        restarts = 0
        while True:
            try:
                page = self.transport.request("GET", kind.path(namespace), query=query, headers=headers, retry=retry)
            except Expired:
                restarts += 1
                if restarts == _LIST_TRIES:
                    raise
                found.clear()
                query.pop("continue", None)
                continue
            if "items" not in page:
                raise KubeError(f"The list of {kind.resource} came back without its items.")
            for item in page["items"] or []:
                if not managed_fields:
                    item["metadata"].pop("managedFields", None)
                kept = keep({**item, "apiVersion": kind.api_version, "kind": kind.name})
                if kept is not None:
                    found.append(kept)
            query["continue"] = dig(page, "metadata", "continue")
            if not query["continue"]:
                found.resource_version = dig(page, "metadata", "resourceVersion") or ""
                return found

    def create(self, kind: Kind, manifest: Obj, *, dry_run: bool = False, guarded: bool = True) -> Obj:
        """After a dropped reply, AlreadyExists may mean our own object: callers read it and compare.

        `guarded` is false only for the Lease and the journal, which must be written whatever else the run may not.
        """
        self._judge_change(kind, None, manifest, dry_run)
        write = partial(self._write, "POST", kind.path(namespace_of(manifest)), manifest, dry_run, guarded=guarded)
        for attempt in range(1, _CONFLICT_TRIES):
            # Two creations may race for one ResourceQuota.
            with suppress(Conflict):
                return write()
            time.sleep(random.uniform(0, 0.02 * attempt))
        return write()

    def apply(self, kind: Kind, manifest: Obj, *, manager: str = FIELD_MANAGER, dry_run: bool = False) -> Obj:
        """Server-side apply, taking over conflicting fields. Raises Conflict if it changes while the gate judges it."""
        path = kind.path(namespace_of(manifest), name_of(manifest))
        send = partial(self._write, "PATCH", path, media="apply-patch+yaml", fieldManager=manager, force="true")
        if dry_run or self.gate is None:
            return send(manifest, dry_run)
        live = self.get(Ref.of(kind, manifest))
        if kind.resource in POLICIES or finalizers_of(live):
            if live:
                manifest = {**manifest, "metadata": _preconditions(live) | manifest["metadata"]}
            # Only the server knows which fields an apply drops or defaults: that depends on who owns them.
            self._judge_change(kind, live, send(manifest, True), dry_run)
        return send(manifest, dry_run)

    def finalize(self, namespace: Obj, *, dry_run: bool = False) -> None:
        """Empty a namespace's spec.finalizers, which only a subresource can."""

        def write(current: Obj) -> Obj:
            self._let_go("finalizer", NAMESPACE, current, dry_run)
            path = NAMESPACE.path("", name_of(current), "finalize")
            return self._write("PUT", path, {**current, "spec": {"finalizers": []}}, dry_run)

        with suppress(NotFound):
            self._despite_conflicts(NAMESPACE, namespace, write)

    def edit(
        self, kind: Kind, obj: Obj, change: Callable[[Obj], object], *, dry_run: bool = False, subresource: str = ""
    ) -> Obj:
        """Patch what `change` does to a copy of the object, and return the result.

        On a conflict the object is read again and `change` runs again, so it is also the place to check that the
        write is still right. Nothing is sent when it changes nothing. Raises NotFound if the object is gone.
        """

        def write(current: Obj) -> Obj:
            wanted = copy.deepcopy(current)
            change(wanted)
            patch = merge_patch(current, wanted)
            if not patch:
                return current
            self._judge_change(kind, current, wanted, dry_run)
            patch["metadata"] = {**patch.get("metadata", {}), **_preconditions(current)}
            path = kind.path(namespace_of(current), name_of(current), subresource)
            return self._write("PATCH", path, patch, dry_run, "merge-patch+json")

        return self._despite_conflicts(kind, obj, write)

    def delete(
        self,
        kind: Kind,
        obj: Obj,
        *,
        check: Callable[[Obj], object] = lambda obj: None,
        propagation: str = "Background",
        grace_seconds: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Delete this very object, unless `check` raises on its current state. One that is gone is no error."""

        def write(current: Obj) -> Obj:
            check(current)
            self._let_go("orphan" if propagation == "Orphan" else "delete", kind, current, dry_run)
            options: Obj = {"preconditions": _preconditions(current), "propagationPolicy": propagation}
            options |= guard_pass(kind)
            if grace_seconds is not None:
                options["gracePeriodSeconds"] = grace_seconds
            if dry_run:
                options["dryRun"] = ["All"]
            path = kind.path(namespace_of(current), name_of(current))
            return self.transport.request("DELETE", path, options, query={"dryRun": "All"} if dry_run else None)

        try:
            self._despite_conflicts(kind, obj, write)
        except NotFound:
            return

    def _judge_change(self, kind: Kind, before: Obj | None, after: Obj, dry_run: bool) -> None:
        """Show the gate what a patch, an apply or a creation lets go of. `before` is None for a new object."""
        if self.gate is None or dry_run:
            return
        if before and drops_finalizers(before, after):
            self._let_go("finalizer", kind, before, dry_run)
        policy = POLICIES.get(kind.resource)
        if policy is None or not policy.erases(after):
            return
        if before and policy.is_changed(before, after):
            self._let_go("policy", kind, before, dry_run)
        if holder := policy.new_holder(before, after):
            live = self.get_same(holder) if holder.name else None
            if live is None or is_terminating(live):
                self._let_go("policy", kind, after, dry_run)

    def _let_go(self, how: Write, kind: Kind, obj: Obj, dry_run: bool) -> None:
        if self.gate and not dry_run:
            self.gate.before_write()
            self.gate.before_letting_go(how, Ref.of(kind, obj), obj)

    def _despite_conflicts(self, kind: Kind, obj: Obj, write: Callable[[Obj], Obj]) -> Obj:
        ref = Ref.of(kind, obj)
        for attempt in range(_CONFLICT_TRIES):
            try:
                return write(obj)
            except Conflict:
                time.sleep(random.uniform(0, 0.02 * attempt))
            current = self.get(ref)
            if current is None:
                raise NotFound(f"{ref} is gone.", 404)
            if uid_of(current) != ref.uid:
                raise Replaced(f"{ref} was replaced by another object of that name.", 404)
            obj = current
        raise Conflict(f"{ref} keeps being changed by something else. Run the same command again.", 409)

    def _write(
        self, method: str, path: str, body: Obj, dry_run: bool, media: str = "json", guarded: bool = True, **query: str
    ) -> Obj:
        if self.gate and guarded and not dry_run:
            self.gate.before_write()
        query = {"fieldManager": FIELD_MANAGER, **query, **({"dryRun": "All"} if dry_run else {})}
        headers = {"Content-Type": f"application/{media}"}
        return self.transport.request(method, path, body, query=query, headers=headers, guarded=guarded)


def _preconditions(obj: Obj) -> dict[str, Any]:
    return {"uid": uid_of(obj), "resourceVersion": obj["metadata"]["resourceVersion"]}
