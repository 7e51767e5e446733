"""Python imports this at start-up when its folder is on PYTHONPATH."""

import gc
import os

import loopback_guard

loopback_guard.install()
if threshold := os.environ.get("LIFEBOAT_LAB_GC_THRESHOLD"):
    gc.set_threshold(int(threshold))
