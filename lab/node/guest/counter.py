"""A pod's program. It appends a counter to its disk, and reports each write once its fsync has returned.

When told to stop, it writes on for as long as the node has its hold file. It starts no process, which under emulation
would take all of the machine's time.
"""

import itertools
import os
import signal
import sys
import time

name, life, stops = sys.argv[1], os.urandom(4).hex(), []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))

with open("/run/lab/writes", "w") as host:
    for count in itertools.count(1):
        if stops and not os.path.exists(f"/run/lab/hold-{name}"):
            break
        outcome = "synced"
        try:
            with open("/disk/data", "a") as disk:
                print(f"{life}:{count}", file=disk, flush=True)
                os.fsync(disk)
        except OSError:
            outcome = "failed"
        print(name, outcome, f"{life}:{count}", file=host, flush=True)
        time.sleep(0.1)
