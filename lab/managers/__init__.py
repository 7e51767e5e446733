"""Stand-ins for GitOps tools, autoscalers and operators, which fight back as their source says.

Each acts in one namespace until its `with` block ends or the namespace has gone. See docs/managers.md.
"""

from lab.managers.argo_rollouts import ArgoRollouts
from lab.managers.cloudnative_pg import CloudNativePg
from lab.managers.crunchy import Crunchy
from lab.managers.deployment_config import DeploymentConfig
from lab.managers.eck import Eck
from lab.managers.gitops import ArgoCd, Flux
from lab.managers.keda import Keda
from lab.managers.kubevirt import KubeVirt
from lab.managers.percona import PerconaMongoDb, PerconaXtraDb
from lab.managers.prometheus import Prometheus
from lab.managers.rabbitmq import RabbitMq
from lab.managers.strimzi import Strimzi
from lab.managers.zalando import Zalando

OPERATORS = {
    "argo-rollouts": ArgoRollouts,
    "cloudnative-pg": CloudNativePg,
    "crunchy": Crunchy,
    "deployment-config": DeploymentConfig,
    "eck": Eck,
    "kubevirt": KubeVirt,
    "percona-mongodb": PerconaMongoDb,
    "percona-xtradb": PerconaXtraDb,
    "prometheus": Prometheus,
    "rabbitmq": RabbitMq,
    "strimzi": Strimzi,
    "zalando": Zalando,
}

__all__ = ["OPERATORS", "ArgoCd", "Flux", "Keda"]
