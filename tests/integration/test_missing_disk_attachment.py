"""A repair does not wait for the detach of a disk that is gone, and waits for every other."""

import contextlib
import hashlib

import pytest

from in_process import done
from lab import wait_until
from lab.clouds.builder import cloud_claim
from repairs import assert_pod_sees, rebind, refusal, sends, succeeded

pytestmark = pytest.mark.usefixtures("cloud_environment")
CONSENT = {"allow_restore": True, "allow_downtime": True}


def attachments(lab, claim):
    found = lab.api.list("volumeattachment")
    return [each for each in found if each["spec"]["source"]["persistentVolumeName"] == claim.volume]


def lose_disk(lab, space, cloud, form="csi"):
    """Return the claim, whose disk is gone but for a snapshot, and the attachment that fails."""
    made = cloud_claim(lab, cloud, space, "data", form, pod=False)
    cloud.create_snapshot(made.disk, "nightly")
    cloud.delete_disk(made.disk)
    lab.deployment(space, "db", made.claim, wait=False)
    lab.wait_attach_failed(space)
    [attachment] = attachments(lab, made.claim)
    return made.claim, attachment


def never_detaches(lab, attachment):
    """As with a driver that keeps failing to detach a disk that it cannot find."""
    finalizers = [*attachment["metadata"]["finalizers"], "lab.example/detach-fails"]
    lab.api.patch("volumeattachment", attachment["metadata"]["name"], {"metadata": {"finalizers": finalizers}})


def uids(objects):
    return [each["metadata"]["uid"] for each in objects]


@pytest.mark.parametrize("cloud", ["aws", "gcp", "azure"])
def test_the_kubelet_reports_an_in_tree_disk_that_it_waits_for_as_the_controller_names_it(lab, space, cloud):
    _, attachment = lose_disk(lab, space, lab.clouds[cloud], "in-tree")
    node, driver = attachment["spec"]["nodeName"], attachment["spec"]["attacher"]
    [device] = lab.api.get("node", node)["status"]["volumesInUse"]
    digest = hashlib.sha256(f"{device.partition('^')[2]}{driver}{node}".encode()).hexdigest()
    assert attachment["metadata"]["name"] == f"csi-{digest}"


@pytest.mark.parametrize(("cloud", "options"), [("aws", {}), ("gcp", {"from_snapshot": True}), ("azure", {})])
def test_an_attachment_that_never_detaches_is_removed(lab, space, cloud, options):
    claim, attachment = lose_disk(lab, space, lab.clouds[cloud])
    never_detaches(lab, attachment)
    options = {"namespaces": space, "timeout": 20} | CONSENT | options
    mark = lab.mark()
    plan = succeeded(rebind(lab, check=True, **options))
    assert lab.writes(mark) == []

    result = succeeded(rebind(lab, **options))

    assert "remove_attachment" in [action["action"] for action in plan["actions"]]
    assert done(result, "remove_attachment") == [attachment["metadata"]["name"]]
    assert_pod_sees(lab, space, "db", [claim.content])
    assert uids([attachment])[0] not in uids(attachments(lab, claim))
    assert not succeeded(rebind(lab, **options))["changed"]


def test_an_attachment_that_the_controller_takes_for_mounted_is_removed(lab, space):
    claim, _ = lose_disk(lab, space, lab.clouds.aws)
    [pod] = lab.pod_uids(space)

    # The pod is forced out while its kubelet is silent, so the node goes on reporting the disk as in use.
    with lab.proxy() as proxy, contextlib.ExitStack() as silence:
        silence.enter_context(lab.paused("kubelet"))

        def force_out(_request):
            wait_until(lambda: "deletionTimestamp" in lab.api.get("pod", pod, space)["metadata"], "the pod to stop")
            lab.api.delete("pod", pod, space, gracePeriodSeconds=0)

        proxy.on(sends("PATCH", "/deployments/"), after=force_out)
        removal = proxy.on(sends("DELETE", "/volumeattachments/"), after=lambda _: silence.close())
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, timeout=20, **CONSENT))

    assert removal.hits == 1
    assert_pod_sees(lab, space, "db", [claim.content])


def test_a_disk_that_can_no_longer_be_checked_is_waited_for(lab, space):
    aws = lab.clouds.aws
    claim, attachment = lose_disk(lab, space, aws)
    never_detaches(lab, attachment)
    with lab.proxy() as proxy:
        stop = proxy.on(sends("PATCH", "/deployments/"), before=lambda _: aws.inject("*", "deny", times=None))
        result = rebind(lab, proxy.kubeconfig, namespaces=space, timeout=4, **CONSENT)

    assert stop.hits == 1
    assert "to detach from node" in refusal(result)
    assert uids(attachments(lab, claim)) == uids([attachment])
    assert lab.api.get("pv", claim.volume)["spec"]["csi"] == claim.pv["spec"]["csi"]


def test_a_disk_that_exists_is_waited_for(lab, space):
    made = cloud_claim(lab, lab.clouds.aws, space, "data")
    lab.clouds.aws.create_snapshot(made.disk, "nightly")
    [attachment] = attachments(lab, made.claim)
    never_detaches(lab, attachment)

    result = rebind(lab, namespaces=space, from_snapshot=True, timeout=4, **CONSENT)

    assert "to detach from node" in refusal(result)
    assert uids(attachments(lab, made.claim)) == uids([attachment])
    assert lab.api.get("pv", made.claim.volume)["spec"]["csi"] == made.claim.pv["spec"]["csi"]


def test_no_pod_starts_while_an_attachment_that_came_back_could_take_its_disk(lab, space):
    claim, attachment = lose_disk(lab, space, lab.clouds.aws)
    never_detaches(lab, attachment)
    name = attachment["metadata"]["name"]
    again = {key: attachment[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": name}}
    replicas = []

    def on_list(_request):
        if lab.api.get("volumeattachment", name):
            replicas.append(lab.api.get("deployment", "db", space)["spec"]["replicas"])
            if len(replicas) == 3:
                lab.api.delete("volumeattachment", name)

    with lab.proxy() as proxy:
        swap = proxy.on(sends("POST", "/persistentvolumes"), before=lambda _: lab.api.create(again))
        proxy.on(lambda request: swap.hits and "/volumeattachments" in request.path, before=on_list, times=100)
        succeeded(rebind(lab, proxy.kubeconfig, namespaces=space, timeout=20, **CONSENT))

    assert replicas[:3] == [0, 0, 0]
    assert_pod_sees(lab, space, "db", [claim.content])
