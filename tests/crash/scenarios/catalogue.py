"""A scenario stages an incident in a `Scene`, and returns the `Command` that deals with it."""

from collections.abc import Callable
from dataclasses import dataclass

from crash.scene import Command

CLOUDS = ("aws", "gcp", "azure")
SCENARIOS = {}


@dataclass(frozen=True)
class Scenario:
    name: str
    operation: str
    stage: Callable
    cloud: str = ""
    alone: bool = False  # It breaks or mends every deletion in the cluster, so no other runs beside it.
    reads_every_type: bool = False  # It fails beside a scenario that breaks an API.
    stays_open: bool = False  # Its journal entries are meant to stay open.
    first_use: bool = False  # The journal's namespace does not exist yet.
    since: str = "1.25"  # The oldest Kubernetes that it runs on.
    check: Callable = lambda scene: None  # What else must hold at the end.
    check_after_fault: Callable = lambda scene: None  # What must hold before the next run begins.

    @property
    def deletes(self):
        return self.operation in ("unstick", "teardown", "rebuild")


def scenario(operation, clouds=("",), **traits):
    def register(stage):
        for cloud in clouds:
            name = f"{stage.__name__}_{cloud}".strip("_").replace("_", "-")
            SCENARIOS[name] = Scenario(name, operation, stage, cloud, **traits)
        return stage

    return register


def rebind(scene, **options):
    """The module behind recover, restore and move, for the scene's namespace unless it is told otherwise."""
    selection = {} if {"claims", "volumes"} & set(options) else {"namespaces": scene.name}
    return Command("pv_rebind", {"cloud": bool(scene.cloud), **selection, **options})
