"""Nothing is imported from ansible-core that its newest version has marked for removal, or keeps to itself."""

import ast
import re

import pytest
from project import prepared

from lab.environment import ROOT


def imported():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level and node.module.partition(".")[0] == "ansible":
                yield from ((node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((alias.name, "") for alias in node.names if alias.name.partition(".")[0] == "ansible")


def source_of(module):
    [packages] = prepared("ansible-newest").glob("lib/python3.[0-9][0-9]/site-packages")
    place = packages.joinpath(*module.split("."))
    return next((path for path in (place.with_suffix(".py"), place / "__init__.py") if path.exists()), None)


def warns(statements):
    """Whether one of them is a deprecation that is given whatever the arguments."""
    calls = [each.value for each in statements if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    return any("deprecate" in ast.unparse(call.func) for call in calls)


def is_going(module, name):
    if name and source_of(f"{module}.{name}"):
        module, name = f"{module}.{name}", ""
    if "._" in f"{module}.{name}" or not source_of(module):
        return True
    # It is written for a newer Python, whose type parameters this one cannot parse.
    source = re.sub(r"(?m)^( *(?:def|class) \w+)\[.*?\](?=[(:])", r"\1", source_of(module).read_text())
    body = ast.parse(re.sub(r"(?m)^type (?=\w+ =)", "", source)).body
    if warns(body) or not name:
        return warns(body)
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            made_by = [each for each in node.body if getattr(each, "name", "") in ("__init__", "__new__")]
            return any(warns(each.body) for each in (node, *made_by))
    # It is imported there from elsewhere, or served by the module's __getattr__, which is how Ansible retires a name.
    return True


def test_nothing_that_is_imported_is_going():
    assert len(found := set(imported())) > 10
    assert [each for each in found if is_going(*each)] == []


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("ansible.module_utils.common.parameters", "remove_values"),
        ("ansible.module_utils.basic", "heuristic_log_sanitize"),
        ("ansible.module_utils.basic", "get_exception"),
        ("ansible.module_utils._text", "to_text"),
        ("ansible.module_utils.six", "PY3"),
    ],
)
def test_what_is_going_is_recognised(module, name):
    assert is_going(module, name)
