"""An MkDocs hook that renders formulas as MathML, so that the site needs no script and no network."""

import html
import logging
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
log = logging.getLogger("mkdocs.hooks.formulas")


def on_page_content(content: str, *, page, **_) -> str:
    def render(match: re.Match[str]) -> str:
        tag = match[1]
        source = html.unescape(match[2])
        mathml = convert(source, display="block" if tag == "div" else "inline")
        if re.search(r">\\[A-Za-z]|>&<", mathml):
            log.warning("%s: cannot render %s", page.file.src_uri, source)
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return FORMULA.sub(render, content)
