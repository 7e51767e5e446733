"""What unstick does now about a deletion that hangs, what it waits for, and what it will not do."""

from dataclasses import dataclass, field

from unit.planners.fixed_cluster import DB_POD, NOW, RUNNING, SURROUNDINGS, line, obj, pv, pvc, ref_of, run_on, table

from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.assessment import Assessor
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.cases import observe
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.emptied import Emptied
from ansible_collections.lifeboat.k8s.plugins.module_utils._procedures.deletions.policy import Policy
from ansible_collections.lifeboat.k8s.plugins.module_utils._resources.blockers import Blockers

CLEANUP, GUARD, HOLD = "example.com/cleanup", "example.com/deletion-protection", "lifeboat.k8s/hold"
RELEASE = "remove_finalizer Widget/gadget [finalizer Widget/gadget]"
FORCE = Policy(force=True)
OPERATOR_RIGHTS = [
    obj("ClusterRole", "operator", rules=[{"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["patch"]}]),
    obj(
        "ClusterRoleBinding",
        "operator",
        roleRef={"name": "operator"},
        subjects=[{"kind": "ServiceAccount", "namespace": "tools", "name": "operator"}],
    ),
]


def operator(status):
    pod = obj(
        "Pod", "operator", metadata={"namespace": "tools"}, spec={"serviceAccountName": "operator"}, status=status
    )
    return [*OPERATOR_RIGHTS, pod]


def namespace(deleted, **more):
    return obj("Namespace", "shop", deleted=deleted, spec={"finalizers": ["kubernetes"]}, **more)


def stuck_widget(deleted, finalizer=CLEANUP):
    return [namespace(deleted), obj("Widget", "gadget", deleted=deleted, finalizers=[finalizer])]


@dataclass
class Deletion:
    """The first object is the target. The grace is 30 s."""

    name: str
    objects: list
    moves: list = field(default_factory=list)
    later: list = field(default_factory=list)
    # Seconds from now.
    waits: list = field(default_factory=list)
    # Words of each reason to refuse.
    holds: list = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)


@table(
    Deletion("within the grace nothing is removed", stuck_widget(10), later=[RELEASE], waits=[21]),
    Deletion("force does not shorten the grace", stuck_widget(10), later=[RELEASE], waits=[21], policy=FORCE),
    Deletion("the finalizer of an operator that is gone is removed", stuck_widget(60), [RELEASE]),
    Deletion("so is that of one that is not Ready", [*stuck_widget(60), *operator({"phase": "Running"})], [RELEASE]),
    Deletion("a live operator gets ten graces", [*stuck_widget(60), *operator(RUNNING)], later=[RELEASE], waits=[240]),
    Deletion("but no more", [*stuck_widget(301), *operator(RUNNING)], [RELEASE]),
    Deletion("a guard against deletion stays", stuck_widget(60, GUARD), holds=["a guard against deletion"]),
    Deletion("force removes a guard", stuck_widget(60, GUARD), [RELEASE], policy=FORCE),
    Deletion(
        "a guard on the namespace keeps its content too",
        [namespace(60, finalizers=[GUARD]), stuck_widget(60)[1]],
        holds=["Namespace shop has the finalizer"],
    ),
    Deletion(
        "our own hold goes by its own step",
        [namespace(60), pv(policy="Retain"), pvc(deleted=60, finalizers=[HOLD])],
        ["release_hold PVC/data [finalizer PVC/data]"],
    ),
    Deletion(
        "not even force takes the protection off a PVC in use",
        [pvc(deleted=60), pv(policy="Retain"), DB_POD],
        holds=["while the pod db-0 uses it"],
        policy=FORCE,
    ),
    Deletion("or off a Bound PV", [pv(deleted=60), pvc()], holds=["is still bound to"], policy=FORCE),
    Deletion(
        "a PV waits for the provisioner that is to delete its disk",
        [pv(phase="Released", deleted=60, finalizers=["external-provisioner.volume.kubernetes.io/finalizer"])],
        holds=["waits for its provisioner"],
    ),
)
def test_assessment(row):
    own = [ref_of(each) for each in row.objects]
    seen = run_on([*row.objects, *(each for each in SURROUNDINGS if ref_of(each) not in own)]).observe()
    [case] = observe(seen, Blockers(seen.client), own[:1], Emptied())

    assessment = Assessor(row.policy).assess(case, seen)

    assert [line(move.step) for move in assessment.moves] == row.moves
    assert [line(move.step) for move in assessment.later] == row.later
    assert [wait.until - NOW for wait in assessment.waits] == row.waits
    for hold, words in zip(assessment.holds, row.holds, strict=True):
        assert words in hold.detail
