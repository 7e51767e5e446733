"""What users do, and the playbooks that they run. A step is one function here, whose docstring is its wording."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lab.clock import DAY, HOUR, NIGHT
from sequences import invariants
from sequences.world import GOLDEN

STEPS = {}
# After these alone, nothing excuses a playbook that refuses to go back.
_HARMLESS = {"write", "change-password", "upgrade", "night", "ninety-days", "diagnose", "delete-note", "second-cluster"}
_HARMLESS |= {"guard", "lift-guard", "teardown-under-guard"}


@dataclass(frozen=True)
class State:
    """What decides which steps can be taken. It follows what each playbook has really done."""

    cloud: str
    is_alone: bool
    can_scale: bool
    has_wal: bool
    lists_secret: bool
    # The storage has no snapshots. Only a checkpoint with a name has its data, and a restore is in place.
    copies_files: bool
    # running, doomed, uninstalled, stuck, gone, torn-down or erased
    phase: str = "running"
    last: str = ""
    protected: bool = False
    # The PVs are on Retain, and the user has changed nothing but the data since the collection last saved.
    saved: bool = False
    # It was `saved` when the password was last changed.
    was_saved: bool = False
    # The data differs from what the last playbook saw.
    written: bool = True
    named: bool = False
    has_older_night: bool = False
    undoable: bool = False
    # The PVs of the installation before this one are Released, and their password was saved.
    has_earlier_disks: bool = False
    # Another namespace or cluster has checkpoints under the same names.
    has_namesake: bool = False
    has_note: bool = True
    scaled_up: bool = False
    grown: bool = False
    moved: bool = False
    guarded: bool = False


@dataclass(frozen=True)
class Step:
    name: str
    act: Callable
    phases: tuple
    weight: Callable
    effects: dict
    is_playbook: bool
    brings_back: bool

    def weight_in(self, state):
        """Zero if it cannot be taken."""
        return float(self.weight(state)) if state.phase in self.phases else 0

    def after(self, state):
        effects = {key: value(state) if callable(value) else value for key, value in self.effects.items()}
        return replace(state, **{"written": False} | effects if self.is_playbook else effects, last=self.name)


def user(weight, phases=("running",), *, is_playbook=False, brings_back=False, **effects):
    """Register a step. `weight`, and each of the `effects` on the `State`, is a value or a function of the state."""

    def register(act):
        name = act.__name__.replace("_", "-")
        weigh = weight if callable(weight) else lambda _: weight
        STEPS[name] = Step(name, act, phases, weigh, effects, is_playbook, brings_back)
        return act

    return register


def playbook(weight, phases=("running",), **options):
    """Register a step that returns whether its playbook exited 0. Only then does it have its effects."""
    return user(weight, phases, is_playbook=True, **options)


# What users do.


@user(lambda s: 0.1 if s.written else 14, written=True)
def write(world):
    """The application writes new data."""
    world.db.write()


@user(
    lambda s: (7 if s.protected else 0.5) * (s.last != "change-password"),
    was_saved=lambda s: s.saved,
    saved=False,
    written=True,
)
def change_password(world):
    """The password is changed, on the disks and in the Secret."""
    world.db.change_password()


@user(lambda s: 1.5 * (s.protected and not s.has_wal and not s.moved), has_wal=True, saved=False)
def add_disk(world):
    """Each pod gets a second disk."""
    world.db.add_disk()


@user(lambda s: 1.2 * s.can_scale, can_scale=False, scaled_up=True, saved=False)
def scale_up(world):
    """The StatefulSet is scaled to two."""
    world.db.scale(2)


@user(lambda s: 5 * s.scaled_up, scaled_up=False, saved=False)
def scale_down(world):
    """The StatefulSet is scaled to one, and keeps the other's PVCs."""
    world.db.scale(1)


@user(0.7)
def upgrade(world):
    """A new image and new settings are rolled out."""
    world.db.upgrade()


@user(lambda s: 0.7 * (s.has_note and s.protected), has_note=False)
def delete_note(world):
    """A ConfigMap that is in no manifest is deleted on purpose."""
    world.api.delete("configmap", world.note, world.name)


