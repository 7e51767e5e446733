"""Call a module inside the test's own process: its real options, workflow and client, without Ansible's start-up."""

import functools
import importlib

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator


def call(module, kubeconfig, *, check=False, **options):
    """The module's result. `kubeconfig` is a path; cloud credentials come from the options or os.environ."""
    definition = importlib.import_module(f"ansible_collections.lifeboat.k8s.plugins.modules.{module}").MODULE
    return execute(definition, kubeconfig, check=check, **options)


def execute(definition, kubeconfig, *, check=False, **options):
    checked = ArgumentSpecValidator(definition.argument_spec).validate({"kubeconfig": str(kubeconfig), **options})
    assert not checked.error_messages
    return definition.execute(checked.validated_parameters, check)


def done(result, action=None):
    """The names of the objects that a run changed, optionally by one kind of action."""
    return [a["name"] for a in result["actions"] if a["status"] == "done" and action in (None, a["action"])]


def read_aws_models_once():
    """Each call has a session of its own, which would parse EC2's large model again."""
    from botocore.loaders import JSONFileLoader

    JSONFileLoader.load_file = staticmethod(functools.cache(JSONFileLoader().load_file))
