"""On EKS, the EBS disk behind a Bound claim was deleted. Last night's snapshot, by another tool, is left."""


def stage(lab, namespace):
    from lab.clouds.builder import cloud_claim  # listing the incidents should not load the simulators

    aws = lab.clouds.aws
    made = cloud_claim(lab, aws, namespace, "orders", "in-tree", pod=False)
    aws.age_snapshot(aws.create_snapshot(made.disk, "nightly"), 9 * 3600)
    aws.delete_disk(made.disk)
    lab.deployment(namespace, "orders", made.claim, wait=False)
    lab.wait_attach_failed(namespace)
    consent = "-e lifeboat_allow_restore=true -e lifeboat_allow_downtime=true"
    return f"ansible-playbook lifeboat.k8s.recover_eks -e lifeboat_namespaces={namespace} {consent}"
