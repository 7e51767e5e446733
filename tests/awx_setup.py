"""What awx/setup.yml asks of an empty AWX, and whether awx.awx would take it."""

import json
import sys

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from project import output_of, prepared

from lab.environment import ROOT

# Stands in for each awx.awx module, and writes down the options that it is given.
RECORDER = """
import json, os
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open(os.environ["CALLS"], "a") as calls:
            print(json.dumps([self._task.action.rpartition(".")[2], self._task.args]), file=calls)
        return {}
"""
# awx.awx builds each argument spec inside main(), just before it would log in.
SPEC_READER = """
import importlib, json, sys
from ansible_collections.awx.awx.plugins.module_utils.controller_api import ControllerModule

def stop(self, **spec):
    raise StopIteration(spec)

ControllerModule.__init__ = stop
specs = {}
for name in sys.argv[1:]:
    try:
        importlib.import_module("ansible_collections.awx.awx.plugins.modules." + name).main()
    except StopIteration as found:
        specs[name] = found.value
print(json.dumps(specs))
"""
EMPTY_LOOKUP = """
from ansible.plugins.lookup import LookupBase

class LookupModule(LookupBase):
    def run(self, *arguments, **options):
        return []
"""


def calls_of(playbook, home, env):
    """Each (module, options) that the set-up playbook sends to awx.awx."""
    plugins = home / "stand-in/ansible_collections/awx/awx/plugins"
    for kind in ("action", "modules", "lookup"):
        (plugins / kind).mkdir(parents=True)
    for name in yaml.safe_load((ROOT / ".ansible-lint").read_text())["mock_modules"]:
        for kind in ("action", "modules"):
            (plugins / kind / f"{name.rpartition('.')[2]}.py").write_text(RECORDER)
    (plugins / "lookup/controller_api.py").write_text(EMPTY_LOOKUP)
    settings = {"awx_project_url": "https://example.com/x.git", "awx_image": "lifeboat-ee", "awx_credentials": ["prod"]}
    env = env | {"ANSIBLE_COLLECTIONS_PATH": str(home / "stand-in"), "CALLS": str(home / "calls")}
    output_of("ansible-playbook", playbook, "-e", json.dumps(settings), cwd=home, env=env)
    return [json.loads(line) for line in (home / "calls").read_text().splitlines()]


def assert_fit_for_awx_awx(calls):
    modules = {module for module, _ in calls}
    specs = json.loads(
        output_of(sys.executable, "-W", "ignore", "-c", SPEC_READER, *modules, cwd=prepared("awx"), env=None)
    )
    assert set(specs) == modules
    for module, options in calls:
        rules = {key: specs[module].get(key) for key in ("argument_spec", "mutually_exclusive", "required_if")}
        assert ArgumentSpecValidator(**rules).validate(options).error_messages == [], (module, options)
