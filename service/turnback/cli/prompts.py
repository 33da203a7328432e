"""Asking before something is changed."""

import sys
from collections.abc import Callable, Mapping, Sequence

import click

from turnback.cli.errors import usage_error
from turnback.display.terminal import Styled, has_colour, is_terminal, note, rendered, table
from turnback.protocol.errors import ErrorKind, TurnbackError

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed where there is no terminal.")


def can_ask() -> bool:
    return is_terminal(sys.stdin) and is_terminal(sys.stderr)


def confirm(
    question: str,
    *,
    yes: bool = False,
    show_diff: Callable[[], None] | None = None,
    offers_keeping: bool = False,
) -> bool:
    """Raises unless the user agrees, now or with `--yes`. False if they want to keep some files first."""
    if yes:
        return True
    if not can_ask():
        raise usage_error("nothing was changed: there is no terminal to ask on", "add `--yes` to go ahead")
    others = ["[d]iff first"] * bool(show_diff) + ["[k]eep some of yours"] * offers_keeping
    question += f" [y/N] ({', '.join(others)})" if others else " [y/N]"
    while (answer := _ask(question)) in ("d", "diff") and show_diff:
        show_diff()
    if offers_keeping and answer in ("k", "keep"):
        return False
    if answer not in ("y", "yes"):
        raise TurnbackError(ErrorKind.REFUSED, "cancelled; nothing was changed")
    return True


def untick(names: Sequence[str]) -> list[str]:
    """Those of the files that the user wants to keep as they are."""
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    note(*table([[number, name] for number, name in by_number.items()], right=(0,), indent="  "))
    while True:
        words = _ask("Which are yours? Their numbers, or [a]ll:").replace(",", " ").split()
        if words in (["a"], ["all"]):
            return list(names)
        if by_number.keys() >= set(words):
            return [by_number[word] for word in words]


def choose(question: str, choices: Mapping[str, str]) -> str | None:
    """`choices` maps words, each with its own first letter, to their meanings. None means cancel."""
    menu = ", ".join(f"[{word[0]}]{word[1:]} {meaning}".rstrip() for word, meaning in choices.items())
    while (answer := _ask(f"{question} {menu}, or [c]ancel?")) and not "cancel".startswith(answer):
        if chosen := next((word for word in choices if word.startswith(answer)), None):
            return chosen
    return None


def _ask(question: str) -> str:
    return ask(question).lower()


def ask(question: str, at_end: str = "") -> str:
    """`at_end` is the answer that Ctrl-D gives."""
    prompt = rendered(Styled(question, "bold"), colour=has_colour(sys.stderr))
    print(prompt, end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline()
    if not answer.endswith(b"\n"):
        print(file=sys.stderr)
    return answer.decode(errors="replace").strip() if answer else at_end
