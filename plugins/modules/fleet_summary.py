#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_summary
short_description: Show one line for each cluster of a play
version_added: 0.1.0
description:
  - Reads C(lifeboat_result), which every role sets, from each host of the play. Run it once, in an C(always) section.
  - The playbooks call it when C(lifeboat_hosts) matches more than one host.
author: The lifeboat.k8s maintainers
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
  diff_mode:
    description: Has no difference to show.
    support: none
options: {}
"""

EXAMPLES = r"""
- name: Protect the shop on every cluster, and sum up even if some fail
  block:
    - name: Set Retain
      ansible.builtin.include_role:
        name: lifeboat.k8s.k8s_pv_retain
      vars:
        lifeboat_namespaces: [shop]
  always:
    - name: Sum up  # noqa: run-once[task]
      lifeboat.k8s.fleet_summary:
      run_once: true
"""

RETURN = r"""
failed_hosts:
  description: The hosts on which something was refused or went wrong.
  returned: always
  type: list
  elements: str
"""
