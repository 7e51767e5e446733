"""Read and change one user's auth-provider settings in a kubeconfig file, and leave every other value as it is."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import BadInput

_TEXT = "tag:yaml.org,2002:str"


@dataclass(frozen=True)
class SavedSettings:
    path: Path
    user: str

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Unlike kubectl's lock file, this cannot be left behind by a run that is killed."""
        with self.path.open("rb") as file:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK)

    def tokens(self) -> dict[str, str]:
        pairs = self._parsed()[1].value
        return {key.value: value.value for key, value in pairs if key.value in ("id-token", "refresh-token")}

    def write(self, changes: Mapping[str, str]) -> None:
        import yaml

        root, settings = self._parsed()
        settings.value = [pair for pair in settings.value if pair[0].value not in changes]
        for pair in changes.items():
            settings.value.append(tuple(yaml.ScalarNode(_TEXT, text, style='"') for text in pair))
        # Nodes keep their style, so JSON stays JSON as long as no line is folded.
        content = yaml.serialize(root, allow_unicode=True, width=2**30).encode()
        # In place, as kubectl does, since it may be a link or a mount. It is never empty for a reader.
        with self.path.open("r+b") as file:
            file.write(content.ljust(os.fstat(file.fileno()).st_size, b"\n"))
            file.truncate(len(content))
            os.fsync(file.fileno())

    def _parsed(self) -> tuple[Any, Any]:
        import yaml

        with suppress(yaml.YAMLError, StopIteration, ValueError, TypeError, AttributeError):
            root = yaml.compose(self.path.read_bytes(), yaml.SafeLoader)
            entry = next(each for each in _at(root, "users").value if _at(each, "name").value == self.user)
            return root, _at(entry, "user", "auth-provider", "config")
        raise BadInput(f"The kubeconfig {self.path} has no auth-provider settings for {self.user}. Log in again.")


def _at(node: Any, *path: str) -> Any:
    for name in path:
        node = next(value for key, value in node.value if key.value == name)
    return node
