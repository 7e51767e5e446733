"""Copies of files where something is in the way: the cluster, the node, a failing pod, or somebody else."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from file_copies import (
    JOURNAL,
    copying_pods,
    discard,
    folder,
    instead_of,
    protect,
    records,
    restore,
    roll_back,
    stored,
)

from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.recover import in_place
from in_process import call, done
from lab import admission, examples, wait_until
from lab.clock import NIGHT
from lab.database import Database
from lab.managers import ArgoCd
from repairs import open_records, rebind, refusal, succeeded

TWO = ("data", "wal")
# For `instead_of`: tar does this when it is to extract, and otherwise what it always does.
WHEN_EXTRACTING = 'case "$*" in *--extract*) {};; esac; exec $real "$@"'


@pytest.fixture
def db(lab, space):
    """It has a checkpoint called golden, and since then new data under a new password."""
    db = Database(lab, space, "hostpath", workload="Deployment", disks=TWO).install()
    db.write("golden")
    succeeded(protect(lab, space))
    db.golden = db.password
    db.write("demo")
    db.change_password()
    return db


def state(db):
    return db.why_not_ready(), db.writes(), db.secret()


def static(lab, space, kind="hostpath", **options):
    claim = lab.claim(space, "data", kind, policy="Retain", **options)
    lab.deployment(space, "db", [claim])
    return claim


def assert_refused_without_downtime(lab, space, run, cause, **options):
    pods, copies = lab.pod_uids(space, "db"), records(lab)
    result = run(lab, space, **options)
    assert cause in refusal(result)
    assert (lab.pod_uids(space, "db"), records(lab), copying_pods(lab), open_records(lab)) == (pods, copies, [], [])
    return result


# Before any pod stops.


def test_an_image_that_cannot_be_pulled_is_named(lab, space, monkeypatch):
    monkeypatch.setattr(lab.kubelet, "unpullable", {"debian:12-slim"})
    claim = static(lab, space)
    assert_refused_without_downtime(lab, space, protect, "cannot pull the image debian:12-slim")
    assert_refused_without_downtime(lab, space, protect, "no image's name", copy_image="two words")

    succeeded(protect(lab, space, copy_image="mirror.example/debian:12"))
    lab.disks.write(claim.pv, "demo")
    succeeded(restore(lab, space))  # With the image that made the copy.
    assert lab.content(space, "data") == claim.content


def test_an_image_without_gnu_tar_is_refused(lab, space, tmp_path):
    static(lab, space)
    with instead_of(lab, tmp_path, "tar", "echo 'tar (busybox) 1.36.1'"):
        assert_refused_without_downtime(lab, space, protect, "The image has no GNU tar")


def test_pod_security_is_named_with_a_command_that_works(lab, space):
    static(lab, space)
    succeeded(protect(lab, space, ""))
    admission.restrict_pods(lab, JOURNAL)

    result = assert_refused_without_downtime(lab, space, protect, "violates PodSecurity")
    lab.kubectl(*shlex.split(result["msg"].partition("`kubectl ")[2].partition("`")[0]))
    wait_until(lambda: protect(lab, space)["succeeded"], "the label to count")
    assert len(records(lab)) == 1


def test_a_lack_of_room_is_found_first(lab, space, db, tmp_path):
    with instead_of(lab, tmp_path, "df", "echo Avail; echo 2048"):
        for run, name in ((protect, "second"), (restore, "golden")):
            assert_refused_without_downtime(lab, space, run, "and 2 MiB are free", name=name)


def test_a_damaged_copy_is_not_restored(lab, space, db):
    archive = stored(lab)[min(records(lab))] / "files.tar"
    archive.write_bytes(archive.read_bytes().replace(b"golden", b"GOLDEN"))
    assert_refused_without_downtime(lab, space, restore, "is damaged")
    archive.unlink()
    assert_refused_without_downtime(lab, space, restore, "is no longer on this node")
    assert state(db) == ("", {"demo"}, db.password)


def test_a_block_device_is_refused(lab, space):
    static(lab, space, "local", extra={"spec": {"volumeMode": "Block"}})
    assert_refused_without_downtime(lab, space, protect, "volumeMode: Block")


def test_a_folder_that_is_not_there_is_named(lab, space):
    claim = lab.claim(space, "data", "local")
    lab.disks.delete(claim.pv)
    assert_refused_without_downtime(lab, space, protect, "is not a directory", timeout=2)


def test_a_folder_with_the_files_of_another_pv_is_refused(lab, space):
    claim = static(lab, space)
    succeeded(protect(lab, space))
    inner = {"spec": {"hostPath": {"path": f"{claim.pv['spec']['hostPath']['path']}/inner"}}}
    lab.claim(lab.namespace(), "inner", "hostpath", policy="Retain", extra=inner)
    assert_refused_without_downtime(lab, space, restore, "has its files in the same folder")


def test_a_node_that_is_down_is_named(lab, space):
    lab.claim(space, "data", "local")
    succeeded(protect(lab, space))
    lab.nodes.set_ready("node-1", False)
    assert_refused_without_downtime(lab, space, restore, "node node-1, which is not Ready")
    assert "not Ready" in refusal(discard(lab, space))
    assert len(records(lab)) == 1


# Nodes and names.


def test_a_hostpath_that_any_node_could_serve_is_tied_to_the_one_with_its_files(lab, space):
    claim = lab.claim(space, "data", "hostpath", policy="Retain")
    assert "Name the node" in refusal(protect(lab, space))

    lab.deployment(space, "db", [claim])
    node = lab.pods(space, "db")[0]["spec"]["nodeName"]
    [copy] = succeeded(protect(lab, space))["snapshots"]
    [term] = lab.api.get("pv", claim.volume)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    assert term["matchExpressions"][0]["values"] == [node] == [lab.pods(space, "db")[0]["spec"]["nodeName"]]
    assert node in stored(lab)[copy["id"]].parts


def test_a_tainted_node_and_shell_characters_do_not_matter(lab, space, tmp_path):
    lab.nodes.add("tainted", taint={"key": "only", "effect": "NoExecute"})
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["tainted"]}]}
    odd = f"'; touch {tmp_path}/x; $(touch {tmp_path}/y) `z` $$ \""
    spec = {"local": {"path": f"/mnt/{odd}"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    lab.disks.files.create({"spec": spec})
    claim = lab.claim(space, "data", "local", policy="Retain", extra={"spec": spec})
    lab.disks.write(claim.pv, "golden")

    succeeded(protect(lab, space, "$(id) `id`; *"))
    lab.disks.write(claim.pv, "demo")
    succeeded(restore(lab, space, "$(id) `id`; *"))
    assert (lab.content(space, "data"), list(tmp_path.iterdir())) == ("golden", [])


def test_a_pod_with_a_snapshot_and_a_copy_gets_both_of_one_time(lab, space, snapshots):
    snapshots.add_class()
    claims = [lab.claim(space, "data", "local"), lab.dynamic_claim(space, "wal")]
    lab.deployment(space, "db", claims, last_write="at rest")

    assert {each["cloud"] for each in succeeded(protect(lab, space))["snapshots"]} == {"csi", "files"}
    lab.api.patch("deployment", "db", {"spec": {"replicas": 0}}, space)
    wait_until(lambda: not lab.pods(space, "db"), "the pod to go")
    for claim in claims:
        lab.disks.write(claim.pv, "demo")
    restored = succeeded(restore(lab, space))
    assert [lab.content(space, claim.name) for claim in claims] == ["at rest"] * 2
    succeeded(roll_back(lab, restored))
    assert [lab.content(space, claim.name) for claim in claims] == ["demo"] * 2


def test_a_manager_is_paused_for_a_copy_only_with_consent(lab, space):
    static(lab, space)
    with ArgoCd(lab, space) as argo_cd:
        argo_cd.application("shop", [lab.api.get("deployment", "db", space)])
        assert_refused_without_downtime(lab, space, protect, "lifeboat_pause_managers")
        succeeded(protect(lab, space, pause_managers=True))
        assert argo_cd.fights == []
    assert (len(records(lab)), open_records(lab)) == (1, [])


# While the pods are stopped.


def test_a_copy_that_differs_does_not_count_and_the_pods_start_again(lab, space, tmp_path):
    claim = static(lab, space)
    with instead_of(lab, tmp_path, "sync", f"echo late >> {shlex.quote(str(folder(lab, claim)))}/data"):
        assert "The copy differs from the files" in refusal(protect(lab, space))
    lab.wait_running(space, "db", 1)
    assert records(lab) == set()
    assert not restore(lab, space)["succeeded"]

    [copy] = succeeded(protect(lab, space))["snapshots"]
    assert records(lab) == {copy["id"]}


def test_nothing_is_replaced_if_the_present_files_cannot_be_kept(lab, space, db, tmp_path):
    with instead_of(lab, tmp_path, "sync", "echo 'No space left on device' >&2; exit 1"):
        assert "No space left on device" in refusal(restore(lab, space))
    assert (state(db), open_records(lab)) == (("", {"demo"}, db.password), [])
    assert len(records(lab)) == 2


def test_no_pod_can_start_on_half_of_each_state(lab, space, db, tmp_path):
    with instead_of(lab, tmp_path, "tar", WHEN_EXTRACTING.format("echo 'Input/output error' >&2; exit 2")):
        failed = restore(lab, space)
    assert "Input/output error" in refusal(failed)
    assert db.pods() == []

    lab.api.patch("deployment", "db", {"spec": {"replicas": 1}}, space)
    wait_until(db.pods, "somebody's pod")
    assert not rebind(lab, namespaces=space, timeout=5)["succeeded"]  # It may not stop that pod.
    assert not protect(lab, space, "second")["succeeded"]
    assert [pod["status"]["phase"] for pod in db.pods()] == ["Pending"]

    succeeded(restore(lab, space))
    assert state(db) == ("", {"golden"}, db.golden)
    succeeded(roll_back(lab, failed))
    assert state(db) == ("", {"demo"}, db.password)


def test_a_restore_that_cannot_be_finished_can_be_undone(lab, space, db, tmp_path):
    golden = records(lab)
    with instead_of(lab, tmp_path, "tar", WHEN_EXTRACTING.format("exit 2")):
        failed = restore(lab, space)
    for name in golden:
        (stored(lab)[name] / "files.tar").unlink()
    assert "is no longer on this node" in refusal(restore(lab, space))

    succeeded(roll_back(lab, failed, check=True))
    assert len(done(succeeded(roll_back(lab, failed)), "restore_files")) == 2
    assert (state(db), open_records(lab)) == (("", {"demo"}, db.password), [])
    assert not succeeded(roll_back(lab, failed))["changed"]


def test_a_pod_that_is_started_meanwhile_waits_for_whole_files(lab, space, db, tmp_path):
    waiting = f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    with instead_of(lab, tmp_path, "tar", WHEN_EXTRACTING.format(waiting)), ThreadPoolExecutor() as pool:
        run = pool.submit(restore, lab, space)
        wait_until((tmp_path / "begun").exists, "the folders to be emptied")
        lab.api.patch("deployment", "db", {"spec": {"replicas": 1}}, space)
        wait_until(lambda: any(pod["status"].get("conditions") for pod in db.pods()), "the scheduler's answer")
        phases = [pod["status"]["phase"] for pod in db.pods()]
        (tmp_path / "go").touch()
        succeeded(run.result())
    assert (phases, state(db)) == (["Pending"], ("", {"golden"}, db.golden))


def test_the_pod_of_a_killed_run_is_ended_before_the_next_one_starts(lab, space, db, tmp_path):
    variables = {"lifeboat_namespaces": space, "lifeboat_snapshot_name": "golden", "lifeboat_allow_downtime": True}
    scribbling = f"touch {tmp_path}/begun; while :; do echo x > scribble; sleep 0.01; done"
    with instead_of(lab, tmp_path, "tar", WHEN_EXTRACTING.format(scribbling)):
        killed = lab.start_playbook("restore", **variables)
        wait_until((tmp_path / "begun").exists, "the copying pod")
        killed.kill()
        killed.wait()
    assert [pod["status"]["phase"] for pod in copying_pods(lab)] == ["Running"]

    succeeded(restore(lab, space))
    assert (state(db), copying_pods(lab)) == (("", {"golden"}, db.golden), [])
    assert [path.name for path in folder(lab, lab.bound(space, "data-db")).iterdir()] == ["data"]


# Over time.


def test_restores_that_keep_nothing_leave_nothing(lab, space, db, monkeypatch):
    request_from = in_place.request_from
    monkeypatch.setattr(in_place, "request_from", lambda *each: replace(request_from(*each), keeps_replaced_data=False))
    before = records(lab), stored(lab).keys(), len(lab.api.list("pv")), []
    for _ in range(10):
        db.write()
        last = succeeded(restore(lab, space, force=True))
        assert state(db) == ("", {"golden"}, db.golden)
    assert (records(lab), stored(lab).keys(), len(lab.api.list("pv")), copying_pods(lab)) == before
    assert "were erased" in refusal(roll_back(lab, last))


def test_restores_are_undone_only_in_reverse_order(lab, space, db):
    first = succeeded(restore(lab, space))
    db.write("second demo")
    second = succeeded(restore(lab, space, force=True))

    assert "Undo the later operation first" in refusal(roll_back(lab, first))
    succeeded(roll_back(lab, second))
    assert state(db) == ("", {"second demo"}, db.golden)
    succeeded(roll_back(lab, first))
    assert state(db) == ("", {"demo"}, db.password)


def test_retention_deletes_the_copies_of_the_checkpoints_that_it_removes(lab, space, db):
    succeeded(restore(lab, space))
    earlier = records(lab)
    for _ in range(2):
        lab.pass_time(NIGHT)
        latest = succeeded(protect(lab, space, allow_replace=True, older_than="12h"))
    assert records(lab) == {each["id"] for each in latest["snapshots"]}
    assert not earlier & stored(lab).keys()


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_the_copies_outlive_the_namespace_and_its_pvs(lab, space, db, policy):
    volumes = [lab.bound(space, name).pv for name in db.claims().values()]
    for pv in volumes:
        lab.api.patch("pv", pv["metadata"]["name"], {"spec": {"persistentVolumeReclaimPolicy": policy}})
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    for pv in volumes:
        if policy == "Retain":
            lab.api.delete("pv", pv["metadata"]["name"])
        lab.api.wait_gone("pv", pv["metadata"]["name"])
        assert lab.disks.exists(pv) == (policy == "Retain")

    succeeded(restore(lab, space))
    assert (db.writes(), db.passwords()) == ({"golden"}, {db.golden})


@pytest.mark.parametrize("keep_data", [True, False])
def test_a_rebuild_starts_from_the_copies(lab, space, db, tmp_path, keep_data):
    selection = {"manifests": [str(db.write_manifests(tmp_path))], "namespaces": [space], "timeout": 60}
    succeeded(call("k8s_teardown", lab.kubeconfig, keep_data=keep_data, **selection))

    options = {"snapshot_name": "golden", "keep_secrets": True, **selection}
    succeeded(call("k8s_rebuild", lab.kubeconfig, **options))
    assert state(db) == ("", {"golden"}, db.golden)
    db.write("since")
    succeeded(call("k8s_rebuild", lab.kubeconfig, **options))
    assert db.writes() == {"since"}


def test_static_pvs_in_manifests_still_apply_and_rebuild(lab, space, tmp_path):
    manifests = examples.database(lab, space, tmp_path)
    selection = {"manifests": [str(manifests)], "timeout": 60}
    lab.kubectl("apply", "-k", manifests)
    lab.wait_running(space, "db", 3)
    examples.fill(lab, space, "golden")
    golden = examples.contents(lab, space)
    succeeded(protect(lab, space))

    examples.fill(lab, space, "demo")
    succeeded(restore(lab, space))
    lab.kubectl("apply", "-k", manifests)
    assert examples.contents(lab, space) == golden

    for keep_data in (True, False):
        examples.fill(lab, space, "demo")
        succeeded(call("k8s_teardown", lab.kubeconfig, keep_data=keep_data, **selection))
        succeeded(call("k8s_rebuild", lab.kubeconfig, snapshot_name="golden", **selection))
        assert examples.contents(lab, space) == golden
