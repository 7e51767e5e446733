"""Python imports this at start-up when its folder is on PYTHONPATH."""

import loopback_guard

loopback_guard.install()
