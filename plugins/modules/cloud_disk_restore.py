#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cloud_disk_restore
short_description: Make new cloud disks from snapshots
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Makes a disk from a snapshot for each selected PVC or named disk, with the original's type, size, performance,
    key, zones and tags. The PVC, its PV and its disk may all be gone.
  - Nothing in the cluster changes, and the old disk is left alone. The C(restore) playbook also moves the PVCs.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.timeout
options:
  disks:
    description: The disks whose snapshots to restore, by ID, in place of a selection. No cluster is needed then.
    type: list
    elements: str
  snapshot_name:
    description:
      - The name of the snapshots to restore. Without it, each disk's newest completed snapshot is taken.
      - A cloud's own ID works too, and then needs no selection and no cluster.
    type: str
  to_zone:
    description: Another zone of the same region; two, split by a comma, for a regional Compute Engine disk.
    type: str
  missing_only:
    description:
      - Restore only disks that the cloud confirms are gone.
      - An EBS volume that is in the Recycle Bin is then taken out of it instead, with its ID and all its data.
    type: bool
    default: false
  restore_id:
    description: Any text. A snapshot is restored once for each zone and value of this. Change it for another copy.
    type: str
    default: first
"""

EXAMPLES = r"""
- name: Snapshot the shop's disks
  lifeboat.k8s.cloud_disk_snapshot:
    namespaces: [shop]
    snapshot_name: Before Upgrade

- name: Make a new disk from each of those snapshots
  lifeboat.k8s.cloud_disk_restore:
    namespaces: [shop]
    snapshot_name: Before Upgrade
"""

RETURN = r"""
disks:
  description: The disks made from snapshots, by this run or an earlier one. In check mode, only the earlier ones.
  returned: unless the options were refused
  type: list
  elements: dict
  contains:
    id:
      description: The new disk's ID, which is also its CSI handle.
      type: str
    cloud:
      description: V(aws), V(gcp) or V(azure).
      type: str
    size_gib:
      description: Its size.
      type: int
    zones:
      description: Its zones, spelt as in node labels; none if it is tied to no zone.
      type: list
      elements: str
    snapshot:
      description: The snapshot, as M(lifeboat.k8s.cloud_disk_snapshot) returns it.
      type: dict
    volume_manifest:
      description: The volume on the new disk, from the cluster or else from the snapshot's record; otherwise null.
      type: dict
    claim_manifest:
      description: The claim from the snapshot's record, when the volume was not read from the cluster; otherwise null.
      type: dict
actions:
  description: What was done, or would be in check mode. The other fields of the report are returned beside it.
  returned: always
  type: list
  elements: dict
succeeded:
  description: False if anything failed or was refused.
  returned: always
  type: bool
# Written by `make specs` from here on.
operation:
  description: The id of this run in the journal, for a rollback. Empty if it wrote no record.
  returned: always
  type: str
plan_id:
  description: Names the plan, for C(expect_plan). Empty if none was made.
  returned: always
  type: str
refusals:
  description: The targets that were left alone, each with the cause in C(detail) and a way past in C(next).
  returned: always
  type: list
  elements: dict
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

from ..module_utils._ansible.cloud_module import CloudModule
from ..module_utils._ansible.cloud_options import CLOUD, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.options import APPROVAL, SELECTION, Spec, names
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.restore_disk.options import RestoreDiskOptions
from ..module_utils._operations.restore_disk.workflow import restore_disks

OPTIONS: Spec = {
    **APPROVAL,
    "disks": names(),
    "snapshot_name": {"type": "str"},
    "to_zone": {"type": "str"},
    "missing_only": {"type": "bool", "default": False},
    "restore_id": {"type": "str", "default": "first"},
}
MODULE = CloudModule(
    "cloud_disk_restore",
    {**SELECTION, **CLOUD, **SNAPSHOT_TIMEOUT, **OPTIONS},
    Typed(RestoreDiskOptions, restore_disks),
)

if __name__ == "__main__":
    MODULE.main()