@user(lambda s: 4 * (s.protected and s.last not in ("night", "ninety-days")), ("running", "torn-down", "erased"))
def night(world):
    """A night passes."""
    world.pass_time(NIGHT)


@user(lambda s: 1 * (s.protected and s.last not in ("night", "ninety-days")))
def ninety_days(world):
    """90 days pass."""
    world.pass_time(90 * DAY)


@user(lambda s: 3.5 if s.saved else 0.3, has_earlier_disks=lambda s: s.saved, saved=False, undoable=False)
def reinstall(world):
    """The application is deleted with its PVCs, and installed again with a new password."""
    world.note_what_is_left()
    world.insist_on_deleting("pvc")
    world.db.uninstall()
    world.install_anew()


@user(lambda s: 1 * s.saved, phase="uninstalled", undoable=False, has_earlier_disks=False)
def uninstall(world):
    """The application is deleted by mistake, with its Secret and its PVCs."""
    world.note_what_is_left()
    world.insist_on_deleting("pvc")
    world.db.uninstall()


@user(1.5, phase="doomed", undoable=False)
def delete_pvcs(world):
    """The PVCs are deleted under the running pods."""
    world.insist_on_deleting("pvc")
    world.db.delete_claims()


@user(lambda s: 4 * s.saved, phase="gone", undoable=False, has_earlier_disks=False)
def delete_namespace(world):
    """The namespace is deleted, and is gone before anybody notices."""
    world.note_what_is_left()
    world.delete_namespace()


def _chance_to_hang(state):
    """The deletion takes the workload, so its last checkpoint must have that as it is, or there must be none."""
    if state.last == "change-password" and state.was_saved:
        return 6
    return 1 if state.saved else 0.5 * (not state.protected)


@user(_chance_to_hang, phase="stuck", undoable=False, has_earlier_disks=False)
def delete_held_namespace(world):
    """The namespace is deleted, and hangs on finalizers that a removed operator left on the Secret and the PVCs."""
    world.note_what_is_left()
    world.delete_held_namespace()


@user(
    lambda s: 1.5 * (s.protected and not s.has_namesake and not s.guarded),
    has_namesake=True,
    has_note=True,
    **dict.fromkeys(("protected", "saved", "named", "has_older_night", "undoable", "has_earlier_disks"), False),
)
def reuse_name(world):
    """The namespace is retired with its disks, and another application is installed under its name."""
    world.retire()


@user(lambda s: 1.5 * bool(s.cloud and not s.has_namesake), has_namesake=True)
def second_cluster(world):
    """A second cluster on the same account has a namespace of this name, and protects it as "golden"."""
    world.add_second_cluster()


@user(lambda s: 6 * (s.lists_secret and s.last != "render-anew"), ("torn-down", "erased"))
def render_anew(world):
    """The manifests are rendered again, with a random password."""
    world.render_anew()


# Taking checkpoints.

_PROTECTS = {"protected": True, "saved": True}


def _need_of_protection(state):
    if not state.protected:
        return 2 if state.has_namesake else 6
    return 0.3 if state.saved and not state.written else 1 if state.saved else 2


@playbook(lambda s: _need_of_protection(s) * 1.5, **_PROTECTS)
def protect(world):
    """protect, with lifeboat_save_objects."""
    return world.protect(save_objects=True)


@playbook(lambda s: _need_of_protection(s) * 0.4, **_PROTECTS)
def protect_by_default(world):
    """protect, with no option."""
    return world.protect()


@playbook(lambda s: _need_of_protection(s) * 15 * s.is_alone, **_PROTECTS, has_older_night=lambda s: s.protected)
def protect_all(world):
    """A night passes, and protect runs with lifeboat_all. Another namespace has an application too."""
    world.pass_time(NIGHT)
    world.add_neighbour()
    world.protect(save_objects=True, all=True, namespaces=None)
    if not world.state.copies_files:
        invariants.have_snapshots(world, [*world.data().values(), *world.neighbour.read().values()])
    return True


