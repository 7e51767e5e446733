#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pv_etcd_undelete
short_description: Cancel the deletion of PVs and PVCs in etcd
version_added: 0.1.0
author: The lifeboat.k8s maintainers
description:
  - Clears the deletion mark of the selected Terminating PVs and PVCs directly in etcd. They keep their uids, and
    no pod is stopped. It is for clusters whose etcd you can reach; elsewhere use the playbook C(lifeboat.k8s.recover).
  - PVs at risk are first set to C(Retain), and stay so. Each original value goes into the journal, the write is a
    compare-and-swap, and the result is read back through the API server.
  - A value that is encrypted at rest, an object whose owner is gone or going, and a PVC in a Terminating namespace
    are refused.
requirements:
  - kubernetes
  - protobuf >= 4.22
  - etcd 3.4 or newer, with its JSON gateway on
notes:
  - Both etcd and the API server are called from the machine that runs the task, and all files are read there.
extends_documentation_fragment:
  - lifeboat.k8s.options
  - lifeboat.k8s.options.approval
  - lifeboat.k8s.options.selection
options:
  etcd_endpoint:
    description: etcd's client address, as in the API server's C(--etcd-servers). Of several, the first that answers
      is used.
    type: list
    elements: str
  etcd_ca_cert:
    description: The file with the authority that signed etcd's certificate, as in C(--etcd-cafile).
    type: path
  etcd_cert:
    description: The file with a client certificate for etcd, as in C(--etcd-certfile).
    type: path
  etcd_key:
    description: The file with that certificate's key, as in C(--etcd-keyfile).
    type: path
  etcd_prefix:
    description: Where the cluster's keys start, as in C(--etcd-prefix). OpenShift uses V(/kubernetes.io).
    type: str
    default: /registry
"""

EXAMPLES = r"""
- name: Cancel the deletion of a claim and its volume, on a kubeadm control-plane node
  lifeboat.k8s.pv_etcd_undelete:
    claims: [shop/data-db-0]
    kubeconfig: /etc/kubernetes/admin.conf
    etcd_endpoint: https://127.0.0.1:2379
    etcd_ca_cert: /etc/kubernetes/pki/etcd/ca.crt
    etcd_cert: /etc/kubernetes/pki/apiserver-etcd-client.crt
    etcd_key: /etc/kubernetes/pki/apiserver-etcd-client.key
  delegate_to: control-plane-1
  become: true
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

from ..module_utils._ansible.options import APPROVAL, SELECTION, Spec, names
from ..module_utils._ansible.runner import Module
from ..module_utils._ansible.typed_options import Typed
from ..module_utils._operations.undelete.options import UndeleteOptions
from ..module_utils._operations.undelete.workflow import undelete

ETCD: Spec = {
    "etcd_endpoint": names(),
    "etcd_ca_cert": {"type": "path"},
    "etcd_cert": {"type": "path"},
    "etcd_key": {"type": "path", "no_log": False},
    "etcd_prefix": {"type": "str", "default": "/registry"},
}

MODULE = Module("pv_etcd_undelete", {**SELECTION, **APPROVAL, **ETCD}, Typed(UndeleteOptions, undelete))

if __name__ == "__main__":
    MODULE.main()
