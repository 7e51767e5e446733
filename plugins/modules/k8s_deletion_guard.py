#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_deletion_guard
short_description: Have the API server refuse to delete what holds data
version_added: 0.2.0
author: The lifeboat.k8s maintainers
description:
  - Installs a ValidatingAdmissionPolicy, which needs Kubernetes 1.30 or newer, and no controller or webhook.
  - It refuses to delete a guarded namespace, its PVCs, their PVs, the Secrets that those name, or a guarded CRD, and
    the edits that would lose a disk. The annotation C(lifeboat.k8s/allow-delete=true) lets one object past.
  - Owners can be deleted and StatefulSets scaled down, and the disks stay. Each run sets Retain on the PVs that were
    kept so, and removes references to owners that have gone. It fails if a deletion is already under way.
  - Each run adds to the guard or takes from it, and returns when a dry-run delete shows the change in force.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
options:
  namespaces:
    description: Guard these namespaces, with the PVCs that they have now or get later, and their PVs. At most 1,000.
    type: list
    elements: str
  crds:
    description: Guard these CRDs, whose deletion would take all their objects along. At most 300.
    type: list
    elements: str
  all:
    description: Select every namespace that has a PVC now, or with O(state=absent) all that is guarded.
    type: bool
    default: false
  state:
    description: V(absent) lifts the guard for the selection. The policy is removed with its last name.
    type: str
    choices: [present, absent]
    default: present
  warn_only:
    description: Let deletions in the selection through, with a warning. A run without it then has them refused.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: See for a while what the guard would refuse
  lifeboat.k8s.k8s_deletion_guard:
    namespaces: [shop]
    warn_only: true

- name: Refuse to delete the shop, its PVCs and their PVs
  lifeboat.k8s.k8s_deletion_guard:
    namespaces: [shop]

- name: Lift the guard
  lifeboat.k8s.k8s_deletion_guard:
    namespaces: [shop]
    state: absent
"""

RETURN = r"""
manifests:
  description: The policies and bindings of the whole guard as they are after the run. Diff mode prints them as YAML.
  returned: unless the input was refused
  type: list
  elements: dict
findings:
  description: What is in the selection, and could be deleted all the same.
  returned: always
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

from ..module_utils._ansible.options import APPROVAL, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.guard.options import GuardOptions
from ..module_utils._operations.guard.workflow import set_guard

OPTIONS: Spec = {
    **APPROVAL,
    "namespaces": names(),
    "crds": names(),
    "all": {"type": "bool", "default": False},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "warn_only": {"type": "bool", "default": False},
}

MODULE = Module("k8s_deletion_guard", OPTIONS, Typed(GuardOptions, set_guard))

if __name__ == "__main__":
    MODULE.main()
