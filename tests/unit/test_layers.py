"""Imports in module_utils point one way: down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UTILS = ROOT / "plugins" / "module_utils"


def ranks():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    return {folder: rank for rank, row in enumerate(rows) for folder in re.findall(r"`(\w+)`", row)}


def imports():
    """Pairs of the importing file and what it imports, each as the parts of a path below module_utils."""
    for path in UTILS.glob("_*/**/*.py"):
        parts = path.relative_to(UTILS).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = parts[: -node.level] if node.level else ("outside",)
                yield parts, (*base, *(node.module or node.names[0].name).split("."))


def test_every_folder_is_in_the_table():
    assert {path.relative_to(UTILS).parts[0] for path in UTILS.glob("_*/**/*.py")} == set(ranks())


def test_imports_point_down():
    rank = ranks()
    between = [(source, target) for source, target in imports() if target[0] in rank and target[0] != source[0]]
    assert between
    assert [(source, target) for source, target in between if rank[target[0]] <= rank[source[0]]] == []


def test_no_operation_imports_another():
    within = [(source, target) for source, target in imports() if source[0] == target[0] == "_operations"]
    assert within
    assert [(source, target) for source, target in within if source[1] != target[1]] == []


def resources_that_import(module):
    return {"/".join(source[1:]) for source, target in imports() if source[0] == "_resources" and target[:2] == module}


def test_resources_hold_no_phases():
    assert resources_that_import(("_engine", "phases")) == set()


def test_only_snapshot_providers_know_steps_among_the_resources():
    # The verdict reads snapshots through a provider, which also knows what rights and clean-up its own steps need.
    providers = {"disks/providers", "disks/csi/provider", "disks/csi/scaffold", "disks/files/provider"}
    assert resources_that_import(("_engine", "plan")) == providers


def test_only_one_folder_knows_ansible():
    assert {source[0] for source, target in imports() if target[:2] == ("outside", "ansible")} == {"_ansible"}
