"""A database's disks are one `kubectl delete` from being destroyed. Guard it, then try."""


def stage(lab, namespace):
    lab.statefulset(namespace, "db", replicas=2)
    return f"ansible-playbook lifeboat.k8s.guard -e lifeboat_namespaces={namespace}"
