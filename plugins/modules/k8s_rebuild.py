#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_rebuild
short_description: Apply a set of manifests in a working order, giving each PVC its own data back
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Applies namespaces, CRDs, configuration, PVs, PVCs, operators, webhooks and APIServices, workloads and custom
    resources, by server-side apply. Returns when PVCs are Bound and workloads are ready.
  - First it finishes or repairs what a teardown has left half done, keeping the data.
  - Secrets come back from one checkpoint for each namespace, which is the newest with the kept disks, or the one of
    O(snapshot_name). Before it overwrites a Secret or replaces a disk, it writes a checkpoint.
  - Fields stay with the tool that applied them, such as kubectl or Helm.
  - A PV that exists keeps its PVC, its disk and Retain, whatever its manifest says.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.downtime
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.snapshot_class
  - lifeboat.k8s.cloud.timeout
  - lifeboat.k8s.cloud.copy_image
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
      - They are read from Helm's Secrets, or from a checkpoint. No C(helm) program is needed.
    type: list
    elements: str
  namespaces:
    description:
      - Namespaces to create, besides those of the manifests.
      - If there is just one, it is also where objects without a namespace go, rather than the context's namespace.
    type: list
    elements: str
  keep_secrets:
    description:
      - Where a manifest has other values for a Secret than its disks were written with, V(true) takes the earlier
        values and V(false) the manifest's. If it is unset, such a rebuild is refused.
      - With O(snapshot_name), unset means V(true). A Secret of O(helm_releases) always keeps its values.
    type: bool
  snapshot_name:
    description:
      - The name or ID of a checkpoint, whose snapshots, Secrets and Helm revision come back. For a single PVC, it may
        be the ID of any snapshot.
      - Each PVC gets a new disk, and its earlier disk is kept. The PVCs must not exist yet, so tear down first.
    type: str
  before:
    description:
      - Read the newest checkpoint before this time, or this long ago, as in V(2026-03-01T14:30Z) or V(2d).
      - Without O(snapshot_name), the kept disks stay as they are, and only Secrets and Helm releases are of that time.
    type: str
  cloud:
    description: Whether a cloud may be called, to check the kept disks. Only O(snapshot_name) needs one.
    type: bool
    default: true
  reclaim_policy:
    description: V(original) takes the kept PVs off Retain again, once they are Bound.
    type: str
    choices: [Retain, original]
    default: Retain
  grace_seconds:
    description:
      - How long an object may be Terminating before its finalizers count as abandoned.
      - Also how long operators get to become ready before their resources are applied all the same.
    type: int
    default: 30
  fix_cluster_blockers:
    description: To finish an earlier deletion, may bypass a dead webhook or remove a dead APIService of others.
    type: bool
    default: false
  force:
    description: >-
      May finish an earlier deletion with content left or unchecked; what is orphaned is listed. Also starts a PVC empty
      whose kept PV has been deleted.
    type: bool
    default: false
seealso:
  - module: lifeboat.k8s.k8s_teardown
"""

EXAMPLES = r"""
- name: Bring the demo's operator and its resources up
  lifeboat.k8s.k8s_rebuild:
    manifests: [examples/operator]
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
checkpoints:
  description: The checkpoints that it used, each with its C(id), C(namespace), C(time) and C(use), which is V(read),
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

from ..module_utils._ansible.cloud_options import CLOUD, COPY_IMAGE, SNAPSHOT_CLASS, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.deletion_options import DELETION
from ..module_utils._ansible.options import APPROVAL, DOWNTIME, RECLAIM_POLICY, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.rebuild.options import RebuildOptions
from ..module_utils._operations.rebuild.workflow import rebuild

OPTIONS: Spec = {
    **APPROVAL,
    **DOWNTIME,
    **RECLAIM_POLICY,
    **CLOUD,
    **SNAPSHOT_CLASS,
    **SNAPSHOT_TIMEOUT,
    **COPY_IMAGE,
    **{name: option for name, option in DELETION.items() if name != "keep_data"},
    "manifests": names(),
    "helm_releases": names(),
    "keep_secrets": {"type": "bool"},
    "namespaces": names(),
    "snapshot_name": {"type": "str"},
    "before": {"type": "str"},
    "cloud": {"type": "bool", "default": True},
}
MODULE = Module("k8s_rebuild", OPTIONS, Typed(RebuildOptions, rebuild))

if __name__ == "__main__":
    MODULE.main()
