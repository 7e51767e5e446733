#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pv_adopt
short_description: Give cloud disks that have no PV their PV and PVC back
version_added: 0.2.0
author: The lifeboat.k8s maintainers
description:
  - For a cluster that is gone while its EBS, Compute Engine or Azure disks remain. Finds the disks by the marks that
    their driver left, and gives each a PV on Retain and its PVC. Nothing is copied, formatted or deleted.
  - A namespace that is absent is created. A Pending or Lost PVC of that name is bound to the disk.
  - A disk is refused if another was made for the same PVC, if it is attached, if a PV names it, or if no node can
    reach it. The other disks go on.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.downtime
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.cloud
options:
  namespaces:
    description: Adopt the disks that were made for PVCs of these namespaces.
    type: list
    elements: str
  claims:
    description: Adopt the disks that were made for these PVCs, each as C(namespace/name).
    type: list
    elements: str
  all:
    description: Adopt every disk that was made for a PVC. Narrow it with O(from_cluster).
    type: bool
    default: false
  from_cluster:
    description:
      - Only disks of this cluster, by its name in the disks' tags or labels. On Azure, the AKS cluster's name or the
        disks' resource group.
    type: str
  disks:
    description: Adopt these disks, by their cloud IDs, in place of a selection.
    type: list
    elements: str
  to_claim:
    description: The PVC for the one disk in O(disks), as C(namespace/name). A disk without marks needs it.
    type: str
  allow_replace:
    description:
      - A disk may take the place of the newer one that its PVC runs on. The newer disk is kept, under a PV on Retain.
      - If pods use the PVC, this needs O(allow_downtime) too.
    type: bool
    default: false
  snapshot:
    description:
      - Snapshot a disk whose volume mode is a guess, before a pod can format it. A failed snapshot stops its adoption.
    type: bool
    default: true
  force:
    description: Adopt a disk that no node can reach now, as before an autoscaler adds one, or before a move.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Give the archive its disks back, before its manifests are applied
  lifeboat.k8s.pv_adopt:
    namespaces: [archive]
    from_cluster: production
"""

RETURN = r"""
adopted:
  description: The disks that this run gave a PVC, or would in check mode. Each has disk, claim, volume and size_gib.
  returned: when a plan was made
  type: list
  elements: dict
actions:
  description: What was done, or would be in check mode. The other fields of the report are returned beside it.
  returned: always
  type: list
  elements: dict
refusals:
  description: The disks that were left as they are, each with the cause and the way past it.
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

from ..module_utils._ansible.cloud_options import CLOUD
from ..module_utils._ansible.options import APPROVAL, DOWNTIME, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.adopt.options import AdoptOptions
from ..module_utils._operations.adopt.workflow import adopt

OPTIONS: Spec = {
    **DOWNTIME,
    **APPROVAL,
    **CLOUD,
    "namespaces": names(),
    "claims": names(),
    "all": {"type": "bool", "default": False},
    "from_cluster": {"type": "str"},
    "disks": names(),
    "to_claim": {"type": "str"},
    "allow_replace": {"type": "bool", "default": False},
    "snapshot": {"type": "bool", "default": True},
    "force": {"type": "bool", "default": False},
}
MODULE = Module("pv_adopt", OPTIONS, Typed(AdoptOptions, adopt))

if __name__ == "__main__":
    MODULE.main()
