"""A PV that a teardown kept still has its PVC's data after someone has deleted it, so a later PV does not just win."""

import time

import pytest

from in_process import call
from lab.examples import manifest, write
from lab.storage import claim_spec
from repairs import rebind, refusal, release, succeeded


@pytest.mark.parametrize("meant", ["kept", "later"])
def test_a_later_released_pv_is_only_its_rival(lab, space, tmp_path, meant):
    def run(module):
        return call(module, lab.kubeconfig, manifests=[str(path)])

    kept = lab.claim(space, "data", content="a year of orders", policy="Retain")
    path = write(tmp_path / "app.yaml", manifest("PersistentVolumeClaim", "data", space, spec=claim_spec("")))
    succeeded(run("k8s_teardown"))
    lab.api.delete("pv", kept.volume)
    lab.api.wait_gone("pv", kept.volume)
    time.sleep(1)  # Creation times have whole seconds.
    later = lab.claim(space, "data", volume=f"{space}-later", content="a new database", policy="Retain")
    release(lab, later)

    # A teardown would reserve the later PV, which the next rebuild would then take.
    for module in ("k8s_rebuild", "k8s_teardown"):
        message = refusal(run(module))
        assert kept.volume in message
        assert later.volume in message
        assert lab.api.list("pvc", space) == []

    chosen = kept if meant == "kept" else later
    succeeded(rebind(lab, volumes=chosen.volume))
    succeeded(run("k8s_rebuild"))
    assert lab.content(space, "data") == chosen.content
