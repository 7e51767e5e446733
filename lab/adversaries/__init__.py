"""Stand-ins for the others who write to a cluster. Each acts only on the objects that it is given. See docs/lab.md."""

from lab.adversaries.deletions import delete_namespace, delete_owner, release_pods, slow_pods
from lab.adversaries.gitops import GitOps
from lab.adversaries.label_operator import LabelOperator
from lab.adversaries.webhook import policy_webhook

__all__ = ["GitOps", "LabelOperator", "delete_namespace", "delete_owner", "policy_webhook", "release_pods", "slow_pods"]
