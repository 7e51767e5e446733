#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pv_rebind
short_description: Bring PVs and PVCs back to live and Bound, on their own data
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Sets Retain, takes snapshots, gives each selected PVC the repair that it needs, and reads the result back.
    Healthy PVs are left alone.
  - A Terminating PV is replaced under its running pods. A Terminating PVC is created again on its own PV,
    with its users stopped meanwhile. A Released PV is bound to the PVC that waits for it, or gets its PVC
    back if it is named. A Lost PVC is bound again. Renamed topology keys and stuck attachments are mended.
  - It can also put a PVC on another disk, driver, node or name, and free the disks of a dead node.
  - Of a namespace that is being deleted, it saves what can still be read, straight after Retain.
  - The originals go into a journal in the cluster first, so the same task finishes a run that was killed.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.options.downtime
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.snapshot_class
  - lifeboat.k8s.cloud.timeout
  - lifeboat.k8s.cloud.copy_image
  - lifeboat.k8s.cloud.naming
options:
  reclaim_policy:
    description: The policy of a PV after its repair. V(original) puts the old one back once it is safely Bound.
    type: str
    choices: [Retain, original]
    default: Retain
  cloud:
    description: With V(false) no cloud is called, so there is no disk check, and no snapshot without O(snapshot_class).
    type: bool
    default: true
  provider:
    description: Repair only this cloud's disks, and check access to it right after Retain.
    type: str
    choices: [aws, gcp, azure]
  snapshot:
    description: Snapshot disks before repairing them. A failed snapshot stops that PV's repair.
    type: bool
    default: true
  allow_restore:
    description: May restore a missing disk, with its pod's other disks and Secrets, losing what was written since.
    type: bool
    default: false
  allow_replace:
    description:
      - A named PV whose PVC has been made again may put its disk in the place of the newer one.
      - The Secrets that its pods use get the values of the newest checkpoint with that disk.
      - The newer disk is kept, under a PV on Retain. If pods use the PVC, this needs O(allow_downtime) too.
    type: bool
    default: false
  recreate_namespace:
    description:
      - Bring the O(namespaces) back if they are deleted, with each PVC on its own disk and the objects that were saved.
      - One that is Terminating is saved first, and waited for. Nothing that has been made since is overwritten.
    type: bool
    default: false
  from_snapshot:
    description:
      - Put each selected PVC on a new disk, from what O(snapshot_name) names, else from the newest whole checkpoint.
      - A pod's disks come back together, and with the Secrets that it uses.
      - This works when the PVC and the PV are gone too. The old disk is kept.
    type: bool
    default: false
  before:
    description:
      - Restore from the newest checkpoint before this time, or this long ago, as in V(2026-03-01T14:30Z) or V(2d).
      - A time without a zone is in UTC. A checkpoint's ID stands for its time.
    type: str
  force:
    description: >-
      Restore a PVC again from the snapshot that its present disk came from; restore named PVCs without the other disks
      of their pod; or leave a Secret as it is that other disks need. Also recover a Released PV that its provisioner
      has not let go of, when you know that the provisioner does not run.
    type: bool
    default: false
  to_zone:
    description: Move each disk to this zone, by a snapshot. Give two, split by a comma, for a regional Google disk.
    type: str
  to_claim:
    description: Give the one selected PV to this PVC, as C(namespace/name). No data is copied.
    type: str
  to_csi:
    description: >-
      Give each PV the form that the nodes' CSI driver serves, on the same disk. This converts in-tree EBS, Compute
      Engine and Azure PVs, converts between the two EBS drivers, and completes a Compute Engine handle that has no
      project.
    type: bool
    default: false
  to_node:
    description: Pin a local PV to this node, which has its data. Nothing is copied.
    type: str
  dead_nodes:
    description: >-
      Nodes whose machines you know to be off. Each gets the out-of-service taint, which frees its disks. With no other
      selection, their PVCs are selected.
    type: list
    elements: str
  verify:
    description: >-
      End with the verdict: wait until the pods run on their own data, or fail with the cause. A chain sets V(false),
      and leaves that to its last link.
    type: bool
    default: true
  require_move:
    description: Fail unless one of O(to_zone), O(to_claim), O(to_node) and O(to_csi) is set.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Rescue the shop's volumes, without stopping a pod
  lifeboat.k8s.pv_rebind:
    namespaces: [shop]

- name: Rescue the database's claims too, and put the reclaim policy back afterwards
  lifeboat.k8s.pv_rebind:
    workloads: [shop/statefulset/db]
    allow_downtime: true
    reclaim_policy: original
"""

RETURN = r"""
checkpoints:
  description: Those that it has read or written, each with its C(id), C(time) and C(claims), and that in C(use).
  returned: unless the options were refused
  type: list
  elements: dict
volumes:
  description: The names of the volumes that a repair was planned for.
  returned: when a plan was made
  type: list
  elements: str
actions:
  description: What was done, or would be in check mode. The other fields of the report are returned beside it.
  returned: always
  type: list
  elements: dict
refusals:
  description: The targets that were left as they are, each with the cause and the way past it.
  returned: always
  type: list
  elements: dict
plan_id:
  description: Names the plan, for O(expect_plan).
  returned: always
  type: str
succeeded:
  description: False if anything failed or was refused.
  returned: always
  type: bool
# Written by `make specs` from here on.
operation:
  description: The id of this run in the journal, for a rollback. Empty if it wrote no record.
  returned: always
  type: str
findings:
  description: What is wrong, most urgent first, each with C(code), C(severity), C(detail) and C(next).
  returned: always
  type: list
  elements: dict
errors:
  description: Failures of the run as a whole.
  returned: always
  type: list
  elements: str
notes:
  description: Things worth knowing.
  returned: always
  type: list
  elements: str
cluster:
  description: Its C(name), C(context), C(server), C(version) and C(uid). Empty if none was reached.
  returned: always
  type: dict
format:
  description: The version of these fields, which is V(1).
  returned: always
  type: int
link:
  description: For a task that continues this one. Its C(changed) says whether any task of the chain changed.
  returned: always
  type: dict
"""

from ..module_utils._ansible.repair_module import REPAIR

MODULE = REPAIR

if __name__ == "__main__":
    MODULE.main()
