"""Give live Secrets the values that a checkpoint has for them.

The caller writes a checkpoint of the live ones first, and takes the steps while the pods that use them are stopped.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import partial

from ..._engine.context import Context
from ..._engine.letting_go import deleting
from ..._engine.plan import Step
from ..._engine.recreate import create_or_find, rehearse
from ..._errors import LifeboatError
from ..._kube.access import may
from ..._kube.kinds import SECRET
from ..._kube.objects import LAST_APPLIED, Obj, Ref, annotations_of, as_manifest, is_terminating, uid_of
from ..._kube.tokens import TOKEN_TYPE
from ..._resources.checkpoints.model import Checkpoint, Saved, values_of

# Kubernetes and Helm keep these, and an earlier value would only mislead them.
_NEVER = (TOKEN_TYPE, "helm.sh/release.v1")
# These open no data, and an earlier one may have expired or been revoked.
_RENEWED = {
    "kubernetes.io/tls": "a TLS certificate",
    "kubernetes.io/dockerconfigjson": "a pull secret",
    "kubernetes.io/dockercfg": "a pull secret",
}
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True)
class SecretChange:
    """One Secret that is to get other values."""

    ref: Ref
    # None if it has been deleted.
    live: Obj | None = field(repr=False)
    wanted: Obj = field(repr=False)

    @property
    def is_in_place(self) -> bool:
        """Whether a patch will do. Otherwise the Secret is created, once any that has its name has gone."""
        live = self.live
        if live is None or live.get("immutable") or is_terminating(live):
            return False
        return live.get("type") == self.wanted.get("type")


def change_for(saved: Saved, live: Obj | None, keys: Collection[str], now: float) -> tuple[SecretChange | None, str]:
    """Return what gives a Secret its saved values, if anything must, and a note on what stays as it is.

    `keys` are those without which today's pods cannot start, so one that has been added since stays.
    """
    ref = replace(saved.ref, uid=uid_of(live))
    if saved.live.get("type") in _NEVER or (live and live.get("type") in _NEVER):
        return None, ""
    values = values_of(saved.live)
    if live is None:
        note = f"{ref} holds a certificate that has expired. Renew it." if _has_expired(values.values(), now) else ""
        return SecretChange(ref, None, _manifest(saved.manifest, values)), note
    present, note = values_of(live), ""
    if values == present:
        return None, ""
    if what := _RENEWED.get(live.get("type", "")):
        return None, f"{ref} has changed since, and stays as it is: it is {what}, which opens no data."
    values |= {key: present[key] for key in keys if key in present and key not in values}
    changed = [key for key in values if key in present and values[key] != present[key]]
    if _has_expired([values[key] for key in changed], now):
        values |= {key: present[key] for key in changed if b"-----BEGIN " in base64.b64decode(values[key])}
        note = f"{ref} keeps today's certificates and their keys, since the saved ones have expired."
    if values == present:
        return None, note
    wanted = _manifest({**as_manifest(live), "type": saved.live.get("type", "Opaque")}, values)
    if owners := live["metadata"].get("ownerReferences"):
        wanted["metadata"]["ownerReferences"] = owners
    return SecretChange(ref, live, wanted), note


def rehearsal_steps(change: SecretChange) -> list[Step]:
    """Return the step that proves, before anything is deleted, that the server would take the Secret."""
    if change.is_in_place:
        return []
    apply = partial(rehearse, kind=SECRET, manifest=change.wanted, replaces=change.live is not None)
    return [Step("check", change.ref, "Rehearse its creation", apply, writes=False)]


def secret_step(change: SecretChange, source: Checkpoint) -> Step:
    """Return the step that makes the change. It fails if the Secret has got values meanwhile that nothing holds."""
    ref, apply = change.ref, partial(_put, change)
    if change.is_in_place:
        detail, needs = f"Give it the values of {source}", may("get patch", SECRET, ref.namespace)
        return Step("restore_secret", ref, detail, apply, needs)
    needs = may("get create delete" if change.live else "get create", SECRET, ref.namespace)
    detail = f"Create it again, with the values of {source}"
    return Step("restore_secret", ref, detail, apply, needs, lets_go=deleting(ref))


def take_back(change: SecretChange, context: Context) -> None:
    """Undo a change of this run. A Secret that it has created stays. The step must declare the Secret's deletion."""
    if change.live:
        wanted = _manifest(change.live, values_of(change.live))
        if owners := change.live["metadata"].get("ownerReferences"):
            wanted["metadata"]["ownerReferences"] = owners
        _put(SecretChange(change.ref, change.wanted, wanted), context)


def changed_meanwhile(ref: Ref) -> LifeboatError:
    return LifeboatError(f"{ref} was changed while the restore was being prepared. Run the same command again.")


def _put(change: SecretChange, context: Context) -> None:
    ref, client, values = change.ref, context.client, change.wanted["data"]

    def require_known(current: Obj) -> None:
        if values_of(current) not in (values, change.live and values_of(change.live)):
            raise changed_meanwhile(ref)

    def edit(current: Obj) -> None:
        require_known(current)
        current["data"] = values

    current = client.get(ref)
    if current and replace(change, live=current).is_in_place:
        current = client.edit(SECRET, current, edit)
    elif current is None or values_of(current) != values or is_terminating(current):
        if current:
            _delete(context, current, require_known)
        current = create_or_find(context, SECRET, change.wanted)
    if values_of(current) != values:
        raise LifeboatError(
            "The server answered with other values, so a webhook or a controller rewrites it. Have that leave it "
            "alone, and run the same command again."
        )


def _delete(context: Context, secret: Obj, check: Callable[[Obj], None]) -> None:
    # The gate keeps a Secret that a PV names. `check` proves that these values are those that a checkpoint holds.
    ref = Ref.of(SECRET, secret)
    context.gate.allow_erasing(ref.uid)
    context.client.delete(SECRET, secret, check=check)
    context.wait(f"{ref} to go", lambda: context.client.get_same(ref) is None)


def _manifest(secret: Obj, values: Obj) -> Obj:
    """Return the Secret as it can be created, with these values. An owner that has gone would have it deleted."""
    manifest = as_manifest(secret)
    for key in ("ownerReferences", "managedFields"):
        manifest["metadata"].pop(key, None)
    if values != values_of(secret):
        annotations_of(manifest).pop(LAST_APPLIED, None)
    return {**manifest, "data": values}


def _has_expired(values: Collection[str], now: float) -> bool:
    """Tell whether any of these values is a certificate that has expired. Of a chain or a bundle, the first counts."""
    certificates = [found[0] for value in values if (found := _CERTIFICATE.search(base64.b64decode(value)))]
    if not certificates:
        return False
    try:
        from cryptography import x509
    except ImportError:
        return False  # ansible-core needs it, so only another interpreter can lack it.
    for text in certificates:
        try:
            certificate = x509.load_pem_x509_certificate(text)
        except ValueError:
            continue
        end = getattr(certificate, "not_valid_after_utc", None) or certificate.not_valid_after.replace(tzinfo=UTC)
        if end.timestamp() < now:
            return True
    return False
