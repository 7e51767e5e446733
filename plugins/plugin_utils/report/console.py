"""The summary for a terminal or AWX's log: 100 columns, and about as long for 1,000 volumes as for ten."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

from .document import Document, Item, problems, references, subtitle, title, verdict, with_status
from .rows import Row, advice_summary, grouped, merged, outcomes, rows_of
from .text import WIDTH, is_command, label, printable, shortened, wrapped

T = TypeVar("T")
# Takes a heading and its tone: a severity, or "changed".
Paint: TypeAlias = Callable[[str, str], str]

_MOST_ROWS = 10
_MOST_STEPS = 5
_MOST_PARAGRAPHS = 25
_MOST_DETAIL = 4000
_COLUMNS = ("CLAIM", "STATE", "USERS", "DISK")
_HEADINGS = {"planned": "WOULD DO", "done": "DONE", "unchanged": "ALREADY SO", "skipped": "NOT ATTEMPTED"}


def render(document: Document, paint: Paint = lambda text, tone: text) -> str:
    where, rows = subtitle(document), rows_of(document)
    sections = [
        [*wrapped(title(document) + (f" ({where})" if where else "")), *wrapped(verdict(document))],
        *(_group(alike, paint) for alike in grouped(rows)),
        _advice(document),
        *(_steps(document, status, paint) for status in _HEADINGS),
        _now(document, rows),
        _paragraphs(paint("NOT SEEN", "warning"), document["unseen"]),
        _paragraphs("NOTES", document["notes"]),
        _problems(paint("REFUSED", "error"), problems(document, "refused")),
        _problems(paint("FAILED", "error"), problems(document, "failed")),
        _paragraphs(paint("ERROR", "error"), document["errors"]),
        [line for text in references(document) for line in wrapped(text)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _group(rows: list[Row], paint: Paint) -> list[str]:
    first, shown = rows[0], rows[:_MOST_ROWS]
    count = f" ({len(rows):,})" if len(rows) > 1 else ""
    heading = wrapped(f"{', '.join(first.codes)}{count}", f"{first.severity.upper()}  ")
    lines = [paint(line, first.severity) for line in heading]
    shared = [detail for detail in first.details if all(detail in row.details for row in rows)]
    header, *texts = _table(shown) if first.chain else [[], *(wrapped(row.name, "  ") for row in shown)]
    lines += header
    for row, text in zip(shown, texts, strict=True):
        lines += text
        lines += [line for detail in row.details if detail not in shared for line in _detail(detail, "    ")]
    lines += _more(len(rows) - len(shown))
    if shared:
        lines += _detail(" ".join(shared), "  Risk: ")
    return lines + _next(command for row in rows for command in row.commands)


def _table(rows: list[Row]) -> list[list[str]]:
    """The header's lines, then each row's. Names are never cut: where they are long, a row takes several lines."""
    cells = [[printable(cell) for cell in _cells(row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(_COLUMNS, *cells, strict=True)]
    if sum(widths) + 2 * len(widths) <= WIDTH:
        return [["  " + "  ".join(map(str.ljust, row, widths)).rstrip()] for row in (_COLUMNS, *cells)]
    stacked = (
        wrapped(f"{name}: {state}; users: {users}; disk: {disk}", "  ", "    ") for name, state, users, disk in cells
    )
    return [[], *stacked]


def _cells(row: Row) -> tuple[str, str, str, str]:
    chain = row.chain or {}
    links = [(noun, chain[noun]) for noun in ("claim", "volume") if chain[noun]]
    telling = [(noun, link) for noun, link in links if link["broken"] or link["state"] != "Bound"]
    state = ", ".join(f"{noun} {link['state']}" for noun, link in telling) or "Bound"
    workloads = chain["workloads"]
    users = "unknown" if workloads is None else workloads[0]["name"] if workloads else "none"
    if workloads and len(workloads) > 1:
        users += f" +{len(workloads) - 1}"
    disk = "-"
    if link := chain["disk"]:
        name = link["name"].rpartition("/")[2] if link["cloud"] else link["name"]
        disk = name if link["state"] in ("present", "not checked") else f"{name} ({link['state']})"
    return row.name, state, users, disk


def _now(document: Document, rows: list[Row]) -> list[str]:
    """What was read back after a repair."""
    chains = [now for _, now in outcomes(document, rows) if now] if with_status(document, "done") else []
    table = _table([Row(chain) for chain in chains[:_MOST_ROWS]])
    return ["NOW", *(line for lines in table for line in lines), *_more(len(chains) - _MOST_ROWS)] if chains else []


def _advice(document: Document) -> list[str]:
    summary = advice_summary(document)
    return wrapped(f"{summary}. lifeboat_report lists each with its command.", "ADVICE  ") if summary else []


def _steps(document: Document, status: str, paint: Paint) -> list[str]:
    lines = []
    for stage, actions in _by(with_status(document, status), lambda action: action["stage"]).items():
        lines += wrapped(f"{stage}:", "  ")
        for alike in _by(actions, lambda action: action["action"]).values():
            for action in alike[:_MOST_STEPS]:
                lines += _detail(f"{label(action)}: {action['detail']}", "    ", "      ")
            lines += _more(len(alike) - _MOST_STEPS, "    ")
    heading = paint(_HEADINGS[status], "changed") if status in ("planned", "done") else _HEADINGS[status]
    return [heading, *lines] if lines else []


def _problems(heading: str, causes: list[tuple[list[Item], str]]) -> list[str]:
    lines = []
    for alike, detail in causes[:_MOST_PARAGRAPHS]:
        lines += [line for item in alike[:_MOST_ROWS] for line in wrapped(label(item), "  ")]
        lines += _more(len(alike) - _MOST_ROWS)
        lines += _detail(detail, "    ")
        lines += _next((item["next"] for item in alike if item.get("next")), "    ")
    lines += _more(sum(len(alike) for alike, _ in causes[_MOST_PARAGRAPHS:]))
    return [heading, *lines] if lines else []


def _paragraphs(heading: str, texts: list[str]) -> list[str]:
    lines = [line for text in texts[:_MOST_PARAGRAPHS] for line in _detail(text, "  - ")]
    return [heading, *lines, *_more(len(texts) - _MOST_PARAGRAPHS)] if texts else []


def _next(commands: Iterable[str], indent: str = "  ") -> list[str]:
    texts, widened = merged(list(commands))
    lines = []
    for text in texts[:_MOST_ROWS]:
        lines += [f"{indent}Next: {printable(text)}"] if is_command(text) else wrapped(text, f"{indent}Next: ")
    if widened:
        lines += wrapped(
            "That selects whole namespaces. lifeboat_report has a command for each claim.", f"{indent}      "
        )
    return [*lines, *_more(len(texts) - _MOST_ROWS, indent)]


def _detail(text: str, first: str, rest: str | None = None) -> list[str]:
    return wrapped(shortened(text, _MOST_DETAIL), first, rest)


def _more(count: int, indent: str = "  ") -> list[str]:
    return [f"{indent}... and {count:,} more (lifeboat_report lists all)"] if count > 0 else []


def _by(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
