#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pvc_grow
short_description: Enlarge PVCs, and the template of their StatefulSet
version_added: 0.2.0
author: The lifeboat.k8s maintainers
description:
  - Raises the request of each selected PVC, and waits until it has that capacity. A disk cannot shrink again.
  - Once the PVCs of all its replicas have the size, a StatefulSet is created again with the larger PVC template.
    No pod is restarted and no PVC is deleted, whatever its retention policy.
  - A smaller size, or a StorageClass that does not allow expansion, is refused before any write.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.timeout
options:
  cloud:
    description:
      - Whether a cloud may be called. Only Azure is, to wait for the snapshots of an Ultra or Premium SSD v2 disk,
        which enlarging it would fail.
    type: bool
    default: true
  size:
    description: The size that each selected PVC is to reach, with its unit, such as V(200Gi). It must be given.
    type: str
"""

EXAMPLES = r"""
- name: Give each replica of the database 200Gi, and later replicas too
  lifeboat.k8s.pvc_grow:
    workloads: [shop/statefulset/db]
    size: 200Gi
"""

RETURN = r"""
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

from ..module_utils._ansible.cloud_options import CLOUD, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.options import APPROVAL, MANAGERS, SELECTION, Spec
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.grow.options import GrowOptions
from ..module_utils._operations.grow.workflow import grow

OPTIONS: Spec = {
    **APPROVAL,
    **SELECTION,
    "size": {"type": "str"},
    **MANAGERS,
    "cloud": {"type": "bool", "default": True},
    **CLOUD,
    **SNAPSHOT_TIMEOUT,
}
MODULE = Module("pvc_grow", OPTIONS, Typed(GrowOptions, grow))

if __name__ == "__main__":
    MODULE.main()
