"""Try an assessment's writes as dry runs: a webhook that rejects updates shows in no condition."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from ..._kube.client import FIELD_MANAGER, Client
from ..._kube.errors import AlreadyExists, Conflict, Forbidden, KubeError, NotFound, Unauthorized, Unreachable
from ..._kube.kinds import CRD
from ..._kube.objects import Obj, Ref, dig, is_terminating, parse_time
from ..._resources.blockers import Blocker, Blockers
from ..._resources.contents import deleted_at, has_instances_outside
from .assessment import REACTION_SECONDS, Assessment, Hold, Wait
from .moves import Move
from .policy import Policy, unstick_command


class Prober:
    def __init__(self, client: Client, blockers: Blockers, policy: Policy, concurrency: int) -> None:
        self._client, self._blockers, self._policy, self._concurrency = client, blockers, policy, concurrency
        self._targets: set[Ref] = set()
        self._shared: dict[Ref, bool] = {}

    def probe(self, assessments: list[Assessment]) -> None:
        """Turn each write that would fail into a blocker or a hold."""
        self._targets = {assessment.case.target for assessment in assessments}
        # A webhook that hangs takes seconds over each request, so one object of a type speaks for the rest at first.
        speakers = {_group(move): move for assessment in assessments for move in _candidates(assessment)}
        results = self._try(speakers.values())
        blocked = {group: error for group, move in speakers.items() if self._blames(error := results[id(move)])}
        rest = (move for assessment in assessments for move in assessment.moves if id(move) not in results)
        results |= self._try(move for move in rest if _group(move) not in blocked)
        for assessment in assessments:
            for move in _candidates(assessment):
                results.setdefault(id(move), blocked.get(_group(move)))
            self._settle(assessment, results)

    def _settle(self, assessment: Assessment, results: dict[int, Obj | KubeError | None]) -> None:
        for resource, error in assessment.case.contents.unlisted.items():
            self._obstacle(assessment, f"{resource} cannot be listed", error)
        proposed, assessment.moves = assessment.moves, []
        for move in proposed:
            result = results[id(move)]
            if isinstance(result, KubeError):
                self._obstacle(assessment, f"{move.step.target} cannot be changed", result)
                assessment.later.append(move)
            elif wait := self._controller_at_work(move, result):
                assessment.waits.append(wait)
                assessment.later.append(move)
            else:
                assessment.moves.append(move)
        rejected = False
        for move in assessment.trials:
            result = results[id(move)]
            # That we may not delete something says nothing about the controller.
            if isinstance(result, KubeError) and not (isinstance(result, Forbidden) and " cannot " in str(result)):
                self._obstacle(assessment, f"{move.step.target} cannot be deleted", result)
                rejected = True
        if rejected and not assessment.moves and _has_had_a_go(assessment, self._client.now()):
            assessment.waits = [wait for wait in assessment.waits if not wait.on_controller]
        futile = not assessment.moves and not any(wait.on_controller for wait in assessment.waits)
        if assessment.nudge and futile:
            assessment.nudge = None
        assessment.can_nudge = not isinstance(results.get(id(assessment.nudge)), KubeError)

    def _obstacle(self, assessment: Assessment, what: str, error: KubeError) -> None:
        blamed = self._blockers.behind(str(error))
        if shared := next(filter(self._converts_for_others, blamed), None):
            detail = (
                f"{shared}. It is not bypassed, since resources outside the targets may need it and could lose fields. "
                "Bring the webhook back, or name their namespaces too if those are being deleted"
            )
            assessment.holds.append(Hold(detail, shared.remedy))
            return
        assessment.blockers += blamed
        if not blamed:
            assessment.holds.append(Hold(f"{what}: {str(error).rstrip('.')}", unstick_command(assessment.case.target)))
        elif not self._policy.fix_cluster_blockers:
            command = unstick_command(assessment.case.target, fix_cluster_blockers=True)
            assessment.holds += (Hold(str(blocker), command) for blocker in blamed)

    def _converts_for_others(self, blocker: Blocker) -> bool:
        """Tell whether this is a CRD that has custom resources outside the targets.

        The strategy None holds for the whole cluster, and a write under it stores an unconverted object for good.
        """
        if blocker.ref.kind != CRD or is_terminating(blocker.obj):
            return False
        if blocker.ref not in self._shared:
            self._shared[blocker.ref] = has_instances_outside(self._client, blocker.obj, self._targets)
        return self._shared[blocker.ref]

    def _controller_at_work(self, move: Move, obj: Obj | None) -> Wait | None:
        """Return a wait if a controller has lately written to this Terminating object.

        Age alone does not show that a finalizer is abandoned: some clean-ups take half an hour.
        """
        if obj is None or not is_terminating(obj):
            return None
        writes = [
            (parse_time(entry["time"]), entry.get("manager"))
            for entry in dig(obj, "metadata", "managedFields") or []
            if entry.get("time") and entry.get("manager") != FIELD_MANAGER
        ]
        when, manager = max(writes, key=lambda write: write[0], default=(0, ""))
        until = when + self._policy.grace_seconds
        if self._policy.grace_seconds and when > deleted_at(obj) and self._client.now() < until:
            return Wait(until, f"{move.step.target}, on which {manager} is still working")
        return None

    def _blames(self, result: Obj | KubeError | None) -> bool:
        return isinstance(result, KubeError) and bool(self._blockers.behind(str(result)))

    def _try(self, moves: Iterable[Move]) -> dict[int, Obj | KubeError | None]:
        def attempt(move: Move) -> tuple[int, Obj | KubeError | None]:
            try:
                reply = move.probe(self._client)
                return id(move), reply and {"metadata": reply["metadata"]}
            except (NotFound, Conflict, AlreadyExists):
                return id(move), None  # The real write copes with these.
            except (Unreachable, Unauthorized):
                raise
            except KubeError as error:
                return id(move), error

        with ThreadPoolExecutor(self._concurrency) as pool:
            return dict(pool.map(attempt, moves))


def _candidates(assessment: Assessment) -> list[Move]:
    return [*assessment.trials, *assessment.moves, *filter(None, [assessment.nudge])]


def _group(move: Move) -> tuple[str, str, str]:
    ref = move.step.target
    return move.step.action, ref.kind.resource, ref.namespace or ref.name


def _has_had_a_go(assessment: Assessment, now: float) -> bool:
    """Whether the controller has deleted what it can."""
    return assessment.case.obj is None or now > deleted_at(assessment.case.obj) + REACTION_SECONDS
