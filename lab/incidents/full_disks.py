"""A database's disks are too small. Its StatefulSet takes its PVCs along if it is deleted."""


def stage(lab, namespace):
    storage_class = lab.storage_class(extra={"allowVolumeExpansion": True})
    lab.statefulset(namespace, "db", replicas=2, storage_class=storage_class, when_deleted="Delete")
    return f"ansible-playbook lifeboat.k8s.grow -e lifeboat_workloads={namespace}/statefulset/db -e lifeboat_size=5Gi"
