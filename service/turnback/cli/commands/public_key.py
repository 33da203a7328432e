from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation


@command(Section.CHECK, examples={"turnback public-key > me.pem": "for a reviewer's `verify-pack --key`"})
def public_key(app: Invocation) -> None:
    """Print the key that your evidence packs are checked with."""
    app.emit(api.ask(app.client, api.PUBLIC_KEY), lambda result: result.public_key.splitlines())
