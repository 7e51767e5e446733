"""What to tell the user about a chain of managers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .chain import Chain, ManagerLink
from .patches import patch_command, removing, undoing


@dataclass(frozen=True)
class Objection:
    """Why the work must not begin, and what to add to the command to get past that."""

    detail: str
    options: str


def objection(chain: Chain) -> Objection | None:
    policy, sentences, variables = chain.policy, [], []
    if policy.allow:
        return None
    in_the_way = [] if policy.pause else [link for link in chain.active if not link.is_dormant]
    if in_the_way:
        pause = " && ".join(patch_command(link.ref, link.type.pause_of(link.obj)) for link in in_the_way)
        resume = " && ".join(patch_command(link.ref, undoing(link.fields)) for link in reversed(in_the_way))
        sentences += [
            *(_relation(link) for link in reversed(in_the_way)),
            "That would undo the work. lifeboat_pause_managers pauses what is named here, and resumes it afterwards.",
            f"To pause by hand instead: `{pause}`. To resume: `{resume}`.",
        ]
    sentences += dict.fromkeys(effect_of_resume for link in chain.active for effect_of_resume in link.effects_of_resume)
    if sentences:
        variables.append("lifeboat_pause_managers")
    if chain.out_of_reach:
        sentences += [f"{ref} is managed by {manager.why}." for ref, manager in chain.out_of_reach]
        sentences.append("That cannot be paused from here. Pause it yourself first, or it would undo the work.")
        variables.append("lifeboat_allow_managed")
    return Objection(" ".join(sentences), " ".join(f"-e {name}=true" for name in variables)) if sentences else None


def left_to_the_user(chain: Chain, ours: set[str]) -> Iterator[str]:
    """Notes on the managers that this run does not pause or resume. `ours` are the uids of those that it does."""
    for link in (link for link in reversed(chain.links) if link.ref.uid not in ours):
        if link.is_idle:
            yield f"{link} is not acting, and is left so. If you paused it for this, {_resume(link)}."
        elif chain.policy.pause:
            continue
        elif link.is_dormant:
            yield f"{link} corrects no drift, so it is not paused. Let it make no upgrade meanwhile."
        else:
            yield f"{link} is not paused, and may undo the work. If you stopped its controller, start that again."
    for ref, manager in chain.out_of_reach:
        yield f"{ref} is managed by {manager.why}. If you paused that, it is yours to resume."


def _relation(link: ManagerLink) -> str:
    return f"The pods are run by {link}." if link.below == link.ref else f"{link.below} is managed by {link}."


def _resume(link: ManagerLink) -> str:
    resume = link.type.resume or removing(link.type.pause_of(link.obj))
    return resume if isinstance(resume, str) else f"resume it with `{patch_command(link.ref, resume)}`"
