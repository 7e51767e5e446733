#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_recovery_journal
short_description: List, finish, undo and prune journalled operations
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Every run that changes a cluster keeps a record of it there. This module reads and acts on those records.
  - Undoing puts back policies, replica counts, affinities, PVC names, webhooks and the previous disk, and says what
    cannot be put back. It never marks anything deleted again, and never sets C(Delete) on a PV that is not
    safely Bound.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.downtime
  - lifeboat.k8s.options.managers
  - lifeboat.k8s.cloud
  - lifeboat.k8s.cloud.timeout
  - lifeboat.k8s.cloud.copy_image
options:
  operation:
    description: The id of an operation, as the list and each run's report give it.
    type: str
  state:
    description:
      - What to do. Without it, O(operation) is undone if it is set, and otherwise the journal is listed.
      - V(abandoned) closes an unfinished operation that you have dealt with by hand, and changes nothing else.
      - V(discarded) removes the checkpoints of the O(namespaces). Those with a snapshot, or with the last copy of a
        Secret that data may need, go only with O(expect_plan), and their snapshots with them.
    type: str
    choices: [listed, finished, undone, abandoned, pruned, discarded]
  namespaces:
    description: With O(state=discarded), the namespaces whose checkpoints go.
    type: list
    elements: str
  snapshot_name:
    description: With O(state=discarded), the name or ID of the one checkpoint that goes.
    type: str
  older_than:
    description:
      - Prune the operations older than this, such as V(90m), V(12h) or V(30d).
      - Unfinished ones are kept, and so are those that concern a Lost PVC.
    type: str
  cloud:
    description: With V(false) no cloud is called, so a previous disk is not checked before it is used again.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Set Retain
  lifeboat.k8s.k8s_pv_retain:
    namespaces: [shop]

- name: List the operations, newest first
  lifeboat.k8s.k8s_recovery_journal:
  register: journal

- name: Undo the newest
  lifeboat.k8s.k8s_recovery_journal:
    operation: "{{ journal.operations[0].id }}"

- name: Forget what is more than a month old
  lifeboat.k8s.k8s_recovery_journal:
    state: pruned
    older_than: 30d
"""

RETURN = r"""
operations:
  description:
    - The journal afterwards, newest first.
    - Each has C(id), C(module), C(started), C(arguments), C(objects) and a C(state), which is V(running),
      V(unfinished), V(done), V(undone) or V(cancelled).
  returned: when the journal could be read
  type: list
  elements: dict
checkpoints:
  description:
    - The checkpoints that were listed or discarded, newest first, or that an undo has read and written.
    - Each has its C(id), C(name), C(namespace), C(time), C(reason), C(scope), C(claims), whether it is C(complete) and
      what is C(missing). Its C(use) is V(read), V(written), V(reused) or V(removed).
  returned: when the journal could be read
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


from typing import Any

from ..module_utils._ansible.cloud_options import CLOUD, COPY_IMAGE, SNAPSHOT_TIMEOUT
from ..module_utils._ansible.options import APPROVAL, DOWNTIME, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Params, Typed, build, finishers
from ..module_utils._engine.phases import Phases
from ..module_utils._engine.run import Run
from ..module_utils._kube.objects import Obj
from ..module_utils._operations.grow.options import GrowOptions
from ..module_utils._operations.grow.workflow import grow
from ..module_utils._operations.protect.options import SnapshotOptions
from ..module_utils._operations.protect.snapshot import finish_snapshots
from ..module_utils._operations.rebuild.options import RebuildOptions
from ..module_utils._operations.rebuild.workflow import rebuild
from ..module_utils._operations.recover.options import RecoverOptions
from ..module_utils._operations.recover.workflow import recover
from ..module_utils._operations.reset.options import ResetOptions
from ..module_utils._operations.reset.workflow import reset
from ..module_utils._operations.rollback.options import RollbackOptions
from ..module_utils._operations.rollback.workflow import manage
from ..module_utils._operations.teardown.options import TeardownOptions
from ..module_utils._operations.teardown.workflow import tear_down
from ..module_utils._operations.undelete.options import UndeleteOptions
from ..module_utils._operations.undelete.workflow import undelete
from ..module_utils._operations.unstick.options import UnstickOptions
from ..module_utils._operations.unstick.workflow import finish_crds, unstick

OPTIONS: Spec = {
    **APPROVAL,
    **DOWNTIME,
    **CLOUD,
    **SNAPSHOT_TIMEOUT,
    **COPY_IMAGE,
    "operation": {"type": "str"},
    "state": {"type": "str", "choices": ["listed", "finished", "undone", "abandoned", "pruned", "discarded"]},
    "namespaces": names(),
    "snapshot_name": {"type": "str"},
    "older_than": {"type": "str"},
    "cloud": {"type": "bool", "default": True},
}
WORKFLOWS: dict[str, Typed[Run, Any, Any]] = {
    "cloud_disk_snapshot": Typed(SnapshotOptions, finish_snapshots),
    "crd_force_delete": Typed(UnstickOptions, finish_crds),
    "k8s_rebuild": Typed(RebuildOptions, rebuild),
    "k8s_reset": Typed(ResetOptions, reset),
    "k8s_teardown": Typed(TeardownOptions, tear_down),
    "ns_force_finalize": Typed(UnstickOptions, unstick),
    "pv_etcd_undelete": Typed(UndeleteOptions, undelete),
    "pv_rebind": Typed(RecoverOptions, recover),
    "pvc_grow": Typed(GrowOptions, grow),
}


def workflow(run: Run, params: Params) -> Phases[Obj]:
    return manage(finishers(WORKFLOWS, params), run, build(RollbackOptions, params))


MODULE = Module("k8s_recovery_journal", OPTIONS, workflow)

if __name__ == "__main__":
    MODULE.main()
