"""The deletions under way that Kubernetes itself will finish."""

from __future__ import annotations

from collections.abc import Iterable

from ..._kube.objects import Ref
from .walk import UnderWay


class CertainDeletions(UnderWay):
    """Follows namespaces, CRDs, owners and StatefulSets. What an operator will delete can only be guessed."""

    def _resources(self, namespace: str) -> Iterable[Ref]:
        return ()
