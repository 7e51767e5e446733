"""Below `_ansible`, options are dataclasses, and each agrees with its module's argument spec."""

import ast
import importlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import get_type_hints

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.lifeboat.k8s.plugins.module_utils._ansible.typed_options import (
    Typed,
    build,
    finishers,
    first_links,
)
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.protect.options import RetainOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.recover.options import RecoverOptions
from ansible_collections.lifeboat.k8s.plugins.module_utils._operations.rollback.options import RollbackOptions

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
LAYERS = ("_operations", "_procedures", "_resources")
# These two hand other operations to their workflow, so they call `build` themselves.
BUILT_BY_THE_MODULE = {"k8s_pv_retain": RetainOptions, "k8s_recovery_journal": RollbackOptions}
# By module, the fields of its shared groups for which it has no option.
LACKS = {
    "cloud_disk_restore": {"copy_image", "cloud", "snapshot", "snapshot_class"},
    "cloud_disk_snapshot": {"before"},
    "crd_force_delete": {"namespaces", "volumes"},
    "k8s_rebuild": {"crds", "keep_data", "snapshot"},
    "k8s_reset": {"snapshot"},
    "k8s_teardown": {"copy_image", "snapshot", "snapshot_class", "snapshot_timeout"},
    "k8s_recovery_info": {"copy_image", "snapshot", "snapshot_class", "snapshot_timeout"},
    "k8s_recovery_journal": {"snapshot", "snapshot_class"},
    "pv_adopt": {"copy_image", "cloud", "selector", "snapshot_class", "snapshot_timeout", "volumes", "workloads"},
    "pvc_grow": {"copy_image", "snapshot", "snapshot_class"},
}
# The fields whose default is not the module's. Each says why.
OWN_DEFAULTS = {("CloudOptions", "snapshot"), ("RecoverOptions", "verify")}
TYPES = {
    "bool": {"bool"},
    "int": {"int"},
    "str": {"str", "Severity"},
    "path": {"str"},
    "list": {"Sequence"},
    "dict": {"dict"},
    "raw": {"object"},
}
MODULES = sorted(path.stem for path in (PLUGINS / "modules").glob("*.py") if "\nMODULE = " in path.read_text())


def module_called(name):
    return importlib.import_module(f"ansible_collections.lifeboat.k8s.plugins.modules.{name}")


def options_class_of(name):
    return BUILT_BY_THE_MODULE.get(name) or module_called(name).MODULE.workflow.options_class


def leaves(options_class):
    """Yield each field that stands for an option, with the name of its class."""
    assert options_class.__dataclass_params__.frozen
    hints = get_type_hints(options_class)
    for field in fields(options_class):
        if is_dataclass(hints[field.name]):
            yield from leaves(hints[field.name])
        else:
            yield options_class.__name__, field


def params_of(name, **given):
    checked = ArgumentSpecValidator(module_called(name).MODULE.argument_spec).validate(given)
    assert not checked.error_messages
    return checked.validated_parameters


@pytest.mark.parametrize("name", MODULES)
def test_the_fields_are_the_modules_options(name):
    module = module_called(name).MODULE
    names = [field.name for _, field in leaves(options_class_of(name))]
    assert len(names) == len(set(names))
    assert set(names) - module.argument_spec.keys() == LACKS.get(name, set())
    assert module.options.keys() - set(names) <= {"expect_plan", *module.later}


@pytest.mark.parametrize("name", MODULES)
def test_the_fields_have_the_options_types_and_defaults(name):
    spec = module_called(name).MODULE.argument_spec
    for owner, field in leaves(options_class_of(name)):
        if field.name not in spec:
            continue
        option = spec[field.name]
        assert field.type.removesuffix(" | None").partition("[")[0] in TYPES[option["type"]], field.name
        if "default" not in option:
            assert field.default in (None, "", ()), field.name
        elif (owner, field.name) not in OWN_DEFAULTS:
            assert field.default == option["default"], field.name


def test_an_operation_is_finished_and_begun_with_its_own_modules_class():
    for name, workflow in module_called("k8s_recovery_journal").WORKFLOWS.items():
        assert workflow.options_class is options_class_of(name)
    retain = module_called("k8s_pv_retain")
    for option, link in retain.FIRST_LINKS.items():
        assert link.options_class is options_class_of(retain.MODULE.later[option].name)


def mappings_of_options(source, option_names):
    """Return the lines that take options as a mapping, read one by key, or forge one."""

    def is_options(node):
        return getattr(node, "id", getattr(node, "attr", "")).lstrip("_") in ("options", "params")

    def is_option_name(node):
        return isinstance(node, ast.Constant) and node.value in option_names

    lines = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.arg(arg="options" | "params", annotation=annotation):
                is_found = not (annotation and ast.unparse(annotation).endswith("Options"))
            case ast.Subscript(value=value):
                is_found = is_options(value)
            case ast.Call(func=ast.Attribute(value=value, attr="get"), args=[key, *_]):
                is_found = is_options(value) and is_option_name(key)
            case ast.Dict(keys=keys, values=values):
                is_found = any(key is None and is_options(value) for key, value in zip(keys, values, strict=True))
            case _:
                is_found = False
        if is_found:
            lines.append(node.lineno)
    return lines


@pytest.mark.parametrize(
    "source",
    ["def f(options: Mapping[str, Any]): ...", "self._options['force']", "options.get('force')", "{**options, 'a': 1}"],
)
def test_a_mapping_of_options_is_noticed(source):
    assert mappings_of_options(source, {"force"}) == [1]


def test_no_mapping_of_options_is_below_the_edge():
    names = {option for name in MODULES for option in module_called(name).MODULE.argument_spec}
    paths = [path for layer in LAYERS for path in (PLUGINS / "module_utils" / layer).rglob("*.py")]
    assert paths
    assert [(path, line) for path in paths for line in mappings_of_options(path.read_text(), names)] == []


def test_values_arrive_as_given_and_credentials_are_not_printed():
    options = build(RecoverOptions, params_of("pv_rebind", claims=["no claim"], force=True, aws={"secret_key": "hush"}))
    assert (options.selection.claims, options.repair.force, options.verify) == (["no claim"], True, True)
    assert options.repair.clouds.aws["secret_key"] == "hush"
    assert "hush" not in repr(options)


def test_an_operation_that_lacks_newer_options_is_finished_with_them_off():
    params = params_of("k8s_recovery_journal", namespaces=["other"], allow_downtime=True, aws={"region": "here"})
    finish = finishers({"pv_rebind": Typed(RecoverOptions, lambda run, options: options)}, params)["pv_rebind"]
    options = finish(None, SimpleNamespace(arguments={"claims": ["shop/data"], "allow_downtime": False}))
    assert (options.selection.claims, options.selection.namespaces) == (["shop/data"], ())
    assert (options.repair.downtime.allow_downtime, options.repair.clouds.aws["region"]) == (False, "here")
    assert (options.verify, options.allow_replace, options.repair.clouds.snapshot) == (False, False, None)
    assert options.repair.naming.snapshot_reuse_minutes == 15


def test_a_first_link_gets_the_selection_and_the_later_links_options():
    link = Typed(RecoverOptions, lambda run, options: options)
    params = params_of("k8s_pv_retain", namespaces=["shop"], before_repair={"to_zone": "b"})
    [asked] = first_links({"before_repair": link, "before_unstick": link}, params)
    assert (asked(None).selection.namespaces, asked(None).to_zone) == (["shop"], "b")
