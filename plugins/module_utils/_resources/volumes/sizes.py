"""The sizes of PVCs and claim templates, and the command that enlarges them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal

from ..._command import Command
from ..._errors import BadInput
from ..._kube.objects import Obj, dig, name_of, namespace_of
from ..workloads.templates import replica_ordinals

_TYPED = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?)\s*(?:([kmgtp])(i?)(b?))?", re.IGNORECASE | re.ASCII)
_MEBIBYTE = 2**20
# A CSI driver is given a size as a signed 64-bit count of bytes.
_MOST_BYTES = 2**63 - 1


@dataclass(frozen=True, order=True)
class Size:
    """Compared by its bytes, since the server may spell it otherwise."""

    bytes: Decimal
    text: str = field(compare=False)

    @classmethod
    def of(cls, quantity: object) -> Size:
        """Raises ValueError for what is no quantity. One that is absent counts as 0."""
        from kubernetes.utils import parse_quantity

        text = str(quantity or 0)
        return cls(parse_quantity(text), text)

    @classmethod
    def typed(cls, text: str) -> Size:
        """Also as people write it: 200 GiB, 200gi, 200GB."""
        if not text:
            raise BadInput("Say how large: set lifeboat_size to the size to reach, such as 200Gi.")
        if not (match := _TYPED.fullmatch(text)):
            raise BadInput(f"lifeboat_size is {text[:40]!r}. Write the size to reach, such as 200Gi or 1.5Ti.")
        number, prefix, binary, suffix = match.groups()
        if not prefix:
            raise BadInput(f"lifeboat_size is {text}, with no unit, which would mean bytes. Did you mean {number}Gi?")
        if (prefix, binary, suffix) == ("m", "", ""):
            raise BadInput(f"lifeboat_size is {text}, and m means thousandths of a byte. Did you mean {number}Mi?")
        size = cls.of(number + (f"{prefix.upper()}i" if binary else prefix.upper().replace("K", "k")))
        if not 0 < size.bytes <= _MOST_BYTES:
            raise BadInput(f"lifeboat_size is {text}. It must be more than 0 and less than 8Ei.")
        # The server would store 1.1Gi in thousandths of a byte.
        return cls.of(f"{math.ceil(size.bytes / _MEBIBYTE)}Mi") if size.bytes % 1 else size

    def __str__(self) -> str:
        return self.text


def request_of(claim: Obj | None) -> Size:
    """Of a PVC or a claim template."""
    return Size.of(dig(claim, "spec", "resources", "requests", "storage"))


def set_request(claim: Obj, size: Size) -> None:
    if request_of(claim) != size:
        claim["spec"]["resources"]["requests"]["storage"] = size.text


def capacity_of(claim: Obj | None) -> Size:
    """What its pods can use. It follows the PV's capacity once the file system has grown."""
    return Size.of(dig(claim, "status", "capacity", "storage"))


def templates_of(stateful_set: Obj | None) -> dict[str, Obj]:
    return {name_of(template): template for template in dig(stateful_set, "spec", "volumeClaimTemplates") or ()}


def replica_claims(stateful_set: Obj, template: str) -> list[str]:
    return [f"{template}-{name_of(stateful_set)}-{ordinal}" for ordinal in replica_ordinals(stateful_set)]


def grow_template(stateful_set: Obj, template: str, size: Size) -> Command:
    """Of several templates, one is selected by its PVCs."""
    namespace, claims = namespace_of(stateful_set), replica_claims(stateful_set, template)
    if len(templates_of(stateful_set)) > 1 and claims:
        return Command("grow", claims=",".join(f"{namespace}/{name}" for name in claims), size=size.text)
    return Command("grow", workloads=f"{namespace}/statefulset/{name_of(stateful_set)}", size=size.text)
