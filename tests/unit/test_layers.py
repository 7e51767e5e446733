"""Imports in module_utils point one way: down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UTILS = ROOT / "plugins" / "module_utils"


def ranks():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Layers")[2].partition("## The engine")[0]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    return {folder: rank for rank, row in enumerate(rows) for folder in re.findall(r"`(\w+)`", row)}


def imports():
    for path in UTILS.glob("_*/**/*.py"):
        parts = path.relative_to(UTILS).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield parts, node


def test_every_folder_is_in_the_table():
    assert {path.parent.name for path in UTILS.glob("_*/*.py")} == set(ranks())


def test_imports_point_down():
    rank = ranks()
    upward = [
        ("/".join(parts), node.module)
        for parts, node in imports()
        if node.level == len(parts) and rank.get(node.module.partition(".")[0], len(rank)) <= rank[parts[0]]
    ]
    assert upward == []


def test_only_one_folder_knows_ansible():
    knowing = {parts[0] for parts, node in imports() if not node.level and node.module.partition(".")[0] == "ansible"}
    assert knowing == {"_ansible"}
