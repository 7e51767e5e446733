"""The many forms of a command that Ansible cuts, and every variable with every role."""

import ast
import re
import shlex

import pytest
import yaml
from ansible.parsing.splitter import parse_kv

from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.command_line import refuse_cut_values, typed_names
from ansible_collections.lifeboat.k8s.plugins.plugin_utils.unheeded import Sources, check_heeded, variables_of
from lab.environment import ROOT

LISTS = {"lifeboat_namespaces"}


def refusal(*typed):
    with pytest.raises(BadInput) as raised:
        refuse_cut_values(typed, LISTS)
    return str(raised.value)


@pytest.mark.parametrize(
    ("typed", "whole"),
    [
        (["lifeboat_namespaces=a, b"], "a, b"),
        (["lifeboat_namespaces=a b c lifeboat_all=no"], "a b c"),
        (["lifeboat_namespaces=a ,b"], "a ,b"),
        (["lifeboat_namespaces= a"], "a"),
        (["lifeboat_namespaces=a,\nb"], "a, b"),
        (["other=1 lifeboat_snapshot_name=before the upgrade"], "before the upgrade"),
        (["lifeboat_manifests=my app/"], "my app/"),
        (["lifeboat_selector=app in (a, b)"], "app in (a, b)"),
        (["lifeboat_selector=app=db, tier!=one"], "app=db, tier!=one"),
        (["lifeboat_tags=team=a cost=b"], "team=a cost=b"),
        (["{lifeboat_namespaces: a, b, lifeboat_all: no}"], "a,b"),
        (["lifeboat_namespaces=a", "lifeboat_namespaces=b"], "a,b"),
        (["lifeboat_namespaces=a lifeboat_namespaces=b"], "a,b"),
        (["{lifeboat_namespaces: [a]}", "lifeboat_namespaces=b"], "a,b"),
    ],
)
def test_the_refusal_offers_an_option_that_ansible_reads_whole(typed, whole):
    [offered] = shlex.split(refusal(*typed).rpartition(": -e ")[2])
    assert list(parse_kv(offered).values()) == [whole]
    refuse_cut_values([offered], LISTS)


@pytest.mark.parametrize("typed", ["lifeboat_all", "lifeboat_namespaces = a", "lifeboat_namespaces: a"])
def test_a_name_without_its_equals_sign(typed):
    assert "as no = follows it" in refusal(typed)


def test_credentials_are_not_repeated():
    assert "hush" not in refusal("lifeboat_aws=access_key=id secret_key=hush")


@pytest.mark.parametrize(
    "typed",
    [
        ["lifeboat_namespaces=a,b lifeboat_all=no other=1", "@my file.yml", "other=a b"],
        ["lifeboat_namespaces='a, b'", 'lifeboat_selector="app in (a, b)" ansible_user=dana'],
        ["lifeboat_namespaces={{ a | default('b') }}", "lifeboat_namespaces="],
        ["lifeboat_namespaces=a", "lifeboat_namespaces=a,b", "lifeboat_timeout=1", "lifeboat_timeout=2"],
        ['{lifeboat_selector: !unsafe "app in (a, b)"}', '{"lifeboat_namespaces": "a, b", "other": ""}', ""],
    ],
)
def test_what_ansible_reads_whole_is_taken(typed):
    refuse_cut_values(typed, LISTS)
    assert "lifeboat_namespaces" in typed_names(typed)


ORDERS = {"state": "absent", "size": "1Ti", "to_zone": "b", "operation": "x", "claims": ["a/b"], "warn_only": "yes"}
WISHES = {"keep_last": 0, "manifests": "app/", "keep_data": False, "snapshot": True, "after_repair": "hook.yml"}


@pytest.mark.parametrize("role", sorted(path.name for path in ROOT.glob("roles/[a-z]*")))
def test_each_role_refuses_what_is_meant_for_it_and_bears_what_is_shared(role):
    for name, value in (ORDERS | WISHES).items():
        variables = {f"lifeboat_{name}": value}

        def outcome(sources, variables=variables):
            try:
                return "warned" if check_heeded(role, variables, lambda each: each, sources) else "silent"
            except BadInput:
                return "refused"

        found = [outcome(Sources(variables, variables)), outcome(Sources((), variables)), outcome(Sources())]
        if name in variables_of(role):
            assert found == ["silent"] * 3, name
        elif name in WISHES:
            assert found == ["refused", "silent", "silent"], name
        else:
            assert found == ["refused", "warned" if role == "k8s_recovery_info" else "refused", "warned"], name


def printed_commands():
    """Each playbook with its variables, as the docs and the product's messages give them."""
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Command" and node.args:
                values = {f"lifeboat_{each.arg}": getattr(each.value, "value", "x") for each in node.keywords}
                yield getattr(node.args[0], "value", ""), values
    for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for playbook, rest in re.findall(r"playbook lifeboat\.k8s\.(\w+)([^`\n]*)", path.read_text()):
            yield playbook, dict(re.findall(r"(lifeboat_\w+)=(\S+)", rest))


def test_no_command_that_is_printed_would_be_refused():
    commands = [(name, values) for name, values in printed_commands() if (ROOT / f"playbooks/{name}.yml").exists()]
    assert len(commands) > 50
    for playbook, values in commands:
        [play] = yaml.safe_load((ROOT / f"playbooks/{playbook}.yml").read_text())
        assert check_heeded(play["vars"]["__lifeboat_role"], values, lambda each: each, Sources(values, values)) == []
