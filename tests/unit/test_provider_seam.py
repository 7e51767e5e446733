"""Code outside a snapshot provider asks what the provider can do, and never which one it is."""

import ast
import re
from pathlib import Path

import pytest

UTILS = Path(__file__).resolve().parents[2] / "plugins" / "module_utils"
PROVIDER = UTILS / "_resources" / "disks" / "csi"
REGISTRATION = UTILS / "_resources" / "disks" / "disks.py"
# This is about the cluster's VolumeSnapshot objects, which have to be protected whoever made them.
SHARED_FILES = {"objects"}


def mentions(source):
    """The lines that name the CSI provider. A PV's `csi` field is Kubernetes' own, and does not count."""
    lines = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
            files = {match[1] for path in paths if (match := re.search(r"(?:^|disks\.)csi\.(\w+)", path))}
            is_found = files - SHARED_FILES or any(path.endswith(".csi_ref") for path in paths)
        elif isinstance(node, ast.Compare):
            text = ast.unparse(node)
            is_found = "'csi'" in text and re.search("cloud|provider", text)
        elif isinstance(node, ast.Call):
            is_found = re.match(r"[\w.]*(anywhere|provider|traits|DiskRef)\('csi'", ast.unparse(node))
        else:
            is_found = isinstance(node, ast.Attribute) and node.attr == "classes" and "disks" in ast.unparse(node)
        if is_found:
            lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize(
    "source",
    [
        'snapshot.cloud == "csi"',
        'ref.cloud not in ("aws", "csi")',
        'clouds.cloud_of_snapshot_id(name) != "csi"',
        'anywhere("csi")',
        "disks.classes.choose(driver)",
        "from ..._resources.disks.csi.provider import CsiProvider",
        "from .csi import scaffold",
        "from ..._cloud.handles import csi_ref",
    ],
)
def test_each_way_to_name_the_provider_is_found(source):
    assert mentions(source) == [1]


def test_only_its_registration_imports_the_provider_that_copies_files():
    importing = re.compile(r"^from [.\w]*\bfiles(\.\w+)? import|(cloud|provider) [=!]= .files.", re.MULTILINE)
    assert [path for path in UTILS.rglob("*.py") if importing.search(path.read_text())] == [REGISTRATION]


def test_only_its_registration_names_the_csi_provider():
    found = {}
    for layer in ("_operations", "_procedures", "_resources"):
        for path in (UTILS / layer).rglob("*.py"):
            is_inside = PROVIDER in path.parents or path.parent.name == "topology"  # That has a csi.py of its own.
            if not is_inside and (lines := mentions(path.read_text())):
                found[path] = lines
    assert found.pop(REGISTRATION)
    assert found == {}
