"""What planning a repair is known to read, so that it can be asked for all at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ..._engine.observation import Observation
from ..._kube.kinds import ATTACHMENT, CSI_NODE, NAMESPACE, NODE, POD, STATEFUL_SET
from ..._kube.objects import Ref
from ..._resources.volumes.pairs import Pair

# Past this many, the view itself goes over to lists of the whole cluster.
_MOST_NAMESPACES = 3


def read_ahead(seen: Observation, pairs: Iterable[Pair], *more: Callable[[], object]) -> None:
    """Call it after Retain, which must not wait for any of this."""
    namespaces = {pair.claim_ref.namespace for pair in pairs if pair.claim_ref and pair.is_marked}
    if not 0 < len(namespaces) <= _MOST_NAMESPACES:
        return

    def pods_then_attachments() -> None:
        """In this order, so that a pod that is seen to run has had its attachment."""
        for namespace in namespaces:
            seen.list(POD, namespace)
        seen.list(ATTACHMENT)

    seen.read_ahead(
        pods_then_attachments,
        *more,
        lambda: seen.unfinished,
        partial(seen.list, NODE),
        partial(seen.list, CSI_NODE),
        *(partial(seen.get, Ref(NAMESPACE, "", namespace)) for namespace in namespaces),
        *(partial(seen.list, STATEFUL_SET, namespace) for namespace in namespaces),
    )
