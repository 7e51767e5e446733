"""Ansible loads an action that has the task's name in its main process, so every link inherits these imports."""

from ..plugin_utils.local_module import preload
from .operation import ActionModule

__all__ = ["ActionModule"]

preload("ns_force_finalize")
