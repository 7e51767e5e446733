"""Create an object again under a name that an older one has, or just had."""

from __future__ import annotations

import copy
import re

from .._errors import LifeboatError
from .._kube.errors import AlreadyExists, Forbidden, KubeError
from .._kube.guard_pass import drop_exemption
from .._kube.kinds import Kind
from .._kube.objects import Obj, Ref
from .context import Context


def rehearse(context: Context, kind: Kind, manifest: Obj, *, replaces: bool = True) -> None:
    """Prove that the server would take the new object, before the old one is given up.

    Admission and validation come before the check of the name, so AlreadyExists means yes. `replaces` says that an old
    object in the same namespace will make room for it under any quota.
    """
    try:
        context.client.create(kind, manifest, dry_run=True)
    except AlreadyExists:
        return
    except KubeError as error:
        if not (replaces and _is_over_quota(error) and _is_within_quota_now(str(error))):
            ref = Ref.of(kind, manifest)
            raise LifeboatError(f"The server would not create {ref} again, so it was left alone: {error}") from error


def create_or_find(context: Context, kind: Kind, manifest: Obj) -> Obj:
    """The object that now has the name. The caller checks that it is the one meant."""
    ref = Ref.of(kind, manifest)
    manifest, obstacle = copy.deepcopy(manifest), ""
    drop_exemption(manifest)

    def attempt() -> Obj | None:
        nonlocal obstacle
        try:
            return context.client.create(kind, manifest)
        except AlreadyExists:
            return context.client.get(ref)
        except Forbidden as error:
            if not _is_over_quota(error):
                raise
            obstacle = f": {error}"
            return None

    return context.wait(lambda: f"room to create {ref}{obstacle}", attempt)


def _is_over_quota(error: KubeError) -> bool:
    """The old object counts against a quota until a moment after it has gone."""
    return isinstance(error, Forbidden) and "exceeded quota" in str(error)


def _is_within_quota_now(message: str) -> bool:
    """A quota that was lowered below what is in use has no room even when the old object has gone."""
    from kubernetes.utils import parse_quantity

    amounts = re.search(r"used: (\S+), limited: (\S+)", message)
    if amounts is None:
        return False
    used, limits = (dict(item.split("=") for item in text.split(",")) for text in amounts.groups())
    return all(parse_quantity(used[name]) <= parse_quantity(limit) for name, limit in limits.items())
