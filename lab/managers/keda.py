"""Stands in for KEDA with a trigger that is always active. The HPA that it makes is served by the real controller."""

from lab.managers._stand_in import StandIn, Type, condition, mark, owned_by
from lab.storage import merged

SCALED_OBJECT = Type("keda.sh/v1alpha1", "ScaledObject", "scaledobjects")


class Keda(StandIn):
    types = (SCALED_OBJECT,)
    field_manager = "keda"
    lag = 0.6

    def scaled_object(self, name, target, extra=None):
        reference = {"name": target["metadata"]["name"]}
        if target["kind"] != "Deployment":
            reference |= {key: target[key] for key in ("apiVersion", "kind")}
        return self.create(SCALED_OBJECT, name, {"scaleTargetRef": reference}, extra)

    def act(self):
        for each in self.resources(SCALED_OBJECT):
            target = {"apiVersion": "apps/v1", "kind": "Deployment"} | each["spec"]["scaleTargetRef"]
            name = f"keda-hpa-{each['metadata']['name']}"
            held = mark(each, "annotations", "autoscaling.keda.sh/paused-replicas")
            is_paused = held is not None or mark(each, "annotations", "autoscaling.keda.sh/paused") == "true"
            self.report(each, condition("Paused", is_paused) | {"hpaName": name})
            workload = self.api.get(target["kind"], target["name"], self.namespace)
            if is_paused:
                self.api.delete("hpa", name, self.namespace)
            else:
                self.api.ensure(merged(_autoscaler(name, each, target), owned_by(each)), self.namespace)
            if workload and (held or (not is_paused and workload["spec"]["replicas"] == 0)):
                place = {"name": target.pop("name"), "namespace": self.namespace}
                self.enforce(target | {"metadata": place, "spec": {"replicas": int(held or 1)}})


def _autoscaler(name, scaled_object, target):
    metadata = {"name": name, "labels": {"scaledobject.keda.sh/name": scaled_object["metadata"]["name"]}}
    spec = {"scaleTargetRef": target, "maxReplicas": 5}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}
