"""An apply waits for room under a quota, as the creation of a PVC does."""

import json

from in_process import call
from lab.examples import manifest
from repairs import refusal, succeeded


def test_a_rebuild_waits_for_a_quota_names_it_and_goes_on_once_there_is_room(lab, space, tmp_path):
    lab.api.create(manifest("ResourceQuota", "few", space, spec={"hard": {"count/configmaps": "0"}}))
    lab.api.wait_for("quota", "few", space, lambda found: found["status"].get("used"))
    path = tmp_path / "settings.json"
    path.write_text(json.dumps(manifest("ConfigMap", "settings", space)))

    result = call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)], timeout=2)

    assert f"waiting for the server to take ConfigMap {space}/settings" in refusal(result)
    assert "exceeded quota: few" in refusal(result)

    lab.api.delete("quota", "few", space)
    succeeded(call("k8s_rebuild", lab.kubeconfig, manifests=[str(path)]))
    assert lab.api.get("configmap", "settings", space)
