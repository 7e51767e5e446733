"""A class name has one meaning, so that a search for it finds one thing."""

import re
from collections import Counter
from pathlib import Path

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
NAMED_BY_ANSIBLE = {"ActionModule", "LookupModule", "ModuleDocFragment"}
# Kubernetes, the clouds and etcd each have these errors, with the same meaning.
ERRORS = {"AlreadyExists", "NotFound", "Unreachable"}


def test_no_two_classes_have_one_name():
    names = Counter()
    for path in PLUGINS.rglob("*.py"):
        names.update(re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE))
    assert {name for name, count in names.items() if count > 1} - NAMED_BY_ANSIBLE == ERRORS
