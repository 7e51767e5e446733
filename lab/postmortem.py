"""What explains a time-out: the pods that are not ready and their storage, whatever else hangs, and the last events."""

import urllib3

from lab.errors import LabError
from lab.kubelet import claims_of
from lab.nodes import is_ready
from lab.reconciler import finalizers, is_terminating, key_of

TITLE = "State of the lab"
_MOST_LINES = 8
_MOST_CHARACTERS = 400


def describe(lab):
    try:
        sections = _sections(lab)
    except (LabError, urllib3.exceptions.HTTPError) as error:
        return f"{TITLE} at {lab.server}: unknown. {error}"
    lines = [f"{TITLE} at {lab.server}:"]
    for title, entries in sections.items():
        lines += [f"  {title}:"] if entries else []
        lines += [f"    {entry}"[:_MOST_CHARACTERS] for entry in entries[:_MOST_LINES]]
        lines += [f"    and {len(entries) - _MOST_LINES} more"] if len(entries) > _MOST_LINES else []
    return "\n".join(lines)


def _sections(lab):
    pods = [pod for pod in lab.api.list("pod") if _is_late(pod)]
    wanted = {(key_of(pod)[0], name) for pod in pods for name in claims_of(pod)}
    claims = _of_interest(lab.api.list("pvc"), lambda claim: key_of(claim) in wanted)
    names = {claim["spec"].get("volumeName") for claim in claims}
    volumes = _of_interest(lab.api.list("pv"), lambda volume: key_of(volume)[1] in names)
    names |= {key_of(volume)[1] for volume in volumes}
    attachments = [
        each
        for each in lab.api.list("volumeattachment")
        if _volume_of(each) in names or is_terminating(each) or not each["status"]["attached"]
    ]
    attachments.sort(key=lambda each: _volume_of(each) not in names)
    hosts = {pod["spec"].get("nodeName") for pod in pods} | {each["spec"]["nodeName"] for each in attachments}
    nodes = [node for node in lab.api.list("node") if key_of(node)[1] in hosts or not is_ready(node)]
    events = sorted(lab.api.list("event"), key=lambda event: -int(event["metadata"]["resourceVersion"]))
    return {
        "Pods that are not ready": [_pod(pod, lab.kubelet.waits_for(pod)) for pod in pods],
        "PVCs": [_line(claim, f"PV {claim['spec'].get('volumeName', 'none')}") for claim in claims],
        "PVs": list(map(_volume, volumes)),
        "Attachments": list(map(_attachment, attachments)),
        "Nodes": list(map(_node, nodes)),
        "Namespaces": [_line(each, *_conditions(each, "True")) for each in lab.api.list("ns") if is_terminating(each)],
        "Paused": sorted(lab.paused_parts),
        "Events, newest first": list(map(_event, events[:_MOST_LINES])),
    }


def _is_late(pod):
    is_up = any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", ()))
    return is_terminating(pod) or not (is_up or pod["status"]["phase"] == "Succeeded")


def _of_interest(objects, is_needed):
    """Those that a late pod needs come first."""
    odd = [each for each in objects if is_terminating(each) or each["status"].get("phase") != "Bound"]
    return [*filter(is_needed, objects), *(each for each in odd if not is_needed(each))]


def _volume_of(attachment):
    return attachment["spec"]["source"].get("persistentVolumeName")


def _line(obj, *facts):
    going = f"Terminating, finalizers {finalizers(obj)}" if is_terminating(obj) else ""
    facts = filter(None, (obj["status"].get("phase"), going, *facts))
    return f"{'/'.join(filter(None, key_of(obj)))}: {'; '.join(facts)}"


def _conditions(obj, status):
    chosen = (each for each in obj["status"].get("conditions", ()) if each["status"] == status)
    return [f"{each['type']}={status} {each.get('message', '')}".strip() for each in chosen]


def _pod(pod, awaited):
    node = pod["spec"].get("nodeName")
    where = f"on {node}" if node else "no node"
    return _line(pod, where, awaited and f"the kubelet waits for {awaited}", *_conditions(pod, "False"))


def _volume(volume):
    claim = volume["spec"].get("claimRef")
    owner = claim and f"claimRef {claim['namespace']}/{claim['name']} with {'a' if claim.get('uid') else 'no'} uid"
    return _line(volume, volume["spec"]["persistentVolumeReclaimPolicy"], owner, volume["status"].get("message"))


def _attachment(attachment):
    status = attachment["status"]
    errors = (status.get(key, {}).get("message") for key in ("attachError", "detachError"))
    where = f"{_volume_of(attachment)} {'is' if status['attached'] else 'is not'} on {attachment['spec']['nodeName']}"
    return _line(attachment, where, *errors)


def _node(node):
    status = node["status"]
    in_use = [name.rpartition("^")[2] for name in status.get("volumesInUse", ())]
    attached = [each["name"].rpartition("^")[2] for each in status.get("volumesAttached", ())]
    ready = "Ready" if is_ready(node) else "not Ready"
    return _line(node, ready, f"volumesInUse {in_use}", f"volumesAttached {attached}")


def _event(event):
    subject = event["involvedObject"]
    return f"{subject.get('kind')} {subject.get('name')}: {event.get('reason')}: {event.get('message')}"
