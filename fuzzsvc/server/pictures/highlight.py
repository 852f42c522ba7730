"""Highlighted source. Pygments escapes the text; pictures.css colours its classes."""

from functools import lru_cache

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

# Lexing takes about a millisecond a kilobyte, and a longer script is mostly data.
LONGEST_HIGHLIGHTED = 20_000


@lru_cache(maxsize=64)
def python(source: str) -> Markup:
    if len(source) > LONGEST_HIGHLIGHTED:
        return escape(source)
    lexer = PythonLexer(stripnl=False, ensurenl=False)
    return Markup(highlight(source, lexer, HtmlFormatter(nowrap=True)).removesuffix("\n"))