@playbook(lambda s: _need_of_protection(s) * 1.5, **_PROTECTS, has_older_night=lambda s: s.protected)
def nightly(world):
    """A night passes, and protect runs with lifeboat_keep_last=3."""
    world.pass_time(NIGHT)
    return world.protect(save_objects=True, keep_last=3)


@playbook(lambda s: _need_of_protection(s) * s.protected, **_PROTECTS, has_older_night=False)
def nightly_keeping_one(world):
    """A night passes, and protect runs with lifeboat_keep_last=1."""
    world.pass_time(NIGHT)
    return world.protect(save_objects=True, keep_last=1)


@playbook(lambda s: 10 * bool(s.cloud and s.has_wal and s.protected and s.written))
def nightly_without_wal(world):
    """A night passes, and protect runs, but the cloud denies the snapshot of wal."""
    world.pass_time(NIGHT)
    with world.snapshots_denied("wal"):
        return world.protect(save_objects=True, must_succeed=False)


@playbook(
    lambda s: 2 * s.written if s.named else _need_of_protection(s) * (12 if s.copies_files else 2),
    protected=True,
    named=True,
    saved=lambda s: s.saved or not s.named,
)
def protect_golden(world):
    """protect, with the name "golden"."""
    earlier, is_new_name = world.golden, world.golden is None and not world.state.has_namesake
    succeeded = world.protect(save_objects=True, snapshot_name=GOLDEN, must_succeed=is_new_name, is_point=not earlier)
    if succeeded and earlier:
        is_repeated = earlier.clock == world.clock and earlier.disks == world.moments[-1].disks
        world.require(is_repeated, "name", 'it exited 0, though "golden" is the name of another point in time')
    elif succeeded:
        world.note_golden()
    return succeeded


@playbook(lambda s: 1 * (s.named and s.written), **_PROTECTS)
def replace_golden(world):
    """A night passes, and protect runs with the name "golden" and lifeboat_allow_replace."""
    if not world.accepts("protect", "allow_replace"):
        return None
    world.pass_time(NIGHT)
    world.protect(save_objects=True, snapshot_name=GOLDEN, allow_replace=True)
    world.note_golden()
    return True


# Going back.

_GOES_BACK = {"brings_back": True, "undoable": True, "has_earlier_disks": False}
_PROTECTING = ("protect", "protect-by-default", "protect-all", "protect-golden", "replace-golden")
_PROTECTING += ("nightly", "nightly-keeping-one")


def _wish_to_go_back(state):
    return 1 if state.written else 0.15


def _restore(world, moments, *, must_succeed, **options):
    holds = [moment.data for moment in moments]
    if world.restored_at == world.clock or not moments:
        holds.append(world.data())  # Within lifeboat_snapshot_reuse_minutes the same command changes nothing.
    succeeded = world.replace_disks("restore", holds=holds, must_succeed=must_succeed, **options)
    if succeeded:
        world.restored_at = world.clock
    return succeeded


@playbook(lambda s: (7 if s.protected else 2 * s.has_namesake) * _wish_to_go_back(s), **_GOES_BACK)
def restore(world):
    """restore, with no name."""
    with_data = ("protect-golden", "replace-golden") if world.state.copies_files else _PROTECTING
    is_plain = world.has_only(_HARMLESS | {"nightly-without-wal"}, since=with_data) and world.restored_at is None
    return _restore(world, world.since_last_point(), must_succeed=is_plain, namespaces=[world.name])


@playbook(lambda s: (7 if s.named else 3 * s.has_namesake) * _wish_to_go_back(s), **_GOES_BACK)
def restore_golden(world):
    """restore, with the name "golden"."""
    is_plain = world.golden is not None and world.golden.disks == world.disks_in_use() and world.restored_at is None
    is_plain = is_plain and ("scale-down", True) not in world.history
    moments = [world.golden] if world.golden else []
    return _restore(world, moments, must_succeed=is_plain, namespaces=[world.name], snapshot_name=GOLDEN)


