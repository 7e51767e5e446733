#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_recovery_info
short_description: Find what is wrong with a cluster's PVs and deletions
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Reports each storage or deletion incident with its severity and the command that repairs it. It only reads.
  - With no selection it examines the whole cluster. Stuck deletions are looked for only then, or with O(namespaces).
  - What it has no permission to read is named in RV(unseen), and is never taken to be absent.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.selection
  - lifeboat.k8s.cloud
options:
  cloud:
    description: Ask the cloud whether each EBS, Compute Engine and Azure disk still exists.
    type: bool
    default: true
  fail_on:
    description:
      - Fail if any finding has this severity or a higher one, for scheduled checks. By default none does.
      - Anything that could not be seen counts as a warning, and unreadable PVs or PVCs count as critical.
    type: str
    choices: [critical, error, warning, advice]
  verify:
    description:
      - End a chain. In place of the selection, take that of the M(lifeboat.k8s.pv_rebind) task in O(continues), wait
        until its pods run on their own data, and fail with the cause if they do not. No cloud is asked.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Examine the whole cluster
  lifeboat.k8s.k8s_recovery_info:
  register: diagnosis

- name: Fail if the shop's data is about to be lost
  lifeboat.k8s.k8s_recovery_info:
    namespaces: [shop]
    fail_on: critical
"""

RETURN = r"""
chains_after:
  description: Like RV(chains), for what the repair worked on, as it was read back.
  returned: with O(verify), if a step was done or failed
  type: list
  elements: dict
findings:
  description:
    - Most urgent first, each with C(code), C(severity), C(kind), C(namespace), C(name), C(detail), C(next) and C(data).
    - The other fields of the report are returned beside it.
  returned: always
  type: list
  elements: dict
chains:
  description: For each affected claim or volume, its C(workloads), C(claim), C(volume), C(disk) and C(snapshot).
  returned: when the cluster could be examined
  type: list
  elements: dict
unseen:
  description: A sentence for each thing that could not be read, with the cause.
  returned: when the cluster could be examined
  type: list
  elements: str
examined:
  description: How many C(volumes) and C(claims) were examined.
  returned: when the cluster could be examined
  type: dict
succeeded:
  description: False if the cluster could not be examined, or O(fail_on) was reached.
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
actions:
  description: Each step, with C(stage), C(action), C(kind), C(namespace), C(name), C(detail) and C(status).
  returned: always
  type: list
  elements: dict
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

from ..module_utils._ansible.cloud_options import CLOUD
from ..module_utils._ansible.options import SELECTION, Spec
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._engine.report import SEVERITIES
from ..module_utils._operations.diagnose.options import DiagnoseOptions
from ..module_utils._operations.diagnose.workflow import diagnose_or_verify

OPTIONS: Spec = {
    "cloud": {"type": "bool", "default": True},
    "fail_on": {"type": "str", "choices": list(SEVERITIES)},
    "verify": {"type": "bool", "default": False},
}
MODULE = Module("k8s_recovery_info", {**SELECTION, **CLOUD, **OPTIONS}, Typed(DiagnoseOptions, diagnose_or_verify))

if __name__ == "__main__":
    MODULE.main()
