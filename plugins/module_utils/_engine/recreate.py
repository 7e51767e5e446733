"""Create or apply an object until the server takes it, also under a name that an older one has or just had."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Callable
from typing import TypeVar

from .._errors import LifeboatError
from .._kube.errors import AlreadyExists, Forbidden, KubeError, ServerError
from .._kube.guard_pass import drop_exemption
from .._kube.kinds import SECRET, Kind
from .._kube.objects import Obj, Ref
from .context import Context

T = TypeVar("T")

_COMING_UP = ("failed calling webhook", "error looking up service account", "conversion webhook", "status unknown for")
_DENIED_FOR_A_LACK = re.compile(r"admission webhook .* denied the request.*(not found|does not exist)", re.DOTALL)
# Time for a controller to make a namespace's ServiceAccount or count a quota, and for a stage's other jobs.
_SECONDS_IN_PLACE = 2


class NotYet(LifeboatError):
    """The object cannot be created before another is there or works. Its job is put off."""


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
    """Create the object, and return the one that now has its name. The caller checks that it is the one meant."""
    ref = Ref.of(kind, manifest)
    manifest = copy.deepcopy(manifest)
    drop_exemption(manifest)

    def create() -> Obj | None:
        try:
            return context.client.create(kind, manifest)
        except AlreadyExists:
            return context.client.get(ref)

    return until_accepted(context, ref, create)


def until_accepted(
    context: Context, ref: Ref, write: Callable[[], T | None], also_retried: tuple[type[KubeError], ...] = ()
) -> T:
    """Repeat a create or an apply until it returns something, while the server's objection is one that may pass.

    Any other error is raised at once. A time-out names the last objection. A job that can be put off does not wait.
    """
    objection, started = "", time.monotonic()

    def attempt() -> T | None:
        nonlocal objection
        try:
            return write()
        except KubeError as error:
            if context.may_put_off and _waits_for_a_webhook(ref, error):
                raise NotYet(str(error)) from None
            if not (is_coming_up(error) or _is_over_quota(error) or isinstance(error, also_retried)):
                raise
            if context.may_put_off and time.monotonic() - started > min(_SECONDS_IN_PLACE, context.timeout / 2):
                raise NotYet(str(error)) from None
            objection = f" ({error})"
            return None

    return context.wait(lambda: f"the server to take {ref}{objection}", attempt)


def is_coming_up(error: KubeError) -> bool:
    """Tell whether the server only lacks a ServiceAccount, a quota's status or a webhook's backend so far."""
    return isinstance(error, Forbidden | ServerError) and any(phrase in str(error) for phrase in _COMING_UP)


def _waits_for_a_webhook(ref: Ref, error: KubeError) -> bool:
    """Tell whether a webhook does not answer, or misses another object. Its words on a Secret are never passed on."""
    if ref.kind != SECRET and _DENIED_FOR_A_LACK.search(str(error)):
        return True
    return is_coming_up(error) and "webhook" in str(error)


def _is_over_quota(error: KubeError) -> bool:
    """Tell whether a quota has refused the write.

    The old object counts against a quota until a moment after it has gone.
    """
    return isinstance(error, Forbidden) and "exceeded quota" in str(error)


def _is_within_quota_now(message: str) -> bool:
    """Tell from a quota's refusal whether what is in use is within its limits.

    A quota that was lowered below what is in use has no room even when the old object has gone.
    """
    from kubernetes.utils import parse_quantity

    amounts = re.search(r"used: (\S+), limited: (\S+)", message)
    if amounts is None:
        return False
    used, limits = (dict(item.split("=") for item in text.split(",")) for text in amounts.groups())
    return all(parse_quantity(used[name]) <= parse_quantity(limit) for name, limit in limits.items())
