"""Installs packages from conda-forge, in a process of its own.

rattler's threads still call into Python after their work is done, which can crash an interpreter that is shutting
down (pyo3-async-runtimes#40). So the process that loads it ends without shutting down.
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path


def install(prefix: Path, wanted: list[str]) -> str:
    """Returns what went wrong; empty if nothing."""
    # -P, or lab/operator.py would stand in for Python's own.
    command = [sys.executable, "-P", __file__, os.fspath(prefix), *wanted]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    return done.stderr.strip() or f"the installer ended with status {done.returncode}" if done.returncode else ""


async def _install(prefix: str, *wanted: str) -> None:
    # rattler does its networking in Rust, so the loopback guard does not stand in its way.
    import rattler
    from rattler import exceptions

    try:
        records = await rattler.solve(["conda-forge"], list(wanted), virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)
    except (exceptions.GatewayError, exceptions.SolverError, exceptions.InstallerError) as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
