"""Text for `print` that remembers its structure, so that a notebook can show the same thing as HTML."""

import textwrap
from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import Any

_WIDTH = 110
_LABEL_WIDTH = 15
_CELL = "text-align:left;vertical-align:top"
# The two classes keep MathJax from reading a name with dollar signs as a formula.
_WRAPPER = '<div class="gibbspost tex2jax_ignore mathjax_ignore">{}</div>'


class Line(str):
    """A part of a report, with its own HTML."""

    html = ""
    is_row = False


class Report(str):
    """Lines, joined."""

    lines: tuple[str, ...] = ()


def row(label: str, text: str, *, plain: str | None = None) -> Line:
    """A labelled line. `plain` replaces the usual layout of its text."""
    indent = f"  {label:<{_LABEL_WIDTH}}"
    hanging = " " * (_LABEL_WIDTH + 2)
    line = Line(plain or textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=hanging))
    line.html = f'<tr><th style="{_CELL}">{escape(label)}</th><td style="{_CELL}">{escape(text)}</td></tr>'
    line.is_row = True
    return line


def table(frame: Any, **formats: Any) -> Line:
    """A pandas frame, under the options that `to_string` and `to_html` share."""
    line = Line(frame.to_string(**formats))
    line.html = frame.to_html(escape=True, border=0, **formats)
    return line


def report(lines: Iterable[str]) -> Report:
    kept = tuple(lines)
    joined = Report("\n".join(kept))
    joined.lines = kept
    return joined


def as_html(text: str) -> str:
    """Every piece of text is escaped, since labels and columns have the user's own names."""
    lines = text.lines if isinstance(text, Report) else text.splitlines()
    blocks = []
    for are_rows, some in groupby(lines, lambda line: isinstance(line, Line) and line.is_row):
        markup = "".join(line.html if isinstance(line, Line) else f"<p>{escape(line)}</p>" for line in some)
        blocks.append(f'<table style="margin-left:0">{markup}</table>' if are_rows else markup)
    return _WRAPPER.format("".join(blocks))
