"""Compute Engine's REST routes, lists and errors."""

import re
import time
import uuid

from ..model import ApiError, Request
from ..schema import present
from ..server import json_reply
from . import auth, filters, rules
from .resources import Resources
from .rules import ROOT, invalid, last, not_found, region_of_zone

_PLACE = "(?:zones|regions)/[^/]+"
# Method, path below the project (its group is the scope), uniform operation, action, handler.
_ROUTES = (
    ("GET", "(aggregated)/disks", "list_disks", "disks.aggregatedList", "_aggregated"),
    ("GET", f"({_PLACE})/disks", "list_disks", "disks.list", "_list"),
    ("POST", f"({_PLACE})/disks", "create_disk", "disks.insert", "_insert_disk"),
    ("GET", f"({_PLACE})/disks/[^/]+", "get_disk", "disks.get", "_get"),
    ("DELETE", f"({_PLACE})/disks/[^/]+", "delete_disk", "disks.delete", "_delete"),
    ("POST", f"({_PLACE})/disks/[^/]+/setLabels", "tag", "disks.setLabels", "_set_labels"),
    ("POST", f"({_PLACE})/disks/[^/]+/createSnapshot", "create_snapshot", "disks.createSnapshot", "_insert_snapshot"),
    ("GET", "(global)/snapshots", "list_snapshots", "snapshots.list", "_list"),
    ("POST", "(global)/snapshots", "create_snapshot", "snapshots.insert", "_insert_snapshot"),
    ("GET", "(global)/snapshots/[^/]+", "get_snapshot", "snapshots.get", "_get"),
    ("DELETE", "(global)/snapshots/[^/]+", "delete_snapshot", "snapshots.delete", "_delete"),
    ("POST", "(global)/snapshots/[^/]+/setLabels", "tag", "snapshots.setLabels", "_set_labels"),
    ("GET", f"(global|{_PLACE})/operations/[^/]+", "get_operation", "operations.get", "_get_operation"),
    ("POST", f"(global|{_PLACE})/operations/[^/]+/wait", "get_operation", "operations.wait", "_wait"),
    ("GET", "(regions/[^/]+)", "other", "regions.get", "_region"),
)
_PERMISSIONS = {"insert": "create", "aggregatedList": "list", "wait": "get"}
_LONGEST_WAIT = 0.5


