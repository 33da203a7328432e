"""How a command is declared. Each takes `-C` and `--json`, and gets the `Invocation` as its first argument.

    @command(Section.LOOK, examples={"turnback log -n 5": "the last five turns"})
    @click.option("-n", "limit", type=int)
    def log(app: Invocation, limit: int) -> None: ...

For subcommands, declare `hooks = Group("hooks", help=...)`, and then each with `@command(parent=hooks)`.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any

import click

from turnback import api
from turnback.cli.invocation import Invocation
from turnback.client import Client
from turnback.display.terminal import escaped
from turnback.display.words import one_line
from turnback.protocol.errors import TurnbackError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# A command line, and what it does.
Examples = Mapping[str, str]

WHEN_HELP = "As when this turn began, at a checkpoint's label, or at a time such as 1h or 14:30."
# It need not exist, or be readable.
PATH = click.Path(readable=False)
paths_option = click.option(
    "--path", "paths", metavar="P", multiple=True, type=PATH, help="Only this file or folder."
)


class Section(Enum):
    """The headings of `turnback --help`, in their order."""

    RECORD = "Record"
    LOOK = "Look back"
    UNDO = "Take back"
    CHECK = "Audit and prove"
    MAINTAIN = "Maintain"
    SET_UP = "Set up"


class Subcommand(click.Command):
    def __init__(
        self, *args: Any, section: Section = Section.SET_UP, examples: Examples | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.section = section
        self.examples = examples or {}
        self.params += _shared_options()

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.examples:
            with formatter.section("Examples"):
                # Each command has a line to itself, since zsh takes a pasted `#` comment for arguments.
                for line, does in self.examples.items():
                    formatter.write(f"  {line}\n      {does}\n")
        super().format_epilog(ctx, formatter)


class Group(Subcommand, click.Group):
    pass


def command(
    section: Section = Section.SET_UP,
    *,
    parent: Group | None = None,
    examples: Examples | None = None,
    **kwargs: Any,
) -> Callable[[Callable[..., None]], Subcommand]:
    """Other keywords go to `click.command`."""

    def declare(function: Callable[..., None]) -> Subcommand:
        name = kwargs.pop("name", function.__name__.replace("_", "-"))
        build = click.command(name, cls=Subcommand, section=section, examples=examples, **kwargs)
        declared = build(click.pass_obj(function))
        if parent:
            parent.add_command(declared)
        return declared

    return declare


def _shared_options() -> list[click.Option]:
    return [
        click.Option(
            ["-C", "_directory"],
            metavar="DIR",
            type=PATH,
            multiple=True,
            expose_value=False,
            is_eager=True,
            callback=_change_directory,
            help="Act as if run in DIR, which need not exist any more.",
        ),
        click.Option(
            ["--json", "_json"],
            is_flag=True,
            expose_value=False,
            is_eager=True,
            callback=_use_json,
            help="Print the result as one JSON object.",
        ),
    ]


def _change_directory(context: click.Context, _: click.Parameter, directories: tuple[str, ...]) -> None:
    context.ensure_object(Invocation).directory_steps += directories or ()


def _use_json(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    context.ensure_object(Invocation).json |= wanted is True


def complete_turn(context: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    """Pressing Tab never starts the daemon, and never prints an error."""
    from click.shell_completion import CompletionItem

    try:
        with Client(start=False, timeout=1) as client:
            turns = api.ask(client, api.LOG, workspace=context.ensure_object(Invocation).directory).turns
    except TurnbackError:
        return []
    first, dots, last = typed.rpartition("..")
    return [
        CompletionItem(first + dots + turn.id, help=escaped(one_line(turn.label or turn.kind, 60)))
        for turn in turns
        if turn.id.startswith(last.upper())
    ]


def point_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds `--before` and `--after`. The daemon requires exactly one of them."""
    for flag, help_text in (("--after", "As that turn left it."), ("--before", WHEN_HELP)):
        function = click.option(flag, metavar="WHEN", shell_complete=complete_turn, help=help_text)(function)
    return function
