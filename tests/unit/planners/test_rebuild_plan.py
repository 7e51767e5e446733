"""What a rebuild plans for the PV that a teardown has kept. None of its steps declares anything to the gate."""

from unit.planners.fixed_cluster import DB, DB_POD, OTHER_USER, Row, first_round, manifests_in, pv, pvc, table

from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.rebuild.options import RebuildOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.rebuild.workflow import rebuild

# As a teardown leaves it: on Retain, and reserved for its PVC's name.
KEPT = pv(phase="Available", policy="Retain", claim_uid=None)
APPLY = ["apply PVC/data", "apply StatefulSet/db", "verify all"]


def asking_for(**claim):
    """Return manifests in which the workload comes first, so that only the planner can put it last."""
    return {"manifests": [DB, pvc(**{"volume": None, **claim})]}


@table(
    Row("a kept PV is checked and given to its PVC before the workload starts", [KEPT], ["check PV/pv-1", *APPLY]),
    Row("with no kept PV the application starts empty", [], APPLY),
    Row("what is there already is only verified", [pv(policy="Retain"), pvc(), DB, DB_POD], ["verify all"]),
    Row("only what is missing is applied", [pv(policy="Retain"), pvc()], ["apply StatefulSet/db", "verify all"]),
    Row(
        "another class is refused",
        [KEPT],
        [],
        {"PVC/data": "names the StorageClass slow, and the PV is of StorageClass fast"},
        asking_for(storage_class="slow"),
    ),
    Row("a size that the PV lacks is refused", [KEPT], [], {"PVC/data": "asks for 2Gi"}, asking_for(size="2Gi")),
    Row(
        "a PVC that names a PV that is nowhere is refused",
        [],
        [],
        {"PVC/data": "in neither the cluster nor the manifests"},
        asking_for(volume="pv-9"),
    ),
    Row("a disk with another user is refused", [KEPT, *OTHER_USER], [], {"PV/pv-1": "two writers can corrupt it"}),
)
def test_rebuild_plan(row, tmp_path):
    manifests = manifests_in(tmp_path, (row.options or asking_for())["manifests"])
    row.check(first_round(rebuild, RebuildOptions, row.run(), manifests=manifests, cloud=False))
