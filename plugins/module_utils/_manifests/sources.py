"""Find and read the files, folders and kustomize folders that the user named."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._errors import BadInput
from .._text import did_you_mean, listed, split_list
from .decoding import values_in
from .documents import Document, documents_in

# Set by the action plugin: where ansible-playbook was started. A module itself runs in the playbook's folder.
START_FOLDER_VARIABLE = "LIFEBOAT_START_FOLDER"
MOST_BYTES = 32 * 2**20
MOST_OBJECTS = 5000
MOST_FOLDER_ENTRIES = 20_000
RENDER_SECONDS = 120

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def locate(entries: Iterable[object] | None) -> list[Path]:
    """Absolute paths. An entry is split at commas and line ends, unless it names something as it stands."""
    start = Path(os.environ.get(START_FOLDER_VARIABLE) or Path.cwd())
    paths = []
    for entry in (str(entry) for entry in entries or () if entry is not None):
        for name in [entry] if entry.strip() and _find(entry, start) else split_list(entry):
            paths.append(_find(name, start) or _find(name.strip("'\""), start) or _missing(name, start))
    return list(dict.fromkeys(paths))


def load(paths: Iterable[Path]) -> list[Document]:
    reader, documents = _Reader(), []
    for path in paths:
        try:
            found = reader.documents_at(path)
        except OSError as error:
            raise BadInput(f"{error.filename or path} cannot be read: {error.strerror}.") from error
        if not found:
            raise BadInput(f"{path} gives no Kubernetes object, so nothing was done. Check lifeboat_manifests.")
        documents += found
    return documents


def _find(name: str, start: Path) -> Path | None:
    candidates = (folder / os.path.expanduser(name) for folder in (start, *_own_playbook_folder()))
    return next((path.resolve() for path in candidates if name and os.path.exists(path)), None)


def _own_playbook_folder() -> list[Path]:
    """A user's playbook may name manifests beside itself. Ours has none, and must not stand in for a typo."""
    return [] if Path("_each_cluster.yml").exists() else [Path.cwd()]


def _missing(name: str, start: Path) -> Path:
    if "://" in name:
        raise BadInput(f"{name} is a URL. Save it to a file, or list it in a kustomization.yaml, and give that.")
    path = start / os.path.expanduser(name)
    near = did_you_mean(path.name, os.listdir(path.parent)) if os.access(path.parent, os.R_OK | os.X_OK) else ""
    raise BadInput(f"lifeboat_manifests names {name}, but there is no {path}.{near}")


def _kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)


class _Reader:
    """Holds the limits over all that one run reads."""

    def __init__(self) -> None:
        self._bytes = self._objects = 0

    def documents_at(self, path: Path) -> list[Document]:
        if path.name in _KUSTOMIZATIONS:
            path = path.parent
        if path.is_dir() and _kustomization_in(path):
            _Reader()._vet(path, set())
            return self._parse(self._counted(_render(path), path), f"the output of kustomize for {path}")
        files = list(_files_below(path)) if path.is_dir() else [path]
        return [document for file in files for document in self._parse(self._read(file), str(file))]

    def _parse(self, content: bytes, source: str) -> list[Document]:
        documents = documents_in(content, source)
        self._objects += len(documents)
        if self._objects > MOST_OBJECTS:
            raise BadInput(f"With {source}, the manifests pass the limit of {MOST_OBJECTS} objects. Split the set.")
        return documents

    def _read(self, path: Path) -> bytes:
        if not path.is_file():
            raise BadInput(f"{path} is not a regular file. Save the manifests to one, and give that.")
        with path.open("rb") as file:
            return self._counted(file.read(MOST_BYTES + 1), path)

    def _counted(self, content: bytes, path: Path) -> bytes:
        self._bytes += len(content)
        if self._bytes > MOST_BYTES:
            raise BadInput(f"With {path}, the manifests pass the limit of {MOST_BYTES >> 20} MiB. Split the set.")
        return content

    def _vet(self, path: Path, visited: set[Path]) -> None:
        """Hold a kustomization's local resources to our limits, since kustomize has none."""
        file = _kustomization_in(path) if path.is_dir() else path
        if file is None or file in visited or not file.is_file():
            return
        visited.add(file)
        for _, value in values_in(self._read(file), str(file)):
            for key in ("resources", "bases", "components") if path.is_dir() and isinstance(value, dict) else ():
                for name in value[key] if isinstance(value.get(key), list) else ():
                    self._vet(Path(os.path.realpath(path / str(name))), visited)


def _files_below(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    entries, nested = 0, []
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        entries += len(folders) + len(files)
        if entries > MOST_FOLDER_ENTRIES:
            raise BadInput(f"{folder} holds more than {MOST_FOLDER_ENTRIES} files. Name the manifests' own folder.")
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if _kustomization_in(Path(parent)):
            nested.append(parent)
        for name in sorted(files):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)
    if nested:
        raise BadInput(f"{folder} holds kustomize folders: {listed(nested)}. Name the ones that you mean.")


def _render(folder: Path) -> bytes:
    if program := shutil.which("kustomize"):
        command = [program, "build", str(folder)]
    elif program := shutil.which("kubectl"):
        command = [program, "kustomize", str(folder)]
    else:
        raise BadInput(
            f"{folder} is a kustomize folder, but neither kustomize nor kubectl is on the PATH. "
            "Install one, or save the output of `kustomize build` to a file and give that."
        )
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=RENDER_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise BadInput(f"{program} did not render {folder} in {RENDER_SECONDS} s. Is a remote base down?") from error
    if done.returncode:
        raise BadInput(f"{program} cannot render {folder}: {done.stderr.decode(errors='replace').strip()[-2000:]}")
    return done.stdout
