"""Every code of a finding is in the table of docs/reports.md, and a test follows its printed step."""

import ast
import re

from lab.environment import ROOT


def documented():
    table = (ROOT / "docs/reports.md").read_text().partition("| Code |")[2].partition("\n\n")[0]
    return {code for row in table.splitlines() for code in re.findall(r"`(\w+)`", row.split("|")[1])}


def trees(pattern):
    return (ast.parse(path.read_text()) for path in ROOT.glob(pattern))


def words_in(*nodes):
    constants = (each.value for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant))
    return {text for text in constants if isinstance(text, str) and re.fullmatch(r"[a-z]+(_[a-z]+)*", text)}


def calls(pattern, name):
    nodes = (node for tree in trees(pattern) for node in ast.walk(tree))
    return [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == name]


def test_the_table_has_the_codes_that_the_source_has():
    """A code that is passed in a variable is checked one way only."""
    assert words_in(*(call.args[0] for call in calls("plugins/**/*.py", "Finding"))) - documented() == set()
    assert documented() - words_in(*trees("plugins/**/*.py")) == set()


def test_the_step_of_every_code_is_followed_by_a_test():
    """tests/integration/conftest.py holds each such test to its marker."""
    assert words_in(*calls("tests/integration/*.py", "pytest.mark.follows")) == documented()
