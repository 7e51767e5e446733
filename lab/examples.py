"""Private copies of the examples, and other manifests that tests tear down and rebuild."""

import shutil

import yaml

from lab.environment import ROOT
from lab.storage import claim_spec
from lab.workloads import pod_template

CLAIMS = [f"data-db-{index}" for index in range(3)]
# The API server's own bookkeeping, and the journal.
_NOT_CONTENT = ("/events/", "/leases/", "/masterleases/", "/ranges/", "lifeboat-system")


def database(lab, namespace, folder):
    """The demo overlay, with its namespace and its volumes' folders changed to the test's own."""
    shutil.copytree(ROOT / "examples/database", folder / "database")
    overlay = folder / "database/overlays/demo"
    _replace(overlay / "kustomization.yaml", "namespace: default", f"namespace: {namespace}")
    _replace(overlay / "volumes.yaml", "/tmp/lifeboat-demo", str(lab.disks.files.folder / namespace))
    return overlay


def operator(folder, name):
    """The operator's install under another namespace and API group: a removed CRD is served a moment longer."""
    shutil.copytree(ROOT / "examples/operator", folder / "operator")
    for path in (folder / "operator").iterdir():
        _replace(path, "demo.example.com", f"{name}.example.com")
        path.write_text(path.read_text().replace("e: widgets\n", f"e: {name}\n"))
    return folder / "operator"


def write(path, *manifests):
    path.write_text(yaml.safe_dump_all(manifests))
    return path


def manifest(kind, name, namespace=None, api_version="v1", **body):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def deployment(namespace, name, claims=(), **pod):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, claims, **pod)}
    return manifest("Deployment", name, namespace, "apps/v1", spec=spec)


def statefulset(namespace, storage_class, replicas=3, size_gib=1, **spec):
    found = deployment(namespace, "db") | {"kind": "StatefulSet"}
    found["spec"] |= {"replicas": replicas, "serviceName": "db", "podManagementPolicy": "Parallel", **spec}
    found["spec"]["volumeClaimTemplates"] = [
        {"metadata": {"name": "data"}, "spec": claim_spec(storage_class, size_gib)}
    ]
    found["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return found


def fill(lab, namespace, text="data", claims=CLAIMS):
    """Write something different to each claim, and return it by claim."""
    return {name: lab.fill(namespace, name, f"{text} of {name}").content for name in claims}


def contents(lab, namespace, claims=CLAIMS):
    return {name: lab.content(namespace, name) for name in claims}


def stored(lab):
    """The keys of the objects in etcd."""
    return {key for key in lab.etcd.keys() if not any(part in key for part in _NOT_CONTENT)}  # noqa: SIM118


def _replace(path, old, new):
    text = path.read_text()
    assert old in text, f"{path} no longer has {old!r}"
    path.write_text(text.replace(old, new))
