"""Stand-ins for operators. `deploy` makes a resource whose pods run, and returns it with their claims."""

from lab.managers._stand_in import StandIn, Type, condition, manifest_of, mark, owned_by
from lab.reconciler import finalizers, is_terminating
from lab.storage import claim_spec, merged
from lab.workloads import pod_template

_SLOW = 0.6


class StatefulSetOperator(StandIn):
    """Unless it is paused, it keeps the replicas of a StatefulSet. This one is an operator of the user's own."""

    types = (Type("db.lab.example/v1", "Database", "databases"),)
    spec = None

    def deploy(self, name="db", replicas=2, **options):
        resource = self.create(self.types[0], name, {"replicas": replicas, **(self.spec or {})})
        extra = self.marks(resource)
        return resource, self.lab.statefulset(self.namespace, name, replicas=replicas, extra=extra, **options)

    def marks(self, resource):
        return owned_by(resource)

    def is_paused(self, resource):
        return resource["spec"].get("maintenance", {}).get("enabled", False)

    def status(self, is_paused):
        return {"phase": "Maintenance" if is_paused else "Running"}

    def act(self):
        for resource in self.resources(self.types[0]):
            if not self.is_paused(resource):
                self.scale(resource, resource["spec"]["replicas"])
            if status := self.status(self.is_paused(resource)):
                self.report(resource, status)

    def scale(self, resource, replicas):
        place = {"name": resource["metadata"]["name"], "namespace": self.namespace}
        wanted = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": place, "spec": {"replicas": replicas}}
        if self.live(wanted):
            self.enforce(wanted)


class Prometheus(StatefulSetOperator):
    types, lag = (Type("monitoring.coreos.com/v1", "Prometheus", "prometheuses"),), _SLOW

    def is_paused(self, resource):
        return resource["spec"].get("paused", False)

    def status(self, is_paused):
        return {"paused": is_paused}


class Crunchy(Prometheus):
    types = (Type("postgres-operator.crunchydata.com/v1beta1", "PostgresCluster", "postgresclusters"),)
    spec = {"paused": False}  # noqa: RUF012 - never changed

    def status(self, is_paused):
        return condition("Progressing", False, "Paused") if is_paused else {"conditions": []}


class RabbitMq(StatefulSetOperator):
    types, lag = (Type("rabbitmq.com/v1beta1", "RabbitmqCluster", "rabbitmqclusters"),), _SLOW

    def is_paused(self, resource):
        return mark(resource, "labels", "rabbitmq.com/pauseReconciliation") == "true"

    def status(self, is_paused):
        return condition("NoWarnings", not is_paused, "reconciliation paused" if is_paused else "NoWarnings")


