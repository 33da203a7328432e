"""What a command that is typed into the chat asks for."""

import argparse
from dataclasses import dataclass, field
from typing import NoReturn, get_args

from turnback.hook import chat_command
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import OnConflict, OnUnsure

_USAGE = (
    "the chat takes `turnback undo [TURN]...` and `turnback redo`, with `--path`, `--keep`, `--call`,"
    " `--git`, `--conflicts`,"
    " `--unsure` and `--ignore-head`; then `turnback yes` or `turnback no`. To look first, it takes"
    " `turnback log`, `turnback show [TURN]` and `turnback diff [TURN]`"
)


# These only look, so a plan that was shown still waits afterwards.
LOOKING = ("diff", "log", "show")


@dataclass
class ChatCommand:
    """Two are equal if they ask for the same plan."""

    verb: str
    turns: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    call: str | None = None
    conflicts: OnConflict = "stop"
    unsure: OnUnsure = "stop"
    git: bool = False
    ignore_head: bool = False
    yes: bool = field(default=False, compare=False)
    dry_run: bool = field(default=False, compare=False)


def is_command(prompt: str) -> bool:
    return bool(chat_command(prompt))


def is_plain_yes(prompt: str) -> bool:
    return prompt.strip(' \t\n.!"').casefold() in ("y", "yes", "yes please", "yep", "ok", "okay", "go ahead")


def parse(prompt: str) -> ChatCommand:
    """`prompt` has passed `is_command`."""
    verb, *arguments = chat_command(prompt)
    parser = _Parser(add_help=False, allow_abbrev=False)
    if verb == "undo":
        parser.add_argument("turns", nargs="*")
        parser.add_argument("--call")
        parser.add_argument("--git", action="store_true")
    if verb in ("diff", "show"):
        parser.add_argument("turns", nargs="*")
    if verb in ("diff", "log"):
        parser.add_argument("--path", dest="paths", action="append")
    if verb in ("undo", "redo"):
        parser.add_argument("-y", "--yes", action="store_true")
        parser.add_argument("-n", "--dry-run", action="store_true")
        parser.add_argument("--path", dest="paths", action="append")
        parser.add_argument("--keep", action="append")
        parser.add_argument("--conflicts", choices=get_args(OnConflict))
        parser.add_argument("--unsure", choices=get_args(OnUnsure))
        parser.add_argument("--ignore-head", action="store_true")
    return ChatCommand(verb, **{k: v for k, v in vars(parser.parse_intermixed_args(arguments)).items() if v})


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, _USAGE)
