"""The whole report in Markdown, for a ticket."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .document import Document, Item, advice, references, subtitle, title, verdict
from .rows import Row, advice_summary, rows_of
from .text import is_command, label, printable

# An underscore between letters is no markup, and variable names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def render(document: Document) -> str:
    facts = ", ".join(filter(None, (subtitle(document), document["time"])))
    blocks = [f"# {_text(title(document))}", _text(facts), f"**{_text(verdict(document))}**"]
    blocks += map(_text, references(document))
    blocks += _section("Errors", _bullets(document["errors"]))
    blocks += _section("Refused", (block for refusal in document["refusals"] for block in _refusal(refusal)))
    blocks += _section("Findings", (block for row in rows_of(document) for block in _row(row)))
    blocks += _section("Not seen", _bullets(document["unseen"]))
    steps = [(_text(a["stage"]), a["status"], _text(label(a)), _text(a["detail"])) for a in document["actions"]]
    blocks += _section("Steps", _table(("Stage", "Status", "Object", "Detail"), steps))
    blocks += _section("Notes", _bullets(document["notes"]))
    if tips := [(f["code"], _text(label(f)), _text(f["detail"]), _text(f["next"])) for f in advice(document)]:
        blocks += ["## Advice", f"{advice_summary(document)}.", *_table(("Code", "Object", "Detail", "Next"), tips)]
    return "\n\n".join(blocks) + "\n"


def _row(row: Row) -> Iterator[str]:
    yield f"### {row.severity.upper()}: {_text(row.name)}"
    if chain := row.chain:
        links = [("workload", link) for link in chain["workloads"] or ()]
        links += [(noun, chain[noun]) for noun in ("claim", "volume", "disk", "snapshot") if chain[noun]]
        cells = [(noun, _text(link["name"]), _state(link)) for noun, link in links]
        yield from _table(("Link", "Name", "State"), cells)
    yield "\n".join(f"- `{finding['code']}`: {_text(finding['detail'])}" for finding in row.findings)
    yield from map(_next, row.commands)


def _state(link: Item) -> str:
    return _text(link["state"]) + (" **(broken)**" if link["broken"] else "")


def _refusal(refusal: Item) -> Iterator[str]:
    yield f"**{_text(label(refusal))}**: {_text(refusal['detail'])}"
    if refusal["next"]:
        yield _next(refusal["next"])


def _next(text: str) -> str:
    # A command is one line that starts with a program's name, so it cannot close the fence.
    return f"```sh\n{printable(text)}\n```" if is_command(text) else f"Next: {_text(text)}"


def _section(heading: str, blocks: Iterable[str]) -> list[str]:
    body = list(blocks)
    return [f"## {heading}", *body] if body else []


def _bullets(texts: list[str]) -> list[str]:
    return ["\n".join(f"- {_text(text)}" for text in texts)] if texts else []


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows)]
    return ["\n".join(lines)] if len(lines) > 2 else []


def _text(value: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(value).strip())
