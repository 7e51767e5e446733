"""The outcome of every crash point, in one file for each version and scenario."""

import json
import threading
from collections import Counter, defaultdict

from crash.matrix import FAILED, NOT_REACHED, SURVIVED
from crash.tap import points_of

NOT_RUN = "not run"


class Results:
    def __init__(self, folder, version, scenario, resume):
        self._path = folder / version / f"{scenario.name}.json"
        self._lock = threading.Lock()
        self._data = {"operation": scenario.operation, "points": {}}
        if resume and self._path.exists():
            self._data["points"] = json.loads(self._path.read_text())["points"]

    @property
    def is_complete(self):
        points = self._data["points"].values()
        return bool(points) and all(point["outcome"] in (SURVIVED, NOT_REACHED) for point in points)

    def due(self, writes):
        """Register the points of these writes, and return every point that has not been survived."""
        points = self._data["points"]
        points.pop("undisturbed", None)
        for write, fault in points_of(writes):
            points.setdefault(f"{fault} {write}", {"outcome": NOT_RUN})
        self._save()
        return [name.split(" ", 1)[::-1] for name, point in points.items() if point["outcome"] != SURVIVED]

    def note(self, point, outcome, detail=""):
        with self._lock:
            self._data["points"][point] = {"outcome": outcome, "detail": detail}
            self._save()

    def _save(self):
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self._data, indent=1))
        draft.replace(self._path)


def summary(folder):
    """A Markdown table of points survived, the points that were not, and whether none failed or is left to run."""
    counts, others = defaultdict(Counter), []
    versions = sorted(path.name for path in folder.iterdir() if path.is_dir())
    scenarios = defaultdict(set)
    for path in sorted(folder.glob("*/*.json")):
        data, version = json.loads(path.read_text()), path.parent.name
        for row in (data["operation"], "All"):
            scenarios[row].add(path.stem)
            counts[row, version].update(point["outcome"] for point in data["points"].values())
        for name, point in data["points"].items():
            if point["outcome"] in (FAILED, NOT_REACHED):
                others.append(f"{point['outcome']}: {version} {path.stem}: {name}")
    lines = [f"| Operation | Scenarios | {' | '.join(versions)} |", "|---" * (len(versions) + 2) + "|"]
    for row in sorted(scenarios, key=lambda name: (name == "All", name)):
        cells = (counts[row, version] for version in versions)
        shown = (f"{cell[SURVIVED]} of {cell.total() - cell[NOT_REACHED]}" for cell in cells)
        lines.append(f"| {row} | {len(scenarios[row])} | {' | '.join(shown)} |")
    passed = not any(cell[FAILED] or cell[NOT_RUN] for cell in counts.values())
    return "\n".join([*lines, "", *others]), passed
