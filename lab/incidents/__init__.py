"""Incidents to practise on, one a file.

A file's name, with hyphens, names the incident, and its docstring says what happened.
Its `stage(lab, namespace)` builds the incident and returns the command that repairs it.
"""

import importlib
import pkgutil

from lab.errors import LabError


def names():
    found = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(name.replace("_", "-") for name in found if not name.startswith("_"))


def load(name):
    name = name.strip().lower().replace("_", "-")
    if name not in names():
        problem = f"There is no incident named {name!r}." if name else "Name an incident."
        raise LabError(f"{problem} Run `make lab-stage INCIDENT=NAME` with one of:\n{catalogue()}")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")


def catalogue():
    return "\n".join(f"  {name:<24}{load(name).__doc__.splitlines()[0]}" for name in names())


def recover_command(namespace, downtime=False):
    consent = " -e lifeboat_allow_downtime=true" if downtime else ""
    return f"ansible-playbook lifeboat.k8s.recover -e lifeboat_namespaces={namespace}{consent}"
