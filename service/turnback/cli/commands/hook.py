import click

from turnback import hook as program
from turnback.cli.command import command
from turnback.cli.invocation import Invocation
from turnback.paths import Locations


@command(examples={"turnback hook claude < event.json": "as Claude Code would run it"})
@click.argument("agent")
@click.argument("scope", metavar="[shared]", type=click.Choice(["shared"]), required=False)
def hook(app: Invocation, agent: str, scope: str | None) -> None:
    """Take one event on stdin, and reply in that agent's dialect.

    It always exits 0, so that the agent goes on. `turnback hooks install` sets up a faster form of it.
    """
    locations = Locations.from_environment()
    program.main(agent, str(locations.state_dir), str(locations.config_file))
