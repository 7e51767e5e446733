"""Repairs that need no cloud."""

from crash.scenarios.catalogue import rebind, scenario
from crash.scene import Command
from lab import drivers
from lab.storage import claim_spec
from repairs import delete_claims, delete_volumes, lose_volume, release

KEPT = {"metadata": {"labels": {"tier": "gold"}, "annotations": {"owner": "shop"}}}


def used(scene, user="pod", name="data", kind=None, **options):
    claim = scene.claim(name, kind, **{"extra": KEPT, "claim_extra": KEPT} | options)
    getattr(scene.lab, user)(scene.name, name, claim, **({"active": True} if user == "cronjob" else {}))
    return claim


def database(scene):
    """The second replica of two, in a StatefulSet that deletes the claims of the replicas that it scales away."""
    claims = scene.lab.statefulset(scene.name, "db", replicas=2, kind="nfs", when_scaled="Delete")
    return [scene.expect(claim) for claim in claims]


@scenario("protect", first_use=True)
def retain(scene):
    scene.claim("data", used=False)
    return Command("k8s_pv_retain", {"namespaces": scene.name})


@scenario("protect")
def retain_undone(scene):
    scene.succeed(retain(scene))
    return Command("k8s_pv_retain", {"namespaces": scene.name, "reclaim_policy": "original"})


@scenario("recover", first_use=True)
def terminating_volume(scene):
    delete_volumes(scene.lab, [used(scene)])
    return rebind(scene)


@scenario("recover")
def original_policy(scene):
    claim = used(scene, kind="hostpath")
    delete_volumes(scene.lab, [claim])
    return rebind(scene, volumes=claim.volume, reclaim_policy="original")


@scenario("recover")
def claim_of_statefulset(scene):
    delete_claims(scene.lab, database(scene)[:1])
    return rebind(scene, allow_downtime=True)


def _claim_of(scene, user):
    delete_claims(scene.lab, [used(scene, user, kind="nfs")])
    return rebind(scene, allow_downtime=True)


@scenario("recover")
def claim_of_daemonset(scene):
    return _claim_of(scene, "daemonset")


@scenario("recover")
def claim_of_cronjob(scene):
    return _claim_of(scene, "cronjob")


@scenario("recover")
def claim_of_bare_pod(scene):
    return _claim_of(scene, "pod")


@scenario("recover")
def claim_and_volume_of_deployment(scene):
    claim = used(scene, "deployment")
    delete_claims(scene.lab, [claim])
    delete_volumes(scene.lab, [claim])
    return rebind(scene, selector="tier=gold", allow_downtime=True)


@scenario("recover")
def released_with_waiting_claim(scene):
    release(scene.lab, scene.claim("data", used=False, policy="Retain"))
    head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    scene.api.create(head | {"spec": claim_spec("")}, scene.name)
    return rebind(scene)


@scenario("recover")
def released_with_no_claim(scene):
    claim = scene.claim("data", used=False, policy="Retain")
    release(scene.lab, claim)
    return rebind(scene, claims=claim.ref)


@scenario("recover")
def lost_claim(scene):
    claim = scene.claim("data", used=False)
    scene.succeed(Command("k8s_pv_retain", {"namespaces": scene.name}))
    lose_volume(scene.lab, claim)
    return rebind(scene)


@scenario("recover")
def renamed_topology(scene):
    old = {"spec": {"nodeAffinity": drivers.affinity("failure-domain.beta.kubernetes.io/zone", "lab-a")}}
    scene.claim("data", "nfs", used=False, extra=old)
    return rebind(scene)


@scenario("recover")
def stuck_attachment(scene):
    claim = scene.claim("data", used=False)
    metadata = {"name": f"{scene.name}-stuck", "finalizers": ["external-attacher/gone-example"]}
    spec = {"attacher": "gone.example", "nodeName": "gone", "source": {"persistentVolumeName": claim.volume}}
    scene.api.create(
        {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": metadata, "spec": spec}
    )
    return rebind(scene, timeout=8)  # How long it leaves the attacher to do the job.


@scenario("move")
def move_to_claim(scene):
    claim = used(scene, "deployment", kind="nfs")
    scene.contents = {f"{scene.name}/moved": claim.content}
    return rebind(scene, claims=claim.ref, to_claim=f"{scene.name}/moved", allow_downtime=True)


@scenario("move")
def move_to_csi(scene):
    used(scene, kind="ebs-in-tree", zone="lab-a")
    return rebind(scene, to_csi=True, allow_downtime=True)


@scenario("pause and resume", stays_open=True, first_use=True)
def pause(scene):
    scene.expect(scene.lab.statefulset(scene.name, "db", replicas=1, kind="nfs", when_scaled="Delete")[0])
    used(scene, name="bare", kind="nfs")
    scene.running = []
    return Command("k8s_workload_pause", {"namespaces": scene.name})


@scenario("pause and resume")
def resume(scene):
    scene.succeed(pause(scene))
    scene.running = list(scene.contents.values())
    return Command("k8s_workload_pause", {"namespaces": scene.name, "state": "resumed"})


@scenario("undelete_etcd")
def undelete(scene):
    claim = used(scene, kind="nfs")
    delete_claims(scene.lab, [claim])
    delete_volumes(scene.lab, [claim])
    return Command("pv_etcd_undelete", {"namespaces": scene.name, "etcd_endpoint": scene.lab.etcd.endpoint})
