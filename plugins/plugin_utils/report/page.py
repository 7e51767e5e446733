"""The whole report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from pathlib import Path

import jinja2
from markupsafe import Markup

from .document import Document, advice, problems, references, subtitle, title, verdict
from .rows import advice_summary, outcomes, rows_of
from .text import closing_command, is_command, label, printable

_TEMPLATE = Path(__file__).with_name("page.html.j2")


def render(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["label"] = label
    environment.filters["closing_command"] = closing_command
    environment.tests["command"] = is_command
    rows = rows_of(document)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        report=document,
        title=title(document),
        subtitle=subtitle(document),
        verdict=verdict(document),
        references=references(document),
        rows=rows,
        outcomes=outcomes(document, rows),
        failed=problems(document, "failed"),
        refused=problems(document, "refused"),
        advice=advice(document),
        advice_summary=advice_summary(document),
    )
