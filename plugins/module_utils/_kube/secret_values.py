"""Notice when the API server, or a webhook behind it, repeats the value of a Secret in an error or a warning."""

from __future__ import annotations

import base64
import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import TypeAlias

from .._masking import SecretTexts, hide
from .objects import Obj, dig

# A Secret's namespace and name.
Identity: TypeAlias = tuple[str, str]

_PATH = re.compile(r"/api/v1(?:/namespaces/([^/]+))?/secrets(?:/([^/]+))?")
# Secrets also hold user names, ports and host names, which an error about another object may have by chance.
_PLAIN = re.compile(r"[a-z0-9./:_-]{1,15}|[a-z./:_-]+|.{1,7}")
# These answers are frequent, and quote nothing.
_COMMONPLACE = re.compile(r'"reason": ?"(NotFound|AlreadyExists|Conflict|TooManyRequests)"')
# Helm's releases are far larger than any message, and slow to search for.
_MOST_CHARACTERS = 20_000
_MOST_COMPLAINTS = 64


class SecretValues:
    """The values of the Secrets that a run has read or sent. Only those that are repeated get masked."""

    def __init__(self) -> None:
        self._by_secret: dict[Identity, set[str]] = {}
        # Requests run side by side, so an error may come before the Secret that it quotes has been seen.
        self._complaints: deque[tuple[str, Identity | None]] = deque(maxlen=_MOST_COMPLAINTS)

    def note(self, path: str, body: object) -> None:
        """Remember the values in a request or a reply, if it is about Secrets."""
        if not (_PATH.fullmatch(path) and isinstance(body, dict)):
            return
        for secret in body.get("items") or [body]:
            identity = _identity(path, secret)
            known = self._by_secret.setdefault(identity, set())
            new = set(_values(secret)) - known
            known |= new
            _hide_repeated(identity, new, list(self._complaints))

    def hide_those_in(self, said: str, path: str, body: object) -> None:
        """Hide each value that occurs in what the server said to this request."""
        complaint = said, _identity(path, body) if _PATH.fullmatch(path) else None
        if complaint in list(self._complaints) or (_COMMONPLACE.search(said) and "webhook" not in said):
            return
        self._complaints.append(complaint)
        for identity, values in list(self._by_secret.items()):
            _hide_repeated(identity, set(values), [complaint])


def _hide_repeated(identity: Identity, values: set[str], complaints: list[tuple[str, Identity | None]]) -> None:
    for value in values - set(identity):
        is_plain = _PLAIN.fullmatch(value)
        said = "\n".join(text for text, subject in complaints if subject == identity or not is_plain)
        if said and _as_secret(value).removed_from(said) != said:
            hide(value)


@cache
def _as_secret(value: str) -> SecretTexts:
    secret = SecretTexts()
    secret.add(value)
    return secret


def _identity(path: str, secret: object) -> Identity:
    namespace, name = _PATH.findall(path)[0]
    metadata = (secret.get("metadata") if isinstance(secret, dict) else None) or {}
    return str(namespace or metadata.get("namespace")), str(name or metadata.get("name"))


def _values(secret: Obj) -> Iterator[str]:
    for field in ("data", "stringData"):
        entries = dig(secret, field)
        for value in entries.values() if isinstance(entries, dict) else ():
            if value is None or len(text := str(value)) > _MOST_CHARACTERS:
                continue
            if field == "data":
                text = _decoded(text)
            yield text
            if "\n" in text.strip():  # Of a settings file, an error quotes one line.
                yield from (line.strip() for line in text.splitlines() if not _PLAIN.fullmatch(line.strip()))


def _decoded(text: str) -> str:
    """A value that is not text, or that someone forgot to encode, stays as it is."""
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return text
