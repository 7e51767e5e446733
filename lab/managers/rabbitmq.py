"""A stand-in for RabbitMQ's cluster and topology operators, after their statefulset.go and queue_controller.go."""

from lab import kubelet
from lab.managers._data_operator import DataOperator, is_ready, label
from lab.managers._operator import SLOW
from lab.managers._stand_in import Type, condition, mark, owned_by
from lab.reconciler import is_terminating
from lab.workloads import pod_template

CLUSTER = Type("rabbitmq.com/v1beta1", "RabbitmqCluster", "rabbitmqclusters")
QUEUE = Type("rabbitmq.com/v1beta1", "Queue", "queues")


class RabbitMq(DataOperator):
    """A deleted pod goes on until the others are a quorum, unless it had the label skipPreStopChecks by then."""

    types, lag = (CLUSTER, QUEUE), SLOW

    def __init__(self, *arguments, **options):
        # By the uid of each deleted pod, whether its hook found the label.
        self._skips = {}
        super().__init__(*arguments, **options)

    def manifests(self, name, replicas, storage_class):
        return [
            self.manifest(CLUSTER, name, {"replicas": replicas, "persistence": {"storageClassName": storage_class}})
        ]

    def queue(self, name):
        return self.manifest(QUEUE, name, {"name": name, "deletionPolicy": "delete"})

    def act(self):
        self._run_stop_hooks()
        for cached, cluster in self.present(CLUSTER):
            is_paused = label(cached, "rabbitmq.com/pauseReconciliation") == "true"
            if not is_paused:
                self._reconcile(cluster)
            reason = "reconciliation paused" if is_paused else "NoWarnings"
            self.report(cluster, condition("NoWarnings", not is_paused, reason))
        self.erase_on_deletion(
            QUEUE, "deletion.finalizers.queues.rabbitmq.com", lambda each: each["spec"]["deletionPolicy"] != "retain"
        )

    def _reconcile(self, cluster):
        name, spec = cluster["metadata"]["name"], cluster["spec"]
        self.ensure_password(f"{name}-erlang-cookie", owned_by(cluster))
        template, labels = pod_template(name, hold="forever"), {"app.kubernetes.io/name": name}
        storage_class = spec["persistence"]["storageClassName"]
        servers = self.stateful_set(
            f"{name}-server", spec["replicas"], template, owned_by(cluster), labels, storage_class, "persistence"
        )
        servers["spec"]["volumeClaimTemplates"][0]["metadata"] |= owned_by(cluster, controller=False)["metadata"]
        self.ensure_replicas(servers)

    def _run_stop_hooks(self):
        pods = [pod for pod in self.lab.pods(self.namespace) if label(pod, "app.kubernetes.io/name")]
        sizes = {each["metadata"]["name"]: each["spec"]["replicas"] for _, each in self.present(CLUSTER)}
        is_ending = is_terminating(self.api.get("namespace", self.namespace) or {"metadata": {}})
        for pod in pods:
            if is_terminating(pod) and mark(pod, "annotations", kubelet.HOLD):
                skips = self._skips.setdefault(pod["metadata"]["uid"], bool(label(pod, "skipPreStopChecks")))
                # The operator labels the pods of a cluster that is deleted.
                size = 0 if is_ending else sizes.get(label(pod, "app"), 0)
                if skips or size < 2 or sum(map(is_ready, pods)) > size // 2:
                    self.lab.release_pod(self.namespace, pod["metadata"]["name"])
