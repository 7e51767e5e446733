"""A demo has written to a database, changed its password, added a Deployment and deleted the settings."""

from lab import applications
from lab.examples import deployment


def stage(lab, namespace):
    lab.snapshotter.add_class(name="lab", default=True)
    claims, _ = applications.install(lab, namespace, replicas=2)
    lab.playbook("protect", lifeboat_namespaces=namespace, lifeboat_snapshot_name="golden").succeeded()
    give_a_demo(lab, namespace, claims)
    return f"ansible-playbook lifeboat.k8s.reset -e lifeboat_namespaces={namespace}"


def give_a_demo(lab, namespace, claims):
    for claim in claims:
        lab.disks.write(claim.pv, "the audience's orders")
    lab.api.patch("secret", "db", {"data": {"password": applications.encoded("shown on screen")}}, namespace)
    lab.api.create(deployment(namespace, "hello"))
    lab.api.delete("configmap", "db", namespace)
