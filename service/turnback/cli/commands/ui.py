import threading

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import note, out, print_json
from turnback.protocol.errors import ErrorKind, TurnbackError


@command(Section.LOOK, examples={"turnback ui --no-browser --port 8765": "to reach it through `ssh -L`"})
@click.option("--no-browser", is_flag=True, help="Only print its address.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one.")
def ui(app: Invocation, no_browser: bool, port: int) -> None:
    """Review and undo turns in your browser.

    It serves this workspace on 127.0.0.1 until Ctrl-C. Whoever has its address acts as you.
    """
    if api.ask(app.client, api.HELLO).agent:
        raise TurnbackError(ErrorKind.FORBIDDEN, "an agent may not open the console", "ask the user to do it")
    root = app.call(api.LOG, limit=1).workspace
    app.close()

    import webbrowser

    from turnback.console.server import Server

    server = Server(root, port)
    if app.json:
        print_json({"url": server.url}, one_line=True)
    else:
        out([server.url])
        note(f"The console of {root}. Ctrl-C stops it.")
    if not no_browser:
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[server.single_use_url], daemon=True).start()
    server.serve()