def _reset(world, **options):
    """Reset to "golden". The manifests then say what they did at that time, as after a checkout of that commit."""
    if not world.golden:
        return None
    now = world.shape()
    before = world.data() if world.state.phase == "running" else None
    # The guard, and the checkpoint of a namespace that was made again by hand, are refused with good reason.
    is_plain = not world.state.guarded and world.namespace_uid() in (world.golden.namespace, None)
    options |= {"namespaces": [world.name], "snapshot_name": GOLDEN}
    result = world.run("reset", holds=None, must_succeed=is_plain, **options)
    if not result["succeeded"]:
        if before:
            invariants.ready_on(world, result, [before])
        return False
    world.take_shape(world.golden.shape)
    invariants.pods_can_start(world, result)
    invariants.ready_on(world, result, [world.golden.data])
    world.require(world.data().keys() == world.golden.data.keys(), "data", "it exited 0 with other PVCs")
    world.require(world.db.secret() in world.db.passwords(), "whole", "it exited 0 with another password")
    world.restored_at, world.undo = world.clock, None
    world.undo_reset = (result["operation"], before, now) if before else None
    return True


_RESETS = {"brings_back": True, "phase": "running", "undoable": False, "has_earlier_disks": False, "saved": False}
_RESETTABLE = ("running", "doomed", "uninstalled", "gone", "torn-down", "erased")


@playbook(lambda s: 5 * s.named * _wish_to_go_back(s), _RESETTABLE, **_RESETS)
def reset(world):
    """reset, with the name "golden"."""
    return _reset(world)


@playbook(lambda s: 4 * s.named * _wish_to_go_back(s), _RESETTABLE, **_RESETS)
def reset_and_erase(world):
    """reset, with the name "golden" and lifeboat_keep_data=false."""
    return _reset(world, keep_data=False)


@playbook(lambda s: 25 * (s.last == "reset"), brings_back=True, saved=False)
def undo_reset(world):
    """rollback of that reset."""
    if not world.undo_reset:
        return None
    operation, before, shape = world.undo_reset
    world.take_shape(shape)
    return world.run("k8s_recovery_journal", holds=[before], operation=operation, allow_downtime=True)["succeeded"]


@playbook(lambda s: 10 * s.has_older_night, **_GOES_BACK)
def restore_older(world):
    """restore, with lifeboat_before=12h."""
    if not world.accepts("restore", "before"):
        return None
    moments = world.since_last_point(before=world.clock - 12 * HOUR)
    return _restore(world, moments, must_succeed=False, namespaces=[world.name], before="12h")


@playbook(lambda s: 9 * s.undoable, brings_back=True, undoable=False)
def rollback(world):
    """rollback of the last operation that replaced disks."""
    if not world.undo:
        return None
    operation, before, name = world.undo
    is_plain = world.has_only(_HARMLESS, since=[name])
    options = {"operation": operation, "allow_downtime": True}
    return world.run("k8s_recovery_journal", holds=[before], must_succeed=is_plain, **options)["succeeded"]


@playbook(lambda s: 25 * s.has_earlier_disks, **_GOES_BACK)
def recover_earlier_disks(world):
    """recover of the earlier installation's PVs, with lifeboat_allow_replace."""
    is_plain = world.has_only(_HARMLESS | set(_PROTECTING), since=["reinstall"])
    options = {"volumes": list(world.left.volumes), "allow_replace": True}
    return world.replace_disks("pv_rebind", holds=[world.left.data], must_succeed=is_plain, **options)


@playbook(lambda s: 8 * bool(s.has_earlier_disks and s.cloud and not s.guarded), **_GOES_BACK)
def adopt(world):
    """The earlier installation's PVs are deleted, and adopt runs with lifeboat_allow_replace."""
    for volume in world.left.volumes:
        world.api.delete("pv", volume)
        world.api.wait_gone("pv", volume)
    world.state = replace(world.state, has_earlier_disks=False)
    options = {"namespaces": [world.name], "allow_replace": True}
    return world.replace_disks("pv_adopt", holds=[world.left.data], must_succeed=False, **options)


# Undoing deletions.

_RECOVERS = {"phase": "running", "brings_back": True}


