#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: crd_force_delete
short_description: Finish deleting stuck CRDs by the mildest step that works
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Keeps the PVs of PVCs that the custom resources own, removes abandoned finalizers from those resources, and
    nudges the CRD's controller. The CRD's own finalizer is removed only once no resource is left.
  - It starts no deletion of a CRD. One that is not Terminating is refused, unless it has orphans of an earlier one.
  - When it continues a M(lifeboat.k8s.ns_force_finalize) task, it skips the CRDs that were named there.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.deletion
options:
  crds:
    description: CRDs that are Terminating, by their full names. At most 1,000.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Finish deleting a CRD whose operator was removed first
  lifeboat.k8s.crd_force_delete:
    crds: [widgets.example.com]

- name: Give a slow operator half an hour to clean up
  lifeboat.k8s.crd_force_delete:
    crds: [widgets.example.com]
    grace_seconds: 1800
"""

RETURN = r"""
actions:
  description:
    - What was done, or would be in check mode. The other fields of the report are returned beside it.
    - The C(data) of a C(remove_finalizer) has C(finalizers) and C(may_leave); that of a C(finalize) has C(orphans)
      and C(unchecked).
  returned: always
  type: list
  elements: dict
checkpoints:
  description:
    - The checkpoints that hold the Secrets which the deletions could take, one for each namespace whose disks stay.
    - Each has its C(id), C(namespace), C(time), C(claims) and what is C(missing).
      Its C(use) is V(written) or V(reused).
  returned: when something is named, unless the run itself failed
  type: list
  elements: dict
remaining:
  description: The deletions that could not be finished. Each has an entry in C(refusals).
  returned: unless the run itself failed
  type: list
  elements: str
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

from ..module_utils._ansible.deletion_options import DELETION
from ..module_utils._ansible.options import APPROVAL, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.unstick.options import UnstickOptions
from ..module_utils._operations.unstick.workflow import finish_crds, has_no_crd_left

MODULE = Module(
    "crd_force_delete",
    {"crds": names(), **DELETION, **APPROVAL},
    Typed(UnstickOptions, finish_crds),
    is_idle=Typed(UnstickOptions, has_no_crd_left),
)

if __name__ == "__main__":
    MODULE.main()
