"""A stand-in for Strimzi."""

from lab.managers._operator import SLOW, PodOperator
from lab.managers._stand_in import Type, condition, mark, owned_by
from lab.storage import merged


class Strimzi(PodOperator):
    """The Kafka's controller keeps a StrimziPodSet, whose own controller ignores the pause."""

    types = (
        Type("kafka.strimzi.io/v1beta2", "Kafka", "kafkas"),
        Type("core.strimzi.io/v1beta2", "StrimziPodSet", "strimzipodsets"),
    )
    lag = SLOW

    def deploy(self, name="db", replicas=2):
        kafka = self.create(self.types[0], name, {})
        return self.started(kafka, self.claims(name, replicas, self._labels(name)))

    def act(self):
        for kafka in self.deployed():
            name, is_paused = kafka["metadata"]["name"], mark(kafka, "annotations", "strimzi.io/pause-reconciliation")
            for claim in () if is_paused else kafka["spec"]["claims"]:
                self.ensure_claim(claim, self._labels(name))
            if not is_paused:
                pods = [self.pod(name, claim, None) for claim in kafka["spec"]["claims"]]
                head = {"apiVersion": self.types[1].api_version, "kind": self.types[1].kind, "spec": {"pods": pods}}
                self.enforce(
                    merged(head | {"metadata": {"name": name, "namespace": self.namespace}}, self._labels(name))
                )
            self.report(kafka, condition("ReconciliationPaused", True) if is_paused else {"conditions": []})
        for pod_set in self.api.list(self.types[1].name, self.namespace):
            wanted = {pod["metadata"]["name"]: pod for pod in pod_set["spec"]["pods"]}
            for pod in wanted.values():
                self.ensure(merged(pod, owned_by(pod_set)))
            for name in self.lab.pod_uids(self.namespace, pod_set["metadata"]["name"]).keys() - wanted.keys():
                self.api.delete("pod", name, self.namespace)

    def _labels(self, name):
        return {"metadata": {"labels": {"strimzi.io/cluster": name, "strimzi.io/kind": "Kafka"}}}
