"""Label selectors, evaluated here so that they also apply to objects that exist only in the journal."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._errors import BadInput
from .objects import Obj

_KEY = r"(?P<key>[A-Za-z0-9][\w./-]*)"
_FORMS = (
    re.compile(rf"{_KEY}\s*(?P<operator>==|!=|=)\s*(?P<values>[\w.-]*)"),
    re.compile(rf"{_KEY}\s+(?P<operator>in|notin)\s*\((?P<values>[\w.,\s-]*)\)"),
    re.compile(rf"(?P<operator>!?)\s*{_KEY}(?P<values>)"),
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", "": "Exists", "!": "DoesNotExist"}


@dataclass(frozen=True)
class Selector:
    requirements: tuple[tuple[str, str, tuple[str, ...]], ...]

    @classmethod
    def parse(cls, text: str) -> Selector:
        """From kubectl's syntax; line ends count as commas."""
        requirements = []
        for term in filter(None, (part.strip() for part in re.split(r"[,\r\n](?![^(]*\))", text))):
            match = next(filter(None, (form.fullmatch(term) for form in _FORMS)), None)
            if not match:
                raise BadInput(f"{term!r} is not a label selector. Write it as for kubectl, such as app=db,tier!=test.")
            values = tuple(value.strip() for value in match["values"].split(","))
            requirements.append((match["key"], _OPERATORS[match["operator"]], values))
        return cls(tuple(requirements))

    @classmethod
    def of(cls, selector: Obj | None) -> Selector:
        """From the API's LabelSelector."""
        selector = selector or {}
        equal = [(key, "In", (value,)) for key, value in (selector.get("matchLabels") or {}).items()]
        terms = selector.get("matchExpressions") or []
        return cls((*equal, *((term["key"], term["operator"], tuple(term.get("values") or ())) for term in terms)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, operator, values in self.requirements:
            holds = labels.get(key) in values if operator in ("In", "NotIn") else key in labels
            if holds != (operator in ("In", "Exists")):
                return False
        return True
