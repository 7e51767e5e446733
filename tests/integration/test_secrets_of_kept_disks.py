"""A disk that does not go back in time keeps the Secrets of its own time."""

import pytest

from in_process import call
from lab.clock import NIGHT
from lab.database import Database
from lab.examples import manifest
from repairs import rebind, succeeded


@pytest.mark.parametrize("option", ["snapshot_name", "before"])
def test_an_earlier_checkpoint_gives_its_objects_and_not_its_password(lab, space, option):
    def protect():
        [written] = succeeded(call("k8s_pv_retain", lab.kubeconfig, namespaces=space, save_objects=True))["checkpoints"]
        return written["id"]

    db = Database(lab, space).install()
    monday = protect()
    lab.pass_time(NIGHT)
    db.write("Friday")
    db.change_password()
    lab.api.create(manifest("ConfigMap", "added-on-friday", space))
    friday = protect()
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)
    options = {option: monday if option == "snapshot_name" else friday, "cloud": False, "timeout": 40}

    result = succeeded(rebind(lab, namespaces=space, recreate_namespace=True, **options))

    assert (db.writes(), db.secret() == db.password, db.why_not_ready()) == ({"Friday"}, True, "")
    assert lab.api.get("configmap", "added-on-friday", space) is None
    assert [each["id"] for each in result["checkpoints"]] == [monday, friday]
    again = succeeded(rebind(lab, namespaces=space, recreate_namespace=True, **options))
    assert not again["changed"]
    assert "made_since" not in [finding["code"] for finding in again["findings"]]
