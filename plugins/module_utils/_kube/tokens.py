"""Secrets that Kubernetes fills with a ServiceAccount's token. The token ends with that ServiceAccount."""

from __future__ import annotations

import copy

from .kinds import SERVICE_ACCOUNT
from .objects import Obj, Ref, annotations_of, namespace_of

TOKEN_TYPE = "kubernetes.io/service-account-token"
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_ACCOUNT_UID = "kubernetes.io/service-account.uid"


def account_of(obj: Obj) -> Ref | None:
    """Return the ServiceAccount whose token this object holds, if it is such a Secret."""
    if (obj.get("kind"), obj.get("type")) != ("Secret", TOKEN_TYPE):
        return None
    return Ref(SERVICE_ACCOUNT, namespace_of(obj), annotations_of(obj).get(_ACCOUNT_NAME, ""))


def without_token(obj: Obj) -> Obj:
    """Return a token Secret as a request for a new token, and any other object as it is.

    Kubernetes deletes a Secret that has the uid of an earlier ServiceAccount.
    """
    if account_of(obj) is None or _ACCOUNT_UID not in annotations_of(obj):
        return obj
    request = copy.deepcopy(obj)
    del request["metadata"]["annotations"][_ACCOUNT_UID]
    if isinstance(request.get("data"), dict):
        for key in ("token", "ca.crt", "namespace"):
            request["data"].pop(key, None)
    return request
