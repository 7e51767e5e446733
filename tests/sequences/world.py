"""One sequence's corner of the lab, and what is known of it: the data at each playbook, and whose each disk is."""

import contextlib
import secrets
import threading
from dataclasses import dataclass, replace

from file_copies import content_of, records, stored
from role_links import links_of, run_chain

from crash.scene import Scene
from guarding import allow, is_held
from lab import ApiError, clock, drivers, wait_until
from lab.adversaries import delete_namespace, release_pods, slow_pods
from lab.applications import encoded
from lab.database_server import Data
from lab.examples import manifest
from lab.incidents._deletions import FINALIZER, wait_terminating
from lab.installed_databases import OperatedDatabase
from lab.managers.ledger import DESCRIPTION, Ledger
from sequences import invariants
from sequences.applications import APPLICATIONS, STORAGE

GOLDEN = "golden"


@dataclass
class Moment:
    """The application as a playbook, or a deletion, found it. `data` is by PVC, and `disks` are handles."""

    clock: int
    data: dict
    disks: frozenset
    volumes: tuple
    # By the PVs' marks, the restores in place that their files are from.
    fillings: tuple
    # A protect exited 0 here.
    is_point: bool = False
    # For the golden one: the namespace's uid, and what `World.shape` returned.
    namespace: str = ""
    shape: tuple = ()


