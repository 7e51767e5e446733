#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Show the result of a lifeboat.k8s module, and write it to a file
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Prints a summary at 100 columns, with the cluster first and then the most urgent findings.
  - Publishes counts and ids as the custom statistic C(k8s_recovery), which AWX keeps as the job's artifacts.
  - Runs on the controller. It does not fail when the result is a failure; RV(failure) says so.
attributes:
  check_mode:
    description: The file is written in check mode too, since it is the way to review a plan.
    support: full
  diff_mode:
    description: Changes nothing in the cluster, so there is no diff.
    support: none
options:
  result:
    description:
      - The registered result of any other module of this collection.
      - By default it is the variable C(lifeboat_result).
    type: dict
  path:
    description:
      - Also write the whole report to this C(.json), C(.md) or C(.html) file on the controller.
      - A relative path starts where C(ansible-playbook) was run.
      - In a play with several hosts, each host's name is added before the extension.
    type: str
"""

EXAMPLES = r"""
- name: Look at the shop's volumes
  lifeboat.k8s.k8s_recovery_info:
    namespaces: [shop]
  register: diagnosis

- name: Show what was found
  lifeboat.k8s.report:
    result: "{{ diagnosis }}"
"""

RETURN = r"""
path:
  description: The file that was written, or an empty text.
  returned: success
  type: str
failure:
  description: Why the result is a failure, in brief, or an empty text. A file that could not be written counts as one.
  returned: success
  type: str
"""
