"""Work under managers whose stand-ins fight back. They act until the scene's namespace has gone."""

import contextlib

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.manifests import installed
from crash.scene import Command
from lab.incidents.managed_database import build
from lab.managers import ArgoCd
from repairs import delete_claims


def _chain(scene, operator, **options):
    _, claims = build(scene.lab, scene.name, contextlib.ExitStack(), operator, replicas=1, **options)
    return [scene.expect(claim) for claim in claims]


@scenario("recover")
def managed_by_a_chain_of_three(scene):
    delete_claims(scene.lab, _chain(scene, "crunchy", kind="nfs"))
    return rebind(scene, allow_downtime=True, pause_managers=True)


@scenario("recover")
def managed_by_an_operator_that_stops_its_pods(scene):
    delete_claims(scene.lab, _chain(scene, "percona-xtradb", kind="nfs"))
    return rebind(scene, allow_downtime=True, pause_managers=True)


def _deployed_by_argo_cd(scene):
    _, options = installed(scene)
    argo_cd = contextlib.ExitStack().enter_context(ArgoCd(scene.lab, scene.name))
    argo_cd.application(f"{scene.name}-shop", [scene.api.get("statefulset", "db", scene.name)])
    return options


@scenario("teardown", stays_open=True)
def managed_teardown(scene):
    options = _deployed_by_argo_cd(scene)
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options | {"pause_managers": True})


@scenario("rebuild")
def managed_rebuild(scene):
    options = _deployed_by_argo_cd(scene)
    scene.succeed(Command("k8s_teardown", options | {"pause_managers": True}))
    return Command("k8s_rebuild", options)
