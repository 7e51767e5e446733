"""pv_rebind's definition. It is here since k8s_pv_retain takes its options, and no module can import another."""

from __future__ import annotations

from .._operations.recover.options import RecoverOptions
from .._operations.recover.workflow import recover
from .cloud_options import CLOUD, COPY_IMAGE, SNAPSHOT_CLASS, SNAPSHOT_NAMING, SNAPSHOT_TIMEOUT
from .options import APPROVAL, DOWNTIME, RECLAIM_POLICY, SELECTION, Spec
from .runner import Module
from .typed_options import Typed

OPTIONS: Spec = {
    **SELECTION,
    **DOWNTIME,
    **APPROVAL,
    **RECLAIM_POLICY,
    **CLOUD,
    **SNAPSHOT_CLASS,
    **SNAPSHOT_NAMING,
    **SNAPSHOT_TIMEOUT,
    **COPY_IMAGE,
    "cloud": {"type": "bool", "default": True},
    "provider": {"type": "str", "choices": ["aws", "gcp", "azure"]},
    "snapshot": {"type": "bool", "default": True},
    "allow_restore": {"type": "bool", "default": False},
    "allow_replace": {"type": "bool", "default": False},
    "recreate_namespace": {"type": "bool", "default": False},
    "from_snapshot": {"type": "bool", "default": False},
    "before": {"type": "str"},
    "force": {"type": "bool", "default": False},
    "to_zone": {"type": "str"},
    "to_claim": {"type": "str"},
    "to_csi": {"type": "bool", "default": False},
    "to_node": {"type": "str"},
    "dead_nodes": {"type": "list", "elements": "str"},
    "verify": {"type": "bool", "default": True},
    "require_move": {"type": "bool", "default": False},
}
REPAIR = Module("pv_rebind", OPTIONS, Typed(RecoverOptions, recover))
