"""The `filter` parameter of list calls: comparisons, or regular expressions, never both."""

import operator
import re

from ..model import ApiError

_TOKEN = re.compile(
    r"""\s*(?:(?P<mark>[()]|(?:AND|OR)\b)|(?P<field>[\w.-]+)"""
    r"""(?:\s*(?P<sign>!=|<=|>=|[=<>:])\s*|\s+(?P<word>eq|ne)\s+)"""
    r"""(?P<value>"[^"]*"|'[^']*'|(?:[^\s()"']|\([^\s()]*\))+))\s*"""
)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _comparison(token, fields):
    path, sign, wanted = token["field"].split("."), token["sign"] or token["word"], token["value"].strip("\"'")
    if path[0] not in fields:
        raise ValueError(path[0])
    pattern = re.compile(wanted if token["word"] else ".*".join(map(re.escape, wanted.split("*"))), re.DOTALL)

    def holds(resource):
        for part in path:
            resource = resource.get(part) if isinstance(resource, dict) else None
        if sign not in _ORDER:
            return (resource is not None and bool(pattern.fullmatch(str(resource)))) != (sign in ("!=", "ne"))
        if resource is not None and str(resource).isdecimal() and wanted.isdecimal():
            return _ORDER[sign](int(resource), int(wanted))
        return resource is not None and _ORDER[sign](str(resource), wanted)

    return holds


def _term(tokens, fields):
    token = tokens.pop(0)
    if token["field"]:
        return _comparison(token, fields)
    inner = _conjunction(tokens, fields) if token["mark"] == "(" else None
    if not inner or tokens.pop(0)["mark"] != ")":
        raise ValueError(token["mark"])
    return inner


def _conjunction(tokens, fields):
    """OR binds more tightly than AND, which may be left out."""
    groups = [[_term(tokens, fields)]]
    while tokens and tokens[0]["mark"] != ")":
        joint = tokens.pop(0)["mark"] if tokens[0]["mark"] in ("AND", "OR") else "AND"
        if joint == "AND":
            groups.append([])
        groups[-1].append(_term(tokens, fields))
    return lambda resource: all(any(test(resource) for test in group) for group in groups)


def matcher(text, fields):
    if not text.strip():
        return lambda resource: True
    tokens = list(_TOKEN.finditer(text))
    try:
        mixed = any(t["word"] for t in tokens) and any(t["sign"] or t["mark"] == "OR" for t in tokens)
        if mixed or "".join(token[0] for token in tokens) != text:
            raise ValueError(text)
        test = _conjunction(tokens, fields)
        if tokens:
            raise ValueError(text)
    except (ValueError, IndexError, re.error):
        message = f"Invalid value for field 'filter': '{text}'. Invalid list filter expression."
        raise ApiError(400, "invalid", message) from None
    return test
