"""The collections that the benchmarks compare with. They come with the `ansible` package."""

import json
import subprocess
import sys

from lab import environment

CONSTRAINTS = environment.ROOT / "constraints.txt"
FOLDER = environment.ROOT / "build" / "peers"
ENV = {"ANSIBLE_COLLECTIONS_PATH": FOLDER}


def install(collection):
    """Returns the collection's name and version."""
    manifest = FOLDER.joinpath("ansible_collections", *collection.split("."), "MANIFEST.json")
    if not manifest.exists():
        options = ["--quiet", "--no-deps", "--no-compile", "--target", FOLDER]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, "ansible", "-c", CONSTRAINTS], check=True)
    return f"{collection} {json.loads(manifest.read_text())['collection_info']['version']}"
