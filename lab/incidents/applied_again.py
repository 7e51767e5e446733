"""A database was deleted and applied again. It runs on an empty disk, and its old volume is Released."""

from lab.incidents import recover_command


def build(lab, namespace, kind="csi", **options):
    """Returns the claim as it was, and as it is now."""
    storage_class = lab.storage_class(kind, policy="Retain", **options)
    [old] = lab.statefulset(namespace, "db", replicas=1, storage_class=storage_class)
    lab.api.delete("statefulset", "db", namespace)
    lab.api.delete("pvc", old.name, namespace)
    lab.api.wait_for("pv", old.volume, until="Released")
    lab.statefulset(namespace, "db", replicas=1, storage_class=storage_class)
    return old, lab.fill(namespace, old.name, f"a fresh start in {namespace}")


def stage(lab, namespace):
    old, _ = build(lab, namespace)
    command = recover_command(namespace, downtime=True)
    return f"{command} -e lifeboat_volumes={old.volume} -e lifeboat_allow_replace=true"
