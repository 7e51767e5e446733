"""Gives a database a golden checkpoint, spoils it as a demo would, and takes all of that back with one `reset`."""

from lab import applications
from lab.demo import NAMESPACE, say
from lab.errors import LabError
from lab.incidents.after_a_demo import give_a_demo
from lab.overview import state_of, storage_table, table


def show(lab, namespace=NAMESPACE):
    lab.namespace(namespace)
    lab.snapshotter.add_class(name="lab", default=True)
    say(f"\n1. A database with two replicas and a generated password runs on Kubernetes {lab.version}.\n")
    claims, password = applications.install(lab, namespace, replicas=2)
    say(storage_table(lab, namespace))

    say("\n2. Its golden state is saved, once.")
    _run(lab, "protect", f"lifeboat_namespaces={namespace}", "lifeboat_snapshot_name=golden")

    say("\n3. The demo writes to it, changes its password, adds a Deployment and deletes its settings.\n")
    give_a_demo(lab, namespace, claims)
    say(storage_table(lab, namespace))

    say("\n4. The reset.")
    _run(lab, "reset", f"lifeboat_namespaces={namespace}", "lifeboat_keep_data=false")

    say(f"\n5. Afterwards.\n\n{storage_table(lab, namespace)}\n")
    verdicts = {
        "The password is the golden one": applications.password_of(lab, namespace) == password,
        "The settings are back": bool(lab.api.get("configmap", "db", namespace)),
        "The Deployment has gone": not lab.api.get("deployment", "hello", namespace),
        "Both pods run": [state_of(pod) for pod in lab.pods(namespace, "db")] == ["Running", "Running"],
        "Each has its golden data": all(
            lab.pod_content(namespace, f"db-{i}") == c.content for i, c in enumerate(claims)
        ),
    }
    say(table([(claim, "yes" if holds else "NO") for claim, holds in verdicts.items()]))
    if not all(verdicts.values()):
        raise LabError("The namespace is not as it was: see the table above.")


def _run(lab, playbook, *variables):
    args = [word for variable in variables for word in ("-e", variable)]
    say(f"\n  $ ansible-playbook lifeboat.k8s.{playbook} {' '.join(args)}")
    run = lab.playbook(playbook, args=args, lifeboat_report=None)
    say(run.stdout.rstrip())
    if run.rc:
        raise LabError(f"The playbook failed with status {run.rc}.")
