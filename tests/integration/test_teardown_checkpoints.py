"""Through a teardown and a rebuild, a disk and the Secrets that open it stay together."""

import json
from functools import partial

import pytest
from secrecy import LOUD, assert_unseen

from in_process import call
from lab.adversaries import LabelOperator
from lab.applications import encoded, password_of
from lab.clock import DAY
from lab.database import Database
from lab.examples import manifest, write
from lab.helm import CHART, helm
from lab.waiting import wait_until
from repairs import rebind, refusal, sends, succeeded


def run(lab, module, db, kubeconfig=None, **options):
    return call(f"k8s_{module}", kubeconfig or lab.kubeconfig, manifests=[str(db.folder)], timeout=40, **options)


def protect(lab, space, **options):
    return succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], **options))


def database(lab, space, folder, **options):
    return Database(lab, space, folder=folder / options.get("name", "db"), **options).install()


def add_secret(lab, space, name, **labels):
    secret = manifest("Secret", name, space, data={"password": encoded(f"{name} of {space}")})
    secret["metadata"]["labels"] = labels
    lab.api.create(secret)
    return f"{name} of {space}"


def is_copied(lab, password):
    return any(encoded(password) in each.get("data", {}).values() for each in lab.api.list("secret", "lifeboat-system"))


def stored(lab, space):
    labels = f"lifeboat.k8s/checkpoint-of={space}"
    return [
        each for kind in ("configmap", "secret") for each in lab.api.list(kind, "lifeboat-system", labelSelector=labels)
    ]


def uses(result):
    return [(each["reason"], each["use"]) for each in result["checkpoints"]]


def deletes(resource):
    return lambda request: request.method == "DELETE" and f"/{resource}/" in request.path and request.is_write


def with_namespace(db):
    write(db.folder / "namespace.yml", manifest("Namespace", db.namespace))
    return db


@pytest.fixture
def operated(lab, space, tmp_path):
    """A database whose operator deletes two Secrets along with its resource, and one Secret of another application."""
    db = database(lab, space, tmp_path, secret_in_manifests=False)
    add_secret(lab, space, "replication")
    add_secret(lab, space, "anothers")
    with LabelOperator(lab, space) as operator:
        resource = operator.adopt("main", [], finalizer=True, label="id-7", secrets=["db", "replication"])
        write(db.folder / "resource.yml", manifest(resource["kind"], "main", space, resource["apiVersion"]))
        yield db


def test_secrets_that_an_operator_deletes_by_label_come_back_and_no_others(lab, space, operated):
    succeeded(run(lab, "teardown", operated))
    assert (operated.secret(), password_of(lab, space, "replication")) == (None, None)
    assert is_copied(lab, operated.password)
    lab.api.delete("secret", "anothers", space)
    lab.pass_time(3 * DAY)

    check, result = (succeeded(run(lab, "rebuild", operated, check=check)) for check in (True, False))

    assert (operated.why_not_ready(), operated.secret()) == ("", operated.password)
    assert (password_of(lab, space, "replication"), password_of(lab, space, "anothers")) == (
        f"replication of {space}",
        None,
    )
    assert uses(check) == uses(result) == [("teardown", "read")]
    assert result["checkpoints"][0]["id"] in check["notes"][0]
    assert "3 days ago" in check["notes"][0]
    assert check["plan_id"] == result["plan_id"]


def test_a_resumed_teardown_puts_no_poorer_checkpoint_in_front(lab, space, operated):
    def interrupted(resource):
        with lab.proxy() as proxy:
            proxy.answer(deletes(resource), 500, times=100)
            result = run(lab, "teardown", operated, proxy.kubeconfig)
        assert not result["succeeded"]
        return result

    assert uses(interrupted("statefulsets")) == [("teardown", "written")]
    assert operated.secret() is None
    assert uses(interrupted("persistentvolumeclaims")) == [("teardown", "reused")]
    add_secret(lab, space, "made-meanwhile")
    assert uses(succeeded(run(lab, "teardown", operated))) == [("teardown", "written")]
    assert not succeeded(run(lab, "teardown", operated))["changed"]

    succeeded(run(lab, "rebuild", operated))

    assert (operated.why_not_ready(), password_of(lab, space, "replication")) == ("", f"replication of {space}")


