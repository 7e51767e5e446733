"""Deletes a running database's volumes, runs `recover`, and checks the outcome."""

from lab.cluster import Lab
from lab.errors import LabError
from lab.overview import state_of, storage_table, table

NAMESPACE = "shop"


def say(text):
    print(text, flush=True)


def main(story=None):
    say("Starting etcd, the API server, the controller-manager and the scheduler on loopback...")
    with Lab() as lab:
        (story or show)(lab)
    say("The lab is stopped.")


def show(lab):
    lab.namespace(NAMESPACE)
    say(f"\n1. A database with three replicas runs on Kubernetes {lab.version}.\n")
    built = lab.statefulset(NAMESPACE, "db", static=True)
    claims = [lab.fill(NAMESPACE, claim.name, f"orders of replica {index}") for index, claim in enumerate(built)]
    pods = lab.pod_uids(NAMESPACE)
    say(storage_table(lab, NAMESPACE))

    say("\n2. The mistake. Each disk is now destroyed as soon as its claim goes.\n\n  $ kubectl delete pv --all\n")
    lab.kubectl("delete", "pv", "--all", "--wait=false")
    say(storage_table(lab, NAMESPACE))

    say(f"\n3. The rescue.\n\n  $ ansible-playbook lifeboat.k8s.recover -e lifeboat_namespaces={NAMESPACE}")
    run = lab.playbook("recover", args=["-e", f"lifeboat_namespaces={NAMESPACE}"], lifeboat_report=None)
    say(run.stdout.rstrip())
    if run.rc:
        raise LabError(f"The playbook failed with status {run.rc}.")

    say(f"\n4. Afterwards.\n\n{storage_table(lab, NAMESPACE)}\n")
    verdicts = {pod: examine(lab, pod, pods[pod], claim) for pod, claim in zip(sorted(pods), claims, strict=True)}
    headings = ("POD", *map(str.upper, verdicts["db-0"]))
    rows = [(pod, *("yes" if holds else "NO" for holds in verdict.values())) for pod, verdict in verdicts.items()]
    say(table([headings, *rows]))
    if not all(all(verdict.values()) for verdict in verdicts.values()):
        raise LabError("The database was not rescued: see the table above.")
    say("\nEvery replica has its own data, and none was restarted.")


def examine(lab, name, uid, claim):
    pod = lab.api.get("pod", name, NAMESPACE)
    pvc = lab.api.get("pvc", claim.name, NAMESPACE)
    pv = lab.api.get("pv", claim.volume)
    return {
        "own data": lab.content(NAMESPACE, claim.name) == lab.pod_content(NAMESPACE, name) == claim.content,
        "never restarted": bool(pod) and (pod["metadata"]["uid"], state_of(pod)) == (uid, "Running"),
        "same claim": bool(pvc) and (pvc["metadata"]["uid"], state_of(pvc)) == (claim.uid, "Bound"),
        "volume safe": bool(pv) and (state_of(pv), pv["spec"]["persistentVolumeReclaimPolicy"]) == ("Bound", "Retain"),
    }
