"""`kubectl delete -k` hangs on a database's static volumes, whose claims nothing deletes."""

import shlex

from lab import examples


def stage(lab, namespace):
    overlay = examples.database(lab, namespace, lab.folder / namespace)
    text = (overlay / "volumes.yaml").read_text()
    (overlay / "volumes.yaml").write_text(text.replace("name: demo-db", f"name: {namespace}-db"))
    lab.kubectl("apply", "-k", overlay)
    lab.wait_running(namespace, "db", 3)
    examples.fill(lab, namespace)
    lab.kubectl("delete", "-k", overlay, "--wait=false")
    return f"ansible-playbook lifeboat.k8s.rebuild -e lifeboat_manifests={shlex.quote(str(overlay))}"