def _recover(world, role):
    """Recover the PVCs or, if it has gone, the namespace."""
    options = {"namespaces": [world.name], "allow_downtime": True}
    if world.state.phase == "doomed":
        world.run(role, holds=[world.data()], **options)
    elif world.state.saved:
        world.run(role, holds=[world.left.data], recreate_namespace=True, **options)
        is_back = world.api.get("configmap", world.note, world.name)
        world.require(not (is_back and world.lacks_note), "deleted", "an object that was deleted on purpose is back")
    else:  # No checkpoint has the workload.
        result = world.run(role, holds=None, recreate_namespace=True, **options)
        world.db.apply()
        invariants.ready_on(world, result, [world.left.data])
    return True


@playbook(1, ("doomed",), **_RECOVERS)
def recover(world):
    """recover."""
    return _recover(world, "pv_rebind")


@playbook(lambda s: 0.7 * (s.cloud == "aws"), ("doomed", "gone"), **_RECOVERS)
def recover_eks(world):
    """recover_eks, with lifeboat_recreate_namespace if the namespace has gone."""
    return _recover(world, "recover_eks")


@playbook(lambda s: 1.5 * (s.cloud == "gcp"), ("doomed", "gone"), **_RECOVERS)
def recover_gke(world):
    """recover_gke, with lifeboat_recreate_namespace if the namespace has gone."""
    return _recover(world, "recover_gke")


@playbook(lambda s: 1.5 * (s.cloud == "azure"), ("doomed", "gone"), **_RECOVERS)
def recover_aks(world):
    """recover_aks, with lifeboat_recreate_namespace if the namespace has gone."""
    return _recover(world, "recover_aks")


@playbook(1.5, ("doomed",), **_RECOVERS)
def undelete_etcd(world):
    """undelete_etcd."""
    pods = world.lab.pod_uids(world.name)
    world.run("pv_etcd_undelete", holds=[world.data()], namespaces=[world.name], etcd_endpoint=world.lab.etcd.endpoint)
    world.require(world.lab.pod_uids(world.name) == pods, "ready", "it stopped a pod")
    return True


@playbook(1, ("stuck",), phase="gone", saved=lambda s: s.protected)
def unstick(world):
    """unstick."""
    world.run("unstick", holds=None, namespaces=[world.name], grace_seconds=0)
    world.require(not world.api.get("namespace", world.name), "deleted", "it exited 0, and the namespace is there")
    return True


@playbook(lambda s: 3 if s.has_namesake else 1.5, phase="gone", saved=True, undoable=False, has_earlier_disks=False)
def recover_in_time(world):
    """The namespace is deleted, recover runs while its pods are stopping, and then it goes."""
    world.note_what_is_left()
    with world.namespace_terminating():
        world.run("pv_rebind", holds=None, must_succeed=False, namespaces=[world.name])
    world.lacks_note = not world.state.has_note
    return True


@playbook(1, ("gone",), **_RECOVERS)
def recover_namespace(world):
    """recover, with lifeboat_recreate_namespace."""
    return _recover(world, "pv_rebind")


# Tearing down and rebuilding.

_TEARS_DOWN = {"undoable": False, "has_earlier_disks": False}


def _teardown(world, **options):
    world.note_what_is_left()
    world.selection = world.db.selection() | {"namespaces": options.pop("namespaces", None)}
    return world.run("k8s_teardown", holds=None, **world.selection, **options)["succeeded"]


def _rebuild(world, holds, *, must_succeed, **options):
    """A rebuild may refuse manifests that have another password than the data, until it is told which to use."""
    passwords = {data.password for each in holds for data in each.values()}
    is_unclear = world.state.lists_secret and passwords - {world.db.password}
    options |= world.selection
    with world.secret_generator():
        result = world.run("k8s_rebuild", holds=holds, must_succeed=must_succeed and not is_unclear, **options)
        if is_unclear and not result["succeeded"]:
            result = world.run("k8s_rebuild", holds=holds, must_succeed=must_succeed, keep_secrets=True, **options)
    return result["succeeded"]


@playbook(lambda s: 2 * (not s.guarded), phase="torn-down", **_TEARS_DOWN)
def teardown(world):
    """teardown of the manifests."""
    return _teardown(world)


