"""Removes what a test made, straight from etcd: no finalizer, webhook or dead API can stand in the way."""

import time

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
        etcd.delete(*new)
        removed.update(new)
        time.sleep(0.05)
    api.forget_custom_kinds()
    return removed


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