class Eck(StatefulSetOperator):
    types = (Type("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "elasticsearches"),)

    def is_paused(self, resource):
        return mark(resource, "annotations", "eck.k8s.elastic.co/managed") == "false"

    def status(self, is_paused):
        return None


class Zalando(Eck):
    types = (Type("acid.zalan.do/v1", "postgresql", "postgresqls"),)

    def marks(self, resource):
        return {"metadata": {"labels": {"application": "spilo", "cluster-name": resource["metadata"]["name"]}}}

    def is_paused(self, resource):
        return bool(mark(resource, "annotations", "acid.zalan.do/controller"))


class PerconaXtraDb(StatefulSetOperator):
    """Its pause stops all its pods, and it goes on enforcing that."""

    types = (Type("pxc.percona.com/v1", "PerconaXtraDBCluster", "perconaxtradbclusters"),)

    def act(self):
        for resource in self.resources(self.types[0]):
            is_paused, pods = resource["spec"].get("pause"), self.lab.pods(self.namespace, resource["metadata"]["name"])
            self.scale(resource, 0 if is_paused else resource["spec"]["replicas"])
            self.report(resource, {"state": ("stopping" if pods else "paused") if is_paused else "ready"})
            if is_paused and "percona.com/delete-psmdb-pvc" in finalizers(resource):
                for claim in self.api.list("pvc", self.namespace):
                    self.api.delete("pvc", claim["metadata"]["name"], self.namespace)


class PerconaMongoDb(PerconaXtraDb):
    types = (Type("psmdb.percona.com/v1", "PerconaServerMongoDB", "perconaservermongodbs"),)


class _PodOperator(StandIn):
    def claims(self, name, replicas, marks):
        self._class = self.lab.storage_class()
        names = [f"{name}-{index}" for index in range(replicas)]
        return [self.lab.dynamic_claim(self.namespace, each, self._class, extra=marks) for each in names]

    def pod(self, app, claim, marks):
        head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": claim, "namespace": self.namespace}}
        return merged(merged(head, pod_template(app, claim)), marks)

    def ensure(self, manifest):
        if not self.live(manifest):
            self.enforce(manifest)

    def ensure_claim(self, name, marks):
        """A PVC that is missing is made again, empty."""
        head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claim_spec(self._class)}
        self.ensure(merged(head | {"metadata": {"name": name, "namespace": self.namespace}}, marks))

    def started(self, resource, claims):
        """Until now it has left the resource alone."""
        resource = self.patch(resource, {"spec": {"claims": [claim.name for claim in claims]}})
        self.lab.wait_running(self.namespace, resource["metadata"]["name"], len(claims))
        return resource, claims

    def deployed(self):
        return [each for each in self.resources(self.types[0]) if "claims" in each["spec"]]


class CloudNativePg(_PodOperator):
    types = (Type("postgresql.cnpg.io/v1", "Cluster", "clusters"),)

    def deploy(self, name="db", replicas=2):
        cluster = self.create(self.types[0], name, {"instances": replicas})
        return self.started(cluster, self.claims(name, replicas, owned_by(cluster)))

    def act(self):
        for cluster in self.deployed():
            is_off = mark(cluster, "annotations", "cnpg.io/reconciliationLoop") == "disabled"
            for claim in () if is_off else cluster["spec"]["claims"]:
                self.ensure_claim(claim, owned_by(cluster))
                self.ensure(self.pod(cluster["metadata"]["name"], claim, owned_by(cluster)))


class Strimzi(_PodOperator):
    """The Kafka's controller keeps a StrimziPodSet, whose own controller ignores the pause."""

    types = (
        Type("kafka.strimzi.io/v1beta2", "Kafka", "kafkas"),
        Type("core.strimzi.io/v1beta2", "StrimziPodSet", "strimzipodsets"),
    )
    lag = _SLOW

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


class KubeVirt(_PodOperator):
    """A machine has an instance, which has a pod."""

    types = (
        Type("kubevirt.io/v1", "VirtualMachine", "virtualmachines"),
        Type("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances"),
    )

    def deploy(self, name="db", spec=None):
        machine = self.create(self.types[0], name, spec or {"runStrategy": "Always"})
        return self.started(machine, self.claims(name, 1, None))

    def act(self):
        for machine in self.deployed():
            name, spec = machine["metadata"]["name"], machine["spec"]
            instance = self.api.get(self.types[1].name, name, self.namespace)
            if spec.get("runStrategy") == "Halted" or spec.get("running") is False:
                self.api.delete(self.types[1].name, name, self.namespace)
                self.api.delete("pod", spec["claims"][0], self.namespace)
            elif instance is None:
                self.create(self.types[1], name, {}, owned_by(machine))
            else:
                self.ensure(self.pod(name, spec["claims"][0], owned_by(instance)))


class ArgoRollouts(_PodOperator):
    """A paused canary sets no replica counts. A paused blue-green goes on."""

    types = (Type("argoproj.io/v1alpha1", "Rollout", "rollouts"),)

    def deploy(self, name="db", spec=None):
        rollout = self.create(self.types[0], name, {"replicas": 1, "strategy": {"blueGreen": {}}, **(spec or {})})
        claims = self.claims(name, 1, None)
        pods = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name, claims)}
        head = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": pods}
        self.api.create(merged(head, owned_by(rollout)), self.namespace)
        return self.started(rollout, claims)

    def act(self):
        for rollout in self.deployed():
            replica_set, spec = self.api.get("replicaset", rollout["metadata"]["name"], self.namespace), rollout["spec"]
            if (
                replica_set
                and not is_terminating(replica_set)
                and not (spec.get("paused") and "canary" in spec["strategy"])
            ):
                self.enforce(manifest_of(replica_set) | {"spec": {"replicas": spec["replicas"]}})


class DeploymentConfig(_PodOperator):
    """Unless it is paused, it keeps the replicas of a ReplicationController."""

    types = (Type("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs"),)

    def deploy(self, name="db"):
        config, claims = self.create(self.types[0], name, {"replicas": 1}), self.claims(name, 1, None)
        pods = {"replicas": 1, "selector": {"app": name}, "template": pod_template(name, claims)}
        head = {"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": name}, "spec": pods}
        self.api.create(merged(head, owned_by(config)), self.namespace)
        return self.started(config, claims)

    def act(self):
        for config in self.deployed():
            controller = self.api.get("rc", config["metadata"]["name"], self.namespace)
            if controller and not config["spec"].get("paused"):
                self.enforce(manifest_of(controller) | {"spec": {"replicas": config["spec"]["replicas"]}})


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
