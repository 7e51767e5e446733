"""Removes what a test made, straight from etcd: no finalizer, webhook or dead API can stand in the way."""

import time
import uuid

from lab.api import ApiError
from lab.waiting import wait_until

# The API server's own bookkeeping, some of which appears late.
_KEPT = ("ranges/", "masterleases/", "flowschemas/", "prioritylevelconfigurations/", "servicecidrs/", "ipaddresses/")
_SYSTEM_NAMESPACES = {"kube-system", "kube-public", "kube-node-lease"}
_DEFAULTS = ("serviceaccounts/default/default", "configmaps/default/kube-root-ca.crt", "/default/kubernetes")


def remove_new_objects(api, etcd, old_keys, kept_namespaces):
    """Remove every object whose key is not in `old_keys`, except those in the given namespaces."""
    namespaces = _SYSTEM_NAMESPACES | set(kept_namespaces)
    root = etcd.prefix.rstrip("/") + "/"

    def is_kept(key):
        path = key.removeprefix(root)
        return path.startswith(_KEPT) or path.endswith(_DEFAULTS) or not namespaces.isdisjoint(path.split("/")[1:-1])

    removed = set()
    # An older pod may have been attached anew.
    old_keys = set(old_keys)
    for attachment in api.list("volumeattachment"):
        if f"{root}persistentvolumes/{attachment['spec']['source'].get('persistentVolumeName')}" in old_keys:
            old_keys.add(f"{root}volumeattachments/{attachment['metadata']['name']}")
    # A controller may create one more object before it learns that the owner is gone.
    for _ in range(20):
        new = [key for key in etcd.keys() if key not in old_keys and not is_kept(key)]  # noqa: SIM118
        if not new:
            break
        _close_namespaces(api, etcd, [key for key in new if key.startswith(f"{root}namespaces/")])
        etcd.delete(*new)
        removed.update(new)
        time.sleep(0.05)
    _await_forgetting(api, etcd, [key.removeprefix(root) for key in removed])
    api.forget_custom_kinds()
    return removed


def _close_namespaces(api, etcd, keys):
    """Until admission has learnt that a namespace is gone, controllers put back its service account and its CA."""

    def is_settled(key):
        error = _rehearse(api, key.rpartition("/")[2], "probe")
        return (error and error.status == 404) or etcd.get(key)  # One that is made again goes in the next round.

    if keys:
        etcd.delete(*keys)
        # Its cache takes the deletions in their order.
        wait_until(lambda: is_settled(keys[-1]), f"admission to learn that {keys[-1]} is gone")


def _await_forgetting(api, etcd, paths):
    """The API server learns of an erased CRD, APIService or policy a moment later, which may be in the next test."""

    def names(folder):
        return [path.rpartition("/")[2] for path in paths if path.startswith(f"{folder}/")]

    def is_dead(service):
        version, _, group = service.partition(".")
        error = _error_of(lambda: api.request("GET", f"/apis/{group}/{version}"))
        return error and error.status != 404

    for name in names("apiregistration.k8s.io/apiservices"):
        wait_until(lambda name=name: not is_dead(name), f"the APIService {name} to be forgotten")
    for name in names("apiextensions.k8s.io/customresourcedefinitions"):
        wait_until(lambda name=name: not api.is_served(name), f"the CRD {name} to be forgotten")
    if names("validatingadmissionpolicies") or names("validatingadmissionpolicybindings"):
        _await_reload_of_policies(api, etcd)


def _await_reload_of_policies(api, etcd):
    """They are loaded once a second, all together. A new one that bans a name of its own shows when."""
    name = f"witness-{uuid.uuid4().hex[:8]}"
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    policy = {"matchConstraints": {"resourceRules": [rule | {"resourceNames": [name]}]}}
    api.create(
        header | {"kind": "ValidatingAdmissionPolicy", "spec": policy | {"validations": [{"expression": "false"}]}}
    )
    binding = {"policyName": name, "validationActions": ["Deny"]}
    api.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    wait_until(lambda: f"Policy '{name}'" in str(_rehearse(api, "default", name)), "the policies to be loaded again")
    etcd.delete(f"validatingadmissionpolicies/{name}", f"validatingadmissionpolicybindings/{name}")


def _rehearse(api, namespace, name):
    """What a dry run of a ConfigMap fails with, if it does."""
    path = api.path("configmap", None, namespace)
    return _error_of(lambda: api.request("POST", path, {"metadata": {"name": name}}, dryRun="All"))


def _error_of(request):
    try:
        request()
    except ApiError as error:
        return error
    return None


def remove_stragglers(api, etcd, removed):
    """Remove what a slow controller has since made for a namespace, volume or node that was `removed` and is absent."""
    root = etcd.prefix.rstrip("/") + "/"
    paths = {key.removeprefix(root) for key in etcd.keys()}  # noqa: SIM118
    gone = {key.removeprefix(root) for key in removed} - paths
    late = [path for path in paths if any(f"namespaces/{part}" in gone for part in path.split("/")[1:-1])]
    for attachment in api.list("volumeattachment"):
        volume, node = attachment["spec"]["source"].get("persistentVolumeName"), attachment["spec"]["nodeName"]
        if f"persistentvolumes/{volume}" in gone or f"minions/{node}" in gone:
            late.append(f"volumeattachments/{attachment['metadata']['name']}")
    if late:
        etcd.delete(*(root + path for path in late))
