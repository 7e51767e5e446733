"""Ansible loads the action that has a task's name in its main process."""

from ..plugin_utils.preload import action_for

ActionModule = action_for("k8s_reset")
