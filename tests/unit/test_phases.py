"""The rules that keep operations made of phases, and plans plain data."""

import ast
import dataclasses
import importlib
import typing
from collections.abc import Callable
from pathlib import Path

import pytest

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.plan import Plan

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
UTILS = PLUGINS / "module_utils"
TREES = {str(path.relative_to(UTILS)): ast.parse(path.read_text()) for path in UTILS.rglob("*.py")}
ABOVE_THE_ENGINE = {path: tree for path, tree in TREES.items() if not path.startswith(("_engine", "_ansible"))}
PHASES = {"Protect", "Work", "Resume", "CleanUp", "Verify"}


def holds_code_or_plan(hint):
    origin = typing.get_origin(hint) or hint
    if origin is Callable or (isinstance(origin, type) and issubclass(origin, Plan)):
        return True
    return any(holds_code_or_plan(each) for each in typing.get_args(hint))


def plan_classes():
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Plan") for base in node.bases):
                name = path.removesuffix(".py").replace("/", ".")
                module = importlib.import_module(f"ansible_collections.lifeboat.k8s.plugins.module_utils.{name}")
                yield getattr(module, node.name)


@pytest.mark.parametrize("hint", [Callable[[], object], Plan | None, list[Plan]])
def test_the_check_of_a_plan_finds(hint):
    assert holds_code_or_plan(hint)


@pytest.mark.parametrize("plan_class", [Plan, *plan_classes()])
def test_a_plan_holds_no_callback_and_no_plan(plan_class):
    hints = typing.get_type_hints(plan_class)
    assert [each.name for each in dataclasses.fields(plan_class) if holds_code_or_plan(hints[each.name])] == []


def test_only_the_runner_imports_the_engine():
    importers = set()
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and any(each.name in ("Engine", "Executor") for each in node.names):
                importers.add(path)
    assert importers == {"_ansible/runner.py", "_engine/engine.py"}


def dropped_phases(tree, procedures):
    """The calls that make phases and hand them to nobody. Python would do nothing there, and say nothing."""
    dropped = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Call):
            called = ast.unparse(node.value.func)
            if called.rpartition(".")[2] in procedures | PHASES:
                dropped.append(called)
    return dropped


def procedures_known_in(path):
    """The functions that return phases, of this file and of those that it imports from."""
    imported = set()
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = "/".join([*path.split("/")[: -node.level], *filter(None, (node.module or "").split("."))])
            imported |= {f"{base}.py", *(f"{base}/{each.name}.py" for each in node.names)}
    names = set()
    for source in {path, *imported} & TREES.keys():
        for node in ast.walk(TREES[source]):
            if not isinstance(node, ast.FunctionDef) or (source != path and node.name.startswith("_")):
                continue
            if node.returns and ast.unparse(node.returns).startswith("Phases["):
                names.add(node.name)
    return names


def test_the_check_of_dropped_phases_finds():
    known = procedures_known_in("_operations/grow/workflow.py")
    assert dropped_phases(ast.parse("leave_safe(run, pairs)\nWork(planner)"), known) == ["leave_safe", "Work"]


def test_no_phase_is_made_and_dropped():
    found = {path: dropped_phases(tree, procedures_known_in(path)) for path, tree in ABOVE_THE_ENGINE.items()}
    assert {path: calls for path, calls in found.items() if calls} == {}


def test_the_report_is_only_added_to():
    uses = []
    for path, tree in ABOVE_THE_ENGINE.items():
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node in parents:
            if isinstance(node, ast.Attribute) and node.attr == "report":
                part, use = parents[node], parents[parents[node]]
                is_added_to = isinstance(use, ast.AugAssign) or getattr(use, "attr", "") in ("append", "extend")
                uses.append((path, node.lineno, getattr(part, "attr", "") in ("notes", "findings") and is_added_to))
    assert len(uses) > 20
    assert [(path, line) for path, line, is_fine in uses if not is_fine] == []