def test_an_installation_that_never_opened_the_disks_does_not_pass_for_theirs(lab, space, tmp_path):
    db = database(lab, space, tmp_path)
    earlier = db.password
    succeeded(run(lab, "teardown", db))
    db.password = "rendered-anew"
    assert "password" in db.install(wait=False).why_not_ready()

    assert uses(succeeded(run(lab, "teardown", db))) == [("teardown", "reused"), ("teardown", "written")]
    succeeded(run(lab, "rebuild", db, keep_secrets=True))

    assert (db.why_not_ready(), db.secret(), is_copied(lab, "rendered-anew")) == ("", earlier, True)


@pytest.mark.parametrize("secret", ["generated", "rendered anew"])
def test_the_golden_commands_give_the_golden_data_and_password_each_time(lab, space, snapshots, tmp_path, secret):
    snapshots.add_class()
    db = database(lab, space, tmp_path, disks=("data", "wal"), secret_in_manifests=secret != "generated")
    golden, password = db.write("golden"), db.password
    protect(lab, space, snapshot_name="golden")

    for _ in range(2):
        db.write("demo")
        db.change_password()
        succeeded(run(lab, "teardown", db, keep_data=False))
        result = succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
        assert (db.why_not_ready(), db.writes(), db.secret()) == ("", {golden}, password)
        assert [each["name"] for each in result["checkpoints"] if each["use"] == "read"] == ["golden"]
        assert not succeeded(run(lab, "rebuild", db, snapshot_name="golden"))["changed"]

    assert is_copied(lab, db.password) == (secret == "generated"), "Only a Secret that was overwritten has a copy."


def test_the_golden_helm_revision_comes_back(lab, space, snapshots):
    def cycle(module, **options):
        return succeeded(call(f"k8s_{module}", lab.kubeconfig, helm_releases=[f"{space}/db"], **options))

    snapshots.add_class()
    run_helm = partial(helm, lab, 4, space)
    run_helm("install", "db", CHART, "--set", f"storageClass={lab.storage_class()}")
    claim, password = lab.fill(space, "data-db-0"), password_of(lab, space)
    lab.wait_running(space, "db", 1)
    protect(lab, space, snapshot_name="golden")

    for _ in range(2):
        lab.api.patch("secret", "db", {"data": {"password": encoded("of the demo")}}, space)
        run_helm("upgrade", "db", CHART, "--reuse-values", "--set", "image=lab.example/database:2")
        cycle("teardown", keep_data=False)
        cycle("rebuild", snapshot_name="golden")
        assert (password_of(lab, space), lab.content(space, "data-db-0")) == (password, claim.content)
        history = json.loads(run_helm("history", "db", "-o", "json"))
        assert [(each["revision"], each["status"]) for each in history] == [(1, "deployed")]
        assert not cycle("rebuild", snapshot_name="golden")["changed"]
        assert not cycle("rebuild")["changed"]


def test_a_pvc_that_an_erasing_teardown_cannot_delete_keeps_its_secrets(lab, space, operated):
    with lab.proxy() as proxy:
        proxy.answer(deletes("persistentvolumeclaims"), 403, times=100)
        assert not run(lab, "teardown", operated, proxy.kubeconfig, keep_data=False)["succeeded"]
    assert (operated.passwords(), is_copied(lab, operated.password)) == ({operated.password}, True)

    succeeded(run(lab, "rebuild", operated))

    assert (operated.why_not_ready(), operated.secret()) == ("", operated.password)


