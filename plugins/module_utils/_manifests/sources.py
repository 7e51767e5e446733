"""Find and read the files, folders and kustomize folders that the user named."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._errors import BadInput
from .._text import did_you_mean, listed, split_list
from .decoding import Measured, measured
from .documents import Document, documents_of
from .limits import MOST_BYTES, PastLimit, Tally
from .limits import MOST_OBJECTS as MOST_OBJECTS

# Set by the action plugin: where ansible-playbook was started. A module itself runs in the playbook's folder.
START_FOLDER_VARIABLE = "LIFEBOAT_START_FOLDER"
MOST_FOLDER_ENTRIES = 20_000
RENDER_SECONDS = 120

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


@dataclass(frozen=True)
class ManifestEntry:
    """One entry of lifeboat_manifests, with an absolute path."""

    path: Path
    left_out: bool = False

    def __str__(self) -> str:
        return f"!{self.path}" if self.left_out else str(self.path)


def locate(entries: Iterable[object] | None) -> list[ManifestEntry]:
    """An entry is split at commas and line ends, unless it names something as it stands."""
    start = Path(os.environ.get(START_FOLDER_VARIABLE) or Path.cwd())
    found = []
    for entry in (str(entry) for entry in entries or () if entry is not None):
        is_whole = entry.strip() and _find(entry.removeprefix("!"), start)
        for name in [entry] if is_whole else split_list(entry):
            found += _entries(name, start) or _entries(name.strip("'\""), start) or _missing(name, start)
    return list(dict.fromkeys(found))


def load(entries: Iterable[ManifestEntry]) -> list[Document]:
    entries = list(entries)
    left_out = {entry.path for entry in entries if entry.left_out}
    reader = _Reader(left_out)
    # Everything is measured before anything is built.
    files = {entry.path: reader.files_at(entry.path) for entry in entries if not entry.left_out}
    if unused := sorted(left_out - reader.passed_over):
        raise BadInput(
            f"lifeboat_manifests leaves out {listed(unused)}, which is in none of the plain folders that it names. "
            "A kustomize folder is always read whole."
        )
    documents = []
    for path, contents in files.items():
        found = []
        for content in contents:
            with _way_past(Path(content.source), path):
                found += documents_of(content)
        if not found:
            raise BadInput(f"{path} gives no Kubernetes object, so nothing was done. Check lifeboat_manifests.")
        documents += found
    return documents


def _entries(name: str, start: Path) -> list[ManifestEntry]:
    if path := _find(name, start):
        return [ManifestEntry(path)]
    if not name.startswith("!"):
        return []
    pattern = name[1:].strip()
    if path := _find(pattern, start):
        return [ManifestEntry(path, left_out=True)]
    matches = glob.glob(os.path.expanduser(pattern), root_dir=start, recursive=True)
    return [ManifestEntry((start / match).resolve(), left_out=True) for match in sorted(matches)]


@contextmanager
def _way_past(file: Path, named: Path) -> Iterator[None]:
    """A folder may hold YAML that is no manifest, such as a chart's values."""
    try:
        yield
    except BadInput as error:
        if isinstance(error, PastLimit) or named not in file.parents:
            raise
        raise BadInput(f"{error} To leave the file out, add '!{file}' to lifeboat_manifests.") from error


def _find(name: str, start: Path) -> Path | None:
    candidates = (folder / os.path.expanduser(name) for folder in (start, *_own_playbook_folder()))
    return next((path.resolve() for path in candidates if name and os.path.exists(path)), None)


def _own_playbook_folder() -> list[Path]:
    """A user's playbook may name manifests beside itself. Ours has none, and must not stand in for a typo."""
    return [] if Path("_each_cluster.yml").exists() else [Path.cwd()]


def _missing(name: str, start: Path) -> list[ManifestEntry]:
    if "://" in name:
        raise BadInput(f"{name} is a URL. Save it to a file, or list it in a kustomization.yaml, and give that.")
    path = start / os.path.expanduser(name.removeprefix("!"))
    near = did_you_mean(path.name, os.listdir(path.parent)) if os.access(path.parent, os.R_OK | os.X_OK) else ""
    raise BadInput(f"lifeboat_manifests names {name}, but there is no {path}.{near}")


def _kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in _KUSTOMIZATIONS if (folder / name).is_file()), None)


class _Reader:
    """Holds the limits over all that one run reads."""

    def __init__(self, left_out: set[Path]) -> None:
        self._left_out, self._tally = left_out, Tally()
        self.passed_over: set[Path] = set()

    def files_at(self, path: Path) -> list[Measured]:
        if path.name in _KUSTOMIZATIONS:
            path = path.parent
        try:
            if path.is_dir() and _kustomization_in(path):
                _Reader(set())._vet(path, set())
                return [self._measured(_render(path), f"the output of kustomize for {path}")]
            found = []
            for file in list(self._files_below(path)) if path.is_dir() else [path]:
                with _way_past(file, path):
                    found.append(self._read(file))
            return found
        except OSError as error:
            raise BadInput(f"{error.filename or path} cannot be read: {error.strerror}.") from error

    def _read(self, path: Path) -> Measured:
        if not path.is_file():
            raise BadInput(f"{path} is not a regular file. Save the manifests to one, and give that.")
        with path.open("rb") as file:
            return self._measured(file.read(MOST_BYTES + 1), str(path))

    def _measured(self, content: bytes, source: str) -> Measured:
        self._tally.add(source, size=len(content))
        return measured(content, source, self._tally)

    def _vet(self, path: Path, visited: set[Path]) -> None:
        """Hold a kustomization's local resources to our limits, since kustomize has none."""
        file = _kustomization_in(path) if path.is_dir() else path
        if file is None or file in visited or not file.is_file():
            return
        visited.add(file)
        content = self._read(file)
        for _, value in content.values() if path.is_dir() else ():
            for key in ("resources", "bases", "components") if isinstance(value, dict) else ():
                for name in value[key] if isinstance(value.get(key), list) else ():
                    self._vet(Path(os.path.realpath(path / str(name))), visited)

    def _files_below(self, folder: Path) -> Iterator[Path]:
        def fail(error: OSError) -> None:
            raise error

        entries, nested = 0, []
        for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
            entries += len(folders) + len(files)
            if entries > MOST_FOLDER_ENTRIES:
                raise BadInput(f"{folder} holds more than {MOST_FOLDER_ENTRIES} files. Name the manifests' own folder.")
            folders[:], files = self._wanted(parent, folders), self._wanted(parent, files)
            if _kustomization_in(Path(parent)):
                nested.append(parent)
            yield from (Path(parent, name) for name in files if name.lower().endswith(_SUFFIXES))
        if nested:
            raise BadInput(
                f"{folder} holds kustomize folders: {listed(nested)}. Name the ones that you mean, "
                f"or leave each out of lifeboat_manifests, as in '!{nested[0]}'."
            )

    def _wanted(self, parent: str, names: list[str]) -> list[str]:
        wanted = []
        for name in sorted(names):
            if self._left_out and (path := Path(os.path.realpath(Path(parent, name)))) in self._left_out:
                self.passed_over |= {each for each in self._left_out if each.is_relative_to(path)}
            elif not name.startswith("."):
                wanted.append(name)
        return wanted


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
