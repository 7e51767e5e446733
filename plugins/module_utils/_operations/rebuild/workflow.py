"""The workflow of k8s_rebuild."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.phases import CleanUp, Phases, Work
from ..._engine.run import Run
from ..._errors import BadInput
from ..._kube.objects import Obj
from ..._procedures.deletions.bypass import put_back
from ..._procedures.deletions.policy import Policy
from ..._procedures.deletions.removal import Remover
from ..._procedures.objects.bundle import Bundle
from ..._procedures.objects.teardown_record import entries_of_last_teardown
from ..._procedures.volumes.conclude import conclude
from ..._procedures.volumes.goal import DesiredState
from ..._procedures.volumes.hold import plan_wait_for_held
from ..._procedures.volumes.kept import reserve_released, reserve_released_since
from ..._procedures.volumes.leave_safe import leave_safe
from ..._procedures.volumes.survey import Request
from ..._resources.checkpoints.choice import Wish
from ..._resources.disks.disks import Disks
from ..._resources.managers.catalogue import ManagerPolicy
from ..._text import split_list
from .managers import plan_resume_managers
from .options import RebuildOptions
from .planner import Rebuild, changed_secrets, plan_policies
from .unfinished_teardown import finish_teardown


def rebuild(run: Run, options: RebuildOptions) -> Phases[Obj]:
    if not (split_list(options.bundle.manifests) or split_list(options.bundle.helm_releases)):
        raise BadInput(
            "Say what to rebuild: set lifeboat_manifests to files, folders or kustomize folders, "
            "or lifeboat_helm_releases."
        )
    wish = Wish.typed(options.snapshot_name, options.before, run.client.now())
    if wish.name and not Disks.are_wanted(options.clouds):
        raise BadInput("lifeboat_snapshot_name needs the cloud, and lifeboat_cloud is false.")
    policy = Policy.from_options(replace(options.deletion, keep_data=True))
    bundle, disks = Bundle.from_options(run, options.bundle, wish, force=policy.force), Disks(run, options.clouds)
    desired = DesiredState.consented(options.downtime)
    ask_cloud = Disks.are_wanted(options.clouds)
    request = Request(
        manager_types=ManagerPolicy.of(run, options.downtime.managers).types,
        disks_to_check=disks if ask_cloud else None,
    )
    objections = partial(changed_secrets, run, bundle, wish, options.keep_secrets)
    seen, at_risk = yield from finish_teardown(run, bundle, Remover(policy), desired, request, objections)
    yield from put_back(run)
    yield from reserve_released(run)
    yield from reserve_released_since(run, entries_of_last_teardown(seen, bundle))
    if run.results.has_problems:
        yield from leave_safe(run, at_risk)
        return {"checkpoints": []}
    planner = partial(Rebuild, run, bundle, disks, wish, policy, keep_secrets=options.keep_secrets)
    planner = partial(planner, ask_cloud=ask_cloud, types=request.manager_types)
    done = yield Work(lambda current: planner(current).plan(), seen)
    yield CleanUp(plan_wait_for_held(done.plan.held, policy.grace_seconds))
    # Only now, since applying the manifests may have called a deletion off.
    yield from leave_safe(run, at_risk)
    if not run.results.has_problems and not run.results.has_planned:
        yield from conclude(run, done.plan.subjects)
    if options.reclaim_policy == "original" and not run.results.has_problems:
        yield Work(partial(plan_policies, run, bundle))
    if not run.results.has_problems:
        yield Work(partial(plan_resume_managers, bundle))
    return {"checkpoints": done.plan.checkpoints.summaries()}
