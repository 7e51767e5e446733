"""List and discard saved objects."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from functools import partial

from ..._engine.context import Context
from ..._engine.observation import Observation
from ..._engine.plan import Job, Plan, Stage, Step
from ..._engine.report import Refusal
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.access import may
from ..._kube.errors import Forbidden
from ..._kube.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from ..._kube.objects import Obj, Ref, labels_of
from ..._resources.saved.model import SAVED_FROM, discarding
from ..._resources.saved.store import deleting_holders, holders_in
from ..._text import did_you_mean


def saved_notes(run: Run) -> list[str]:
    held: Counter[str] = Counter()
    for kind in (CONFIG_MAP, SECRET):
        with suppress(Forbidden):
            held.update(labels_of(each)[SAVED_FROM] for each in holders_in(run.client, kind, run.journal.namespace))
    return [f"Objects of namespace {name} are saved. To erase them: `{discarding(name)}`" for name in sorted(held)]


def plan_discard(names: list[str], journal_namespace: str, seen: Observation) -> Plan:
    if not names:
        raise BadInput("Say whose saved objects to discard: set lifeboat_namespaces.")
    plan = Plan([stage := Stage("Discard")])
    holders = [(CONFIG_MAP, each) for each in holders_in(seen.client, CONFIG_MAP, journal_namespace)]
    try:
        holders += ((SECRET, each) for each in holders_in(seen.client, SECRET, journal_namespace))
    except Forbidden:
        detail = "This account may not see the Secrets that are saved here, so any that there are stay."
        plan.refusals.append(Refusal(Ref(NAMESPACE, "", journal_namespace), detail, "Apply rbac/save.yml."))
    for name in names:
        own = [(kind, each) for kind, each in holders if labels_of(each)[SAVED_FROM] == name]
        if not own:
            near = did_you_mean(name, (labels_of(each)[SAVED_FROM] for _, each in holders))
            has_others = any(labels_of(each)[SAVED_FROM] in names for _, each in holders)
            if has_others:
                plan.refusals.append(Refusal(Ref(NAMESPACE, "", name), f"Nothing is saved of it.{near}"))
            else:  # As after the same command.
                plan.notes.append(f"Nothing is saved of namespace {name}.{near}")
            continue
        ref, secrets = Ref(NAMESPACE, "", name), sum(kind == SECRET for kind, _ in own)
        detail = f"Erase what is saved of it, with {secrets} Secrets"
        needs = tuple(need for kind in dict(own) for need in may("delete", kind, journal_namespace))
        step = Step("discard", ref, detail, partial(_delete, own), needs, lets_go=deleting_holders(journal_namespace))
        stage.jobs.append(Job((ref,), [step]))
    return plan


def _delete(holders: list[tuple[Kind, Obj]], context: Context) -> None:
    for kind, holder in holders:
        context.client.delete(kind, holder)
