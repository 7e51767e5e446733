#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_pv_retain
short_description: Set volumes to Retain, or put their original policy back
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Sets the reclaim policy of the selected volumes to C(Retain), so that deleting a claim or volume keeps the disk.
  - The old policy is noted in an annotation, and a copy of each volume and claim is kept in the journal.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.selection
options:
  reclaim_policy:
    description: V(original) puts back the policy that this collection replaced, on volumes that are safely Bound.
    type: str
    choices: [Retain, original]
    default: Retain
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
actions:
  description: What was done, or would be in check mode. The other fields of the report are returned beside it.
  returned: always
  type: list
  elements: dict
succeeded:
  description: False if anything failed or was refused.
  returned: always
  type: bool
"""

from ..module_utils._ansible.options import RECLAIM_POLICY, SELECTION
from ..module_utils._ansible.runner import Module
from ..module_utils._operations.protect.retain import set_policy

MODULE = Module("k8s_pv_retain", {**SELECTION, **RECLAIM_POLICY}, set_policy)

if __name__ == "__main__":
    MODULE.main()
