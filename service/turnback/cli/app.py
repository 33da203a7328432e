"""The root command: finds the others, and turns whatever happens into an exit code."""

import importlib
import os
import signal
import sys
from itertools import takewhile

import click

from turnback.cli import commands
from turnback.cli.command import Group, Section
from turnback.cli.errors import as_turnback_error, report_error
from turnback.cli.invocation import Invocation
from turnback.protocol import VERSION

# What `turnback --help` lists.
_DAILY = (
    "audit",
    "blame",
    "diff",
    "doctor",
    "hooks",
    "log",
    "redo",
    "restore",
    "review",
    "run",
    "status",
    "ui",
    "undo",
)


class _Root(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])
        return sorted(
            file[:-3].replace("_", "-") for file in files if file.endswith(".py") and file[0] != "_"
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        found: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return found

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            import difflib

            close = difflib.get_close_matches(args[0], known, n=1)
            ctx.fail(f"there is no command {args[0]!r}" + (f"; did you mean `{close[0]}`?" if close else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        lists_all = ctx.meta.get("lists_all")
        found = {
            name: self.get_command(ctx, name) for name in (self.list_commands(ctx) if lists_all else _DAILY)
        }
        width = max(map(len, found))
        for section in Section:
            rows = [
                (name.ljust(width), command.get_short_help_str(formatter.width))
                for name, command in found.items()
                if command and not command.hidden and getattr(command, "section", Section.SET_UP) is section
            ]
            if rows:
                with formatter.section(section.value):
                    formatter.write_dl(rows)
        if not lists_all:
            formatter.write_paragraph()
            formatter.write_text("`turnback help --all` lists the other commands.")


root = click.version_option(VERSION, message="turnback %(version)s")(
    _Root(
        "turnback",
        help="Undo, audit and proof for whatever a coding agent does to your files.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        examples={
            "turnback hooks install": "once, for every coding agent on this machine",
            "turnback diff": "see what the last prompt changed",
            "turnback undo": "take it back, and keep your own edits",
        },
    )
)


def run_app(arguments: list[str]) -> int:
    # Python has no `sys.stdout` if it was started with that descriptor closed.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    invocation = Invocation()
    try:
        return _dispatch(arguments, invocation)
    except BrokenPipeError:  # As in `turnback log | head`.
        return 128 + signal.SIGPIPE
    except OSError:  # Not even the error could be written.
        return 1
    finally:
        invocation.close()
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, which must not fail again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str], invocation: Invocation) -> int:
    if instruction := os.environ.get("_TURNBACK_COMPLETE"):
        from click.shell_completion import shell_complete

        return shell_complete(root, {"obj": invocation}, "turnback", "_TURNBACK_COMPLETE", instruction)
    try:
        with root.make_context("turnback", list(arguments or ["--help"]), obj=invocation) as context:
            root.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        click.echo(err=True)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("TURNBACK_DEBUG"):
            raise
        # Wrong usage can stop the parser before it has reached `--json`.
        asked = isinstance(error, click.UsageError) and "--json" in takewhile("--".__ne__, arguments)
        return report_error(as_turnback_error(error), as_json=invocation.json or asked)
    return 0
