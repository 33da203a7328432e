"""Templates, and the filters that they use. Whatever is not `Markup` is escaped."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from turnback.console.highlighting import rows_of
from turnback.display.terminal import escaped
from turnback.display.turns import shown_author, shown_path
from turnback.display.words import ago, local_time, one_line, plural

_MARKDOWN = MarkdownIt("js-default").disable(["link", "image", "autolink", "reference"])


def url(path: str, /, **query: object) -> str:
    """Params that are empty are left out."""
    given = {name: value for name, value in query.items() if value}
    return quote(path) + (f"?{urlencode(given, safe='/', errors='surrogateescape')}" if given else "")


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


def _lines(text: str) -> str:
    return "\n".join(map(escaped, text.replace("\r\n", "\n").split("\n")))


def _prose(message: str) -> Markup:
    """One of the daemon's messages, which put commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(_lines(message)))))


_TEMPLATES = Environment(
    loader=PackageLoader("turnback.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(url=url, rows_of=rows_of)
_TEMPLATES.filters.update(
    ago=ago,
    author=shown_author,
    exact_path=shown_path,
    line=lambda text: escaped(one_line(text)),
    lines=_lines,
    local_time=local_time,
    markdown=lambda text: Markup(_MARKDOWN.render(text)),
    number="{:,}".format,
    plural=plural,
    prose=_prose,
    sentence=lambda text: text[:1].upper() + text[1:],
    visible=escaped,
    words=lambda name: name.replace("_", " "),
)
