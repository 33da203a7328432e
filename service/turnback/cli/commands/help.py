import click

from turnback.cli.command import command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import out


@command(examples={"turnback help --all": "every command", "turnback help undo": "one of them"})
@click.argument("name", metavar="[COMMAND]", required=False)
@click.option("-a", "--all", "everything", is_flag=True, help="List every command.")
def help(app: Invocation, name: str | None, everything: bool) -> None:
    """List the commands, or explain one."""
    root = click.get_current_context().find_root()
    root.meta["lists_all"] = everything
    if name and isinstance(root.command, click.Group):
        _, found, _ = root.command.resolve_command(root, [name])
        root = click.Context(found, root, name) if found else root
    out(root.get_help().split("\n"))
