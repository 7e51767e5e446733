"""What was typed after -e. Ansible drops the parts that it cannot read, without a word."""

from __future__ import annotations

import shlex
from collections.abc import Container, Iterable, Iterator
from typing import Any

import yaml
from ansible.parsing.splitter import parse_kv, split_args

from ..module_utils._ansible.credentials import HOLDERS
from ..module_utils._errors import BadInput
from ..module_utils._text import split_list
from .variables import PREFIX

# Their values hold key=value pairs, each of which Ansible takes for another variable if a space comes before it.
_WITH_PAIRS = frozenset(PREFIX + name for name in ("selector", "labels", "tags", "aws", "gcp", "azure"))


def typed_names(extra_vars: Iterable[str]) -> set[str]:
    """The variables that the command itself sets, and not a file that it names."""
    return {name for text in extra_vars for name, _ in _assignments(text)}


def refuse_cut_values(extra_vars: Iterable[str], lists: Container[str]) -> None:
    """Refuse a command of which a part would not reach the collection. `lists` are the variables that are lists."""
    earlier: dict[str, list[str]] = {}
    for text in extra_vars:
        if text.startswith("{"):
            _refuse_cut_at_comma(text)
        elif not text.startswith(("@", "[")):
            _refuse_cut_at_space(text)
        for name, value in _assignments(text):
            if name in lists and isinstance(value, str | list):
                entries = split_list(value)
                if entries and not set(earlier.get(name, ())) <= set(entries):
                    raise BadInput(
                        f"{name} is given twice, and Ansible keeps only the last, so nothing was done. "
                        f"Give it once: {_option(name, ','.join(split_list([*earlier[name], *entries])))}"
                    )
                earlier[name] = entries


def _assignments(text: str) -> Iterator[tuple[str, Any]]:
    if text.startswith("{"):
        yield from _mapping(text).items()
    elif not text.startswith(("@", "[")):
        for word in split_args(text):
            yield from parse_kv(word).items()


def _mapping(text: str) -> dict[str, Any]:
    """With every value as text, so that Ansible's own tags, such as !unsafe, need no constructor."""
    try:
        return dict(yaml.load(text, Loader=yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, TypeError):
        return {}  # It is JSON that YAML does not take, which has no loose ends.


def _refuse_cut_at_space(text: str) -> None:
    words = [word.strip() for word in split_args(text) if word.strip()]
    for position, word in enumerate(words):
        if not word.startswith(PREFIX):
            continue
        name, has_value, value = word.partition("=")
        if not has_value:
            name = name.partition(":")[0]
            raise BadInput(f"Ansible drops {name}, as no = follows it, so nothing was done. Write -e {name}=VALUE")
        lost: list[str] = []
        for following in words[position + 1 :]:
            is_pair = "=" in following[1:]
            is_cut_off = name in _WITH_PAIRS or lost or value.endswith(",")
            if following.startswith((PREFIX, "ansible_")) or (is_pair and not is_cut_off):
                break
            lost.append(following)
        if lost:
            raise BadInput(
                f"Ansible cuts the value of {name} at the first space, so nothing was done. "
                f"Put quotes around it: {_option(name, ' '.join([value, *lost]).strip())}"
            )


def _refuse_cut_at_comma(text: str) -> None:
    """In {lifeboat_namespaces: a, b}, the b is a variable without a value."""
    pairs = list(_mapping(text).items())
    for position, (name, value) in enumerate(pairs):
        if not (name.startswith(PREFIX) and isinstance(value, str)):
            continue
        lost = []
        for following, its_value in pairs[position + 1 :]:
            if its_value != "" or following.startswith(PREFIX) or f"{following}:" in text.replace('"', ""):
                break
            lost.append(following)
        if lost:
            raise BadInput(
                f"Ansible cuts the value of {name} at the first comma, so nothing was done. "
                f"Put quotes around it: {_option(name, ','.join([value, *lost]))}"
            )


def _option(name: str, value: str) -> str:
    """An -e that sets the whole value, safe to paste into a shell."""
    if name.removeprefix(PREFIX) in HOLDERS:
        value = "..."
    return "-e " + shlex.quote(f'{name}="{value}"' if " " in value or value == "..." else f"{name}={value}")
