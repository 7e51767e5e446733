#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ns_force_finalize
short_description: Finish deleting stuck namespaces by the mildest step that works
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Keeps the PVs, removes abandoned finalizers from the objects that hold the namespace up, and nudges its
    controller. The namespace's own finalizer is removed only once the namespace is verified empty.
  - It starts no deletion of a namespace, CRD or PV. One that is not Terminating is refused.
  - With O(fix_cluster_blockers) and no names, it removes every APIService and webhook whose Service no longer exists.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.deletion
options:
  namespaces:
    description: Namespaces that are Terminating, or that are gone and have left orphans. At most 1,000.
    type: list
    elements: str
  crds:
    description: CRDs to finish in the same run, as M(lifeboat.k8s.crd_force_delete) does.
    type: list
    elements: str
  volumes:
    description: Terminating PVs whose PVCs are gone, to finish in the same run. Their attachments go first.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Finish deleting a namespace whose operator was removed first
  lifeboat.k8s.ns_force_finalize:
    namespaces: [old-shop]

- name: Finish it and the operator's CRD, bypassing the operator's dead webhook meanwhile
  lifeboat.k8s.ns_force_finalize:
    namespaces: [old-shop]
    crds: [widgets.example.com]
    fix_cluster_blockers: true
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

from ..module_utils._ansible.unstick_module import UNSTICK

MODULE = UNSTICK

if __name__ == "__main__":
    MODULE.main()
