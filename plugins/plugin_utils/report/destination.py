"""Where the report file goes, and writing it whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils._errors import BadInput

EXTENSIONS = (".json", ".md", ".html")


def report_path(value: object, task_vars: Mapping[str, Any]) -> Path | None:
    """The file that `lifeboat_report` means for this host, if it is set. Raises BadInput if it is unusable."""
    text = "" if value is None else str(value).strip()
    if not text:
        return None
    path = Path(os.path.expanduser(text)).absolute()
    if path.suffix.lower() not in EXTENSIONS:
        raise BadInput(f"lifeboat_report is {text!r}. Its name must end in .json, .md or .html.")
    if len(task_vars.get("ansible_play_hosts_all") or ()) > 1:
        path = path.with_stem(f"{path.stem}-{quote(task_vars['inventory_hostname'], safe='')}")
    if not os.path.isdir(path.parent):
        raise BadInput(f"lifeboat_report is {text!r}, but the folder {path.parent} does not exist. Create it first.")
    if os.path.isdir(path):
        raise BadInput(f"lifeboat_report is {text!r}, which is a folder. Name a file.")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise BadInput(f"lifeboat_report is {text!r}, but the folder {path.parent} is not writable. Name another.")
    return path


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one. A file that exists keeps its mode, and a link stays a link."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".lifeboat-report-{secrets.token_hex(4)}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise BadInput(f"The report could not be written to {path}: {error.strerror}.") from error
