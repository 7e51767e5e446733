"""A restore of a deleted namespace fails if it restores nothing, also where PVs have been left behind."""

import pytest
from role_links import run_chain

from in_process import call
from lab.database import Database
from repairs import refusal, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")


def test_a_name_or_a_time_that_no_checkpoint_has_is_refused(lab, space):
    def restore(**options):
        return run_chain("restore", lab.kubeconfig, namespaces=space, allow_downtime=True, timeout=40, **options)

    db = Database(lab, space, "gce").install()
    golden = db.write("golden")
    succeeded(call("cloud_disk_snapshot", lab.kubeconfig, namespaces=space, retain=True, snapshot_name="golden"))
    lab.api.delete("namespace", space)
    lab.api.wait_gone("namespace", space)

    assert "no checkpoint called 'goldne'" in refusal(restore(snapshot_name="goldne"))
    assert "from before lifeboat_before" in refusal(restore(before="2d"))
    succeeded(restore(snapshot_name="golden"))
    assert (db.writes(), db.secret()) == ({golden}, db.password)