def test_a_listed_secret_stays_with_a_pvc_whose_deletion_is_denied(lab, space, tmp_path):
    db = database(lab, space, tmp_path, workload="Deployment")
    with lab.proxy() as proxy:
        proxy.answer(lambda each: each.method == "DELETE" and "persistentvolumeclaims" in each.path, 403, times=100)
        assert not run(lab, "teardown", db, proxy.kubeconfig, keep_data=False)["succeeded"]

    assert (db.passwords(), db.secret()) == ({db.password}, db.password)


def test_erasing_leaves_no_copy_of_a_secret_also_beside_another_application(lab, space, tmp_path):
    db, other = database(lab, space, tmp_path), database(lab, space, tmp_path, name="other")
    succeeded(run(lab, "teardown", db))
    succeeded(run(lab, "rebuild", db))

    result = succeeded(run(lab, "teardown", db, keep_data=False))

    assert (stored(lab, space), result["checkpoints"], other.why_not_ready()) == ([], [], "")


def test_erasing_keeps_the_secrets_of_a_disk_on_retain(lab, space, tmp_path):
    db = with_namespace(database(lab, space, tmp_path, storage_class=lab.storage_class(policy="Retain")))

    result = succeeded(run(lab, "teardown", db, keep_data=False))

    assert (len(result["data_left"]), is_copied(lab, db.password)) == (1, True)


@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize(("name", "kind"), [("aws", "ebs"), ("gcp", "gce"), ("azure", "azure")])
def test_erasing_keeps_the_secrets_only_of_a_cloud_disk_with_a_snapshot(lab, space, tmp_path, name, kind):
    bare_space = lab.namespace()
    db, bare = database(lab, space, tmp_path, kind=kind), database(lab, bare_space, tmp_path, kind=kind, name="bare")
    volume = lab.api.get("pv", lab.api.get("pvc", "data-db-0", space)["spec"]["volumeName"])
    lab.clouds[name].create_snapshot(volume["spec"]["csi"]["volumeHandle"], "of-another-tool")

    results = [succeeded(run(lab, "teardown", each, keep_data=False)) for each in (db, bare)]

    assert (is_copied(lab, db.password), stored(lab, bare_space)) == (True, [])
    assert [uses(each) for each in results] == [[("teardown", "written")], []]


@pytest.mark.usefixtures("cloud_environment")
@pytest.mark.parametrize("cloud", ["denies", "is off"])
def test_erasing_keeps_the_secrets_where_the_cloud_does_not_tell_of_snapshots(lab, space, tmp_path, cloud):
    db = database(lab, space, tmp_path, kind="ebs")
    if cloud == "denies":
        lab.clouds["aws"].inject("list_snapshots", "deny", times=None)

    result = succeeded(run(lab, "teardown", db, keep_data=False, cloud=cloud != "is off"))

    assert is_copied(lab, db.password)
    assert "may have snapshots that need them" in " ".join(result["notes"])


def test_erasing_a_release_keeps_only_its_last_history(lab, space):
    helm(lab, 4, space, "install", "db", CHART, "--set", f"storageClass={lab.storage_class()}")
    lab.wait_running(space, "db", 1)
    other, options, sizes = add_secret(lab, space, "other"), {"helm_releases": [f"{space}/db"]}, []

    for _ in range(2):
        succeeded(call("k8s_teardown", lab.kubeconfig, keep_data=False, **options))
        sizes.append(len(stored(lab, space)))
        assert not is_copied(lab, other)
        succeeded(call("k8s_rebuild", lab.kubeconfig, cloud=False, **options))

    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("keep", [True, False])
def test_a_password_that_was_rendered_anew_is_refused_until_the_user_chooses(lab, space, tmp_path, keep):
    db = database(lab, space, tmp_path)
    earlier = db.password
    succeeded(run(lab, "teardown", db))
    db.password = "rendered-anew"
    db.write_manifests()
    mark = lab.mark()

    refused = call("k8s_rebuild", lab.kubeconfig, manifests=[str(db.folder)], timeout=5)

    assert lab.writes(mark) == []
    assert "lifeboat_keep_secrets=true" in refusal(refused)
    if not keep:
        assert not call("k8s_rebuild", lab.kubeconfig, manifests=[str(db.folder)], keep_secrets=False, timeout=2)[
            "succeeded"
        ]
        assert db.secret() == "rendered-anew"
    succeeded(run(lab, "rebuild", db, keep_secrets=True))
    assert (db.why_not_ready(), db.secret()) == ("", earlier)
    assert not succeeded(run(lab, "rebuild", db, keep_secrets=True))["changed"]


