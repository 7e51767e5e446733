"""The node plugin of disk.lab.example, with its own registrar. It runs in a machine, and prints each call on a disk.

No package has the CSI messages, and the few fields in use are all strings, so they are coded here by number.
"""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

SOCKET = Path("/var/lib/kubelet/plugins_registry/disk.lab.example.sock")
STAGE_UNSTAGE_VOLUME = b"\x08\x01"


def field(number, value):
    value = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(value)]) + value  # none of ours reaches 128 bytes


def fields(message):
    stream, found = iter(message), {}

    def varint():
        byte = next(stream)
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    for key in stream:
        value = varint()
        if key & 7 == 2:
            found[key >> 3] = bytes(next(stream) for _ in range(value)).decode(errors="replace")
    return found


def mount(target, *source):
    os.makedirs(target, exist_ok=True)
    if not is_mounted(target):
        subprocess.run(["mount", *source, target], check=True)


def unmount(target):
    if is_mounted(target):
        subprocess.run(["umount", target], check=True)


def is_mounted(target):
    """Also when its device is dead, and the folder cannot be read."""
    return f" {target} " in Path("/proc/mounts").read_text()


def stage(request):
    for serial in Path("/sys/block").glob("sd*/device/vpd_pg80"):
        if serial.read_bytes()[4:].decode() == request[1]:
            return mount(request[3], "-t", "ext4", f"/dev/{serial.parts[3]}")
    raise FileNotFoundError(f"{request[1]} is not plugged in")


def unpublish(request):
    unmount(request[2])
    if os.path.isdir(request[2]):
        os.rmdir(request[2])


ANSWERS = {
    "GetInfo": field(1, "CSIPlugin") + field(2, "disk.lab.example") + field(3, str(SOCKET)) + field(4, "1.0.0"),
    "NotifyRegistrationStatus": b"",
    "NodeGetInfo": field(1, socket.gethostname())
    + field(3, field(1, field(1, "topology.lab.example/zone") + field(2, "lab-a"))),
    "NodeGetCapabilities": field(1, field(1, STAGE_UNSTAGE_VOLUME)),
}
ACTIONS = {
    "NodeStageVolume": stage,
    "NodeUnstageVolume": lambda request: unmount(request[2]),
    "NodePublishVolume": lambda request: mount(request[4], "--bind", request[3]),
    "NodeUnpublishVolume": unpublish,
}


class Plugin(grpc.GenericRpcHandler):
    def service(self, details):
        name = details.method.rpartition("/")[2]

        def answer(message, _context):
            if name in ACTIONS:
                request = fields(message)
                print(f"{name} {request[1]}\n", end="", flush=True)
                ACTIONS[name](request)
            return ANSWERS.get(name, b"")

        return grpc.unary_unary_rpc_method_handler(answer) if name in ANSWERS or name in ACTIONS else None


if __name__ == "__main__":
    SOCKET.parent.mkdir(parents=True, exist_ok=True)
    server = grpc.server(ThreadPoolExecutor(4), handlers=[Plugin()])
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    server.wait_for_termination()
