#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_reset
short_description: Make namespaces identical to a checkpoint, in place
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Disks, Secrets, objects and Helm's revision go back, what was added is removed, and what was deleted returns.
    It ends by comparing each namespace with its checkpoint, and fails if they differ.
  - Objects that do not differ are not written. Pods stop only if their disks or configuration go back, and this needs
    no further consent. The disks go back in every run, since their content cannot be compared.
  - What it replaces is kept, so that M(lifeboat.k8s.k8s_recovery_journal) can undo it. With O(keep_data=false) that is
    erased, once the application runs again.
  - It refuses system namespaces and guarded ones. Of cluster-wide objects it changes only the PVs of its PVCs, and
    those of the namespace's Helm releases.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.deletion
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.timeout
  - lifeboat.k8s.cloud.copy_image
  - lifeboat.k8s.cloud.snapshot_class
options:
  namespaces:
    description: The namespaces to reset. One that has been deleted is created again.
    type: list
    elements: str
  snapshot_name:
    description: The name or ID of the checkpoint. Without it, the newest whole one that a protect has written.
    type: str
  before:
    description: Use the newest checkpoint before this time, such as V(2026-03-01T14:30Z), or age, such as V(2d).
    type: str
  keep_data:
    description: With V(false), the disks that are replaced are erased, and there is no way back.
    type: bool
    default: true
  cloud:
    description: With V(false) no cloud is called, and only VolumeSnapshots of O(snapshot_class) are used.
    type: bool
    default: true
seealso:
  - module: lifeboat.k8s.cloud_disk_snapshot
"""

EXAMPLES = r"""
- name: Keep the shop as it is now
  lifeboat.k8s.cloud_disk_snapshot:
    namespaces: [shop]
    snapshot_name: before-the-demo

- name: Go back to that, and keep nothing of the demo
  lifeboat.k8s.k8s_reset:
    namespaces: [shop]
    snapshot_name: before-the-demo
    keep_data: false
"""

RETURN = r"""
namespaces:
  description:
    - Each namespace that was not refused, with its C(name) and whether it is C(identical) to its checkpoint now.
    - C(found) says what differed at the start, and C(left) what still did at the end.
  returned: success
  type: list
  elements: dict
checkpoints:
  description: Each with its C(id), C(name), C(namespace), C(time) and C(use), which is V(read) or V(written).
  returned: success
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

from ..module_utils._ansible.cloud_options import CLOUD, COPY_IMAGE, SNAPSHOT_CLASS, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.deletion_options import DELETION
from ..module_utils._ansible.options import APPROVAL, MANAGERS, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.reset.options import ResetOptions
from ..module_utils._operations.reset.workflow import reset

OPTIONS: Spec = {
    **APPROVAL,
    **CLOUD,
    **COPY_IMAGE,
    **DELETION,
    **MANAGERS,
    **SNAPSHOT_CLASS,
    **SNAPSHOT_TIMEOUT,
    "namespaces": names(),
    "snapshot_name": {"type": "str"},
    "before": {"type": "str"},
    "cloud": {"type": "bool", "default": True},
}
MODULE = Module("k8s_reset", OPTIONS, Typed(ResetOptions, reset))

if __name__ == "__main__":
    MODULE.main()
