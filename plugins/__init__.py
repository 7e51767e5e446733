"""Imported before any of the plugins, so it is where an older Python can still be told so."""

import sys

OLDEST_PYTHON = (3, 11)


def too_old(python: str, version: str) -> str:
    return "lifeboat.k8s needs Python {}.{} or newer, but {} is {}.".format(*OLDEST_PYTHON, python, version)


# Ansible turns any other exception into "plugin not found". ansible-doc must go on to other collections.
if sys.version_info < OLDEST_PYTHON and not sys.argv[0].endswith("ansible-doc"):
    raise SystemExit(too_old(sys.executable, sys.version.split()[0]))
