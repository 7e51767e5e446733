"""An install was deleted namespace first. Its APIService has lost its backend, so the namespace never goes."""

import shlex

from lab import examples
from lab.examples import manifest


def manifests(namespace):
    group = f"metrics.{namespace}.example.com"
    api = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    api |= {"service": {"namespace": namespace, "name": "api"}, "insecureSkipTLSVerify": True}
    return [
        manifest("Namespace", namespace),
        manifest("APIService", f"v1.{group}", api_version="apiregistration.k8s.io/v1", spec=api),
        manifest("Service", "api", namespace, spec={"selector": {"app": "api"}, "ports": [{"port": 443}]}),
        examples.deployment(namespace, "api"),
    ]


def stage(lab, namespace):
    path = examples.write(lab.folder / f"{namespace}.yaml", *manifests(namespace))
    lab.kubectl("apply", "-f", path)
    lab.api.delete("namespace", namespace)
    return f"ansible-playbook lifeboat.k8s.teardown -e lifeboat_manifests={shlex.quote(str(path))}"
