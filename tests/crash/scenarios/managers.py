"""Work under managers whose stand-ins fight back. They act until the scene's namespace has gone."""

import contextlib

from managed import snapshot

from crash.scenarios.catalogue import rebind, scenario
from crash.scenarios.manifests import installed
from crash.scenarios.rollback import rollback
from crash.scene import Command
from lab.incidents.managed_database import build
from lab.managers import ArgoCd, Flux, Keda
from repairs import delete_claims


def _start(scene, stand_in):
    return contextlib.ExitStack().enter_context(stand_in(scene.lab, scene.name))


def _remember(scene, managers):
    scene.managers, scene.managers_before = managers, snapshot(scene.lab, managers)


def as_before(scene):
    """The matrix compares with an undisturbed run, and this with the time before any run."""
    now = snapshot(scene.lab, scene.managers)
    assert now == scene.managers_before, f"The managers were {scene.managers_before}, and are {now}."


def _chain(scene, operator):
    managers, claims = build(scene.lab, scene.name, contextlib.ExitStack(), operator, replicas=1, kind="nfs")
    _remember(scene, managers)
    return [scene.expect(claim) for claim in claims]


@scenario("recover", check=as_before)
def managed_by_a_chain_of_three(scene):
    delete_claims(scene.lab, _chain(scene, "prometheus"))
    return rebind(scene, allow_downtime=True, pause_managers=True)


@scenario("recover", check=as_before)
def managed_by_an_operator_that_stops_its_pods(scene):
    delete_claims(scene.lab, _chain(scene, "percona-xtradb"))
    return rebind(scene, allow_downtime=True, pause_managers=True)


@scenario("recover", check=as_before)
def managed_by_flux_and_keda(scene):
    """KEDA's pause both adds an annotation and removes one."""
    claim = scene.claim("data", "nfs")
    web = scene.lab.deployment(scene.name, "web", claim)
    held = {"metadata": {"annotations": {"autoscaling.keda.sh/paused-replicas": "1"}}}
    scaled = _start(scene, Keda).scaled_object("web", web, held)
    _remember(scene, [_start(scene, Flux).kustomization("shop", [web, scaled]), scaled])
    delete_claims(scene.lab, [claim])
    return rebind(scene, allow_downtime=True, pause_managers=True)


@scenario("rollback", check=as_before)
def managed_stop_undone(scene):
    claim, argo_cd = scene.claim("data", "nfs"), _start(scene, ArgoCd)
    application = argo_cd.application(f"{scene.name}-shop", [scene.lab.deployment(scene.name, "web", claim)])
    _remember(scene, [argo_cd.application_set("shops", application), application])
    stopped = scene.succeed(Command("k8s_workload_pause", {"claims": claim.ref, "pause_managers": True}))
    return rollback(scene, stopped["operation"])


def _deployed_by_argo_cd(scene):
    _, options = installed(scene)
    database = scene.api.get("statefulset", "db", scene.name)
    _remember(scene, [_start(scene, ArgoCd).application(f"{scene.name}-shop", [database])])
    return options


@scenario("teardown", stays_open=True)
def managed_teardown(scene):
    options = _deployed_by_argo_cd(scene)
    scene.contents, scene.running = {}, []
    return Command("k8s_teardown", options | {"pause_managers": True})


@scenario("rebuild", check=as_before)
def managed_rebuild(scene):
    options = _deployed_by_argo_cd(scene)
    scene.succeed(Command("k8s_teardown", options | {"pause_managers": True}))
    return Command("k8s_rebuild", options)
