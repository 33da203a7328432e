from turnback import api
from turnback.cli.command import command
from turnback.cli.invocation import Invocation


@command(examples={"turnback start": "resume watching after a reboot"})
def start(app: Invocation) -> None:
    """Start the daemon in the background, unless it is running."""
    app.emit(api.ask(app.client, api.HELLO), lambda result: [f"The daemon is running (pid {result.pid})."])
