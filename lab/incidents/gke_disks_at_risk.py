"""On GKE, a database's volumes were deleted while it runs. Their disks go as soon as the claims do."""


def stage(lab, namespace):
    for claim in lab.statefulset(namespace, "db", kind="gce"):
        lab.api.delete("pv", claim.volume)
    return f"ansible-playbook lifeboat.k8s.recover_gke -e lifeboat_namespaces={namespace}"
