"""Downloads and builds what `make test-node` needs, since the tests themselves reach loopback only."""

import sys

from lab import binaries
from lab.errors import LabError
from lab.node import image

try:
    print(f"The nodes' image is in {image.prepare().root.parent}")
    binaries.locate()
except LabError as error:
    sys.exit(str(error))