@pytest.mark.parametrize("claims", ["stay", "are deleted"])
def test_that_holds_after_a_deletion_by_hand_too(lab, space, snapshots, tmp_path, claims):
    snapshots.add_class()
    db = database(lab, space, tmp_path, storage_class=lab.storage_class(policy="Retain"))
    earlier = db.password
    protect(lab, space)
    lab.kubectl("delete", "-f", str(db.folder))
    wait_until(lambda: not db.pods(), "the pod to go")
    if claims != "stay":
        db.delete_claims()
    db.password = "rendered-anew"
    db.write_manifests()

    refused = run(lab, "rebuild", db)

    assert "lifeboat_keep_secrets=true" in refusal(refused)
    assert {each["action"] for each in refused["actions"]} <= {"retain", "reserve", "copy"}
    succeeded(run(lab, "rebuild", db, keep_secrets=True))
    assert (db.why_not_ready(), db.secret()) == ("", earlier)


@pytest.mark.parametrize("back_by", ["rebuild", "hand"])
def test_a_rebuild_weeks_later_undoes_nothing(lab, space, tmp_path, back_by):
    db = with_namespace(database(lab, space, tmp_path))
    first = db.password
    add_secret(lab, space, "retired")
    succeeded(run(lab, "teardown", db))
    if back_by == "rebuild":
        succeeded(run(lab, "rebuild", db))
        lab.api.delete("secret", "retired", space)
    else:
        lab.namespace(space)
        db.install()
    changed = db.change_password()
    lab.pass_time(21 * DAY)

    assert not succeeded(run(lab, "rebuild", db, keep_secrets=True))["changed"]
    db.password = first
    db.write_manifests()
    assert "lifeboat_keep_secrets" in refusal(run(lab, "rebuild", db))
    succeeded(run(lab, "teardown", db))
    succeeded(run(lab, "rebuild", db, keep_secrets=True))

    assert (db.why_not_ready(), db.secret(), password_of(lab, space, "retired")) == ("", changed, None)


def test_the_next_application_in_a_namespace_of_that_name_gets_none_of_its_secrets(lab, space, tmp_path):
    database(lab, space, tmp_path, secret_in_manifests=False)
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
    other = Database(lab, space, name="other")
    other.write_manifests(tmp_path / "other")

    succeeded(run(lab, "rebuild", with_namespace(other)))

    assert (other.why_not_ready(), password_of(lab, space)) == ("", None)


@pytest.mark.parametrize("secret", ["db", "retired"])
def test_a_namespace_that_had_no_disks_leaves_its_secrets_only_to_manifests_that_name_one(lab, space, tmp_path, secret):
    password = add_secret(lab, space, secret)
    succeeded(call("k8s_teardown", lab.kubeconfig, namespaces=[space]))
    db = Database(lab, space, secret_in_manifests=secret != "db")
    db.write_manifests(tmp_path)

    succeeded(run(lab, "rebuild", with_namespace(db)))

    assert (db.why_not_ready(), password_of(lab, space, secret)) == ("", password if secret == "db" else None)


def delete_namespace(lab, name):
    lab.api.delete("namespace", name)
    lab.api.wait_gone("namespace", name, timeout=90)


