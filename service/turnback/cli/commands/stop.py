from turnback import api
from turnback.cli.command import command
from turnback.cli.invocation import Invocation
from turnback.launch import is_running, wait_until_gone
from turnback.paths import Locations


@command(examples={"turnback stop": "pause; the next command starts it again"})
def stop(app: Invocation) -> None:
    """Stop the daemon, and wait until it has gone.

    What changes meanwhile is recorded as one outside turn when it next starts.
    """
    if not is_running(Locations.from_environment()):
        app.emit({"pid": None}, lambda _: ["The daemon is not running."])
        return
    result = api.ask(app.client, api.STOP)
    app.close()
    wait_until_gone(result.pid)
    app.emit(result, lambda result: [f"Stopped the daemon (pid {result.pid})."])
