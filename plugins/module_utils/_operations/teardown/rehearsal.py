"""Prove by dry runs that the manifests would be accepted again, before their objects are deleted."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._kube.client import Client
from ..._kube.errors import Forbidden, Invalid, KubeError, Unauthorized, Unreachable
from ..._kube.kinds import CONFIG_MAP, SECRET
from ..._kube.objects import is_terminating
from ..._procedures.objects.apply import manifest_to_apply, rejection
from ..._procedures.objects.inventory import Inventory, each
from ..._procedures.objects.object_set import Member

_WAY_PAST = "Correct it. If you will not rebuild from it, add -e lifeboat_force=true."
# What the server says when a manifest does not fit its type, as with an unknown field or a name twice in `env`.
_MISFITS = ("failed to create typed patch object", "cannot be handled as a")
_DENIALS = ("denied the request", "denied request")


def rejected_manifests(run: Run, inventory: Inventory) -> list[Refusal]:
    """Return a refusal for each live object whose manifest the server would not take for a new one."""
    if inventory.record.entry:
        return []  # Half of it has gone, and to stop now would save nothing.
    live = {each.ref for each in inventory.objects.values() if each.listed and not is_terminating(each.obj)}
    items = [item for item in inventory.bundle.items.values() if item.ref in live and not item.is_made_once]
    items = [item for item in items if not _only_names_it(item)]
    refusals = []
    for item, error in zip(items, each(run, partial(_objection, run.client), items), strict=True):
        if error:
            detail = f"A rebuild could not create it again, so nothing is deleted. {rejection(item, error)}"
            refusals.append(Refusal(item.ref, detail, _WAY_PAST))
    return refusals


def _only_names_it(item: Member) -> bool:
    """Tell whether the manifest has no content, as when it was written only to select an object for deletion."""
    return not any(value for key, value in item.manifest.items() if key not in ("apiVersion", "kind", "metadata"))


def _objection(client: Client, item: Member) -> KubeError | None:
    """Return the server's objection, unless it is only to the live object, or to this account.

    A creation is validated before its name is found taken. Only an apply checks the lists that it merges by key.
    """
    kind, manifest = item.ref.kind, manifest_to_apply(item, None)
    created = _error_of(partial(client.create, kind, manifest, dry_run=True))
    is_denied = _says(created, *_DENIALS)
    if _says(created, *_MISFITS) or (isinstance(created, Forbidden) and _says(created, "violates PodSecurity")):
        return created
    if isinstance(created, Invalid) and not is_denied and not _says(created, "already allocated"):
        return created
    if kind in (CONFIG_MAP, SECRET) and not is_denied:
        return None
    applied = _error_of(partial(client.apply, kind, manifest, dry_run=True))
    # A policy may deny a creation only because the live object is still there.
    return applied if _says(applied, *_MISFITS) or (is_denied and _says(applied, *_DENIALS)) else None


def _error_of(request: Callable[[], object]) -> KubeError | None:
    try:
        request()
    except (Unreachable, Unauthorized):
        raise
    except KubeError as error:
        return error
    return None


def _says(error: KubeError | None, *phrases: str) -> bool:
    return error is not None and any(phrase in str(error) for phrase in phrases)