@pytest.mark.parametrize("front", ["its own", "protected in another run", "retired"])
def test_a_namespace_without_disks_gets_only_its_own_golden_secrets(lab, space, snapshots, tmp_path, front):
    snapshots.add_class()
    db, name = database(lab, space, tmp_path), lab.namespace()
    write(db.folder / "front.yml", manifest("Namespace", name))
    token = add_secret(lab, name, "token")
    if front == "its own":
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space, name], snapshot_name="golden"))
        delete_namespace(lab, name)
    else:
        beside = lab.claim(lab.namespace(), "data").namespace
        succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[beside, name], snapshot_name="golden"))
        if front == "retired":
            delete_namespace(lab, name)
            lab.namespace(name)
        protect(lab, space, snapshot_name="golden")
    succeeded(run(lab, "teardown", db, keep_data=False))

    result = succeeded(run(lab, "rebuild", db, snapshot_name="golden"))

    assert (db.why_not_ready(), password_of(lab, name, "token")) == ("", None if front == "retired" else token)
    assert ("only the name ties it" in " ".join(result["notes"])) == (front == "retired")


@pytest.mark.parametrize("later", ["has other PVCs", "has had other disks"])
def test_golden_of_a_retired_namespace_goes_to_a_later_one_only_by_its_id(lab, space, snapshots, tmp_path, later):
    snapshots.add_class()
    retired = Database(lab, space).install()
    golden = retired.write("golden")
    [checkpoint] = protect(lab, space, snapshot_name="golden")["checkpoints"]
    delete_namespace(lab, space)
    name = "other" if later == "has other PVCs" else "db"
    db = Database(lab, lab.namespace(space), name=name, storage_class=retired.storage_class)
    db.write_manifests(tmp_path)
    with_namespace(db)
    if later == "has had other disks":
        succeeded(run(lab, "teardown", db.install(), keep_data=False))

    assert checkpoint["id"] in refusal(run(lab, "rebuild", db, snapshot_name="golden"))

    assert (lab.api.list("pvc", space), retired.secret()) == ([], None)
    if later == "has had other disks":
        succeeded(run(lab, "rebuild", db, snapshot_name=checkpoint["id"]))
        assert (db.why_not_ready(), db.writes()) == ("", {golden})


def test_golden_comes_back_each_time_also_after_a_namespace_was_deleted_by_hand(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    db = with_namespace(database(lab, space, tmp_path, secret_in_manifests=False))
    golden = db.write("golden")
    protect(lab, space, snapshot_name="golden")
    delete_namespace(lab, space)
    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
    db.write("demo")
    succeeded(run(lab, "teardown", db, keep_data=False))

    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))

    assert (db.why_not_ready(), db.writes()) == ("", {golden})


def test_a_pod_does_not_start_on_a_snapshot_and_an_empty_disk(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    db = database(lab, space, tmp_path)
    protect(lab, space, snapshot_name="golden")
    db.add_disk("wal")
    succeeded(run(lab, "teardown", db, keep_data=False))
    mark = lab.mark()

    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(db.folder)], snapshot_name="golden", timeout=10)

    assert "together or not at all" in refusal(result)
    assert lab.writes(mark) == []


