"""The whole report in Markdown, for a ticket."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .document import Document, Item, advice, problems, references, subtitle, title, verdict
from .rows import Row, advice_summary, outcomes, rows_of, state_of
from .text import is_command, label, printable

# An underscore between letters is no markup, and variable names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def render(document: Document) -> str:
    rows = rows_of(document)
    facts = ", ".join(filter(None, (subtitle(document), document["time"])))
    blocks = [f"# {_text(title(document))}", _text(facts), f"**{_text(verdict(document))}**"]
    blocks += map(_text, references(document))
    blocks += _section("Errors", _bullets(document["errors"]))
    blocks += _section("Refused", (block for each in problems(document, "refused") for block in _refusal(*each)))
    blocks += _section("Findings", (block for row in rows for block in _row(row)))
    repaired = [now for _, now in outcomes(document, rows) if now and not document["check_mode"]]
    blocks += _section("After this run", (block for chain in repaired for block in _chain(chain)))
    blocks += _section("Not seen", _bullets(document["unseen"]))
    steps = [(_text(a["stage"]), a["status"], _text(label(a)), _text(a["detail"])) for a in document["actions"]]
    blocks += _section("Steps", _table(("Stage", "Status", "Object", "Detail"), steps))
    blocks += _section("Notes", _bullets(document["notes"]))
    if tips := [(f["code"], _text(label(f)), _text(f["detail"]), _text(f["next"])) for f in advice(document)]:
        blocks += ["## Advice", f"{advice_summary(document)}.", *_table(("Code", "Object", "Detail", "Next"), tips)]
    return "\n\n".join(blocks) + "\n"


def _row(row: Row) -> Iterator[str]:
    yield f"### {row.severity.upper()}: {_text(row.name)}"
    yield from _chain(row.chain) if row.chain else ()
    yield "\n".join(f"- `{finding['code']}`: {_text(finding['detail'])}" for finding in row.findings)
    yield from map(_next, row.commands)


def _state(link: Item) -> str:
    return _text(state_of(link)) + (" **(broken)**" if link["broken"] else "")


def _chain(chain: Item) -> list[str]:
    links = [("workload", link) for link in chain["workloads"] or ()]
    links += [(noun, chain[noun]) for noun in ("claim", "volume", "disk", "snapshot") if chain[noun]]
    return _table(("Link", "Name", "State"), ((noun, _text(link["name"]), _state(link)) for noun, link in links))


def _refusal(refusals: list[Item], cause: str) -> Iterator[str]:
    yield f"**{', '.join(_text(label(refusal)) for refusal in refusals)}**: {_text(cause)}"
    yield from map(_next, dict.fromkeys(refusal["next"] for refusal in refusals if refusal["next"]))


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
