"""Create an object with what the cluster had assigned to the one before it, and report what could not be had."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._engine.plan import Outcome, Step
from ..._engine.recreate import create_or_find
from ..._engine.report import Finding
from ..._errors import TimedOut
from ..._kube.access import may
from ..._kube.errors import Forbidden, Invalid, ServerError
from ..._kube.kinds import CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, SECRET, SERVICE, STATEFUL_SET, Kind
from ..._kube.objects import Obj, Ref, annotations_of, namespace_of
from ..._kube.view import View
from ..._resources.addresses import addresses_of
from ..._resources.assigned import ASKS_FOR_ADDRESS, Ask, Reassignment, asking, changes
from ..._resources.checkpoints.model import values_of
from ..._resources.workloads.templates import WORKLOAD_KINDS
from ..._resources.workloads.users import secrets_used_by
from ..._text import listed
from .object_set import ObjectSet

ADDRESSES = "Addresses"
# Where an old address is looked for in the whole cluster, beside the set's own objects.
_SEARCHED = (CONFIG_MAP, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB)


def create_asking(context: Context, kind: Kind, manifest: Obj, asks: Sequence[Ask]) -> Obj:
    """Create the object with these values, less those that the server refuses. Return the one that has its name."""
    while True:
        try:
            return create_or_find(context, kind, asking(manifest, asks))
        except (Invalid, Forbidden, ServerError) as error:
            optional = [ask for ask in asks if ask.refusal]
            refused = [ask for ask in optional if ask.refusal.lower() in str(error).lower()]
            if not (refused or isinstance(error, ServerError)):
                refused = optional  # A policy may forbid one in its own words.
            if not refused:
                raise
            asks = [ask for ask in asks if ask not in refused]


def withdrawal_steps(ref: Ref, asks: Iterable[Ask], live: Obj | None, patience: float) -> list[Step]:
    """Return the step that ends a Service's request for its earlier address, if it has or will have one.

    Where that address cannot be had, a cloud gives the Service none for as long as it asks.
    """
    will_ask = live is None and any(ask.path[-1] == ASKS_FOR_ADDRESS for ask in asks)
    if not (will_ask or (ref.kind == SERVICE and ASKS_FOR_ADDRESS in annotations_of(live))):
        return []
    target, detail = Ref(SERVICE, ref.namespace, ref.name), "Wait for its earlier address, then stop asking for it"
    needs = may("get patch", SERVICE, ref.namespace)
    return [Step("withdraw", target, detail, partial(_withdraw, target, patience), needs)]


def _withdraw(ref: Ref, patience: float, context: Context) -> Outcome:
    def is_answered() -> bool:
        service = context.client.get(ref)
        return service is None or bool(addresses_of(service))

    def change(service: Obj) -> None:
        asked = annotations_of(service).pop(ASKS_FOR_ADDRESS, None)
        if asked and service["spec"].get("loadBalancerIP") == asked:
            del service["spec"]["loadBalancerIP"]

    with suppress(TimedOut):
        context.wait(f"{ref} to get its earlier address", is_answered, min(patience, context.timeout))
    live = context.client.get(ref)
    return Outcome(changed=live is not None and context.client.edit(SERVICE, live, change) is not live)


def report_changes(context: Context, objects: ObjectSet, assigned: Mapping[Ref, Obj], patience: float) -> None:
    """Add a finding for each of these objects that has not got an address or port back."""
    changed: dict[Ref, list[Reassignment]] = {}
    unsettled = [ref for ref, earlier in assigned.items() if earlier.keys() - {"cas"}]

    def look() -> bool:
        view = View(context.client)
        for ref in unsettled:
            live = view.read(ref)
            changed[ref] = changes(ref.kind, assigned[ref], live) if live else []
        unsettled[:] = [ref for ref in unsettled if not all(change.new for change in changed[ref])]
        return not unsettled

    with suppress(TimedOut):
        context.wait(lambda: f"an address for {listed(unsettled)}", look, min(patience, context.timeout))
    texts = dict(_texts(context, objects)) if any(changed.values()) else {}
    for ref, lost in changed.items():
        if lost:
            context.report.findings.append(_reassigned(ref, lost, texts))


def new_token_finding(secret: Ref, objects: ObjectSet) -> Finding:
    """Return the finding for a token Secret that is created again. No report has a token, old or new."""
    users = []
    for item in objects.of_kind(*WORKLOAD_KINDS):
        if item.ref.namespace == secret.namespace and secret.name in secrets_used_by(item.ref.kind, item.manifest):
            users.append(str(item.ref))
    detail = "It gets a new token, since the old one ended with the earlier Secret."
    if users:
        detail += f" These read it from the Secret: {listed(users)}."
    step = "Give the new token to whatever has a copy of the old one, such as a pipeline or a kubeconfig."
    return Finding("reassigned", "warning", secret, detail, step, {"changes": [], "named_by": users})


def _reassigned(ref: Ref, lost: list[Reassignment], texts: Mapping[Ref, str]) -> Finding:
    gone = [value for change in lost for value in change.old if value not in change.new]
    pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, gone))})(?![\w-]|\.\w)")
    named_by = sorted(str(other) for other, text in texts.items() if other != ref and pattern.search(text))
    sentences = []
    for change in lost:
        now = f"is now {listed(change.new)}" if change.new else "it has none yet"
        sentences.append(f"Its {change.what} was {listed(change.old)}, and {now}.")
    if named_by:
        sentences.append(f"These still name the old one: {listed(named_by, 10)}.")
    step = "Change whatever names the old one, also outside the cluster: DNS records, firewalls and clients."
    data = {"changes": [vars(change) for change in lost], "named_by": named_by}
    return Finding("reassigned", "warning", ref, " ".join(sentences), step, data)


def _texts(context: Context, objects: ObjectSet) -> Iterator[tuple[Ref, str]]:
    """Yield the text of each object that may name an address."""
    for ref, item in objects.items.items():
        yield ref, _text_of(ref.kind, item.manifest)
    for kind in _SEARCHED:
        with suppress(Forbidden):
            for obj in context.client.list(kind):
                if namespace_of(obj) != context.journal.namespace:
                    yield Ref.of(kind, obj), _text_of(kind, obj)


def _text_of(kind: Kind, obj: Obj) -> str:
    if kind == SECRET:
        with suppress(ValueError):
            return " ".join(b64decode(value).decode(errors="replace") for value in values_of(obj).values())
        return ""
    content = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    # An escaped line break would look like a letter before the address.
    return re.sub(r"\\[nrt]", " ", json.dumps([annotations_of(obj), content], default=str))
