"""`NodeLab`: the lab, with two real nodes in place of the simulated ones."""

import contextlib
import json
from urllib.parse import urlsplit

from lab import audit, drivers
from lab.cluster import Lab
from lab.disks import Disks
from lab.node import image
from lab.node.disks import ImageBackend, PluggingAttacher, serial_of
from lab.node.kubelets import Kubelets
from lab.node.machine import API_ADDRESS, Machine
from lab.nodes import DEFAULT_NODES, is_ready
from lab.reconciler import Reconciler
from lab.sidecars import Provisioner
from lab.waiting import explained_by, wait_until

BOOT_TIMEOUT = 400
# How long a node may be silent. The default is 50 s; a kubelet's restart must fit in.
SILENCE_SECONDS = 25


class NodeLab(Lab):
    def __init__(self):
        self._image = image.prepare()
        super().__init__()
        self.machines = {}
        self.kubelet = Kubelets(self.machines)

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            super().__enter__()
            undo.callback(self._teardown.close)
            self._teardown.enter_context(explained_by(self._last_words))
            port = urlsplit(self.server).port
            for name in DEFAULT_NODES:
                self.machines[name] = Machine(name, self.folder / name, self._image, port, self._guest_kubeconfig())
                self._teardown.callback(self.machines[name].switch_off)
                self.machines[name].switch_on()
            self._watch_heartbeats()
            self.wait_for_nodes()
            undo.pop_all()
        return self

    def _start_simulators(self):
        self.disks = Disks(self.folder / "disks")
        self.disks.files = ImageBackend(self.disks.files.folder)
        driver = {"kind": "CSIDriver", "metadata": {"name": drivers.LAB.name}, "spec": {"attachRequired": True}}
        self.api.create({"apiVersion": "storage.k8s.io/v1"} | driver)
        self._simulators = Reconciler(self.api)
        self.provisioner = Provisioner(self._simulators, self.disks)
        self.attacher = PluggingAttacher(self._simulators, self.disks, self.machines)
        self._simulators.start()

    def _watch_heartbeats(self):
        """Turn the node lifecycle controller on."""
        manager = self.control_plane.controller_manager
        manager.command = [word for word in manager.command if not word.startswith("--controllers=")]
        manager.command += [f"--node-monitor-grace-period={SILENCE_SECONDS}s", "--node-monitor-period=1s"]
        self.restart("controller-manager")

    def _guest_kubeconfig(self):
        token = self.control_plane.tokens[audit.CONTROL_PLANE_USER]
        config = json.loads(self.kubeconfig_for(token, f"https://{API_ADDRESS}").read_text())
        config["clusters"][0]["cluster"]["tls-server-name"] = "localhost"
        return json.dumps(config)

    def wait_for_nodes(self):
        """Until each takes pods and has the driver. One that is off starts afresh, as a new Node."""
        for machine in self.machines.values():
            if not machine.is_on:
                self.api.delete("node", machine.name)
                self.api.delete("csinode", machine.name)
                machine.switch_on()

        wait_until(lambda: all(map(self._is_at_work, self.machines.values())), "the nodes", BOOT_TIMEOUT)

    def _is_at_work(self, machine):
        machine.require_alive()
        node, csi_node = self.api.get("node", machine.name), self.api.get("csinode", machine.name)
        return node and csi_node and is_ready(node) and csi_node["spec"]["drivers"] and not node["spec"].get("taints")

    def driver_calls(self, pv):
        """The names of the CSI calls for this disk so far: the attacher's, then each node's."""
        lines = [*self.attacher.calls, *(line for each in self.machines.values() for line in each.log("driver"))]
        return [line.split()[0] for line in lines if line.endswith(serial_of(pv))]

    def _last_words(self):
        """A kubelet that fails shows only as a node or a pod that never comes."""
        return "\n".join([*self._simulators.crashes, *(machine.last_words() for machine in self.machines.values())])
