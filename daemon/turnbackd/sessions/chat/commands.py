"""Which prompts are commands to Turnback. A sentence that only has the words in it is none."""

import argparse
import re
import shlex
from dataclasses import dataclass, field
from typing import NoReturn, get_args

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import OnConflict, OnUnsure

_LONGEST_COMMAND = 1000
_START = re.compile(r"/?turnback[^\S\n]+(undo|redo|yes|no)((?:[^\S\n].*)?)", re.IGNORECASE)
_TURNS = re.compile(r"[Tt]?[0-9]+(\.\.[Tt]?[0-9]+)?")
# A keyboard that corrects text makes one of these out of `--`.
_LONG_DASH = re.compile(r"(?<=\s)[\u2013\u2014](?=\w)")
_WITH_VALUE = ("--path", "--conflicts", "--unsure", "--hunk", "--plan-id")
_USAGE = (
    "the chat takes `turnback undo [TURN]...` and `turnback redo`, with `--path`, `--git`, `--conflicts`,"
    " `--unsure` and `--ignore-head`; then `turnback yes` or `turnback no`"
)


@dataclass
class ChatCommand:
    """Two are equal if they ask for the same plan."""

    verb: str
    turns: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    conflicts: OnConflict = "stop"
    unsure: OnUnsure = "stop"
    git: bool = False
    ignore_head: bool = False
    yes: bool = field(default=False, compare=False)
    dry_run: bool = field(default=False, compare=False)


def is_command(prompt: str) -> bool:
    return bool(_words(prompt))


def parse(prompt: str) -> ChatCommand:
    """`prompt` has passed `is_command`."""
    verb, *arguments = _words(prompt)
    parser = _Parser(add_help=False, allow_abbrev=False)
    if verb == "undo":
        parser.add_argument("turns", nargs="*")
        parser.add_argument("--git", action="store_true")
    if verb in ("undo", "redo"):
        parser.add_argument("-y", "--yes", action="store_true")
        parser.add_argument("-n", "--dry-run", action="store_true")
        parser.add_argument("--path", dest="paths", action="append")
        parser.add_argument("--conflicts", choices=get_args(OnConflict))
        parser.add_argument("--unsure", choices=get_args(OnUnsure))
        parser.add_argument("--ignore-head", action="store_true")
    return ChatCommand(verb, **{k: v for k, v in vars(parser.parse_intermixed_args(arguments)).items() if v})


def _words(prompt: str) -> list[str]:
    """The verb and its arguments. Empty unless each argument is a turn, a flag or a flag's value."""
    text = prompt.strip() if len(prompt) <= _LONGEST_COMMAND else ""
    # People copy the command with its backticks, and `opencode run` puts quotes around its argument.
    if text[:1] in "`\"'" and text[-1:] == text[:1]:
        text = text[1:-1].strip()
    if not (found := _START.fullmatch(text)):
        return []
    try:
        arguments = shlex.split(_LONG_DASH.sub("--", found[2]))
    except ValueError:
        return []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if not (_TURNS.fullmatch(word) or re.match(r"--?\w", word) or before in _WITH_VALUE):
            return []
    return [found[1].lower(), *arguments]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, _USAGE)
