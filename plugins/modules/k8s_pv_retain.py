#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_pv_retain
short_description: Set PVs to Retain, or put their original policy back
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Sets the reclaim policy of the selected PVs to C(Retain), so that deleting a PVC or PV keeps the disk.
  - The old policy is noted in an annotation, and a copy of each PV and PVC is kept in the journal.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.selection
options:
  reclaim_policy:
    description: V(original) puts back the policy that this collection replaced, on PVs that are safely Bound.
    type: str
    choices: [Retain, original]
    default: Retain
  save_objects:
    description:
      - Also write a checkpoint of each selected namespace, with its Secrets and other objects, and fail on what
        cannot be saved.
      - M(lifeboat.k8s.pv_rebind) can then bring a namespace back after it has gone.
      - A namespace may have 5,000 objects and 32 MiB.
    type: bool
  before_checkpoint:
    description:
      - A M(lifeboat.k8s.cloud_disk_snapshot) task continues this one, and writes the checkpoints.
      - Only a namespace that is being deleted then gets its checkpoint here, unless O(save_objects=false).
    type: bool
    default: false
  before_name:
    description: With O(before_checkpoint), that checkpoint gets a name. A namespace then need not have a PVC.
    type: bool
    default: false
  before_hook:
    description:
      - With O(before_checkpoint), a task that may stop the application comes before the snapshots.
      - The objects are then read here. The checkpoint gets them, with the Secrets and PVCs of the snapshots' time.
    type: bool
    default: false
  before_repair:
    description:
      - The options that M(lifeboat.k8s.pv_rebind) will get later in the chain, but for the selection; V({}) for none.
      - Only the PVs that are at risk or need that repair are then set to C(Retain), and they are in RV(affected).
        A M(lifeboat.k8s.cloud_disk_snapshot) task that continues this one snapshots their disks and no others.
      - With O(from_variables), the variables fill it.
    type: dict
  before_unstick:
    description:
      - The same for M(lifeboat.k8s.ns_force_finalize) and M(lifeboat.k8s.crd_force_delete).
      - Only the PVs that finishing those deletions would release are then set to C(Retain).
    type: dict
"""

EXAMPLES = r"""
- name: Keep the shop's disks, whatever is deleted
  lifeboat.k8s.k8s_pv_retain:
    namespaces: [shop]

- name: Put the policies back after the maintenance
  lifeboat.k8s.k8s_pv_retain:
    namespaces: [shop]
    reclaim_policy: original
"""

RETURN = r"""
affected:
  description: The PVs that are on C(Retain) now, or that the repair will work on, each with its PVC.
  returned: when O(reclaim_policy=Retain), unless the run itself failed
  type: list
  elements: dict
  contains:
    namespace:
      description: The PVC's namespace. Empty for a PV that has no PVC.
      type: str
    name:
      description: The PVC's name. Empty for a PV that has no PVC.
      type: str
    volume:
      description: The PV's name. Empty for a PVC that has no PV.
      type: str
checkpoints:
  description:
    - The checkpoints that hold the namespaces.
    - Each has its C(id), C(name), C(namespace), C(time), C(reason), C(scope), C(claims) and what is C(missing). Its
      C(use) is V(written) or V(reused).
  returned: when O(reclaim_policy=Retain) without O(before_repair) or O(before_unstick), unless the run itself failed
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

from ..module_utils._ansible.options import APPROVAL, RECLAIM_POLICY, SELECTION, Spec
from ..module_utils._ansible.repair_module import REPAIR
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Params, Typed, build, first_links
from ..module_utils._ansible.unstick_module import UNSTICK
from ..module_utils._engine.phases import Phases
from ..module_utils._engine.run import Run
from ..module_utils._kube.objects import Obj
from ..module_utils._operations.protect.options import RetainOptions
from ..module_utils._operations.protect.retain import set_policy
from ..module_utils._operations.recover.options import RecoverOptions
from ..module_utils._operations.recover.workflow import retain_for_recovery
from ..module_utils._operations.unstick.options import UnstickOptions
from ..module_utils._operations.unstick.workflow import retain_for_unstick

OPTIONS: Spec = {
    **APPROVAL,
    **SELECTION,
    **RECLAIM_POLICY,
    "save_objects": {"type": "bool"},
    "before_checkpoint": {"type": "bool", "default": False},
    "before_hook": {"type": "bool", "default": False},
    "before_name": {"type": "bool", "default": False},
    "before_repair": {"type": "dict"},
    "before_unstick": {"type": "dict"},
}
FIRST_LINKS: dict[str, Typed[Run, Any, Any]] = {
    "before_repair": Typed(RecoverOptions, retain_for_recovery),
    "before_unstick": Typed(UnstickOptions, retain_for_unstick),
}


def workflow(run: Run, params: Params) -> Phases[Obj]:
    return set_policy(first_links(FIRST_LINKS, params), run, build(RetainOptions, params))


MODULE = Module(
    "k8s_pv_retain",
    OPTIONS,
    workflow,
    later={"before_repair": REPAIR, "before_unstick": UNSTICK},
)

if __name__ == "__main__":
    MODULE.main()
