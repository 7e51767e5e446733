#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_teardown
short_description: Delete a set of manifests in an order that does not hang
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Deletes custom resources while their operator runs, then webhooks and APIServices, workloads, PVCs (also those
    that StatefulSets made), PVs, storage drivers, other objects, CRDs and namespaces, and waits at each stage.
  - A deletion that hangs past O(grace_seconds) is finished as M(lifeboat.k8s.ns_force_finalize) would finish it.
  - A refused object stays with what depends on it. The rest is deleted, and the module then fails.
  - First it writes a checkpoint of each namespace that it or an operator reaches, with all of its Secrets. With
    O(keep_data=false) that is removed at the end, unless a disk or snapshot of its time stays.
  - With O(keep_data=false), PVs go by the policy that they had before this collection set Retain.
    C(Delete) erases the disk.
  - Nothing is deleted if the selection has a system namespace, or a CRD with resources outside it. A namespace of the
    manifests that holds other workloads needs O(force), as does an object in a system namespace, other than RBAC.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.deletion
  - lifeboat.k8s.cloud
options:
  manifests:
    description:
      - YAML or JSON files, folders of them (with their subfolders), and kustomize folders, which need C(kustomize) or
        C(kubectl) on the PATH. At most 32 MiB and 5,000 objects.
      - An entry that starts with C(!) leaves a file or subfolder out, and may have wildcards.
      - A relative path starts from the folder where C(ansible-playbook) was run, else from your playbook's folder.
    type: list
    elements: str
  helm_releases:
    description:
      - Helm 3 or 4 releases, as C(namespace/name), each with the objects of its last revision and its history.
      - They are read from Helm's Secrets, or from the copies that a teardown saved. No C(helm) program is needed.
    type: list
    elements: str
  namespaces:
    description:
      - Namespaces to delete, with all that they hold.
      - If there is just one, it is also where objects without a namespace are, rather than the context's namespace.
    type: list
    elements: str
  crds:
    description: CRDs to delete, by their full names. Their namespaced resources must be in the selection.
    type: list
    elements: str
  cloud:
    description:
      - Whether a cloud may be asked, with O(keep_data=false), if the erased disks have snapshots.
      - If it is not asked or does not answer, the checkpoint with their Secrets stays.
    type: bool
    default: true
seealso:
  - module: lifeboat.k8s.k8s_rebuild
"""

EXAMPLES = r"""
- name: See what taking the shop down would delete
  lifeboat.k8s.k8s_teardown:
    namespaces: [shop]
  check_mode: true

- name: Take the shop down, and keep its volumes for the next time
  lifeboat.k8s.k8s_teardown:
    namespaces: [shop]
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
data_left:
  description: With O(keep_data=false), each C(volume) whose disk or folder still holds data, with a C(detail).
  returned: success
  type: list
  elements: dict
checkpoints:
  description: The checkpoints that it leaves, each with its C(id), C(namespace), C(time) and C(use), which is
    V(written) or V(reused).
  returned: success
  type: list
  elements: dict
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

from ..module_utils._ansible.cloud_options import CLOUD
from ..module_utils._ansible.deletion_options import DELETION
from ..module_utils._ansible.options import APPROVAL, MANAGERS, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.teardown.options import TeardownOptions
from ..module_utils._operations.teardown.workflow import tear_down

OPTIONS: Spec = {
    **APPROVAL,
    **CLOUD,
    **DELETION,
    **MANAGERS,
    "manifests": names(),
    "helm_releases": names(),
    "namespaces": names(),
    "crds": names(),
    "cloud": {"type": "bool", "default": True},
}
MODULE = Module("k8s_teardown", OPTIONS, Typed(TeardownOptions, tear_down))

if __name__ == "__main__":
    MODULE.main()
