"""An EKS cluster was lost with its etcd. Its database's three disks remain, and this is the new, empty cluster."""


def stage(lab, namespace):
    from lab.clouds.builder import left_behind  # listing the incidents should not load the simulators

    aws = lab.clouds.aws
    lab.storage_class("ebs")
    for replica in range(3):
        left_behind(aws, namespace, f"data-db-{replica}", cluster="production")
    variables = f"-e lifeboat_namespaces={namespace} -e lifeboat_from_cluster=production"
    return f"ansible-playbook lifeboat.k8s.adopt {variables}"
