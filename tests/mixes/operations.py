"""The operations. Each function does what must come before the adversaries, and returns the command."""

from collections.abc import Callable
from dataclasses import dataclass

from crash.scene import Command
from lab.clouds.builder import left_behind

OPERATIONS = {}


@dataclass(frozen=True)
class Operation:
    command: Callable
    retains: bool = True  # It promises Retain on each selected PV that is at risk.
    deletes: bool = False
    erases: bool = False  # The user has agreed to lose the selected disks.
    asks_for_delete: bool = False
    selects_last_only: bool = False
    expands: bool = False  # Its PVCs need a class that allows expansion.
    prevents: bool = False  # It runs before the adversaries, and promises that they lose no disk.
    needs: tuple[str, ...] = ()
    kind: str = ""


def operation(**traits):
    def register(command):
        OPERATIONS[command.__name__.replace("_", "-")] = Operation(command, **traits)
        return command

    return register


def _consent(mix):
    return {key: getattr(mix, key) for key in ("allow_downtime", "allow_managed", "reclaim_policy")}


@operation()
def recover(trial):
    return Command("pv_rebind", {"namespaces": trial.name, **_consent(trial.mix)})


@operation(deletes=True)
def teardown(trial):
    return Command("k8s_teardown", {"manifests": trial.manifests(), "grace_seconds": 5})


@operation(deletes=True, erases=True, retains=False)
def teardown_erasing(trial):
    return Command("k8s_teardown", teardown(trial).options | {"keep_data": False})


@operation(deletes=True)
def teardown_namespace(trial):
    return Command("k8s_teardown", {"namespaces": [trial.name], "grace_seconds": 5})


@operation()
def rebuild(trial):
    options = {"manifests": trial.manifests(), "namespaces": [trial.name], "grace_seconds": 5}
    return Command("k8s_rebuild", options | _consent(trial.mix))


@operation(needs=("namespace",))
def unstick(trial):
    return Command("ns_force_finalize", {"namespaces": [trial.name], "grace_seconds": 1})


@operation()
def protect(trial):
    return Command("k8s_pv_retain", {"namespaces": trial.name})


@operation(asks_for_delete=True)
def unprotect(trial):
    trial.succeed(protect(trial))
    return Command("k8s_pv_retain", {"namespaces": trial.name, "reclaim_policy": "original"})


@operation(asks_for_delete=True)
def rollback(trial):
    options = {"operation": trial.succeed(protect(trial))["operation"], "allow_downtime": trial.mix.allow_downtime}
    return Command("k8s_recovery_journal", options)


@operation(selects_last_only=True)
def move(trial):
    options = {"claims": trial.claims[-1].ref, "to_claim": f"{trial.name}/moved"}
    return Command("pv_rebind", options | _consent(trial.mix))


@operation(kind="gce")
def restore(trial):
    snapshot = {"namespaces": trial.name, "snapshot_name": trial.name}
    trial.succeed(Command("cloud_disk_snapshot", snapshot))
    trial.claims = [trial.lab.fill(trial.name, claim.name, f"newer {claim.content}") for claim in trial.claims]
    return Command("pv_rebind", snapshot | {"from_snapshot": True} | _consent(trial.mix))


@operation()
def undelete(trial):
    return Command("pv_etcd_undelete", {"namespaces": trial.name, "etcd_endpoint": trial.lab.etcd.endpoint})


@operation(kind="gce", retains=False, selects_last_only=True)
def adopt(trial):
    """The last PVC is to get the disk that it had in a lost cluster, and its present disk is to be kept."""
    last = trial.claims[-1]
    trial.earlier_disks.append(left_behind(trial.cloud, trial.name, last.name, content=f"earlier {last.content}"))
    consent = {key: getattr(trial.mix, key) for key in ("allow_downtime", "allow_managed")}
    return Command("pv_adopt", {"claims": last.ref, "allow_replace": True, **consent})


@operation(kind="csi", expands=True)
def grow(trial):
    return Command("pvc_grow", {"namespaces": trial.name, "size": "2Gi", "allow_managed": trial.mix.allow_managed})


@operation(retains=False, prevents=True)
def guard(trial):
    return Command("k8s_deletion_guard", {"namespaces": trial.name})


@operation(retains=False)
def pause(trial):
    return Command("k8s_workload_pause", {"namespaces": trial.name, "allow_managed": trial.mix.allow_managed})


@operation(retains=False)
def diagnose(trial):
    return Command("k8s_recovery_info", {"namespaces": trial.name})
