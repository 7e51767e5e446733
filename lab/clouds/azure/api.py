"""Azure Resource Manager's routes, lists and errors."""

import functools
import re
from urllib.parse import urlencode

from ..model import ApiError, Request
from ..schema import present
from ..server import Reply, json_reply
from . import auth
from .resources import Resources, timestamp

_SUBSCRIPTION = "/subscriptions/(?P<subscription>[^/]+)"
_GROUP = "/resourceGroups/(?P<group>[^/]+)"
_COMPUTE = r"/providers/Microsoft\.Compute"
_KIND = "/(?P<kind>disk|snapshot)s"
_RESOURCE = f"{_SUBSCRIPTION}{_GROUP}{_COMPUTE}{_KIND}/(?P<name>[^/]+)"
# Method, path, uniform operation, handler.
_ROUTES = (
    ("GET", _RESOURCE, "get_{}", "_get"),
    ("PUT", _RESOURCE, "create_{}", "_put"),
    ("PATCH", _RESOURCE, "tag", "_patch"),
    ("DELETE", _RESOURCE, "delete_{}", "_delete"),
    ("GET", f"{_SUBSCRIPTION}(?:{_GROUP})?{_COMPUTE}{_KIND}", "list_{}s", "_list"),
    ("GET", f"{_SUBSCRIPTION}{_COMPUTE}/locations/[^/]+/DiskOperations/(?P<name>[^/]+)", "get_operation", "_poll"),
)
_SIGN_IN = re.compile(r"/([^/]+)/(v2\.0/\.well-known/openid-configuration|oauth2/v2\.0/token)")
_VERBS = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}


