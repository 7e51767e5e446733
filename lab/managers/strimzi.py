"""A stand-in for Strimzi, after its NodePoolUtils, NodeIdAssignor and BatchingTopicController."""

import itertools
import secrets

from lab.managers._data_operator import DataOperator, is_ready, label, labelled
from lab.managers._operator import SLOW
from lab.managers._stand_in import Type, condition, mark, owned_by
from lab.storage import merged

KAFKA = Type("kafka.strimzi.io/v1beta2", "Kafka", "kafkas")
POOL = Type("kafka.strimzi.io/v1beta2", "KafkaNodePool", "kafkanodepools")
TOPIC = Type("kafka.strimzi.io/v1beta2", "KafkaTopic", "kafkatopics")
POD_SET = Type("core.strimzi.io/v1beta2", "StrimziPodSet", "strimzipodsets")


class Strimzi(DataOperator):
    """The cluster's ID and the node IDs are only in the status. A broker does not start on a disk with another ID.

    The Kafka's controller keeps a StrimziPodSet, whose own controller ignores the pause.
    """

    types = (KAFKA, POD_SET, POOL, TOPIC)
    lag = SLOW

    def manifests(self, name, replicas, storage_class):
        storage = {"class": storage_class, "deleteClaim": True}
        pool = self.manifest(
            POOL, "pool", {"replicas": replicas, "storage": storage}, labels={"strimzi.io/cluster": name}
        )
        return [self.manifest(KAFKA, name, {"kafka": {"version": "4.0"}}), pool]

    def topic(self, name, kafka="db"):
        return self.manifest(TOPIC, name, {"partitions": 1}, labels={"strimzi.io/cluster": kafka})

    def data_for(self, claim):
        return f"{self.lab.content(self.namespace, claim)} {super().data_for(claim)}"

    def act(self):
        for cached, kafka in self.present(KAFKA):
            if mark(cached, "annotations", "strimzi.io/pause-reconciliation") == "true":
                self.report(kafka, condition("ReconciliationPaused", True))
            else:
                self._reconcile(kafka)
        for pod_set in self.api.list(POD_SET.name, self.namespace):
            wanted = {pod["metadata"]["name"]: pod for pod in pod_set["spec"]["pods"]}
            for pod in wanted.values():
                self.ensure(merged(pod, owned_by(pod_set)))
            for name in self.lab.pod_uids(self.namespace, pod_set["metadata"]["name"]).keys() - wanted.keys():
                self.api.delete("pod", name, self.namespace)
        self.erase_on_deletion(
            TOPIC, "strimzi.io/topic-operator", lambda each: mark(each, "annotations", "strimzi.io/managed") != "false"
        )

    def _reconcile(self, kafka):
        name = kafka["metadata"]["name"]
        pools = [pool for _, pool in self.present(POOL) if label(pool, "strimzi.io/cluster") == name]
        if not pools:
            return
        [pool] = pools
        known = (each.get("status", {}).get("clusterId") for each in (kafka, pool))
        cluster_id = next(filter(None, known), secrets.token_hex(6))
        nodes = pool.get("status", {}).get("nodeIds", [])[: pool["spec"]["replicas"]]
        free = (node for node in itertools.count() if node not in nodes)
        nodes = [*nodes, *itertools.islice(free, pool["spec"]["replicas"] - len(nodes))]
        self.report(kafka, {"clusterId": cluster_id})
        self.report(pool, {"clusterId": cluster_id, "nodeIds": nodes})
        labels = {"strimzi.io/cluster": name, "strimzi.io/kind": "Kafka", "strimzi.io/pool-name": "pool"}
        marks = merged(labelled(labels), owned_by(pool, controller=False))
        pods = []
        for claim in (f"data-{name}-pool-{node}" for node in nodes):
            storage = pool["spec"]["storage"]
            self.ensure_claim(claim, storage["class"], marks if storage["deleteClaim"] else labelled(labels))
            if self.api.get("pod", claim, self.namespace) or self._opens(claim, cluster_id):
                pods.append(self.pod(name, claim, None))
        self.enforce(self.object(POD_SET.api_version, POD_SET.kind, name, marks, spec={"pods": pods}))
        running = sum(map(is_ready, self.lab.pods(self.namespace, name)))
        self.report(kafka, condition("Ready", running == len(nodes)))

    def _opens(self, claim, cluster_id):
        content = self.lab.content(self.namespace, claim)
        if content == "":
            return self.overwrite(claim, cluster_id)
        # A topic's deletion leaves the ID alone, which one text cannot show.
        return content is not None and content.startswith((cluster_id, "without "))
