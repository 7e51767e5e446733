"""Import a module once, in Ansible's main process, so that the worker of each task inherits it.

Ansible's loader compiles every file on every run, so ours are given to Python's own, which keeps their bytecode.
"""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path

_PACKAGE = __name__.rsplit(".", 2)[0]
_FOLDER = Path(__file__).parent.parent
_RELATIVE_IMPORT = re.compile(r"\nfrom (\.[\w.]*) import ([\w, ]*)")


def action_for(module: str) -> type:
    """The action plugin that runs in front of every module, once this module is imported."""
    visited: set[str] = set()
    _load(f"{_PACKAGE}.modules.{module}", visited)
    for action in ("operation", "report"):
        for name in _imports_of(f"{_PACKAGE}.action.{action}", _FOLDER / "action" / f"{action}.py"):
            _load(name, visited)
    with contextlib.suppress(ImportError):  # The module reports it.
        importlib.import_module("urllib3")
    plugin: type = importlib.import_module(f"{_PACKAGE}.action.operation").ActionModule
    return plugin


def _load(name: str, visited: set[str]) -> None:
    """Import one of our files after those that it imports. Any that is missed is left to Ansible's loader."""
    if name in sys.modules or name in visited:
        return
    visited.add(name)
    if not (file := _file_of(name)):
        return
    for imported in _imports_of(name, file):
        _load(imported, visited)
    spec = spec_from_file_location(name, file)
    if name in sys.modules or not (spec and spec.loader):
        return
    package, _, last = name.rpartition(".")
    parent = importlib.import_module(package)
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    setattr(parent, last, module)


def _imports_of(name: str, file: Path) -> Iterator[str]:
    for source, names in _RELATIVE_IMPORT.findall(file.read_text(encoding="utf-8")):
        yield (absolute := resolve_name(source, name.rpartition(".")[0]))
        if not _file_of(absolute):  # The names are files of a folder.
            yield from (f"{absolute}.{each.split()[0]}" for each in names.split(",") if each.strip())


@cache
def _file_of(name: str) -> Path | None:
    """None for a folder, and for a name that a file defines."""
    file = _FOLDER / f"{name.removeprefix(f'{_PACKAGE}.').replace('.', '/')}.py"
    return file if file.is_file() else None
