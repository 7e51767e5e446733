"""A teardown and a rebuild of both examples, against the same steps by kubectl plus two empty playbooks."""

import json
import os
import statistics
import sys
import time
from functools import partial

import yaml

from bench.measure import at_most, empty_playbook, seconds
from lab import Lab, examples
from lab.environment import guard_this_process
from lab.examples import CLAIMS
from lab.operator import Operator

TARGET = 1.5
SPACE, WIDGETS = "shop", "widgets-bench"
# The namespace controller acts 5 s after each change to a Terminating namespace, by name. A timer that is left from
# one side's deletion would spare the other side that wait.
CONTROLLERS_PAUSE = 5


class ByHand:
    """What an engineer who knows the order would script. It keeps the data, and gives each replica its own."""

    def __init__(self, lab, overlay, operator):
        self._kubectl, self._overlay, self._operator = lab.kubectl, overlay, operator
        self._volumes = [f"demo-db-{index}" for index in range(3)]

    def down(self):
        kubectl, rendered = self._kubectl, self._render()
        kubectl("patch", "pv", *self._volumes, "-p", '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}')
        kubectl("delete", "-f", self._operator / "widgets.yaml")
        self._delete(rendered, "StatefulSet", "Deployment")
        kubectl("delete", "pvc", "-n", SPACE, *CLAIMS)
        kubectl("patch", "pv", *self._volumes, "-p", '{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}')
        self._delete(rendered, "Service", "ConfigMap", "ServiceAccount", "ClusterRole", "ClusterRoleBinding")
        self._delete(rendered, "CustomResourceDefinition", "Namespace")

    def up(self):
        kubectl = self._kubectl
        # The volumes are left out: their manifests would put Delete back.
        wanted = [found for found in self._render() if found["kind"] != "PersistentVolume"]
        apply = ("apply", "--server-side", "--force-conflicts", "-f")
        kubectl(*apply, "-", stdin=_as_list(sorted(wanted, key=lambda found: found["kind"] != "Namespace")))
        kubectl("wait", "--for=condition=Established", f"crd/widgets.{WIDGETS}.example.com")
        kubectl("rollout", "status", "-n", WIDGETS, "deployment/widget-operator")
        kubectl(*apply, self._operator / "widgets.yaml")
        kubectl("rollout", "status", "-n", SPACE, "statefulset/db")

    def _render(self):
        text = self._kubectl("kustomize", self._overlay).stdout + (self._operator / "install.yaml").read_text()
        return list(yaml.safe_load_all(text))

    def _delete(self, rendered, *kinds):
        self._kubectl("delete", "-f", "-", stdin=_as_list([found for found in rendered if found["kind"] in kinds]))


def _as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def main(rounds=5):
    guard_this_process()
    with Lab() as lab, Operator(lab, WIDGETS, f"{WIDGETS}.example.com") as operator:
        paths = [examples.database(lab, lab.namespace(SPACE), lab.folder), examples.operator(lab.folder, WIDGETS)]
        by_hand, env = ByHand(lab, *paths), {"PATH": f"{lab.bin}{os.pathsep}{os.environ['PATH']}"}

        def playbook(name):
            return lambda: lab.playbook(name, env=env, lifeboat_manifests=paths).succeeded()

        ways = {
            "lifeboat": (playbook("teardown"), playbook("rebuild")),
            "kubectl": (by_hand.down, by_hand.up),
            "empty": (partial(empty_playbook, lab),) * 2,
        }
        playbook("rebuild")()
        written = examples.fill(lab, SPACE)
        times = {name: [] for name in ways}
        for _ in range(rounds):
            for name, actions in ways.items():
                time.sleep(CONTROLLERS_PAUSE)
                operator.reconcile()
                times[name].append(sum(map(seconds, actions)))
                assert examples.contents(lab, SPACE) == written, f"{name} lost or swapped data"
    ours, kubectl, startup = (statistics.median(times[name]) for name in ways)
    ratios = [a / (b + c) for a, b, c in zip(*times.values(), strict=True)]
    print("Teardown and rebuild of examples/database and examples/operator together, data kept.")
    print(f"Method: {rounds} rounds on one lab, each way in turn, wall clock, medians; data checked after each cycle.")
    print(f"  teardown + rebuild playbooks   {ours:6.1f} s")
    print(f"  the same steps by kubectl      {kubectl:6.1f} s")
    print(f"  two empty playbooks            {startup:6.1f} s")
    without = (ours - CONTROLLERS_PAUSE) / (kubectl + startup - CONTROLLERS_PAUSE)
    print(f"Without the namespace controller's pause of {CONTROLLERS_PAUSE} s on each side, the cost is {without:.2f}.")
    label = f"Cost against kubectl plus two empty playbooks (rounds: {min(ratios):.2f} to {max(ratios):.2f})"
    return 0 if at_most(TARGET, ours / (kubectl + startup), label) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