class ComputeApi:
    def __init__(self, cloud):
        self.cloud = cloud
        self.resources = Resources(cloud)
        self.show_disk = self.show_snapshot = self.resources.show
        self._request_ids = {}

    def route(self, call):
        if (call.method, call.path) == ("POST", "/token"):
            return Request("token", "token"), lambda: auth.exchange(call.form)
        for method, pattern, operation, action, handler in _ROUTES:
            if method == call.method and (found := re.fullmatch(f"/compute/v1/(projects/[^/]+)/{pattern}", call.path)):
                write = method != "GET" and operation != "get_operation"
                params = call.query | ({"body": call.json} if call.body else {})
                request = Request(operation, action, write, call.path.removeprefix("/compute/v1/"), params)
                return request, lambda: self._perform(getattr(self, handler), f"{found[1]}/{found[2]}", request)  # noqa: B023
        return Request("other", call.method, target=call.path), lambda: self._unknown(call)

    def _unknown(self, call):
        raise ApiError(501, "notImplemented", f"{call.method} {call.path} is not simulated.")

    def authenticate(self, call, request):
        if request.operation != "token" and not auth.accepts(call.bearer):
            raise ApiError(401, "authError", "Request had invalid authentication credentials.")

    def refusal(self, request):
        if request.fault == "throttle":
            return ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded")
        if request.fault == "deny":
            collection, _, verb = request.action.partition(".")
            permission = f"compute.{collection}.{_PERMISSIONS.get(verb, verb)}"
            return ApiError(403, "forbidden", f"Required '{permission}' permission for '{request.target}'")
        if request.fault == "error":
            return ApiError(503, "backendError", "The service is currently unavailable.")
        return None

    def error_reply(self, error, request):
        if request.operation == "token":
            return json_reply({"error": error.code, "error_description": error.message}, error.status)
        domain = "usageLimits" if error.code == "rateLimitExceeded" else "global"
        detail = {"message": error.message, "domain": domain, "reason": error.code}
        return json_reply({"error": {"code": error.status, "message": error.message, "errors": [detail]}}, error.status)

    def _scopes(self):
        zones = sorted(self.cloud.known_zones)
        return [f"zones/{zone}" for zone in zones] + sorted({f"regions/{region_of_zone(zone)}" for zone in zones})

    def _perform(self, handler, scope, request):
        _, project, place = scope.split("/", 2)
        if project not in self.cloud.projects:
            raise not_found(f"projects/{project}")
        if place not in ("global", "aggregated", *self._scopes()):
            field = place.partition("s/")[0]
            raise invalid(field, last(place), f"Unknown {field}.")
        if place in self.cloud.unreachable:
            raise ApiError(503, "backendError", f"The scope '{place}' is currently unavailable.")
        request_id = request.params.get("requestId")
        if not (request.write and request_id):
            return json_reply(handler(scope, request))
        if not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", request_id) or not uuid.UUID(request_id).int:
            raise invalid("requestId", request_id, "It must be a UUID other than zero.")
        key = request.target, request.action, request_id
        if key not in self._request_ids:
            self._request_ids[key] = handler(scope, request)
            self._request_ids[key]["clientOperationId"] = request_id
        return json_reply(self._request_ids[key])

    def _get(self, scope, request):
        return self.resources.show(self.resources.find(request.target))

    def _insert_disk(self, scope, request):
        return self.resources.insert_disk(scope, request.params.get("body"), request.fault)

    def _insert_snapshot(self, scope, request):
        body = request.params.get("body")
        if body and request.action == "disks.createSnapshot":
            body = body | {"sourceDisk": request.target.removesuffix("/createSnapshot")}
        return self.resources.insert_snapshot(scope, body, request.fault)

    def _delete(self, scope, request):
        return self.resources.delete(scope, request.target, request.fault)

    def _set_labels(self, scope, request):
        path = request.target.removesuffix("/setLabels")
        return self.resources.set_labels(scope, path, request.params.get("body"), request.fault)

    def _get_operation(self, scope, request):
        path = request.target.removesuffix("/wait")
        if path not in self.resources.operations:
            raise not_found(path)
        return self.resources.operations[path]

    def _wait(self, scope, request):
        """Like the real call, this may return before the operation is done."""
        operation, deadline = self._get_operation(scope, request), time.monotonic() + _LONGEST_WAIT
        while operation["status"] != "DONE" and time.monotonic() < deadline:
            self.cloud.lock.wait(0.02)
            self.cloud.settle()
        return operation

    def _region(self, scope, request):
        project = scope.partition("/regions/")[0]
        zones = [
            f"{ROOT}{project}/zones/{z}" for z in sorted(self.cloud.known_zones) if region_of_zone(z) == last(scope)
        ]
        return {"kind": "compute#region", "name": last(scope), "status": "UP", "zones": zones, "selfLink": ROOT + scope}

    def _page(self, request, kind, within):
        snapshots, params = request.operation == "list_snapshots", request.params
        store = self.cloud.stored_snapshots if snapshots else self.cloud.stored_disks
        matches = filters.matcher(params.get("filter", ""), rules.SNAPSHOT if snapshots else rules.DISK)
        asked = params.get("maxResults", "500")
        if not asked.isdecimal() or int(asked) > 500:
            raise invalid("maxResults", asked, "Must be from 0 to 500.")
        items = [s for s in store.values() if s.id.startswith(within) and matches(self.resources.show(s))]
        refuse = invalid("pageToken", params.get("pageToken"), "Invalid page token.")
        items, token = self.cloud.page(items, params.get("pageToken"), int(asked) or 500, refuse)
        envelope = present(
            kind=f"compute#{kind}", id=request.target, selfLink=ROOT + request.target, nextPageToken=token
        )
        return items, envelope

    def _list(self, scope, request):
        kind = "snapshotList" if request.operation == "list_snapshots" else "diskList"
        items, envelope = self._page(request, kind, f"{scope}/")
        return envelope | present(items=[self.resources.show(stored) for stored in items] or None)

    def _aggregated(self, scope, request):
        project, unreachable = scope.removesuffix("aggregated"), self.cloud.unreachable
        if unreachable and request.params.get("returnPartialSuccess") != "true":
            raise ApiError(503, "backendError", f"The scope '{min(unreachable)}' is currently unavailable.")
        reachable = tuple(f"{project}{place}/" for place in self._scopes() if place not in unreachable)
        items, envelope = self._page(request, "diskAggregatedList", reachable)
        scoped = {}
        for place in self._scopes():
            disks = [self.resources.show(stored) for stored in items if stored.id.startswith(f"{project}{place}/")]
            code, message = "NO_RESULTS_ON_PAGE", f"There are no results for scope '{place}' on this page."
            if place in unreachable:
                code, message = "UNREACHABLE", f"The scope '{place}' is unreachable."
            warning = {"code": code, "message": message, "data": [{"key": "scope", "value": place}]}
            scoped[place] = {"disks": disks} if disks else {"warning": warning}
        return envelope | present(items=scoped, unreachables=sorted(unreachable) or None)
