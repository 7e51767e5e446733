"""ns_force_finalize's definition. It is here since k8s_pv_retain takes its options, like those of pv_rebind."""

from __future__ import annotations

from .._operations.unstick.workflow import unstick
from .deletion_options import DELETION
from .options import APPROVAL, names
from .runner import Module

TARGETS = {"namespaces": names(), "crds": names(), "volumes": names()}
UNSTICK = Module("ns_force_finalize", {**TARGETS, **DELETION, **APPROVAL}, unstick)
