"""Deletes a running database's namespace, brings it back with one `recover`, and checks the outcome."""

from lab import applications
from lab.adversaries import release_pods
from lab.demo import NAMESPACE, say
from lab.errors import LabError
from lab.overview import state_of, storage_table, table
from lab.waiting import wait_until


def show(lab, namespace=NAMESPACE, args=()):
    """Returns the playbook's run and the database's password."""
    lab.namespace(namespace)
    say(f"\n1. A database with two replicas and a generated password runs on Kubernetes {lab.version}.\n")
    claims, password = applications.install(lab, namespace, replicas=2, hold="forever")
    uid = lab.api.get("namespace", namespace)["metadata"]["uid"]
    say(storage_table(lab, namespace))

    say(f"\n2. The mistake. Disks and password go once the pods have stopped.\n\n  $ kubectl delete ns {namespace}")
    lab.kubectl("delete", "ns", namespace, "--wait=false")

    variables = ["-e", f"lifeboat_namespaces={namespace}", "-e", "lifeboat_recreate_namespace=true"]
    say("\n3. The rescue, begun in time: here the pods go on stopping until it has saved the namespace.")
    say(f"\n  $ ansible-playbook lifeboat.k8s.recover {' '.join(variables)}")
    run = lab.start_playbook("recover", args=[*variables, *args], lifeboat_report=None)
    wait_until(lambda: applications.saved(lab, namespace, "secret") or run.process.poll() is not None, "the save")
    release_pods(lab, namespace)
    say(run.wait().stdout.rstrip())
    if run.rc:
        raise LabError(f"The playbook failed with status {run.rc}.")

    say(f"\n4. Afterwards.\n\n{storage_table(lab, namespace)}\n")
    metadata, pods = lab.api.get("namespace", namespace)["metadata"], lab.pods(namespace)
    verdicts = {
        "The namespace is a new one": metadata["uid"] != uid,
        "It has its labels": applications.LABELS.items() <= metadata["labels"].items(),
        "The password is the same": applications.password_of(lab, namespace) == password,
        "The settings and the Service are back": all(lab.api.get(k, "db", namespace) for k in ("configmap", "service")),
        "Both pods run": [state_of(pod) for pod in pods] == ["Running", "Running"],
        "Each has its own data": all(lab.pod_content(namespace, f"db-{i}") == c.content for i, c in enumerate(claims)),
    }
    say(table([(claim, "yes" if holds else "NO") for claim, holds in verdicts.items()]))
    if not all(verdicts.values()):
        raise LabError("The application is not back: see the table above.")
    return run, password
