"""The options of every module that finishes deletions. Their documentation fragment is lifeboat.k8s.deletion."""

from __future__ import annotations

from .options import Spec

DELETION: Spec = {
    "grace_seconds": {"type": "int", "default": 30},
    "keep_data": {"type": "bool", "default": True},
    "fix_cluster_blockers": {"type": "bool", "default": False},
    "force": {"type": "bool", "default": False},
}
