"""Expansion: quotes, escapes, tildes, braces, variables and substitutions."""

import codecs
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix

from tree_sitter import Node

from turnbackd.shell.model import MAYBE_EMPTY, UNKNOWN, Location, Word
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
    r"\$(?P<bare>[A-Za-z_]\w*|[\d@*])|\$\{(?P<name>\w+|[@*])(?P<rest>[^}$]*+(?:\$\w+[^}$]*+)*+)\}"
)
_IN_HEREDOC = re.compile(rf"\\[$`\\]|`(?P<script>[^`]*)`|\$\((?!\()|{_VARIABLE.pattern}")
_PARENTHESIS = re.compile(r"[()]")


@dataclass
class Scope:
    """What a shell knows at one point of a script."""

    location: Location
    variables: dict[str, Word]
    functions: dict[str, tuple[Syntax, Node]] = field(default_factory=dict)
    earlier_directories: tuple[str, ...] = ()

    def child(self) -> "Scope":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions))

    def change_directory(self, path: str) -> None:
        self.earlier_directories = (*self.earlier_directories[-16:], self.location.cwd)
        self.location = replace(self.location, cwd=self.location.absolute(path)[:4096])

    def set_arguments(self, arguments: Sequence[Word]) -> None:
        """From `$0` on."""
        self.variables |= {str(number): word for number, word in enumerate(arguments[:10])}
        self.variables["@"] = self.variables["*"] = join(arguments[1:], _SPLIT)

    def lookup(self, name: str) -> Word | None:
        if name == "PWD":
            return Word(self.location.cwd)
        if name == "OLDPWD" and self.earlier_directories:
            return Word(self.earlier_directories[-1])
        return self.variables.get(name)


def join(words: Sequence[Word], separator: str = " ") -> Word:
    return words[0] if len(words) == 1 else Word.made_from(separator.join(words), words)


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
        return word.reworded(word.translate(_UNMARK))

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
        parts = [self._part(part) for part in nodes]
        if nodes[0].type == "word" and self._syntax.text(nodes[0]).startswith("~"):
            parts[0] = self._tilde(parts[0])
        elif nodes[0].type == "word" and (setting := _SETTING.match(self._syntax.text(nodes[0]))):
            parts[0] = Word(setting[0] + self._tilde(Word(parts[0][setting.end() :])))
        return _bounded(parts)

    def _part(self, node: Node) -> Word:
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
                return word.reworded(_SPLIT.join(word.split()) or _SPLIT)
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
            return Word.made_from(UNKNOWN, [self._substitute(node)])
        return self._variable(text)

    def _variable(self, text: str) -> Word:
        found = _VARIABLE.fullmatch(text)
        if not found:
            return Word(UNKNOWN)
        name, rest = found["bare"] or found["name"], found["rest"] or ""
        value, operator = self._scope.lookup(name), rest.removeprefix(":")[:1]
        if name == "IFS":
            return Word(" ")
        if value is not None and (operator in ("", "-", "=", "?") or rest in ("[@]", "[*]", "%/")):
            return value
        if value is not None and rest == "%/*":
            return value.reworded(value.rpartition("/")[0])
        if operator in ("-", "="):
            default = _VARIABLE.sub(lambda inner: self._variable(inner[0]), rest.removeprefix(":")[1:])
            return self._tilde(Word(default.strip("\"'")))
        word = Word(UNKNOWN if rest else UNKNOWN + MAYBE_EMPTY)
        word.variables = (name,)
        return word

    def _tilde(self, word: Word) -> Word:
        if not word.startswith("~"):
            return word
        user, slash, rest = word[1:].partition("/")
        if known := {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(user):
            return Word((self._scope.lookup(known) or UNKNOWN) + slash + rest)
        return Word(("/root" if user == "root" else f"/home/{user}") + slash + rest)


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
