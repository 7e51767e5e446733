"""Import a module once, in Ansible's main process, so that the worker of each task inherits it."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

_PLUGINS = __name__.rsplit(".", 2)[0]


class _WithBytecode:
    """Gives our helpers to Python's own loader, since Ansible's compiles every file on every run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (path and name.startswith((f"{_PLUGINS}.module_utils.", f"{_PLUGINS}.plugin_utils."))):
            return None
        file = Path(path[0], f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if file.is_file() else None


def action_for(module: str) -> type:
    """The action plugin that runs in front of every module, once this module is imported."""
    if _WithBytecode not in sys.meta_path:
        sys.meta_path.insert(0, _WithBytecode)  # It stays, for the report and for what a module imports late.
    gc.disable()  # Imports make many objects and no garbage.
    try:
        importlib.import_module(f"{_PLUGINS}.modules.{module}")
        with contextlib.suppress(ImportError):  # The module reports it.
            importlib.import_module("urllib3")
        action: type = importlib.import_module(f"{_PLUGINS}.action.operation").ActionModule
    finally:
        gc.freeze()
        gc.enable()
    return action
