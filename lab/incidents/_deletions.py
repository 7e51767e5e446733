"""Building blocks for deletions that get stuck: an operator's CRD, dead webhooks and dead API groups."""

import uuid
from dataclasses import dataclass

from lab.api import ApiError
from lab.waiting import wait_until

FINALIZER = "operator.example/cleanup"


@dataclass(frozen=True)
class Crd:
    """The CRD of an operator that is not running."""

    group: str
    kind: str = "Widget"
    namespaced: bool = True

    @property
    def name(self):
        return f"{self.kind.lower()}s.{self.group}"


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:6]}"


def unstick_command(**variables):
    options = "".join(f" -e lifeboat_{name}={value}" for name, value in variables.items())
    return f"ansible-playbook lifeboat.k8s.unstick{options}"


def install(lab, crd=None, versions=("v1",)):
    """Create a CRD, by default in a new group, and wait until it is served. The first version is stored."""
    crd = crd or Crd(f"{unique('ops')}.example")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": crd.group,
        "scope": "Namespaced" if crd.namespaced else "Cluster",
        "names": {"kind": crd.kind, "plural": f"{crd.kind.lower()}s"},
        "versions": [{"name": v, "served": True, "storage": v == versions[0], "schema": schema} for v in versions],
    }
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    lab.api.create(header | {"metadata": {"name": crd.name}, "spec": spec})
    wait_until(lambda: not error_of(lambda: lab.api.list(crd.name)), f"{crd.name} to be served")
    return crd


def resource(lab, crd, namespace, name="main", finalizers=(FINALIZER,), version="v1", **fields):
    manifest = {"apiVersion": f"{crd.group}/{version}", "kind": crd.kind, **fields}
    return lab.api.create(manifest | {"metadata": {"name": name, "finalizers": list(finalizers)}}, namespace)


def held(lab, namespace, name="held", finalizer=FINALIZER, kind="ConfigMap", **fields):
    """A ConfigMap or Secret, with a finalizer that nobody will remove."""
    metadata = {"name": name, "finalizers": [finalizer] if finalizer else []}
    return lab.api.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}, namespace)


def owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    return {"metadata": {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}}


def wait_terminating(lab, kind, name, namespace=None):
    return lab.api.wait_for(kind, name, namespace, lambda obj: "deletionTimestamp" in obj["metadata"])


def delete_namespaces(lab, *names):
    """Returns once the controller has made its first attempt at each."""
    for name in names:
        lab.api.delete("namespace", name)
    for name in names:
        lab.api.wait_for("namespace", name, until=lambda obj: obj["status"].get("conditions"))


def finalize_by_hand(lab, name):
    """The usual trick, which orphans whatever is left."""
    lab.api.delete("namespace", name)

    def finalized():
        current = lab.api.get("namespace", name)
        if current:
            error_of(lambda: lab.api.replace(current | {"spec": {"finalizers": []}}, "finalize"))
        return current is None

    wait_until(finalized, f"the namespace {name} to go")


def keys_of(lab, *words):
    """What etcd holds under these namespaces, API groups or names."""
    return [key for key in lab.etcd.keys() if set(words) & set(key.split("/"))]  # noqa: SIM118


def open_records(lab):
    return lab.api.list("configmap", "lifeboat-system", labelSelector="lifeboat.k8s/state=open")


def error_of(request):
    try:
        request()
    except ApiError as error:
        return str(error)
    return ""


def gone_backend():
    return {"namespace": "default", "name": unique("gone")}


def silent_backend(lab, namespace, port, ready):
    """A Service that nothing answers on. `port` is one that the caller holds without listening.

    The API server dials the Service's own address, which is loopback in the lab, and never an endpoint.
    """
    name = unique("backend")
    spec = {"ports": [{"name": "https", "port": port}]}
    lab.api.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}, namespace)
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": spec["ports"],
        "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}],
    }
    lab.api.create(endpoints, namespace)
    return {"namespace": namespace, "name": name, "port": port}


def dead_api_service(lab, backend=None, group=None):
    """Returns its name, once discovery fails for it. Every namespace's deletion then hangs."""
    group = group or f"{unique('api')}.example"
    spec = {"group": group, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": backend or gone_backend(), "insecureSkipTLSVerify": True}
    name = f"v1beta1.{group}"
    header = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    lab.api.create(header | {"metadata": {"name": name}, "spec": spec})
    lab.api.wait_for("apiservice", name, until=lambda obj: obj["status"].get("conditions"))
    wait_until(lambda: error_of(lambda: lab.api.request("GET", f"/apis/{group}/v1beta1")).startswith("503"), name)
    return name


def dead_webhook(lab, namespace, operations, resources=("configmaps",), backend=None, kind="Validating"):
    """Returns the configuration's name once it rejects requests, in one namespace or, given None, everywhere."""
    name = unique("guard")
    witness = unique("witness")

    def hook(stem, rule, **selectors):
        return {
            "name": f"{stem}.operator.example",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 2,
            "clientConfig": {"service": service},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], **rule}],
            **selectors,
        }

    service = backend or gone_backend()
    scope = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}} if namespace else {}
    hooks = [
        hook(name, {"operations": list(operations), "resources": list(resources)}, **scope),
        # Matches only the dry run below, which shows when the API server has loaded the configuration.
        hook(
            witness,
            {"operations": ["CREATE"], "resources": ["serviceaccounts"]},
            objectSelector={"matchLabels": {witness: "true"}},
        ),
    ]
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"{kind}WebhookConfiguration"}
    lab.api.create(header | {"metadata": {"name": name}, "webhooks": hooks})
    account = {"metadata": {"name": witness, "labels": {witness: "true"}}}
    path = lab.api.path("serviceaccount", None, namespace or "default")
    wait_until(
        lambda: "failed calling webhook" in error_of(lambda: lab.api.request("POST", path, account, dryRun="All")), name
    )
    return name


def break_conversion(lab, crd):
    """For a CRD installed with ("v1alpha1", "v1"): store v1 from now on, converting by a webhook that is gone."""
    versions = lab.api.get("crd", crd.name)["spec"]["versions"]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": gone_backend()}}
    spec = {
        "versions": [version | {"storage": version["name"] == "v1"} for version in versions],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    conversion = lab.api.patch("crd", crd.name, {"spec": spec})["spec"]["conversion"]
    path = lab.api.path(crd.name, api_version=f"{crd.group}/v1")
    wait_until(lambda: "conversion webhook" in error_of(lambda: lab.api.request("GET", path, limit=500)), "the fault")
    return conversion


def failed_attachment(lab, name, policy="Retain", driver="disk.lab.example"):
    """A deleted volume that never attached, and the attachment that holds it. Returns both."""
    finalizers = {"finalizers": ["external-attacher/" + driver.replace(".", "-")]}
    volume = lab.volume(name, content="kept", policy=policy, extra={"metadata": finalizers})
    spec = {"attacher": driver, "nodeName": "node-1", "source": {"persistentVolumeName": name}}
    header = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment"}
    with lab.paused("attacher"):
        lab.api.delete("pv", name)
        attachment = lab.api.create(header | {"metadata": {"name": f"csi-{name}", **finalizers}, "spec": spec})
        status = {"status": {"attached": False, "attachError": {"message": "timed out"}}}
        lab.api.patch("volumeattachment", f"csi-{name}", status, subresource="status")
    return volume, attachment
