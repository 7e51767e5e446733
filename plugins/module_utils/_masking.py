"""The one place that takes secrets out of what is shown.

Code that comes by a secret calls `hide`. Results, reports, progress and the system log all pass through `masked`.
A process runs one task, so what is hidden stays hidden until it ends.
"""

from __future__ import annotations

import base64
import html
import json
import re
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "********"

# A shorter secret is masked only as a whole word, since it may well be a part of other words.
_SHORTEST_INSIDE_WORDS = 8
# Servers cut, wrap and escape long secrets, so this much of one gives away the word that it is in.
_PIECE = 16
_SHORTEST_WITH_PIECES = 32
_LONG_WORD = re.compile(rf"[\w+/%-]{{{_PIECE},}}=*", re.ASCII)

# Names stay as they are outside of messages. A password may equal a PVC's name, and the next task must find that PVC.
_NAME = re.compile(r"[a-z0-9][a-z0-9./:_-]*|[A-Za-z]+")
_MESSAGE_KEYS = frozenset({"", "msg", "errors", "notes", "detail", "warnings", "module_stdout", "module_stderr"})

_SECRET_SETTING = re.compile(r"secret|token|passw|api.?key|private.?key|key-data|basic_auth|thumbprint|_contents", re.I)
_PLACE_OF_SECRET = re.compile(r"(file|path|dir|ur[il]|endpoint|name|type|storage)$", re.I)
_PLAIN_VARIABLE = re.compile(
    r"(profile|region|zone|project|cluster|context|namespace|server|host|addr|user|home|config|proxy|_id|_arn)$", re.I
)
_URL_LOGIN = re.compile(r"(?:[\w+.-]+://)?([^\s/:@]*):(?!//)(.+)@[^@\s]*")

# What an SDK fetches for itself is never seen here, but has a shape. The first group stays.
_SHAPES = re.compile(
    r"(\b(?:Bearer|Basic) )(?=[a-z]*[A-Z0-9_.~+/=-])[\w.~+/=-]{16,}"
    r"|((?i:x-amz-security-token)['\"]?[:=] ?['\"]?)[\w+/=%-]+"
    r"|(://[^\s/:@]*:)[^\s/]+(?=@)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]*PRIVATE KEY-----|[\w\s+/=\\]*)"
    r"|\beyJ[\w-]{8,}\.eyJ[\w-]{8,}(?:\.[\w-]*)?"
    r"|\bya29\.[\w.-]{16,}",
    re.ASCII | re.DOTALL,
)


class SecretTexts:
    """Secret texts, each in the forms in which a server or a library may repeat it."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self._forms: list[str] = []
        self._pieces: set[str] = set()
        self._lock = threading.Lock()

    def add(self, secret: str) -> None:
        secret = secret.strip()
        with self._lock:
            if not secret or secret in self.texts:
                return
            self.texts.add(secret)
            forms = _forms_of(secret)
            # The longest first, since one secret may hold another.
            self._forms = sorted({*self._forms, *forms}, key=len, reverse=True)
            if len(secret) >= _SHORTEST_WITH_PIECES:
                self._pieces |= _pieces_of(secret) | _pieces_of(base64.b64encode(_bytes(secret)).decode())

    def removed_from(self, text: str) -> str:
        for form in self._forms:
            if form not in text:
                continue
            if len(form) >= _SHORTEST_INSIDE_WORDS:
                text = text.replace(form, MASK)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", MASK, text)
        return _LONG_WORD.sub(self._unless_part_of_one, text) if self._pieces else text

    def _unless_part_of_one(self, found: re.Match[str]) -> str:
        word = found[0]
        windows = (word[start : start + _PIECE] for start in range(len(word) - _PIECE + 1))
        return word if self._pieces.isdisjoint(windows) else MASK


_hidden = SecretTexts()


def hide(*secrets: object) -> None:
    """Mask these from now on."""
    for secret in secrets:
        if isinstance(secret, bytes):
            _hidden.add(secret.decode(errors="replace"))
        elif isinstance(secret, str | int | float) and not isinstance(secret, bool):
            _hidden.add(str(secret))


def hide_password_in(url: object) -> None:
    """Hide the password of an address such as a proxy's, even if the address is malformed."""
    if isinstance(url, str) and (found := _URL_LOGIN.fullmatch(url.strip())):
        user, password = unquote(found[1]), unquote(found[2])
        hide(found[2], password, f"{user}:{password}")


