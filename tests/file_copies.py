"""What the tests of copied files share."""

import contextlib
import os
import shutil
import stat
import tarfile

from in_process import call
from repairs import rebind, succeeded

JOURNAL = "lifeboat-system"
STORE = "/var/lib/lifeboat.k8s/copies"


def protect(lab, space, name="golden", kubeconfig=None, **options):
    options = {"namespaces": space, "snapshot_name": name, "allow_downtime": True, "timeout": 40} | options
    return call("cloud_disk_snapshot", kubeconfig or lab.kubeconfig, retain=True, **options)


def restore(lab, space, name="golden", kubeconfig=None, **options):
    options = {"namespaces": space, "snapshot_name": name, "allow_downtime": True, "timeout": 40} | options
    return rebind(lab, kubeconfig, from_snapshot=True, **options)


def roll_back(lab, result, **options):
    options = {"operation": result["operation"], "allow_downtime": True, "timeout": 40} | options
    return call("k8s_recovery_journal", lab.kubeconfig, **options)


def discard(lab, space, kubeconfig=None, **options):
    options |= {"state": "discarded", "namespaces": space}
    plan = succeeded(call("k8s_recovery_journal", kubeconfig or lab.kubeconfig, check=True, **options))["plan_id"]
    return call("k8s_recovery_journal", kubeconfig or lab.kubeconfig, expect_plan=plan, **options)


def records(lab, journal=JOURNAL):
    """The IDs of the copies that the cluster knows of."""
    holders = lab.api.list("configmap", journal)
    return {
        each["metadata"]["name"] for each in holders if "lifeboat.k8s/file-copy" in each["metadata"].get("labels", {})
    }


def stored(lab):
    """The folders of the copies on all nodes, by their IDs. Those of earlier tests are among them."""
    return {path.name: path for path in lab.disks.files.folder.glob(f"nodes/*{STORE}/*")}


def content_of(copy):
    """The disk's text in this folder of a copy; empty if it has none, or is being written or deleted."""
    try:
        with tarfile.open(copy / "files.tar") as archive:
            return archive.extractfile("./data").read().decode()
    except (OSError, KeyError, tarfile.TarError):
        return ""


def copying_pods(lab):
    return lab.api.list("pod", JOURNAL)


def folder(lab, claim):
    return lab.disks.files.folder_of(claim.pv)


def tree(root):
    """All that a copy must keep of each file, by its path."""
    found = {}
    for path in [root, *root.rglob("*")]:
        facts = path.lstat()
        content = os.readlink(path) if path.is_symlink() else None
        if stat.S_ISREG(facts.st_mode):
            content = (path.read_bytes(), facts.st_nlink, facts.st_mtime_ns)
        found[str(path.relative_to(root))] = (facts.st_mode, facts.st_uid, facts.st_gid, content)
    return found


@contextlib.contextmanager
def instead_of(lab, folder, program, script):
    """Have the copying pods run this shell script for one of their programs. It finds the real one in $real."""
    folder.mkdir(exist_ok=True)
    (folder / program).write_text(f"#!/bin/sh\nreal={shutil.which(program)}\n{script}\n")
    (folder / program).chmod(0o755)
    lab.kubelet.programs = folder
    try:
        yield
    finally:
        lab.kubelet.programs = None
