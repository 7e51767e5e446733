"""Importing the modules in Ansible's main process leaves that process as it was, and compiles little."""

import json
import subprocess
import sys

from lab.environment import ROOT

SCRIPT = """
import gc, json, sys
from ansible.plugins.loader import action_loader, init_plugin_loader

init_plugin_loader([sys.argv[1]])
import urllib3  # Some of its versions add a finder of their own.

state = lambda: [repr(sys.meta_path), repr(sys.path_hooks), gc.get_freeze_count(), gc.get_threshold(), gc.isenabled()]
before, compiled = state(), []
sys.addaudithook(lambda event, given: event == "compile" and compiled.append(str(given[1])))
assert action_loader.get("lifeboat.k8s.pv_rebind", class_only=True)
loaded = [name for name in sys.modules if ".lifeboat.k8s." in name]
print(json.dumps([before, state(), len(loaded), [name for name in compiled if "/module_utils/_" in name]]))
"""


def test_the_main_process_keeps_its_finders_and_its_collector(tmp_path):
    command = [sys.executable, "-X", f"pycache_prefix={tmp_path}", "-c", SCRIPT, ROOT / "collections"]
    outputs = [subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True) for _ in range(2)]
    (*_, at_first), (before, after, loaded, compiled) = (json.loads(each.stdout) for each in outputs)
    assert after == before
    assert (loaded > 100, len(at_first) > 100, compiled) == (True, True, [])
