"""Refuse a `List` of 30 MiB that is past the limit of objects: the time and the peak memory of a new Python."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from bench.measure import under

TARGET_SECONDS, TARGET_MIB, OBJECTS = 5, 300, 6500
LOAD = """
import sys
from ansible_collections.lifeboat.k8s.plugins.module_utils._errors import BadInput
from ansible_collections.lifeboat.k8s.plugins.module_utils._manifests.sources import load, locate
try:
    load(locate(sys.argv[1:]))
except BadInput as error:
    sys.exit("limit of 5000 objects" not in str(error))
sys.exit(1)
"""


def write(path):
    """As kubectl writes it, with the kind after the items. In pieces, since a child starts at its parent's size."""
    data = {f"key-{n}": "some value of a kind" for n in range(140)}
    item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}, "data": data}
    head, each, tail = "apiVersion: v1\nitems:\n", yaml.safe_dump([item]), "kind: List\n"
    if path.suffix == ".json":
        head, each, tail = '{"apiVersion": "v1", "items": [', f"{json.dumps(item)},", '{}], "kind": "List"}'
    with path.open("w") as file:
        file.writelines([head, *[each] * OBJECTS, tail])


def main():
    met = []
    with tempfile.TemporaryDirectory() as folder:
        for form in ("yaml", "json"):
            write(path := Path(folder, f"all.{form}"))
            started = time.monotonic()
            process = subprocess.Popen([sys.executable, "-c", LOAD, path])
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
            if status:
                sys.exit(f"The {form} file was not refused for its number of objects.")
            print(f"{form}: {path.stat().st_size / 2**20:.0f} MiB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
            met.append(under(TARGET_SECONDS, seconds, f"{form}: seconds until the refusal"))
            met.append(under(TARGET_MIB, usage.ru_maxrss / 1024, f"{form}: peak MiB"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