@playbook(lambda s: not s.guarded, phase="torn-down", **_TEARS_DOWN)
def teardown_namespace(world):
    """teardown of the manifests and their namespace."""
    return _teardown(world, namespaces=[world.name])


@playbook(lambda s: (2 if s.named else 0.2) * (not s.guarded), phase="erased", saved=False, **_TEARS_DOWN)
def erase(world):
    """teardown of the manifests, with lifeboat_keep_data=false."""
    return _teardown(world, keep_data=False)


@playbook(lambda s: 1.5 * (s.named and not s.guarded), phase="erased", saved=False, **_TEARS_DOWN)
def erase_namespace(world):
    """teardown of the manifests and their namespace, with lifeboat_keep_data=false."""
    return _teardown(world, namespaces=[world.name], keep_data=False)


@playbook(
    lambda s: 1 if s.phase == "erased" and s.named else 8,
    ("torn-down", "erased", "uninstalled"),
    phase="running",
    brings_back=True,
)
def rebuild(world):
    """rebuild, and again with lifeboat_keep_secrets if it refuses another password."""
    if world.state.phase == "uninstalled":
        world.selection = world.db.selection()
    holds = [{} if world.state.phase == "erased" else world.left.data]
    return _rebuild(world, holds, must_succeed=world.state.phase == "torn-down")


@playbook(
    lambda s: s.named * (12 if s.phase == "erased" else 5), ("torn-down", "erased"), phase="running", brings_back=True
)
def rebuild_golden(world):
    """rebuild with the name "golden", and again with lifeboat_keep_secrets if it refuses another password."""
    is_plain = world.golden.data.keys() == world.left.data.keys() and ("scale-down", True) not in world.history
    return _rebuild(world, [world.golden.data], must_succeed=is_plain, snapshot_name=GOLDEN)


# The guard.


@playbook(lambda s: 1.5 * (not s.guarded), guarded=True, written=lambda s: s.written)
def guard(world):
    """guard. From here on, a deletion is refused first, and the user then annotates the object to let it pass."""
    return world.guard("present")


@playbook(lambda s: 3 * s.guarded, guarded=False, written=lambda s: s.written)
def lift_guard(world):
    """guard, with lifeboat_state=absent."""
    return world.guard("absent")


@playbook(lambda s: 4 * (s.guarded and s.last != "teardown-under-guard"))
def teardown_under_guard(world):
    """teardown of the manifests and their guarded namespace, with lifeboat_keep_data=false."""
    selection = world.db.selection() | {"namespaces": [world.name]}
    result = world.run("k8s_teardown", holds=[world.data()], must_succeed=False, keep_data=False, **selection)
    world.require(not (result["succeeded"] or result["changed"]), "guard", "it was not refused before any write")
    return False


# The others.


@playbook(
    lambda s: 0.8 * (s.protected and not s.grown and not s.copies_files),
    grown=True,
    saved=False,
    written=lambda s: s.written,
)
def grow(world):
    """grow to 2Gi, which is then put in the manifests."""
    world.run("grow", holds=[world.data()], namespaces=[world.name], size="2Gi")
    world.db.size_gib = 2
    world.db.write_manifests()
    return True


@playbook(lambda s: 0.8 * bool(s.cloud and not s.moved), moved=True, undoable=True)
def move(world):
    """move to another zone."""
    options = {"namespaces": [world.name], "to_zone": world.cloud.zones[1]}
    return world.replace_disks("move", holds=[world.data()], must_succeed=False, **options)


@playbook(lambda s: 0.5 * s.protected, undoable=False, written=lambda s: s.written)
def prune(world):
    """A night passes, and rollback prunes the operations that are older than 12 hours."""
    world.pass_time(NIGHT)
    return world.run("k8s_recovery_journal", holds=[world.data()], state="pruned", older_than="12h")["succeeded"]


@playbook(lambda s: 0.4 * s.protected, written=lambda s: s.written)
def diagnose(world):
    """diagnose."""
    result = world.run("k8s_recovery_info", holds=[world.data()], namespaces=[world.name])
    world.require(not result["changed"], "data", "it changed something")
    return True
