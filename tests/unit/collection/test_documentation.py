"""What is documented or generated agrees with the code."""

import importlib
import re

import pytest
import yaml

from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.link import Link
from ansible_collections.lifeboat.k8s.plugins.module_utils._engine.report import Report
from ansible_collections.lifeboat.k8s.plugins.module_utils._kube.login import KUBERNETES_REQUIREMENT
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.module_docs import documented_options, module_text
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.variables import OPTION_VARIABLES, OTHER_VARIABLES
from lab.environment import ROOT

ACTIONS = {"fleet_summary", "report"}  # Their modules hold only documentation.
MODULES = sorted({path.stem for path in ROOT.glob("plugins/modules/*.py")} - ACTIONS)


def essentials(options):
    return {
        name: {
            "type": option.get("type", "str"),
            **{key: option.get(key) for key in ("default", "elements")},
            **{key: sorted(option.get(key, [])) for key in ("aliases", "choices")},
            "required": option.get("required", False),
            "options": essentials(option.get("options") or option.get("suboptions") or {}),
        }
        for name, option in options.items()
    }


@pytest.mark.parametrize("name", MODULES)
def test_an_argument_spec_equals_its_documentation(name):
    module = importlib.import_module(f"ansible_collections.lifeboat.k8s.plugins.modules.{name}").MODULE
    assert essentials(module.argument_spec) == essentials(documented_options(name))


@pytest.mark.parametrize("name", MODULES)
def test_every_field_of_the_report_is_documented(name):
    assert {*Link().result(Report(), {}), "succeeded"} - {"changed"} <= set(yaml.safe_load(module_text(name, "RETURN")))


@pytest.mark.parametrize("role", sorted(path.name for path in ROOT.glob("roles/[a-z]*")))
def test_a_roles_example_sets_only_its_variables(role):
    [task] = yaml.safe_load((ROOT / "roles" / role / "README.md").read_text().split("```")[1].removeprefix("yaml"))
    specs = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    assert task["ansible.builtin.include_role"] == {"name": f"lifeboat.k8s.{role}"}
    assert set(task["vars"]) <= set(specs["argument_specs"]["main"]["options"])


def test_every_module_is_in_the_action_group_and_behind_the_action_plugin():
    runtime = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())
    assert runtime["action_groups"]["all"] == list(runtime["plugin_routing"]["modules"]) == MODULES


def test_generated_files_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    reference = importlib.import_module("reference")
    wanted = reference.rendered_specs() | {reference.PAGE: reference.rendered_reference()}
    wanted |= importlib.import_module("return_docs").rendered_modules()
    assert [str(path) for path, text in wanted.items() if path.read_text() != text] == [], "Run `make specs`."


def test_messages_and_docs_name_only_variables_that_exist():
    sources = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("plugins/**/*.py")]
    named = {
        (name, path.name) for path in sources for name in re.findall(r"\blifeboat_([a-z_]+[a-z])\b", path.read_text())
    }
    assert {(name, file) for name, file in named if name not in OPTION_VARIABLES | OTHER_VARIABLES} == set()


def test_the_execution_environment_has_every_library_that_an_error_asks_for():
    listed = (ROOT / "meta/ee-requirements.txt").read_text().splitlines()
    code = "".join(path.read_text() for path in ROOT.glob("plugins/**/*.py"))
    asked = set(re.findall(r'MissingLibrary\("([\w-]+)', code)) - {"PyYAML"}  # That comes with ansible-core.
    assert KUBERNETES_REQUIREMENT in listed
    assert "boto3" in asked
    assert asked <= {re.split("[<>=]", line)[0] for line in listed}
