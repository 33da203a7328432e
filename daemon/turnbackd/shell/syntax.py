"""Text to a syntax tree.

tree-sitter-bash misreads many heredocs and splits words at line continuations, so both are taken out first.
"""

import re
import time
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

from turnbackd.shell import zsh

# `<<EOF` becomes a redirection from a file named with this and the heredoc's number.
HEREDOC = "\ue002"

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 1024
# The parser cannot be interrupted once it has read its input, and takes quadratic time over a pipeline.
_MAX_TOKENS = 12_000
_MAX_PIPES = 400
_KEPT_AT_END = 500
_MAX_ZSH_LENGTH = 20_000
_TOKEN = re.compile(r"""[ \t]*+(?:'[^']*+'|"(?:[^"\\$`]|\\.)*+"|[\w./~=:+-]++|\|\||&&|.)""", re.DOTALL)
_IN_CODE = re.compile(
    r"""\\.|\$'(?:[^'\\]|\\.)*+'|'[^']*'|(?<![^\s;&|(])\#[^\n]*|\(\([^()\n]*\)\)|<<<|["()\n]"""
    r"""|<<(?P<tabs>-?)[ \t]*(?P<end>(?:'[^'\n]*'|"[^"\n]*"|\\?[^\s;&|<>()'"`])++)""",
    re.DOTALL,
)
# The parser takes `time` for a program, and what follows for its arguments.
_TIME_KEYWORD = re.compile(r"(?:^|(?<=[;&|(\n])) ?time +(?=(?:for|while|until|if|case|\{) |\w+=)")
_IN_QUOTES = re.compile(r'\\.|"|\$\(\([^()\n]*\)\)|\$\(', re.DOTALL)


class Heredoc(NamedTuple):
    body: str
    expands: bool


class Syntax(NamedTuple):
    root: Node
    source: bytes
    heredocs: list[Heredoc]
    cut_short: bool

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def garbled_lines(self) -> list[str]:
        """The lines in which the parser met an error."""
        lines, rows, pending = self.source.split(b"\n"), set[int](), [self.root]
        while pending:
            node = pending.pop()
            if node.is_error or node.is_missing:
                # The statements that were made out inside an error are followed as usual.
                loose = [child for child in node.children if child.child_count == 0] or [node]
                rows.update(child.start_point.row for child in loose)
            pending += [child for child in node.children if child.has_error]
        return [lines[row].decode(errors="replace")[:_CHUNK] for row in sorted(rows) if row < len(lines)]


def parse(text: str, deadline: float, *, is_zsh: bool = False) -> Syntax:
    """Whatever has not been read by `deadline`, on the monotonic clock, is left out."""
    heredocs: list[Heredoc] = []
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "").rstrip(" \t")
    if "<<" in text or "\\\n" in text:
        text = _lift_heredocs(text, heredocs, deadline)
    if is_zsh and len(text) <= _MAX_ZSH_LENGTH:
        text = zsh.as_bash(text)
    if "time" in text:
        text = _TIME_KEYWORD.sub("", text)
    if len(text) <= _CHUNK:
        source = text.encode(errors="replace")
        return Syntax(Parser(_BASH).parse(source).root_node, source, heredocs, cut_short=False)
    abridged = _abridged(text)
    source = abridged.encode(errors="replace")
    is_late = False

    def read(offset: int, _point: Point) -> bytes:
        nonlocal is_late
        is_late = is_late or time.monotonic() > deadline
        return b"" if is_late else source[offset : offset + _CHUNK]

    root = Parser(_BASH).parse(read).root_node
    return Syntax(root, source, heredocs, is_late or abridged is not text)


def _abridged(text: str) -> str:
    """Keeps both ends of a text that is too long, since what uses a generated list tends to come last."""
    pipes = 0
    for count, token in enumerate(_TOKEN.finditer(text)):
        pipes += token[0][-2:].lstrip() == "|"
        if count > _MAX_TOKENS or pipes > _MAX_PIPES:
            last_statements = re.search(r"(?s)(?:[;\n]|&&).*", text[token.end() :][-_KEPT_AT_END:])
            return text[: token.start()] + "\n:" + (last_statements[0] if last_statements else "")
    return text


def _lift_heredocs(text: str, heredocs: list[Heredoc], deadline: float) -> str:
    kept: list[str] = []
    # Open quotes and parentheses, innermost last.
    nesting = ["("]
    # Heredocs whose bodies start on the next line.
    waiting: list[re.Match[str]] = []
    position = 0
    while token := (_IN_QUOTES if nesting[-1] == '"' else _IN_CODE).search(text, position):
        if time.monotonic() > deadline:
            break
        piece = token[0]
        kept.append(text[position : token.start()])
        position = token.end()
        if piece == "\\\n":
            continue
        if token.lastgroup == "end":
            piece = f"< {HEREDOC}{len(heredocs) + len(waiting)}"
            waiting.append(token)
        elif piece == "\n":
            for start in waiting:
                position = _read_body(text, position, start, heredocs)
            waiting.clear()
        elif (piece, nesting[-1]) in (('"', '"'), (")", "(")):
            nesting = nesting if len(nesting) > 1 else ["(", "("]
            nesting.pop()
        elif piece in ('"', "(", "$("):
            nesting.append(piece[-1])
        kept.append(piece)
    heredocs += [Heredoc("", expands=False) for _ in waiting]
    return "".join(kept) + text[position:]


def _read_body(text: str, position: int, start: re.Match[str], heredocs: list[Heredoc]) -> int:
    """Returns where the command line goes on. A body that is never closed runs to the end, as in bash."""
    delimiter = re.sub(r"""['"\\]""", "", start["end"])
    indent = r"\t*" if start["tabs"] else ""
    end = re.compile(rf"^{indent}{re.escape(delimiter)}(?:\n|\Z|(?=\)))", re.MULTILINE).search(text, position)
    heredocs.append(Heredoc(text[position : end.start() if end else None], delimiter == start["end"]))
    return end.end() if end else len(text)
