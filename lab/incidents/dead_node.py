"""A node lost power. Its pods stay Terminating and its disks attached, so a new pod waits with Multi-Attach."""

import contextlib

from lab.waiting import wait_until


@contextlib.contextmanager
def only(lab, node):
    """Add a node, and have the scheduler use no other until the block ends."""
    others = [each["metadata"]["name"] for each in lab.api.list("node") if not each["spec"].get("unschedulable")]
    lab.nodes.add(node)
    lab.kubectl("cordon", *others)
    try:
        yield
    finally:
        lab.kubectl("uncordon", *others)


def deploy(lab, namespace):
    """Return the dead node's name, and the claim of each application."""
    with only(lab, namespace):
        claims = {"db": lab.statefulset(namespace, "db", replicas=1)[0], "web": lab.claim(namespace, "uploads")}
        lab.deployment(namespace, "web", claims["web"])
    lab.nodes.set_ready(namespace, False)
    # As the node lifecycle controller does after five minutes. The lab does not run it.
    for name in lab.pod_uids(namespace):
        lab.api.delete("pod", name, namespace)
    wait_until(lambda: sum("nodeName" in pod["spec"] for pod in lab.pods(namespace, "web")) == 2, "a new pod")
    return namespace, claims


def stage(lab, namespace):
    node, _ = deploy(lab, namespace)
    return f"ansible-playbook lifeboat.k8s.recover -e lifeboat_dead_nodes={node}"