def hide_in(settings: object, name: str = "") -> None:
    """Hide each value whose name says that it is a secret, in settings such as a kubeconfig or a cloud's options."""
    if isinstance(settings, Mapping):
        if "name" in settings and "value" in settings:
            _hide_variable(str(settings["name"]), str(settings["value"]))
        for key, value in settings.items():
            hide_in(value, str(key))
    elif isinstance(settings, list | tuple):
        flag = ""
        for value in settings:
            if isinstance(value, str) and value.startswith("--"):  # An argument of a login command.
                flag, _, given = value.partition("=")
                hide_in(given, flag)
                flag = "" if given else flag
            else:
                hide_in(value, flag or name)
                flag = ""
    elif _SECRET_SETTING.search(name) and not _PLACE_OF_SECRET.search(name):
        _hide_setting(name, settings)
    elif "://" in str(settings) or name.lower().startswith(("proxy", "http", "host", "etcd")):
        hide_password_in(settings)


def hidden() -> set[str]:
    return set(_hidden.texts)


def masked(value: Any, key: str = "") -> Any:
    """Return a text, or a copy of a result, without the secrets."""
    return _masked(value, key, cache(_without_secrets))  # A report has the same few sentences for each PV.


def _masked(value: Any, key: str, cleaned: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _masked(inner, str(name), cleaned) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(inner, key, cleaned) for inner in value]
    if not isinstance(value, str) or (key not in _MESSAGE_KEYS and _NAME.fullmatch(value)):
        return value
    clean = cleaned(value)
    return value if clean == value else clean  # Ansible marks text that must not be templated, and a copy has no mark.


def _without_secrets(text: str) -> str:
    return _SHAPES.sub(lambda found: (found[1] or found[2] or found[3] or "") + MASK, _hidden.removed_from(text))


def _hide_variable(name: str, value: str) -> None:
    """A login command's variable may have any name, so it counts as a secret unless its name says otherwise."""
    hide_in(value, name)
    if len(value) >= _SHORTEST_INSIDE_WORDS and not (_PLACE_OF_SECRET.search(name) or _PLAIN_VARIABLE.search(name)):
        hide(value)


def _hide_setting(name: str, value: object) -> None:
    if str(value).lower() in ("true", "false"):  # A switch, such as --use-access-token=true.
        return
    hide(value)
    if not isinstance(value, str):
        return
    hide(re.sub(r"(?i)^\s*bearer\s+", "", value))
    if name.endswith("basic_auth"):
        hide(value.partition(":")[2])
    try:
        if name.endswith("-data"):
            hide(base64.b64decode(value))
        elif value.lstrip().startswith("{"):
            hide_in(json.loads(value))
    except ValueError:
        return  # Whoever needs the value reports that it is malformed.


def _forms_of(secret: str) -> set[str]:
    raw = _bytes(secret)
    in_json = json.dumps(secret)[1:-1]
    forms = {
        secret,
        " ".join(secret.split()),
        repr(secret)[1:-1],
        in_json,
        json.dumps(secret, ensure_ascii=False)[1:-1],
        in_json.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026"),  # As Go writes JSON.
        html.escape(secret),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        base64.b64encode(raw).decode(),
    }
    if len(secret) >= _SHORTEST_INSIDE_WORDS:
        forms |= {raw.hex(), " ".join(map(str, raw))}  # As Go prints bytes.
        # Inside a longer text that is encoded, it may start at any of three places in a group of bytes.
        for start in range(3):
            whole_groups = raw[start : start + (len(raw) - start) // 3 * 3]
            forms |= {base64.b64encode(whole_groups).decode(), base64.urlsafe_b64encode(whole_groups).decode()}
    return forms


def _pieces_of(secret: str) -> set[str]:
    """Only those that look random, since a key file or a connection string also holds plain words."""
    pieces = re.findall(rf"[A-Za-z0-9]{{{_PIECE}}}", secret)
    return {piece for piece in pieces if not re.fullmatch(r"\d+|(?:[A-Z]?[a-z]{2,})+", piece)}


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
