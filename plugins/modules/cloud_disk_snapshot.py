#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cloud_disk_snapshot
short_description: Take, list and delete snapshots of the disks behind PVs
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Works on EBS volumes, Compute Engine disks and Azure managed disks, many at once. The cloud, the account and the
    disk come from each PV, in its in-tree or CSI form. Any other CSI PV gets a VolumeSnapshot.
  - Each selected namespace gets a checkpoint, which holds the snapshots together with the Secrets and other objects of
    their time. A recent one is reused only if none of those has changed.
  - With O(snapshot_name), a pod copies the files of each hostPath, local or NFS PV to its node. The PVC's pods stop
    for that, which needs O(allow_downtime).
  - A PV that can have no snapshot is noted. With O(snapshot_name), it is a failure.
  - Each snapshot records the disk's settings and its PV and PVC, so it can be restored when all three are gone.
  - A second run, or a lost reply, makes no second snapshot.
  - When it continues a M(lifeboat.k8s.k8s_pv_retain) task that has C(before_repair), it needs no selection, and
    snapshots the disks that the repair will work on. The repair leaves alone any whose snapshot failed.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.downtime
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.naming
  - lifeboat.k8s.cloud.snapshot_class
  - lifeboat.k8s.cloud.timeout
  - lifeboat.k8s.cloud.copy_image
options:
  disks:
    description:
      - Disks by ID, in place of a selection. No cluster is needed then.
      - Each is a CSI handle, C(aws://ZONE/vol-ID), an EBS volume's ARN or a Compute Engine self link.
    type: list
    elements: str
  state:
    description:
      - V(list) returns the snapshots of the disks, whoever made them, and ours of the PVCs' earlier disks.
      - V(absent) deletes those of them that this collection made and that are called O(snapshot_name), with their
        checkpoint. Without a name, it removes the unnamed checkpoints that O(older_than) and O(keep_last) let go, but
        keeps the last snapshot of a missing disk, and any that an unfinished run needs.
    type: str
    choices: [present, list, absent]
    default: present
  older_than:
    description:
      - Once a namespace's new checkpoint is whole, remove its unnamed ones that are older than this, such as V(12h) or
        V(30d), with their snapshots. A disk keeps its last good snapshot, and its Secrets. Where snapshots are listed
        or deleted, only such older ones count.
    type: str
  keep_last:
    description:
      - Once a namespace's new checkpoint is whole, remove its unnamed ones but for this many. With O(older_than) too,
        a checkpoint stays if either keeps it.
    type: int
  wait:
    description: Wait until the snapshots can be restored. If false, wait only until their content is fixed.
    type: bool
    default: true
  retain:
    description: Set the selected PVs to C(Retain) before taking snapshots, as M(lifeboat.k8s.k8s_pv_retain) does.
    type: bool
    default: false
  save_objects:
    description:
      - By default, a checkpoint has the namespace's Secrets and other objects as far as the account may save them, and
        says what it lacks. V(true) fails on what is missing, and V(false) leaves them out.
      - A namespace may have 5,000 objects and 32 MiB.
    type: bool
  allow_replace:
    description: Let a new checkpoint take a O(snapshot_name) that is in use. The old one stays, without it.
    type: bool
    default: false
  quiesced:
    description: Record that an earlier task has quiesced the application, so that its snapshots are of one time.
    type: bool
    default: false
  snapshot:
    description: If false, no snapshot is taken, which leaves O(retain) and checkpoints without snapshots.
    type: bool
    default: true
  cloud:
    description: If false, no cloud is called, and no snapshot is taken unless O(snapshot_class) is given.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Snapshot the shop's disks
  lifeboat.k8s.cloud_disk_snapshot:
    namespaces: [shop]
    snapshot_name: Before Upgrade

- name: Take tonight's snapshots, and keep a week of them
  lifeboat.k8s.cloud_disk_snapshot:
    namespaces: [shop]
    keep_last: 7

- name: List the snapshots of one claim
  lifeboat.k8s.cloud_disk_snapshot:
    claims: [shop/data-db-0]
    state: list

- name: Delete our unnamed snapshots after a month
  lifeboat.k8s.cloud_disk_snapshot:
    namespaces: [shop]
    state: absent
    older_than: 30d
"""

RETURN = r"""
snapshots:
  description: The snapshots that were taken or reused, listed, or deleted.
  returned: unless the options were refused
  type: list
  elements: dict
  contains:
    id:
      description: The cloud's ID, or the name of the VolumeSnapshotContent.
      type: str
    name:
      description: The name that was given; the cloud's name for a snapshot that is not ours.
      type: str
    cloud:
      description: V(aws), V(gcp), V(azure), V(csi) for a VolumeSnapshot, or V(files) for a copy of files.
      type: str
    disk:
      description: The ID of the disk that it was taken of.
      type: str
    state:
      description: V(pending), V(captured) (content fixed, upload running), V(ready), V(archived) or V(failed).
      type: str
    created:
      description: When it was taken, in UTC.
      type: str
    size_gib:
      description: The disk's size.
      type: int
    ours:
      description: Whether this collection made it.
      type: bool
    volume:
      description: The recorded volume's name.
      type: str
    claim:
      description: The recorded claim, as C(namespace/name).
      type: str
    reused:
      description: Whether it existed before this run.
      returned: when O(state=present)
      type: bool
checkpoints:
  description:
    - The checkpoints that were written, reused or removed.
    - Each has its C(id), C(name), C(namespace), C(time), C(reason), C(scope), C(claims) and what is C(missing). Its
      C(use) is V(written), V(reused) or V(removed).
  returned: with a selection, unless O(state=list) or the options were refused
  type: list
  elements: dict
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
from ..module_utils._ansible.cloud_options import CLOUD, COPY_IMAGE, SNAPSHOT_CLASS, SNAPSHOT_NAMING, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.options import APPROVAL, DOWNTIME, SELECTION, Spec, names
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.protect.options import SnapshotOptions
from ..module_utils._operations.protect.snapshot import has_nothing_to_snapshot, manage_snapshots

OPTIONS: Spec = {
    "disks": names(),
    "state": {"type": "str", "choices": ["present", "list", "absent"], "default": "present"},
    "older_than": {"type": "str"},
    "keep_last": {"type": "int"},
    "wait": {"type": "bool", "default": True},
    "retain": {"type": "bool", "default": False},
    "save_objects": {"type": "bool"},
    "allow_replace": {"type": "bool", "default": False},
    "quiesced": {"type": "bool", "default": False},
    "snapshot": {"type": "bool", "default": True},
    "cloud": {"type": "bool", "default": True},
}
MODULE = CloudModule(
    "cloud_disk_snapshot",
    {
        **SELECTION,
        **APPROVAL,
        **CLOUD,
        **SNAPSHOT_CLASS,
        **SNAPSHOT_NAMING,
        **SNAPSHOT_TIMEOUT,
        **COPY_IMAGE,
        **DOWNTIME,
        **OPTIONS,
    },
    Typed(SnapshotOptions, manage_snapshots),
    is_idle=Typed(SnapshotOptions, has_nothing_to_snapshot),
    previews_first=True,
)

if __name__ == "__main__":
    MODULE.main()
