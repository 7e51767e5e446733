"""A controller that runs gets time to remove its load balancer, and one that is left behind is named."""

import threading
import time

import pytest

from in_process import call, done
from lab.examples import deployment, manifest, write
from lab.incidents._deletions import Crd, install, unique, wait_terminating
from repairs import succeeded

ADDRESS = "shop-1234.elb.example"
FINALIZER = "ingress.k8s.aws/resources"


def create(lab, obj, finalizer, status):
    obj["metadata"]["finalizers"] = [finalizer]
    lab.api.create(obj)
    lab.api.patch(obj["kind"].lower(), "shop", {"status": status}, obj["metadata"]["namespace"], "status")
    return obj


def ingress(lab, namespace):
    spec = {"defaultBackend": {"service": {"name": "shop", "port": {"number": 80}}}}
    obj = manifest("Ingress", "shop", namespace, "networking.k8s.io/v1", spec=spec)
    return create(lab, obj, FINALIZER, {"loadBalancer": {"ingress": [{"hostname": ADDRESS}]}})


def service(lab, namespace, finalizer="service.k8s.aws/resources"):
    obj = manifest("Service", "shop", namespace, spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    return create(lab, obj, finalizer, {"loadBalancer": {"ingress": [{"hostname": ADDRESS}]}})


def gateway(lab, namespace):
    crd = install(lab, Crd(f"{unique('gateway')}.example", "Gateway"))
    obj = manifest("Gateway", "shop", namespace, f"{crd.group}/v1", status={"addresses": [{"value": ADDRESS}]})
    obj["metadata"]["finalizers"] = ["gateway.example/clean-up"]
    return lab.api.create(obj)


def controller(lab, group, *resources):
    """A Ready pod in a namespace of its own, whose account may write to these types."""
    home = lab.namespace()
    lab.service_account(home, [{"apiGroups": [group], "resources": resources, "verbs": ["patch"]}], "controller")
    lab.pod(home, "controller", extra={"spec": {"serviceAccountName": "controller"}})


@pytest.mark.parametrize("kind", ["ingress", "service", "service of the cloud", "configmap"])
def test_a_running_controller_is_waited_for_whatever_the_kind(lab, space, kind):
    if kind == "ingress":
        ingress(lab, space)
        controller(lab, "networking.k8s.io", "ingresses")
    elif kind == "service":
        service(lab, space)
        controller(lab, "", "services")
    elif kind == "configmap":
        lab.api.create(
            manifest("ConfigMap", "shop", space) | {"metadata": {"name": "shop", "finalizers": ["a.example/b"]}}, space
        )
        controller(lab, "", "configmaps")
    else:
        service(lab, space, "service.kubernetes.io/load-balancer-cleanup")
    kind = kind.split()[0]
    lab.api.delete(kind, "shop", space)
    lab.api.delete("namespace", space)
    slow = threading.Timer(6, lab.api.patch, [kind, "shop", {"metadata": {"finalizers": None}}, space])
    slow.start()

    result = call("ns_force_finalize", lab.kubeconfig, namespaces=[space], grace_seconds=2)
    slow.cancel()

    assert done(succeeded(result), "remove_finalizer") == []


def test_a_pod_that_only_writes_to_other_types_is_not_waited_for(lab, space):
    ingress(lab, space)
    controller(lab, "networking.k8s.io", "networkpolicies", "ingresses/status")
    lab.api.delete("ingress", "shop", space)
    lab.api.delete("namespace", space)
    time.sleep(3)

    result = call("ns_force_finalize", lab.kubeconfig, namespaces=[space], grace_seconds=1, check=True)

    assert not any("Ingress" in note for note in succeeded(result)["notes"])


@pytest.mark.parametrize("make", [ingress, service, gateway])
def test_the_address_that_may_leak_is_named(lab, space, make):
    kind = make(lab, space)["kind"].lower()
    lab.api.delete(kind, "shop", space)
    lab.api.delete("namespace", space)
    wait_terminating(lab, kind, "shop", space)

    result = succeeded(call("ns_force_finalize", lab.kubeconfig, namespaces=[space], grace_seconds=0))

    [removal] = [action for action in result["actions"] if action["action"] == "remove_finalizer"]
    assert f"load balancer at {ADDRESS}" in removal["detail"]
    assert ADDRESS in str(removal["data"]["may_leave"])


def test_teardown_deletes_an_ingress_before_the_controller_that_has_to_clean_up(lab, space, tmp_path):
    lab.deployment(space, "controller")
    path = write(tmp_path / "app.yaml", deployment(space, "controller"), ingress(lab, space))

    result = succeeded(call("k8s_teardown", lab.kubeconfig, manifests=[str(path)], grace_seconds=0))

    assert done(result, "delete") == ["shop", "controller"]
    assert ADDRESS in str(result["actions"])
