"""What the tests of managers have in common."""

import contextlib

from lab.managers._stand_in import kind_of

CONSENT = {"allow_downtime": True, "pause_managers": True}


def doomed(lab, space, **options):
    """A PVC that is deleted under a running Deployment, and that Deployment."""
    claim = lab.claim(space, "data")
    web = lab.deployment(space, "web", claim, **options)
    lab.api.delete("pvc", claim.name, space)
    return claim, web


def snapshot(lab, managers):
    found = (lab.api.get(kind_of(each), each["metadata"]["name"], each["metadata"]["namespace"]) for each in managers)
    return [(each["spec"], each["metadata"].get("labels"), each["metadata"].get("annotations")) for each in found]


@contextlib.contextmanager
def restored(lab, managers):
    """Afterwards their specs, labels and annotations are as before."""
    before = snapshot(lab, managers)
    yield
    assert snapshot(lab, managers) == before


def writes_to(lab, since, managers):
    """The names of those among the managers that were written to, in order."""
    paths = {lab.api.path(kind_of(each), each["metadata"]["name"], each["metadata"]["namespace"]) for each in managers}
    return [call.name for call in lab.writes(since) if call.uri.partition("?")[0] in paths and call.code < 400]
