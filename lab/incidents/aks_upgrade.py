"""After an AKS upgrade, a volume requires a beta region label that the nodes no longer have."""

from lab.clouds.builder import cloud_claim
from lab.waiting import wait_until

BETA_REGION = "failure-domain.beta.kubernetes.io/region"


def deploy(lab, namespace):
    """Return the claim, once the scheduler has found no node for its pod."""
    region = lab.clouds.azure.region
    term = {"matchExpressions": [{"key": BETA_REGION, "operator": "In", "values": [region]}]}
    affinity = {"required": {"nodeSelectorTerms": [term]}}
    old = {"metadata": {"labels": {BETA_REGION: region}}, "spec": {"nodeAffinity": affinity}}
    claim = cloud_claim(lab, lab.clouds.azure, namespace, "web", pod=False, extra=old).claim
    lab.deployment(namespace, "web", claim, wait=False)
    wait_until(lambda: "affinity" in str([pod["status"] for pod in lab.pods(namespace, "web")]), "an unplaced pod")
    return claim


def stage(lab, namespace):
    deploy(lab, namespace)
    return f"ansible-playbook lifeboat.k8s.recover_aks -e lifeboat_namespaces={namespace}"
