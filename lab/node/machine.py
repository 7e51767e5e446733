"""One QEMU machine: its power, its disks, a shell in it, and its logs."""

import contextlib
import io
import itertools
import json
import socket
import tarfile
import threading
import uuid
from pathlib import Path

from lab.errors import LabError
from lab.node.image import program
from lab.processes import Daemon
from lab.waiting import PATIENCE, wait_until

# All that a machine can reach. QEMU passes it on to the API server's loopback port.
API_ADDRESS = "10.0.2.100:443"
GUEST_FILES = Path(__file__).parent / "guest"
# By the number of their serial port, as guest/init.sh has them. Port 1 takes commands.
_LOGS = {2: "writes", 3: "kubelet", 4: "driver"}


class Machine:
    def __init__(self, name, folder, image, api_port, kubeconfig):
        self.name, self._folder = name, folder
        folder.mkdir()
        self._pack({"hostname": name, "kubeconfig": kubeconfig})
        self._qemu = Daemon(self._command(image, api_port), folder / "qemu.log")
        self.is_on = False
        self._connections = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._slots = itertools.cycle(range(256))

    def switch_on(self):
        """It boots afresh, with none of its earlier disks or files."""
        self._qemu.start()
        self._monitor, self._shell = self._connect("monitor"), self._connect("shell")
        self._ask("qmp_capabilities")
        self.is_on = True

    def switch_off(self):
        """Pull the plug: what the guest has not written to a disk is lost."""
        with self._lock:
            self.is_on = False
            self._qemu.stop()
            self._connections.close()

    def require_alive(self):
        self._qemu.require_alive()

    def plug(self, serial, path):
        slot = next(self._slots)
        # A drive made in this way goes with its device. The host's own cache outlives the machine, so needs no flush.
        drive = f"drive_add 0 if=none,id=slot{slot},file={path},format=raw,cache=unsafe,file.locking=off"
        if (said := self._ask("human-monitor-command", **{"command-line": drive}).strip()) != "OK":
            raise LabError(f"{self.name} refused the disk {serial}: {said}")
        self._ask("device_add", driver="scsi-hd", id=serial, serial=serial, drive=f"slot{slot}", **{"scsi-id": slot})

    def unplug(self, serial):
        self._ask("device_del", id=serial)

    def run(self, command):
        """Run one line in the machine's shell, and return its output."""
        self._shell.write(f"{command}\n".encode())
        self._shell.flush()
        reply = b""
        while reply.count(b"\0") < 2:
            if not (more := self._shell.read1()):
                raise LabError(f"{self.name} went off during `{command}`.")
            reply += more
        output, status, _ = reply.decode(errors="replace").split("\0")
        if status != "0":
            raise LabError(f"`{command}` ended with status {status} on {self.name}:\n{output}")
        return output

    def log(self, name):
        """The whole lines so far of `console`, `kubelet`, `driver` or `writes`."""
        path = self._folder / f"{name}.log"
        return path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []

    def last_words(self, lines=15):
        logs = ("console", "kubelet", "driver")
        return "\n".join(line[:300] for log in logs for line in (f"-- {self.name}: {log}", *self.log(log)[-lines:]))

    def _ask(self, command, **arguments):
        with self._lock:
            self._monitor.write(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")
            self._monitor.flush()
            for reply in map(json.loads, self._monitor):  # events come in between
                if "return" in reply:
                    return reply["return"]
                if "error" in reply:
                    raise LabError(f"{self.name} refused {command}: {reply['error']['desc']}")
        raise LabError(f"{self.name} went off during {command}.")

    def _connect(self, name):
        connection = self._connections.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PATIENCE)

        def is_connected():
            self.require_alive()
            return connection.connect_ex(str(self._folder / name)) == 0

        wait_until(is_connected, f"the {name} of {self.name}")
        return self._connections.enter_context(connection.makefile("rwb"))

    def _pack(self, own_files):
        with tarfile.open(self._folder / "files.tar", "w", format=tarfile.GNU_FORMAT) as archive:
            archive.add(GUEST_FILES, "lab")
            for name, text in own_files.items():
                entry = tarfile.TarInfo(f"lab/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))

    def _command(self, image, api_port):
        folder = self._folder
        to_api = f"tcp:{API_ADDRESS}-cmd:{program('socat')} STDIO TCP:127.0.0.1:{api_port}"
        options = [
            # No KVM: inside another virtual machine it can open and then hang, and QEMU does not fall back.
            ("-machine", "q35,accel=tcg"),
            ("-m", "1536"),
            ("-uuid", uuid.uuid4()),
            ("-display", "none"),
            ("-kernel", image.kernel),
            ("-initrd", image.initramfs),
            # With programs at the same addresses each time, QEMU translates their code only once.
            ("-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check norandmaps"),
            ("-drive", f"if=virtio,format=raw,snapshot=on,file={image.root}"),
            ("-drive", f"if=virtio,format=raw,readonly=on,file={folder / 'files.tar'}"),
            ("-netdev", f"user,id=net,restrict=on,ipv6=off,guestfwd={to_api}"),
            ("-device", "virtio-net-pci,netdev=net,romfile="),
            ("-device", "virtio-scsi-pci"),
            ("-device", "virtio-serial-pci"),
            ("-qmp", f"unix:{folder / 'monitor'},server=on,wait=off"),
            ("-serial", f"file:{folder / 'console.log'}"),
            ("-chardev", f"socket,id=shell,path={folder / 'shell'},server=on,wait=off"),
            ("-device", "virtserialport,chardev=shell,nr=1"),
        ]
        for number, log in _LOGS.items():
            options.append(("-chardev", f"file,id={log},path={folder / log}.log,append=on"))
            options.append(("-device", f"virtserialport,chardev={log},nr={number}"))
        return [program("qemu-system-x86_64"), "-nodefaults", "-no-reboot", *itertools.chain(*options)]
