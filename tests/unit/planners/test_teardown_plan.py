"""What a teardown plans, and in which order. A step's declarations to the gate are in brackets."""

from unit.planners.fixed_cluster import (
    DB,
    DB_POD,
    OTHER_USER,
    OWNED_BY_DB,
    Row,
    first_round,
    manifests_in,
    obj,
    pv,
    pvc,
    table,
)

from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.teardown.options import TeardownOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.teardown.workflow import tear_down

APP = [pv(), pvc(), DB, DB_POD]
RETAIN = ["retain PV/pv-1", "copy PV/pv-1"]
CHECKPOINT = "checkpoint Namespace/shop"
STOP = ["delete StatefulSet/db [delete StatefulSet/db]", "wait all [delete Pod/db-0, delete StatefulSet/db]"]
ERASED = "remove_checkpoint all [delete ConfigMap/*, delete Secret/*]"
DELETE_PVC = ["delete PVC/data [delete PVC/data]", "wait all [delete PVC/data]"]
# While a PVC is held, each wait may take the hold off.
HOLD_AND_STOP = [
    "hold PVC/data",
    "delete StatefulSet/db [delete StatefulSet/db]",
    "wait all [delete Pod/db-0, delete StatefulSet/db, finalizer PVC/*, finalizer Pod/*]",
]
WAIT_FOR_HELD_PVC = "wait all [delete PVC/data, finalizer PVC/*, finalizer Pod/*]"
KEEP_PV = ["reserve PV/pv-1", "verify all"]
DELETE_ONLY_PV = ["delete PV/pv-1 [delete PV/pv-1, policy PV/pv-1]", "wait all [delete PV/pv-1]", "verify all"]
DELETE_NAMESPACE = ["delete Namespace/shop [delete Namespace/shop]", "wait all [delete Namespace/shop]", "verify all"]
WIDGET = obj("Widget", "gadget")
ITS_CRD = obj("CustomResourceDefinition", "widgets.example.com")
SETTINGS = obj("ConfigMap", "settings")
ERASING = {"keep_data": False}


@table(
    Row("Retain, then pods, then the PVC, and the PV stays", APP, [*RETAIN, CHECKPOINT, *STOP, *DELETE_PVC, *KEEP_PV]),
    Row(
        "a namespace goes only once its PV is reserved",
        APP,
        [*RETAIN, CHECKPOINT, *STOP, *DELETE_PVC, "reserve PV/pv-1", *DELETE_NAMESPACE],
        options={"manifests": [], "namespaces": ["shop"]},
    ),
    Row(
        "custom resources go before workloads, and settings after the PVs",
        [*APP, ITS_CRD, WIDGET, SETTINGS],
        [
            *RETAIN,
            CHECKPOINT,
            "delete Widget/gadget [delete Widget/gadget]",
            "wait all [delete Widget/gadget]",
            *STOP,
            *DELETE_PVC,
            "reserve PV/pv-1",
            "delete ConfigMap/settings [delete ConfigMap/settings]",
            "wait all [delete ConfigMap/settings]",
            "verify all",
        ],
        options={"manifests": [SETTINGS, pvc(volume=None), DB, WIDGET]},
    ),
    Row(
        "a Terminating PVC is held before its pod stops",
        [pv(), pvc(deleted=60), DB, DB_POD],
        [*RETAIN, CHECKPOINT, *HOLD_AND_STOP, "finish_deletion PVC/data", WAIT_FOR_HELD_PVC, *KEEP_PV],
    ),
    Row(
        "a PVC that goes with its owner is held before the owner is deleted",
        [pv(), pvc(metadata=OWNED_BY_DB), DB, DB_POD],
        [*RETAIN, CHECKPOINT, *HOLD_AND_STOP, "delete PVC/data [delete PVC/data]", WAIT_FOR_HELD_PVC, *KEEP_PV],
        options={"manifests": [DB]},
    ),
    Row(
        "a Terminating PV is made again once its PVC has gone",
        [pv(deleted=60), pvc(), DB, DB_POD],
        [
            *RETAIN,
            CHECKPOINT,
            *STOP,
            *DELETE_PVC,
            "recreate_volume PV/pv-1 [delete PV/pv-1, finalizer PV/pv-1]",
            "verify all",
        ],
    ),
    Row(
        "a PVC that a pod outside the selection uses is refused",
        APP,
        [],
        {"PVC/data": "outside the selection"},
        options={"manifests": [pvc(volume=None)]},
    ),
    Row("what is gone already needs no step", [], []),
    Row(
        "without keep_data a disk on Delete is erased last",
        APP,
        [
            CHECKPOINT,
            *STOP,
            *DELETE_PVC,
            "erase PV/pv-1 [delete PV/pv-1, policy PV/pv-1]",
            "wait all [delete PV/pv-1]",
            "verify all",
            ERASED,
        ],
        options=ERASING,
    ),
    Row(
        "without keep_data a disk on Retain is not erased",
        [pv(policy="Retain"), pvc(), DB, DB_POD],
        [CHECKPOINT, *STOP, *DELETE_PVC, *DELETE_ONLY_PV, ERASED],
        options=ERASING,
    ),
    Row(
        "without keep_data a disk with another user goes on Retain",
        [*APP, *OTHER_USER],
        [*RETAIN, CHECKPOINT, *STOP, *DELETE_PVC, *DELETE_ONLY_PV, ERASED],
        options=ERASING,
    ),
    Row(
        "without keep_data a PV that was Released earlier stays",
        [pv(phase="Released", policy="Retain")],
        DELETE_NAMESPACE,
        options={"manifests": [], "namespaces": ["shop"], **ERASING},
    ),
)
def test_teardown_plan(row, tmp_path):
    manifests = manifests_in(tmp_path, row.options.get("manifests", [pvc(volume=None), DB]))
    row.check(first_round(tear_down, TeardownOptions, row.run(), **row.options | {"manifests": manifests}))
