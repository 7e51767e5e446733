"""Documentation of module_utils/_ansible/deletion_options.py."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  grace_seconds:
    description:
      - How long an object may be Terminating before its finalizers count as abandoned, counted from its deletion.
      - An object that a controller has written to within this time is left to that controller.
    type: int
    default: 30
  keep_data:
    description: Set Retain on the PVs of PVCs that are about to go, and reserve each for its PVC's name.
    type: bool
    default: true
  fix_cluster_blockers:
    description:
      - May bypass a dead admission or conversion webhook until the run ends.
      - May remove an APIService whose Service no longer exists, after saving it in the journal.
    type: bool
    default: false
  force:
    description:
      - May finish a deletion with content left or unchecked. What is orphaned is listed.
      - May also remove finalizers that guard against data loss, but never from a PVC that a running pod uses.
    type: bool
    default: false
"""
