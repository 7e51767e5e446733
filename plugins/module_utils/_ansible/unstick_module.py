"""ns_force_finalize's definition. It is here since k8s_pv_retain takes its options, like those of pv_rebind."""

from __future__ import annotations

from .._operations.unstick.options import UnstickOptions
from .._operations.unstick.workflow import unstick
from .deletion_options import DELETION
from .options import APPROVAL, names
from .runner import Module
from .typed_options import Typed

TARGETS = {"namespaces": names(), "crds": names(), "volumes": names()}
UNSTICK = Module("ns_force_finalize", {**TARGETS, **DELETION, **APPROVAL}, Typed(UnstickOptions, unstick))
