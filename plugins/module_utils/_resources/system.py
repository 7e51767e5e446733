"""The namespaces that belong to the cluster itself, which no operation deletes or finalizes."""

from __future__ import annotations

import re

_SYSTEM = re.compile(r"default|kube-(system|public|node-lease)|openshift(-.*)?|gke-managed-.*")


def is_system(namespace: str, journal_namespace: str = "") -> bool:
    """Tell whether it is one of the cluster's own namespaces, or the journal's if that is given."""
    return bool(namespace) and (namespace == journal_namespace or bool(_SYSTEM.fullmatch(namespace)))
