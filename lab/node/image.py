"""Builds what a machine boots from, out of Debian's and conda-forge's packages, and caches it."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from lab import binaries
from lab.errors import LabError

SUITE = "bookworm"
PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "kmod",
    "linux-image-cloud-amd64",
    "mount",
    "python3-grpcio",
    "runc",
)
# Each program that the host needs, and its Debian package.
HOST_PROGRAMS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "e2fsck": "e2fsprogs",
    "debugfs": "e2fsprogs",
    "cpio": "cpio",
    "socat": "socat",
}
_HOST_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
# The first disk is the root, and the second a tar of this machine's own files.
_EARLY_INIT = """#!/busybox sh
set -e
/busybox mount -t devtmpfs dev /dev
/busybox modprobe -a virtio_pci virtio_blk
until [ -b /dev/vdb ]; do /busybox sleep 0.1; done
/busybox mount -t ext4 /dev/vda /root
/busybox tar -xf /dev/vdb -C /root
exec /busybox switch_root /root /bin/sh /lab/init.sh
"""


class Image(NamedTuple):
    kernel: Path
    initramfs: Path
    root: Path


def require_host_programs():
    missing = {name: package for name, package in HOST_PROGRAMS.items() if not shutil.which(name, path=_HOST_PATH)}
    if missing:
        packages = " ".join(sorted(set(missing.values())))
        raise LabError(f"Real nodes need {', '.join(missing)}. On Debian or Ubuntu: apt-get install {packages}")


def program(name):
    return shutil.which(name, path=_HOST_PATH) or name


def run(name, *arguments, fine=(0,), **options):
    """Run one of the host's programs, and return its output."""
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, check=False, **options)
    if done.returncode not in fine:
        said = (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        raise LabError(f"{name} ended with status {done.returncode}:\n{said}")
    return done.stdout


def prepare():
    """The image for the chosen Kubernetes version. The first call downloads, so make it outside the guard."""
    require_host_programs()
    version = binaries.chosen_version()
    recipe = hashlib.sha256(repr((SUITE, PACKAGES, _EARLY_INIT)).encode()).hexdigest()[:8]
    folder = binaries.cache_folder() / f"node-{version}-{recipe}"
    if not folder.exists():
        binaries.install(version)  # refuses a version that the lab does not have
        wanted = [f"kubernetes-node {version}.*"]
        kubelet = binaries.from_conda_forge(f"The kubelet {version}", f"kubelet-{version}", wanted) / "kubelet"
        with FileLock(folder.with_name("node.lock")), tempfile.TemporaryDirectory(dir=folder.parent) as work:
            if not folder.exists():
                print(f"Building a node's image in {folder}. This takes a few minutes, once.", flush=True)
                _build(Path(work), kubelet).rename(folder)
    return Image(*(folder / name for name in Image._fields))


def _build(work, kubelet):
    tree, result = work / "tree", work / "result"
    tree.mkdir()
    result.mkdir()
    # By way of a tar, since without root mmdebstrap cannot leave a folder that we own. It starts no service.
    options = ["--variant=essential", "--architectures=amd64", f"--include={','.join(PACKAGES)}"]
    run("mmdebstrap", *options, SUITE, work / "tree.tar", env=os.environ | {"INITRD": "No"})
    run("tar", "-xf", work / "tree.tar", "-C", tree, "--exclude=./dev/*", "--exclude=./usr/share/doc")
    shutil.copy(kubelet, tree / "usr/bin")
    shutil.copy(next(tree.glob("boot/vmlinuz-*")), result / "kernel")
    (result / "initramfs").write_bytes(_initramfs(tree, work / "early"))
    run("mke2fs", "-q", "-t", "ext4", "-d", tree, result / "root", "2G")
    return result


def _initramfs(tree, early):
    for name in ("dev", "root"):
        (early / name).mkdir(parents=True)
    shutil.copy(tree / "bin/busybox", early)
    (early / "init").write_text(_EARLY_INIT)
    (early / "init").chmod(0o755)
    for pattern in ("modules.dep", "kernel/drivers/virtio/*", "kernel/drivers/block/virtio_blk.*"):
        for source in tree.glob(f"lib/modules/*/{pattern}"):
            target = early / source.relative_to(tree)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
    names = "\n".join(str(path.relative_to(early)) for path in sorted(early.rglob("*")))
    return run("cpio", "-o", "-H", "newc", "--quiet", input=names.encode(), cwd=early)
