"""Google credentials from google.cloud's options, else the SDK's default chain."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import AccessDenied

_SCOPES = ["https://www.googleapis.com/auth/compute"]


def sign_in(options: Mapping[str, Any]) -> tuple[Any, str]:
    """The credentials, and the project that they name."""
    import google.auth
    from google.auth import compute_engine
    from google.oauth2 import credentials

    scopes = options.get("scopes") or _SCOPES
    has_key = "service_account_file" in options or "service_account_contents" in options
    implied = "serviceaccount" if has_key else "accesstoken" if "access_token" in options else "application"
    kind = options.get("auth_kind", implied)
    if kind == "serviceaccount" and has_key:
        return _from_key(options, scopes)
    if kind == "accesstoken" and "access_token" in options:
        return credentials.Credentials(options["access_token"]), ""
    if kind == "machineaccount":
        return compute_engine.Credentials(options.get("service_account_email", "default")), ""
    if kind == "application":
        found, project = google.auth.default(scopes=scopes)
        return found, project or ""
    raise AccessDenied(
        f"The gcp option's auth_kind is {kind!r}. Use application, machineaccount, "
        "serviceaccount with service_account_file or service_account_contents, or accesstoken with access_token."
    )


def _from_key(options: Mapping[str, Any], scopes: list[str]) -> tuple[Any, str]:
    from google.oauth2 import service_account

    path = options.get("service_account_file")
    where = "service_account_file" if path else "service_account_contents"
    # Neither the parser's message nor the path is passed on: a key pasted into the wrong option would show.
    try:
        key = Path(path).expanduser().read_text(encoding="utf-8-sig") if path else options[where]
        info = json.loads(key) if isinstance(key, str) else key
        return service_account.Credentials.from_service_account_info(info, scopes=scopes), info.get("project_id", "")
    except OSError as error:
        raise AccessDenied(f"The gcp option's {where} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, AttributeError):
        raise AccessDenied(f"The gcp option's {where} is not a service account's JSON key.") from None
