"""The machines' kubelets, with those calls of the simulated one that apply to them."""

from lab.waiting import wait_until


class Kubelets:
    def __init__(self, machines):
        self._machines = machines

    def restart(self, node):
        """Kill it, and return once the next one has looked at the node's mounts."""
        machine = self._machines[node]
        seen = len(machine.log("kubelet"))
        machine.run("kill -9 $(busybox pidof kubelet)")
        started = "Reconciler: start to sync state"
        wait_until(lambda: any(started in line for line in machine.log("kubelet")[seen:]), f"the kubelet of {node}")

    def waits_for(self, pod):
        containers = pod["status"].get("containerStatuses", ())
        return ", ".join(
            each["state"]["waiting"].get("reason", "") for each in containers if "waiting" in each["state"]
        )

    def stop(self):
        """Their containers end with the machines, so there is nothing to do."""
