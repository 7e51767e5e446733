"""What a repair plans for each state of a PV and its PVC. A step's declarations to the gate are in brackets."""

import pytest
from unit.planners.fixed_cluster import DB, DB_POD, OTHER_USER, Row, first_round, pv, pvc, ref_of, run_on, table

from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.kinds import PV
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.recover.options import RecoverOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.recover.workflow import recover
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.volumes.copies import RetainEntry

RETAIN = ["retain PV/pv-1", "copy PV/pv-1"]
RESERVE = ["reserve PV/pv-1", "copy PV/pv-1"]
SWAP = ["swap_volume PV/pv-1 [delete PV/pv-1, finalizer PV/pv-1]", "verify PVC/data"]
NEEDS_DOWNTIME = {"PVC/data": "lifeboat_allow_downtime=true"}
RELEASED = pv(phase="Released", policy="Retain")
RIVAL = pv("pv-2", phase="Released", policy="Retain", claim_uid="uid-older")
WAITING = pvc(phase="Pending", volume=None, metadata={"uid": "uid-newer"})
COPY = RetainEntry.new((ref_of(pv()), ref_of(pvc())), pv(), pvc(), is_for_repair=False)


@table(
    Row("a healthy pair is left alone", [pv(), pvc(), DB, DB_POD], []),
    Row("a Terminating PV is swapped under its running pod", [pv(deleted=60), pvc(), DB, DB_POD], [*RETAIN, *SWAP]),
    Row(
        "Delete is put back last, and only on request",
        [pv(deleted=60), pvc(), DB, DB_POD],
        [*RETAIN, *SWAP, "restore_policy PV/pv-1 [policy PV/pv-1]"],
        options={"reclaim_policy": "original"},
    ),
    Row(
        "a Terminating PVC without consent only gets Retain",
        [pv(), pvc(deleted=60), DB, DB_POD],
        RETAIN,
        NEEDS_DOWNTIME,
    ),
    Row(
        "a Terminating PVC with consent is held while its pod stops",
        [pv(), pvc(deleted=60), DB, DB_POD],
        [
            *RETAIN,
            "check PVC/data",
            "check StatefulSet/db",
            "hold PVC/data",
            "pause StatefulSet/db "
            "[cause PVC/data, cause Pod/db-0, delete Pod/*, finalizer PVC/*, finalizer Pod/*, stop PVC/data]",
            "wait PVC/data [delete Pod/*, finalizer PVC/*, finalizer Pod/*]",
            "release_hold PVC/data [finalizer PVC/*, finalizer Pod/*]",
            "wait PVC/data",
            "create_claim PVC/data",
            "verify PVC/data",
            "resume StatefulSet/db",
        ],
        options={"allow_downtime": True},
    ),
    Row(
        "a Terminating PV is saved though its Terminating PVC is refused",
        [pv(deleted=60), pvc(deleted=60), DB, DB_POD],
        [*RETAIN, *SWAP],
        NEEDS_DOWNTIME,
    ),
    Row("a Released PV that nobody asks for gets no PVC", [RELEASED], RESERVE),
    Row(
        "a Released PV that is named gets its PVC back",
        [RELEASED],
        [*RESERVE, "check PV/pv-1", "create_claim PVC/data", "verify PVC/data"],
        options={"volumes": ["pv-1"]},
    ),
    Row(
        "a Released PV is bound to the PVC that waits for it",
        [RELEASED, WAITING],
        [*RESERVE, "check PV/pv-1", "bind PVC/data", "verify PVC/data"],
    ),
    Row("a Lost PVC is refused without a copy of its PV", [pvc(phase="Lost")], [], {"PVC/data": "has no copy"}),
    Row(
        "a Lost PVC gets its PV from the journal",
        [pvc(phase="Lost")],
        ["check PV/pv-1", "create_volume PV/pv-1", "verify PVC/data"],
        entries=[COPY],
    ),
    Row(
        "of two PVs for one PVC neither is guessed",
        [RELEASED, RIVAL, WAITING],
        ["reserve PV/pv-1", "reserve PV/pv-2", "copy PV/pv-1"],
        {"PVC/data": "nothing says which has its data"},
    ),
    Row(
        "of two PVs for one PVC the named one is bound",
        [RELEASED, RIVAL, WAITING],
        ["reserve PV/pv-2", "copy PV/pv-2", "check PV/pv-2", "bind PVC/data", "verify PVC/data"],
        options={"namespaces": [], "volumes": ["pv-2"]},
    ),
    Row(
        "a disk with another user is given to no second one",
        [RELEASED, *OTHER_USER],
        RESERVE,
        {"PV/pv-1": "two writers can corrupt it"},
        options={"volumes": ["pv-1"]},
    ),
)
def test_repair_plan(row):
    options = {"namespaces": ["shop"], "cloud": False, **row.options}
    row.check(first_round(recover, RecoverOptions, row.run(), **options))


def test_a_write_to_the_fixed_objects_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match="A planner sent POST"):
        run_on([]).client.create(PV, pv(policy="Retain"))
