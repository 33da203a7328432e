"""Expansion: quotes, escapes, tildes, braces, variables and substitutions."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from os.path import commonprefix

from tree_sitter import Node

from turnbackd.shell import zsh
from turnbackd.shell.model import MAYBE_EMPTY, UNKNOWN, Word
from turnbackd.shell.scope import Scope
from turnbackd.shell.syntax import Heredoc, Syntax

# Expansion can double a word at each step, so what it builds is bounded.
MAX_BUILT_LENGTH = 1 << 16
_MAX_ALTERNATIVES = 32
_MAX_FOLLOWED = 16

# Braces and commas that were not quoted, and blanks at which an unquoted expansion splits.
_OPEN, _COMMA, _CLOSE, _SPLIT = "\ue003", "\ue004", "\ue005", "\ue006"
_MARK_BRACES = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE + _SPLIT, "{,} ")
_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}{_COMMA}]*+{_COMMA}[^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_PLAIN = re.compile(r"[^\\~{$]*")
# bash expands the tilde in an argument such as `of=~/file` too.
_SETTING = re.compile(r"[A-Za-z_]\w*=(?=~)")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])')
_VARIABLE = re.compile(
    r"\$(?P<bare>[A-Za-z_]\w*|[\d@*#])"
    r"|\$\{(?P<name>\w+|[@*])(?P<rest>[^}$]*+(?:\$(?:\w+|\{[^{}]*+\})[^}$]*+)*+)\}"
)
_IN_HEREDOC = re.compile(rf"\\[$`\\]|`(?P<script>[^`]*)`|\$\((?!\()|{_VARIABLE.pattern}")
_PARENTHESIS = re.compile(r"[()]")


def join(words: Sequence[Word], separator: str = " ") -> Word:
    return words[0] if len(words) == 1 else Word.made_from(separator.join(words), words)


def as_array(items: Sequence[Word]) -> Word:
    return join(items, _SPLIT)


def appended(value: Word, more: Word, *, is_item: bool) -> Word:
    return _bounded([value, Word(_SPLIT if is_item and value else ""), more])


def abridged(words: Sequence[Word]) -> list[Word]:
    """The first of a long list, and one word that stands for all the rest."""
    first, rest = list(words[:_MAX_FOLLOWED]), words[_MAX_FOLLOWED:]
    if len(rest) <= 1:
        return [*first, *rest]
    return [*first, rest[0].reworded(commonprefix(rest) + UNKNOWN)]  # noqa: RUF071 - letters, not folders


class Expander:
    """`substitute` gives the output of a substitution: a node of `syntax`, or text yet to be parsed."""

    def __init__(self, syntax: Syntax, scope: Scope, substitute: Callable[[Node | str], Word]) -> None:
        self._syntax = syntax
        self._scope = scope
        self._substitute = substitute

    def words(self, node: Node) -> list[Word]:
        if node.type in ("word", "number") and _PLAIN.fullmatch(text := self._syntax.text(node)):
            return [Word(text)]
        word = self._marked(node)
        fields = [text for text in word.split(_SPLIT) if text] if _SPLIT in word else [str(word)]
        texts = [text for part in fields[: _MAX_ALTERNATIVES * 8] for text in _expand_braces(part)]
        return [word.reworded(text.translate(_UNMARK)) for text in texts]

    def value(self, node: Node) -> Word:
        """As on the right of an assignment, where nothing is split."""
        if node.type == "array":
            items = node.named_children[:_MAX_ALTERNATIVES]
            return join([word for item in items for word in self.words(item)], _SPLIT)
        word = self._marked(node)
        return word.reworded("" if word == _SPLIT else word.translate(_UNMARK))

    def heredoc(self, heredoc: Heredoc) -> Word:
        parts: list[Word] = []
        body, position = heredoc.body, 0
        while heredoc.expands and len(parts) < 1000 and (found := _IN_HEREDOC.search(body, position)):
            parts.append(Word(body[position : found.start()]))
            position = found.end()
            if found[0] == "$(":
                position = _closing_parenthesis(body, position) + 1
                parts.append(self._substitute(body[found.end() : position - 1]))
            elif found["script"] is not None:
                parts.append(self._substitute(found["script"]))
            else:
                parts.append(Word(found[0][1]) if found[0][0] == "\\" else self._variable(found[0]))
        return join([*parts, Word(body[position:])], "")

    def _marked(self, node: Node) -> Word:
        if node.type in ("command_name", "translated_string") and node.child_count:
            node = node.children[-1]
        nodes = node.children[:256] if node.type == "concatenation" else [node]
        parts = [self._part(part, is_alone=len(nodes) == 1) for part in nodes]
        if nodes[0].type == "word" and self._syntax.text(nodes[0]).startswith("~"):
            parts[0] = self._tilde(parts[0])
        elif nodes[0].type == "word" and (setting := _SETTING.match(self._syntax.text(nodes[0]))):
            parts[0] = Word(setting[0] + self._tilde(Word(parts[0][setting.end() :])))
        return _bounded(parts)

    def _part(self, node: Node, *, is_alone: bool) -> Word:
        text = self._syntax.text(node)
        match node.type:
            case "raw_string":
                return Word(text[1:-1])
            case "ansi_c_string":
                return Word(unescape(text[2:-1]))
            case "string":
                return self._string(node)
            case "process_substitution":
                return self._substitute(node)
            case "simple_expansion" | "expansion" | "command_substitution" | "arithmetic_expansion":
                word = self._expansion(node)
                if self._scope.is_zsh and node.type != "command_substitution" and not text.endswith("=}"):
                    return word or Word(_SPLIT if is_alone else "")
                return word.reworded(_SPLIT.join(word.split()) or (_SPLIT if is_alone else ""))
        return Word(_ESCAPE.sub(r"\1", text.translate(_MARK_BRACES)))

    def _string(self, node: Node) -> Word:
        source, parts, position = self._syntax.source, [], node.start_byte + 1

        def literal(end: int) -> Word:
            return Word(_QUOTED_ESCAPE.sub(r"\1", source[position:end].decode(errors="replace")))

        for child in node.named_children[:1000]:
            if child.type != "string_content":
                # The parser counts the blanks before an expansion as part of it.
                text = source[child.start_byte : child.end_byte]
                parts += [literal(child.end_byte - len(text.lstrip())), self._expansion(child)]
                position = child.end_byte
        return _bounded([*parts, literal(node.end_byte - 1)])

    def _expansion(self, node: Node) -> Word:
        if node.type == "command_substitution":
            output = self._substitute(node)
            return output.reworded(output.rstrip("\n"))
        text = self._syntax.text(node).lstrip()
        if "$(" in text or "`" in text:
            default = re.fullmatch(r'\$\{(\w+):?[-=]"?\$\(([^()]*)\)"?([^${}`]*)\}', text)
            if default and not text.startswith("$(("):
                output = self._substitute(default[2])
                return self._scope.lookup(default[1]) or output.reworded(output.rstrip("\n") + default[3])
            return Word.made_from(UNKNOWN, [self._substitute(node)])
        return self._variable(text)

    def _variable(self, text: str) -> Word:
        found = _VARIABLE.fullmatch(text)
        if not found:
            return Word(UNKNOWN)
        name, rest = found["bare"] or found["name"], found["rest"] or ""
        if name == "IFS":
            return Word(" ")
        value = self._scope.lookup(name)
        if name in ("@", "*") and self._scope.arguments is not None:
            value = as_array(self._scope.arguments[1:]) or Word(_SPLIT)
        # An item of an array may be any of them.
        rest = _VARIABLE.sub(lambda inner: self._variable(inner[0]), re.sub(r"^\[[^\]]*\]", "", rest))
        operator = rest.removeprefix(":")[:1]
        if operator in ("-", "=") and (value is None or value in ("", _SPLIT)):
            default = self._tilde(Word(rest.removeprefix(":")[1:].replace('"', "").strip("'")))
            if operator == "=":
                self._scope.assign(name, default)
            return default
        if value is not None:
            if rest.startswith(f"%{zsh.MODIFIED}"):
                cwd = self._scope.location.cwd
                items = [zsh.modified(item, rest, cwd) for item in value.split(_SPLIT)]
                is_told = not rest.endswith("?") and not value.startswith(UNKNOWN)
                return value.reworded(_SPLIT.join(items) if is_told else UNKNOWN)
            if operator == "+" and UNKNOWN not in value:
                return Word(rest.partition("+")[2].replace('"', "") if value.strip(_SPLIT) else "")
            if operator == "?" and not value:
                return Word("/dev/null")  # The shell stops at this, so it names no file.
            return value if operator in ("", "-", "=", "?") else value.reworded(_edited(value, rest))
        word = Word(UNKNOWN if rest else UNKNOWN + MAYBE_EMPTY)
        word.variables = (name,)
        return word

    def _tilde(self, word: Word) -> Word:
        if not word.startswith("~"):
            return word
        user, slash, rest = word[1:].partition("/")
        if known := {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(user):
            return Word((self._scope.lookup(known) or UNKNOWN) + slash + rest)
        if user == self._scope.lookup("USER"):
            return Word(f"{self._scope.lookup('HOME')}{slash}{rest}")
        if self._scope.location.machine != "local":
            return Word(("/root" if user == "root" else f"/home/{user}") + slash + rest)
        return Word(os.path.expanduser(f"~{user}") + slash + rest)


def _edited(value: str, operation: str) -> str:
    """`${value%pattern}` and its like."""
    operator = operation[:2] if operation[:2] in ("%%", "##", "//") else operation[:1]
    pattern = operation[len(operator) :].replace('"', "").replace("'", "")
    if operator[:1] not in ("%", "#", "/") or UNKNOWN in pattern or len(value) > 1024:
        return UNKNOWN
    if operation in ("%/", "%/*"):
        return value.removesuffix("/") if pattern == "/" else value.rpartition("/")[0] or value
    if UNKNOWN in value or "*" in value:
        # It stands for many values, of which only the folder is known to stay.
        if operator == "%" and "/" not in pattern and not value.startswith(UNKNOWN):
            return f"{value.rpartition('/')[0] or '.'}/{UNKNOWN}"
        return UNKNOWN
    if operator[0] == "/":
        old, _, new = pattern.partition("/")
        is_plain = old and not re.search(r"^[#%]|[*?\[\\]", old)
        return value.replace(old, new, -1 if operator == "//" else 1) if is_plain else UNKNOWN
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(removed, pattern):
            return kept
    return value


def unescape(text: str) -> str:
    """Backslash escapes, as in `$'...'` and `printf`."""

    def decode(escape: re.Match[str]) -> str:
        with contextlib.suppress(UnicodeDecodeError):
            return codecs.decode(escape[0], "unicode_escape")
        return escape[0]

    return re.sub(r"""\\(?:[ntr\\'"]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""", decode, text)


def _bounded(parts: list[Word]) -> Word:
    if len(parts) > 1 and sum(map(len, parts)) > MAX_BUILT_LENGTH:
        return Word.made_from(UNKNOWN, parts)
    return join(parts, "")


def _expand_braces(text: str) -> list[str]:
    done: list[str] = []
    pending = [text]
    while pending and len(done) + len(pending) <= _MAX_ALTERNATIVES:
        text = pending.pop()
        if found := _BRACES.search(text):
            choices = reversed(found[1].split(_COMMA)[:_MAX_ALTERNATIVES])
            pending += [text[: found.start()] + choice + text[found.end() :] for choice in choices]
        else:
            done.append(text)
    return done + pending


def _closing_parenthesis(text: str, position: int) -> int:
    depth = 1
    for found in _PARENTHESIS.finditer(text, position):
        depth += 1 if found[0] == "(" else -1
        if depth == 0:
            return found.start()
    return len(text)
