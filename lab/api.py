"""A small Kubernetes client over plain dicts. A kind is anything that kubectl takes: pv, Pod, widgets.example.com."""

import json
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3
from urllib3.util import Retry

from lab.errors import LabError
from lab.waiting import PATIENCE, wait_until

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


class ApiError(LabError):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool


def _root(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Api:
    def __init__(self, server, ca_cert, token):
        self._server = server
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "lab"}
        # One retry covers a kept connection that died with a restarted server.
        retries = Retry(total=1, allowed_methods=None, respect_retry_after_header=False)
        self._pool = urllib3.PoolManager(ca_certs=str(ca_cert), maxsize=32, retries=retries)
        self._resources, self._built_in = {}, {}

    def close(self):
        self._pool.clear()

    def request(self, method, path, body=None, content_type="application/json", **query):
        reply = self._send(method, path, body, content_type, query, timeout=PATIENCE)
        return reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()

    def watch(self, kind, version):
        """Yield the events after `version` until the server hangs up."""
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
        reply = self._send("GET", self.path(kind), None, "application/json", query, preload_content=False)
        try:
            yield from map(json.loads, reply)
        finally:
            reply.close()

    def path(self, kind, name=None, namespace=None, subresource=None, api_version=None):
        resource = self._resource(kind)
        scope = f"namespaces/{namespace}" if namespace and resource.namespaced else None
        parts = [_root(api_version or resource.api_version), scope, resource.plural, name, subresource]
        return "/".join(filter(None, parts))

    def get(self, kind, name, namespace=None):
        """The object, or None."""
        if not namespace and self._resource(kind).namespaced:
            raise LabError(f"{kind} {name} needs a namespace.")
        return self._unless_missing("GET", self.path(kind, name, namespace))

    def list(self, kind, namespace=None, **query):
        resource = self._resource(kind)
        items = self.request("GET", self.path(kind, None, namespace), **query)["items"]
        return [{"apiVersion": resource.api_version, "kind": resource.kind, **item} for item in items]

    def create(self, manifest, namespace=None):
        """A CRD is served by the time this returns, as after `ensure` and `apply`."""
        created = self.request("POST", self._path_of(manifest, None, namespace), manifest)
        self._await_kind(manifest)
        return created

    def ensure(self, manifest, namespace=None):
        """Create the object unless one of that name exists."""
        try:
            self.create(manifest, namespace)
        except ApiError as error:
            if error.status != 409:
                raise
            self._await_kind(manifest)

    def apply(self, manifest, namespace=None, manager="lab"):
        path = self._path_of(manifest, manifest["metadata"]["name"], namespace)
        query = {"fieldManager": manager, "force": "true"}
        applied = self.request("PATCH", path, manifest, "application/apply-patch+yaml", **query)
        self._await_kind(manifest)
        return applied

    def replace(self, manifest, subresource=None):
        return self.request("PUT", self._path_of(manifest, manifest["metadata"]["name"], None, subresource), manifest)

    def patch(self, kind, name, patch, namespace=None, subresource=None, style=None):
        """A dict is a merge patch and a list is a JSON patch."""
        content_type = _PATCH_TYPES[style or ("merge" if isinstance(patch, dict) else "json")]
        return self.request("PATCH", self.path(kind, name, namespace, subresource), patch, content_type)

    def delete(self, kind, name, namespace=None, **options):
        """Ask for deletion without waiting. `options` are DeleteOptions. A missing object gives None."""
        return self._unless_missing("DELETE", self.path(kind, name, namespace), options or None)

    def wait_for(self, kind, name, namespace=None, until=None, timeout=PATIENCE):
        """Return the object once it exists and `until`, a predicate or the name of a phase, holds."""
        seen = None

        def probe():
            nonlocal seen
            seen = self.get(kind, name, namespace)
            if seen and isinstance(until, str):
                return seen.get("status", {}).get("phase") == until
            return seen and (until is None or until(seen))

        def what():
            if seen:
                seen["metadata"].pop("managedFields", None)
            return f"{kind} {name}. Last seen: {json.dumps(seen)}"

        wait_until(probe, what, timeout)
        return seen

    def wait_gone(self, kind, name, namespace=None, uid=None, timeout=PATIENCE):
        """Wait until the name is free or, given `uid`, belongs to another object."""

        def gone():
            found = self.get(kind, name, namespace)
            return found is None or (uid is not None and found["metadata"]["uid"] != uid)

        wait_until(gone, f"{kind} {name} to go", timeout)

    def forget_custom_kinds(self):
        self._resources = self._built_in

    def is_served(self, crd_name):
        """Whether discovery has the CRD's kind at this moment."""
        plural, _, group = crd_name.partition(".")
        versions = (self._unless_missing("GET", f"/apis/{group}") or {}).get("versions", ())
        listings = filter(None, (self._unless_missing("GET", _root(each["groupVersion"])) for each in versions))
        return any(entry["name"] == plural for listing in listings for entry in listing["resources"])

    def _await_kind(self, manifest):
        """Established comes first: until then, an earlier CRD of that name may be what is served."""
        if manifest["kind"] != "CustomResourceDefinition":
            return
        name = manifest["metadata"]["name"]

        def is_established(crd):
            conditions = crd["status"].get("conditions") or ()
            return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

        self.wait_for("crd", name, until=is_established)
        wait_until(lambda: self.is_served(name), f"{name} to be served")

    def _send(self, method, path, body, content_type, query, **options):
        url = self._server + path + ("?" + urlencode(query) if query else "")
        headers = self._headers | {"Content-Type": content_type}
        payload = None if body is None else json.dumps(body).encode()
        reply = self._pool.request(method, url, body=payload, headers=headers, **options)
        if reply.status >= 400:
            raise ApiError(reply.status, f"{method} {path}: {reply.data.decode(errors='replace')}")
        return reply

    def _unless_missing(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _path_of(self, manifest, name, namespace, subresource=None):
        kind = f"{manifest['kind']}.{manifest['apiVersion'].rpartition('/')[0]}"
        namespace = namespace or manifest["metadata"].get("namespace")
        return self.path(kind, name, namespace, subresource, manifest["apiVersion"])

    def _resource(self, kind):
        name = kind.lower()
        # A CRD that someone else has just created takes a moment to be served.
        return self._resources.get(name) or wait_until(lambda: self._discover().get(name), f"the kind {kind}", 30)

    def _discover(self):
        found = {}
        groups = self.request("GET", "/apis")["groups"]
        for api_version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
            try:
                listed = self.request("GET", _root(api_version))["resources"]
            except ApiError:  # tests stage dead API groups on purpose
                continue
            for entry in listed:
                if "/" not in entry["name"]:
                    resource = Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
                    for name in (entry["kind"].lower(), entry["name"], *entry.get("shortNames", [])):
                        found.setdefault(name, resource)
                        found.setdefault(f"{name}.{api_version.rpartition('/')[0]}", resource)
        # A group's name does not tell: snapshot.storage.k8s.io comes from CRDs. A lab's first look precedes any CRD.
        self._built_in = self._built_in or found
        self._resources = self._resources | found
        return self._resources