def test_golden_stays_golden_when_protect_is_given_its_name_again(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    db = database(lab, space, tmp_path)
    golden = db.write("golden")
    protect(lab, space, snapshot_name="golden")

    for attempt in range(2):
        succeeded(run(lab, "teardown", db, keep_data=False))
        succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
        assert db.writes() == {golden}
        db.write("dirty")
        lab.pass_time(DAY)
        if attempt == 0:
            call("cloud_disk_snapshot", lab.kubeconfig, namespaces=[space], snapshot_name="golden")


def test_disks_that_two_restores_set_aside_are_in_nobodys_way(lab, space, snapshots, tmp_path):
    def set_aside():
        volumes = [each for each in lab.api.list("pv") if each["spec"].get("claimRef", {}).get("namespace") == space]
        return sorted(lab.disks.read(each) for each in volumes if "-replaced" in each["spec"]["claimRef"]["name"])

    snapshots.add_class()
    db = with_namespace(database(lab, space, tmp_path))
    for name in ("monday", "tuesday"):
        db.write(name)
        protect(lab, space, snapshot_name=name)
        db.write(f"damage of {name}")
        succeeded(rebind(lab, namespaces=[space], from_snapshot=True, snapshot_name=name, allow_downtime=True))
    kept = set_aside()
    assert len(kept) == 2

    succeeded(run(lab, "teardown", db))
    succeeded(run(lab, "rebuild", db))
    assert (db.why_not_ready(), db.writes()) == ("", {"tuesday"})
    erased = succeeded(run(lab, "teardown", db, keep_data=False))

    assert set_aside() == kept
    assert sum("set aside" in each["detail"] for each in erased["data_left"]) == 2


def stop_a_rebuild_from_golden(lab, space, folder, at):
    """Return a database whose rebuild has failed at this write, and the handle of the disk that it had."""
    db = database(lab, space, folder)
    db.write("golden")
    protect(lab, space, snapshot_name="golden")
    db.write("newer")
    volume = lab.api.get("pv", lab.api.get("pvc", "data-db-0", space)["spec"]["volumeName"])
    succeeded(run(lab, "teardown", db))
    with lab.proxy() as proxy:
        proxy.answer(lambda each: each.is_write and at(each, volume["metadata"]["name"]), 403, times=100)
        assert not run(lab, "rebuild", db, proxy.kubeconfig, snapshot_name="golden")["succeeded"]
    return db, volume["spec"]["csi"]["volumeHandle"]


@pytest.mark.parametrize("then", ["kubectl apply and rebuild", "teardown"])
def test_the_earlier_disk_gets_its_pv_whatever_follows_an_interrupted_rebuild(lab, space, snapshots, tmp_path, then):
    def creates_the_keeper(request, _name):
        return sends("POST", "/persistentvolumes")(request) and "-replaced-" in str(request.json())

    snapshots.add_class()
    db, handle = stop_a_rebuild_from_golden(lab, space, tmp_path, creates_the_keeper)

    if then == "teardown":
        succeeded(run(lab, "teardown", db))
    else:
        db.install()
    succeeded(run(lab, "rebuild", db))

    kept = [each for each in lab.api.list("pv") if each["spec"].get("csi", {}).get("volumeHandle") == handle]
    assert [each["spec"]["claimRef"]["name"] for each in kept] == ["data-db-0-replaced"]
    assert sum(each["spec"].get("claimRef", {}).get("namespace") == space for each in lab.api.list("pv")) == 2
    assert (db.why_not_ready(), db.writes()) == ("", {"golden"})


def test_a_pvc_that_took_its_earlier_disk_meanwhile_does_not_pass_for_restored(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    db, _ = stop_a_rebuild_from_golden(lab, space, tmp_path, lambda each, name: sends("DELETE", f"/{name}")(each))
    db.install()

    assert "Run teardown" in refusal(run(lab, "rebuild", db, snapshot_name="golden"))

    succeeded(run(lab, "teardown", db))
    succeeded(run(lab, "rebuild", db, snapshot_name="golden"))
    assert (db.why_not_ready(), db.writes()) == ("", {"golden"})


def test_no_value_shows_in_a_loud_run(lab, space, snapshots, tmp_path):
    snapshots.add_class()
    db = database(lab, space, tmp_path)
    values = [db.password, add_secret(lab, space, "generated")]
    protect(lab, space, snapshot_name="golden")
    values.append(db.change_password())
    play = partial(lab.playbook, args=LOUD, lifeboat_manifests=str(db.folder))

    runs = [play("teardown").succeeded()]
    db.password = "rendered-anew"
    db.write_manifests()
    runs.append(play("rebuild"))
    assert runs[-1].rc != 0
    runs.append(play("rebuild", check=True, lifeboat_keep_secrets=False).succeeded())
    runs.append(play("rebuild", lifeboat_snapshot_name="golden").succeeded())

    assert db.secret() == values[0]
    assert_unseen(lab, [*values, db.password], *runs)
