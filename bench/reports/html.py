"""Tables as one page that needs no other file."""

from collections.abc import Iterable
from pathlib import Path

from bench.reports.table import Table


def page(title: str, tables: Iterable[Table]) -> str:
    from jinja2 import Template

    text = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = Template(text, autoescape=True, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    return str(template.render(title=title, tables=list(tables)))
