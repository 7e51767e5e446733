"""A role's chain without Ansible: the modules that its tasks call, with the options that each would get."""

import importlib

import yaml

from in_process import call
from lab.environment import ROOT


def links_of(role, options):
    """Pairs of a module and its options. `options` stand for the lifeboat_ variables."""
    for task in yaml.safe_load((ROOT / "roles" / role / "tasks/main.yml").read_text()):
        for action, arguments in task.items():
            if action.startswith("lifeboat.k8s."):
                name = action.rpartition(".")[2]
                module = importlib.import_module(f"ansible_collections.lifeboat.k8s.plugins.modules.{name}").MODULE
                fixed = {key: value for key, value in arguments.items() if "{{" not in str(value)}
                for later in module.later.keys() & fixed.keys():
                    fixed[later] = _among(options, module.options_within(later)) | fixed[later]
                yield name, _among(options, module.argument_spec) | fixed


def run_chain(role, kubeconfig, *, check=False, before=None, **options):
    """The chain's result. `before` is lifeboat_before, or maps a module to a function that is called ahead of it."""
    if isinstance(before, str):
        options, before = options | {"before": before}, None
    result = None
    for module, own in links_of(role, options):
        (before or {}).get(module, lambda: None)()
        result = call(module, kubeconfig, check=check, continues=result, **own)
    return {**result, "changed": result["link"]["changed"]}


def _among(options, spec):
    return {name: value for name, value in options.items() if name in spec}
