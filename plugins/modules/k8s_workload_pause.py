#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_workload_pause
short_description: Stop the users of PVCs, and resume them as they were
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Scales Deployments, ReplicaSets and StatefulSets down, suspends Jobs and CronJobs, takes DaemonSets off their nodes
    and deletes bare and finished pods, then waits until no pod has the selected PVCs.
  - How each was is kept in the journal, so another machine can resume it. Finished pods do not come back.
  - With O(pause_managers), the managers above them are paused first, and stay so until O(state=resumed).
  - It refuses to let go of a PVC or PV that is Terminating. M(lifeboat.k8s.pv_rebind) repairs those.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.options.managers
options:
  state:
    description: Whether the users of the selected PVCs are stopped or run.
    type: str
    choices: [paused, resumed]
    default: paused
"""

EXAMPLES = r"""
- name: Stop everything that uses the shop's claims
  lifeboat.k8s.k8s_workload_pause:
    namespaces: [shop]

- name: Start it again as it was
  lifeboat.k8s.k8s_workload_pause:
    namespaces: [shop]
    state: resumed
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

from ..module_utils._ansible.options import MANAGERS, SELECTION, Spec
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.pause.options import PauseOptions
from ..module_utils._operations.pause.workflow import pause_or_resume

OPTIONS: Spec = {
    **SELECTION,
    "state": {"type": "str", "choices": ["paused", "resumed"], "default": "paused"},
    **MANAGERS,
}
MODULE = Module("k8s_workload_pause", OPTIONS, Typed(PauseOptions, pause_or_resume))

if __name__ == "__main__":
    MODULE.main()