class ArmApi:
    def __init__(self, cloud):
        self.cloud = cloud
        self.resources = Resources(cloud)
        self.show_disk = self.show_snapshot = self.resources.show

    def route(self, call):
        if found := _SIGN_IN.fullmatch(call.path):
            answer = functools.partial(auth.answer, self.cloud.url, self.cloud.audience, found[1], call)
            return Request("token", found[2], target=call.path), answer
        for method, pattern, operation, handler in _ROUTES:
            if method == call.method and (found := re.fullmatch(pattern, call.path, re.IGNORECASE)):
                parts = found.groupdict()
                kind = parts.get("kind", "operation").lower()
                params = call.query | ({"body": call.json} if call.body else {})
                action = f"Microsoft.Compute/{kind}s/{_VERBS[method]}"
                request = Request(operation.format(kind), action, method != "GET", call.path, params)
                return request, functools.partial(self._perform, getattr(self, handler), parts, request)
        return Request("other", call.method, target=call.path), lambda: self._unknown(call)

    def _unknown(self, call):
        raise ApiError(400, "InvalidResourceType", f"{call.method} {call.path} is not simulated.")

    def authenticate(self, call, request):
        if request.operation != "token" and call.bearer != auth.ACCESS_TOKEN:
            raise ApiError(401, "InvalidAuthenticationToken", "The access token is invalid.")

    def refusal(self, request):
        if request.fault == "throttle":
            headers = {"Retry-After": str(self.cloud.retry_after)}
            return ApiError(429, "TooManyRequests", "Too many requests were received. Try again later.", headers)
        if request.fault == "deny":
            message = (
                f"The client '{auth.CLIENT}' does not have authorization to perform action '{request.action}' "
                f"over scope '{request.target}' or the scope is invalid."
            )
            return ApiError(403, "AuthorizationFailed", message)
        if request.fault == "quota":
            message = "Operation could not be completed as it results in exceeding approved quota."
            return ApiError(409, "OperationNotAllowed", message)
        if request.fault == "error":
            return ApiError(500, "InternalServerError", "The server met an internal error.")
        return None

    def error_reply(self, error, request):
        if request.operation == "token":
            return json_reply({"error": error.code, "error_description": error.message}, error.status)
        return json_reply({"error": {"code": error.code, "message": error.message}}, error.status, error.headers)

    def _perform(self, handler, parts, request):
        subscription, group = parts["subscription"], parts.get("group")
        if "api-version" not in request.params:
            raise ApiError(400, "MissingApiVersionParameter", "The api-version query parameter is required.")
        if subscription.lower() not in {known for known, _ in self.cloud.groups}:
            raise ApiError(404, "SubscriptionNotFound", f"The subscription '{subscription}' could not be found.")
        if group and (subscription.lower(), group.lower()) not in self.cloud.groups:
            raise ApiError(404, "ResourceGroupNotFound", f"Resource group '{group}' could not be found.")
        if request.write and group.lower() in self.cloud.locked_groups:
            message = (
                f"The client may perform '{request.action}'; however, it is denied because of the deny assignment."
            )
            raise ApiError(403, "DenyAssignmentAuthorizationFailed", message)
        tags = (request.params.get("body") or {}).get("tags") or {}
        if request.operation.startswith("create") and self.cloud.missing_tags(tags):
            raise ApiError(403, "RequestDisallowedByPolicy", f"Resource '{parts['name']}' was disallowed by policy.")
        return handler(parts, request)

    def _find(self, parts, request):
        stored = self.resources.store(request.target).get(request.target.lower())
        if not stored:
            what = f"Microsoft.Compute/{parts['kind']}s/{parts['name']}"
            message = f"The Resource '{what}' under resource group '{parts['group']}' was not found."
            raise ApiError(404, "ResourceNotFound", message)
        return stored

    def _get(self, parts, request):
        return json_reply(self.resources.show(self._find(parts, request)))

    def _polling_headers(self, operation, parts, request):
        url = (
            f"{self.cloud.url}/subscriptions/{parts['subscription']}/providers/Microsoft.Compute/locations/"
            f"{operation.stored.fields['location']}/DiskOperations/{operation.name}"
            f"?api-version={request.params['api-version']}"
        )
        return {"Azure-AsyncOperation": url, "Location": f"{url}&monitor=true"}

    def _accepted(self, operation, parts, request):
        """A sketch of the resource, with neither its ID nor its unique ID."""
        shown = self.resources.show(operation.stored)
        body = {name: shown[name] for name in ("name", "location", "tags") if name in shown}
        body["properties"] = {"creationData": shown["properties"]["creationData"], "provisioningState": "Updating"}
        return json_reply(body, 202, self._polling_headers(operation, parts, request))

    def _put(self, parts, request):
        operation = self.resources.put(request.target, request.params.get("body"), request.fault == "fail")
        return self._accepted(operation, parts, request)

    def _patch(self, parts, request):
        stored = self._find(parts, request)
        operation = self.resources.update(stored, request.params.get("body"), request.fault == "fail")
        return self._accepted(operation, parts, request)

    def _delete(self, parts, request):
        if request.target.lower() not in self.resources.store(request.target):
            return Reply(204)
        operation = self.resources.delete(self._find(parts, request), request.fault == "fail")
        return Reply(202, headers=self._polling_headers(operation, parts, request))

    def _poll(self, parts, request):
        operation = self.resources.operations.get(parts["name"])
        if not operation:
            raise ApiError(404, "NotFound", f"Operation {parts['name']} is not found.")
        if "monitor" in request.params:
            if operation.error:
                return self.error_reply(operation.error, request)
            if not operation.ended:
                return Reply(202, headers=self._polling_headers(operation, parts, request))
            return json_reply(operation.output) if operation.output else Reply(200)
        body = present(
            name=operation.name,
            status="InProgress" if not operation.ended else "Failed" if operation.error else "Succeeded",
            startTime=timestamp(operation.started),
            endTime=operation.ended and timestamp(operation.ended),
            error=operation.error and {"code": operation.error.code, "message": operation.error.message},
            properties=operation.output and {"output": operation.output},
        )
        return json_reply(body)

    def _list(self, parts, request):
        store = self.cloud.stored_disks if request.operation == "list_disks" else self.cloud.stored_snapshots
        within = request.target.lower().rpartition("providers/")[0]
        items = [stored for key, stored in store.items() if key.startswith(within)]
        refuse = ApiError(400, "InvalidParameter", "The $skiptoken is invalid.")
        items, token = self.cloud.page(items, request.params.get("$skiptoken"), 1000, refuse)
        query = urlencode({"api-version": request.params["api-version"], "$skiptoken": token}, safe="$")
        link = token and f"{self.cloud.url}{request.target}?{query}"
        return json_reply(present(value=[self.resources.show(stored) for stored in items], nextLink=link))
