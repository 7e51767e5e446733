"""A real Kubernetes control plane with a simulated node and storage. See docs/lab.md.

The lab is the tests' oracle, so it never imports the collection.
"""

from lab.api import ApiError
from lab.cluster import Lab
from lab.errors import LabError
from lab.waiting import wait_until

__all__ = ["ApiError", "Lab", "LabError", "wait_until"]
