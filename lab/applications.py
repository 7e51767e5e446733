"""A database with all that stands around it: a generated password, settings and a Service."""

import base64
import secrets

from lab.examples import manifest

LABELS = {"team": "payments", "backup": "daily"}
# The namespace controller looks again after half of this.
_QUICK = {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 2}}}}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def password_of(lab, namespace, name="db"):
    secret = lab.api.get("secret", name, namespace)
    return secret and base64.b64decode(secret["data"]["password"]).decode()


def install(lab, namespace, replicas=1, password=None, **statefulset):
    """Returns its claims and its password."""
    password = password or secrets.token_hex(12)
    lab.api.patch("namespace", namespace, {"metadata": {"labels": LABELS}})
    lab.api.create(manifest("Secret", "db", namespace, data={"password": encoded(password)}))
    lab.api.create(manifest("ConfigMap", "db", namespace, data={"max_connections": "200"}))
    lab.api.create(manifest("Service", "db", namespace, spec={"selector": {"app": "db"}, "ports": [{"port": 5432}]}))
    return lab.statefulset(namespace, "db", replicas=replicas, extra=_QUICK, **statefulset), password


def saved(lab, namespace, kind="configmap", journal="lifeboat-system"):
    """The ConfigMaps or Secrets that hold the checkpoints of the namespace."""
    return lab.api.list(kind, journal, labelSelector=f"lifeboat.k8s/checkpoint-of={namespace}")