class World(Scene):
    SECOND_CLUSTER = "the second cluster"
    # A cluster has one guard, and the sequences do not share the journal whose Leases would make them take turns.
    _guard_lock = threading.Lock()

    def __init__(self, lab, second_lab, sequence, timeout):
        super().__init__(lab, None, STORAGE[sequence.storage][0])
        self._sequence, self._second_lab, self.timeout = sequence, second_lab, timeout
        self.state, self.history, self.results = sequence.first_state(), [], []
        if self.state.copies_files:
            self.kind = "hostpath"
        # The seconds that have been made to pass.
        self.clock = 0
        # Which namespace or cluster each database and each password is of.
        self.owners, self._lives = {}, 0
        # Every PV that the namespace has had, by its disk's handle.
        self._volumes = {}
        self.set_aside, self.lost_by_user = set(), set()
        self.seen_snapshots, self.foreign_snapshots = set(), set()
        # What the last deletion or teardown left behind, and what that teardown selected.
        self.left, self.selection = None, {}
        self.neighbour, self.is_guarded = None, False
        # Where an operator has been started: each is a cluster and a namespace.
        self._operated = set()

    def __exit__(self, *error):
        if self.is_guarded:
            with self._guard_lock:
                run_chain("guard", self.lab.kubeconfig, namespaces=[self.name], state="absent", **self._settings())
        self.running_beside.close()
        self._take_stock()
        contents = self._contents()
        super().__exit__(*error)
        if not self.cloud:
            for pv in self._volumes.values():
                self.lab.disks.delete(pv)
            if handles := [handle for handle in contents.values() if handle]:
                self.lab.snapshotter.erase(*handles)

    # What users do.

    def begin(self):
        """Install an application that has nothing to do with any before it."""
        self._lives += 1
        self.life, self.note = f"namespace no. {self._lives} of this name", f"note-{self._lives}"
        self.moments, self.golden, self.undo, self.restored_at, self.lacks_note = [], None, None, None, False
        self.undo_reset = None
        self.history.clear()
        earlier = getattr(self, "db", None)
        self.db = self._application(self.lab, f"{self.name}-{self._lives}")
        if earlier:
            self.db.disks, self.db.replicas, self.db.size_gib = earlier.disks, earlier.replicas, earlier.size_gib
        self.api.create(manifest("ConfigMap", self.note, self.name, data={"owner": self.life}))
        self.db.install().write()
        self._take_stock()

    def install_anew(self):
        self.render_anew()
        self.db.install().write()

    def render_anew(self):
        self.db.password = secrets.token_hex(12)
        self.db.write_manifests()

    def insist_on_deleting(self, kind):
        """Have the guard, if it is on, refuse the namespace or its PVCs, and then annotate them as it says."""
        if not self.is_guarded:
            return
        names = [self.name] if kind == "namespace" else self.claim_names()
        for name in names:
            self.require(is_held(self.lab, kind, name, self.name), "guard", f"{kind} {name} can be deleted")
            allow(self.lab, kind, name, self.name)
            wait_until(lambda name=name: not is_held(self.lab, kind, name, self.name), f"{name} to be let past")

    def delete_held_namespace(self):
        held = [("secret", self.db.name), *(("pvc", name) for name in self.claim_names())]
        for kind, name in held:
            self.api.patch(kind, name, {"metadata": {"finalizers": [FINALIZER]}}, self.name, style="strategic")
        self.insist_on_deleting("namespace")
        self.api.delete("namespace", self.name)
        for kind, name in held:
            wait_terminating(self.lab, kind, name, self.name)
        self.lacks_note = False

    def delete_namespace(self):
        self.insist_on_deleting("namespace")
        self.api.delete("namespace", self.name)
        self.api.wait_gone("namespace", self.name)
        self.lacks_note = False

    @contextlib.contextmanager
    def namespace_terminating(self):
        slow_pods(self.lab, self.name)
        self.insist_on_deleting("namespace")
        delete_namespace(self.lab, self.name)
        yield
        release_pods(self.lab, self.name)
        self.api.wait_gone("namespace", self.name)

    def retire(self):
        self.delete_namespace()
        for pv in self._own_volumes():
            self.api.delete("pv", pv["metadata"]["name"])
            self.api.wait_gone("pv", pv["metadata"]["name"])
        for pv in self._volumes.values():
            self.lab.disks.delete(pv)
        self.lab.namespace(self.name)
        self.begin()

    def add_neighbour(self):
        """Install an application in another namespace of this cluster, unless that has been done."""
        if self.neighbour:
            return
        name = self.lab.namespace(f"{self.name}-neighbour")
        self.neighbour = self._application(self.lab, name, name).install()
        self.neighbour.write("the neighbour's")
        self._note_as_foreign(self.neighbour, self, "the neighbour")

    def add_second_cluster(self):
        """It has a disk more, or a replica more, so that one of its PVCs has no namesake here."""
        lab = self._second_lab
        scene = self.running_beside.enter_context(Scene(lab, None, name=self.name))
        db = self._application(lab, f"{self.name}-second")
        if db.workload == "StatefulSet":
            db.replicas = self.db.replicas + 1
        else:
            db.disks = [*self.db.disks, "logs"]
        db.install().write("the second cluster's")
        self._note_as_foreign(db, scene, self.SECOND_CLUSTER)
        before = self.snapshot_data().keys()
        result = run_chain("protect", lab.kubeconfig, namespaces=[self.name], snapshot_name=GOLDEN, **self._settings())
        self.require(result["succeeded"], "refused", f"protect failed in the second cluster: {result.get('msg')}")
        self.foreign_snapshots = self.snapshot_data().keys() - before

    def pass_time(self, seconds):
        """For this sequence alone, unlike `lab.pass_time`."""
        self.clock += seconds
        clock.age_journal(self.api, self.journal, seconds)
        clock.age_restores(self.api, seconds, self._own_volumes())
        for snapshot in self.snapshots():
            self.cloud.age_snapshot(snapshot, seconds)
        for disk in self.disks():
            self.cloud.age_disk(disk, seconds)
        if contents := self._contents():
            self.lab.snapshotter.age(seconds, *contents)

    @contextlib.contextmanager
    def snapshots_denied(self, disk):
        _, handle = drivers.attachable(self.lab.bound(self.name, self.db.claims()[disk]).pv)
        fault = self.cloud.inject("create_snapshot", "deny", times=None, match=drivers.last_part(handle))
        try:
            yield
        finally:
            fault.end()

    @contextlib.contextmanager
    def secret_generator(self):
        """As an operator would, give a workload that has no Secret one with a new password."""
        ended = threading.Event()

        def generate():
            while not (self.db.secret_in_manifests or ended.wait(0.3)):
                if self.api.get(self.db.workload, self.db.name, self.name) and not self.db.secret():
                    data = {"password": encoded(secrets.token_hex(12))}
                    with contextlib.suppress(ApiError):
                        self.api.create(manifest("Secret", self.db.name, self.name, data=data))

        thread = threading.Thread(target=generate, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    # Playbooks.

    def run(self, role, *, holds, must_succeed=True, **options):
        """Run a role's chain, check the invariants, and return its result.

        After exit 0 the application must be Ready on one of `holds`, each the `Data` by PVC; None means that it is
        down. `must_succeed` is false where a refusal is an acceptable answer.
        """
        before = self._moment()
        if before.data:
            self.moments.append(before)
        options = {key: value for key, value in options.items() if value is not None}
        result = run_chain(role, self.lab.kubeconfig, **self._settings(), **options)
        self.results.append(result)
        self._take_stock()
        in_use = self.disks_in_use()
        self.set_aside = (self.set_aside | before.disks) - in_use
        invariants.nothing_is_foreign(self)
        if holds is not None:
            invariants.pods_can_start(self, result)
            if result["succeeded"]:
                invariants.ready_on(self, result, holds)
        if options.get("keep_data", True):
            invariants.disks_are_kept(self, before.data)
        invariants.secrets_are_kept(self, by_playbook=True)
        if self.is_guarded and holds is not None and result["succeeded"]:
            invariants.guard_holds(self)
        self.require(result["succeeded"] or not must_succeed, "refused", "it failed at a job that it can do safely")
        if not result["succeeded"] and self.state.phase == "running" and holds is not None:
            cause = self.db.why_not_ready(self.timeout)
            self.require(not cause, "ready", f"it failed, and the application that ran is not Ready: {cause}")
        return result

    def protect(self, *, is_point=True, **options):
        if self.state.copies_files:
            is_point = is_point and "snapshot_name" in options
            options["allow_downtime"] = True
        succeeded = self.run("protect", holds=[self.data()], **{"namespaces": [self.name]} | options)["succeeded"]
        self.moments[-1].is_point = succeeded and is_point
        return succeeded

    def guard(self, state):
        self.is_guarded = state == "present"
        with self._guard_lock:
            self.run("guard", holds=[self.data()], namespaces=[self.name], state=state)
        self.require(is_held(self.lab, "namespace", self.name) == self.is_guarded, "guard", f"it is not {state}")
        return True

    def replace_disks(self, role, **options):
        """Run a playbook that `rollback` can undo."""
        before = self._moment()
        result = self.run(role, allow_downtime=True, **options)
        after = self._moment()
        if result["succeeded"] and (after.disks, after.fillings) != (before.disks, before.fillings):
            self.undo = result["operation"], before.data, self.step
        return result["succeeded"]

    def accepts(self, role, option):
        """Whether this version of the collection has the option."""
        return any(option in options for _, options in links_of(role, {option: True}))

    def require(self, condition, invariant, detail):
        if not condition:
            raise invariants.Violation(invariant, detail)

    def check_after_user(self):
        self._take_stock()
        invariants.secrets_are_kept(self, by_playbook=False)

    # What is known.

    def note_what_is_left(self):
        self.left = self._moment()

    def note_golden(self):
        self.golden = self.moments[-1]
        self.golden.namespace, self.golden.shape = self.namespace_uid(), self.shape()

    def namespace_uid(self):
        return (self.api.get("namespace", self.name) or {"metadata": {}})["metadata"].get("uid")

    def shape(self):
        """What the manifests say, and what the model knows of the objects. A reset takes all of it back."""
        manifests = {key: getattr(self.db, key) for key in ("replicas", "password", "version", "size_gib")}
        state = {key: getattr(self.state, key) for key in ("has_wal", "has_note", "scaled_up", "can_scale", "grown")}
        return manifests, tuple(self.db.disks), state, self.lacks_note

    def take_shape(self, shape):
        manifests, disks, state, self.lacks_note = shape
        vars(self.db).update(manifests, disks=list(disks))
        self.state = replace(self.state, **state)
        self.db.write_manifests()

    def since_last_point(self, before=None):
        """The moments that may be the newest checkpoint: any playbook may take one, and protect may reuse one."""
        moments = [each for each in self.moments if before is None or each.clock < before]
        since = max((each.clock for each in moments if each.is_point), default=0)
        return [each for each in moments if each.clock >= since]

    def has_only(self, steps, since):
        """Whether one of `since` has succeeded, and nothing but these steps was taken after it."""
        for name, succeeded in reversed(self.history):
            if name in since and succeeded:
                return True
            if name not in steps:
                return False
        return False

    def data(self):
        """What the PVCs of the replicas hold."""
        return {claim: data for claim, data in self.db.read().items() if data}

    def claim_names(self):
        return [claim["metadata"]["name"] for claim in self.api.list("pvc", self.name)]

    def data_of_every_pvc(self):
        return _parsed({name: self.lab.content(self.name, name) for name in self.claim_names()})

    def disk_data(self):
        """What each disk that the namespace has had still holds, by handle."""
        return _parsed({handle: self._read(pv) for handle, pv in self._volumes.items()})

    def snapshot_data(self):
        """What each snapshot holds, by the ID that reports give it."""
        if self.cloud:
            return _parsed({snapshot.id: snapshot.content for snapshot in self.snapshots()})
        if self.state.copies_files:
            folders = stored(self.lab)
            return _parsed({name: content_of(folders[name]) for name in records(self.lab, self.journal)})
        contents = self.lab.snapshotter.stored()
        return _parsed({name: contents.get(handle) for name, handle in self._contents().items()})

    def disks_in_use(self):
        return self._moment().disks

    def _moment(self):
        data = self.data()
        # Not by the PV's phase: the guard keeps a replica's PV Bound after its PVC has gone.
        claims = [each for each in self.api.list("pvc", self.name) if each["metadata"]["name"] in data]
        volumes = [self.api.get("pv", claim["spec"]["volumeName"]) for claim in claims]
        names = tuple(pv["metadata"]["name"] for pv in volumes)
        fillings = tuple(pv["metadata"].get("annotations", {}).get("lifeboat.k8s/filled-by") for pv in volumes)
        return Moment(self.clock, data, frozenset(map(_handle, volumes)), names, fillings)

    def _take_stock(self):
        """Note new PVs, databases and passwords. Those that nobody has yet were made in this namespace."""
        for pv in self._own_volumes():
            self._volumes[_handle(pv)] = pv
            self.adopt(pv["metadata"]["name"], "PV")
        for data in self.disk_data().values():
            self.owners.setdefault(self.adopt(data.database, "DATABASE"), self.life)
            self.owners.setdefault(data.password, self.life)

    def _note_as_foreign(self, db, scene, owner):
        for claim, data in db.read().items():
            scene.adopt(db.lab.bound(db.namespace, claim).volume, "PV")
            self.owners[self.adopt(data.database, "DATABASE")] = self.owners[data.password] = owner

    def _read(self, pv):
        with contextlib.suppress(FileNotFoundError):  # The provisioner is erasing it.
            return self.lab.disks.read(pv)

    def _own_volumes(self):
        return [pv for pv in self.api.list("pv") if pv["spec"].get("claimRef", {}).get("namespace") == self.name]

    def _contents(self):
        """The handle of each VolumeSnapshotContent of this namespace and its neighbour, by name."""
        found = {}
        for content in () if self.cloud else self.api.list("volumesnapshotcontent"):
            if content["spec"]["volumeSnapshotRef"]["namespace"] in (self.name, f"{self.name}-neighbour"):
                name = self.adopt(content["metadata"]["name"], "CONTENT")
                found[name] = content.get("status", {}).get("snapshotHandle")
        return found

    def _application(self, lab, name, namespace=None):
        application = APPLICATIONS[self._sequence.application]
        if application.build is OperatedDatabase and (lab, namespace) not in self._operated:
            self._operated.add((lab, namespace))
            self.running_beside.enter_context(Ledger(lab, namespace or self.name, outlives_namespace=True))
        expanding = {"metadata": {"name": name}, "allowVolumeExpansion": True}
        return application.build(
            lab,
            namespace or self.name,
            workload=application.workload,
            disks=application.disks,
            secret_in_manifests=self.state.lists_secret,
            storage_class=lab.storage_class(self.kind, extra=expanding),
            folder=lab.folder / name,
        )

    def _settings(self):
        settings = {"journal_namespace": self.journal, "timeout": self.timeout, "concurrency": 4}
        return settings | ({"operators": DESCRIPTION, "pause_managers": True} if self._operated else {})


def _handle(pv):
    return (drivers.attachable(pv)[1] or pv["spec"]["hostPath"]["path"]).lower()


def _parsed(texts):
    return {key: data for key, text in texts.items() if (data := Data.parse(text))}
