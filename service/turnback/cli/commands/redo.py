from typing import Any

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.cli.plans import carry_out, plan_options


@command(Section.UNDO, examples={"turnback redo": "bring back what the last undo took"})
@plan_options
def redo(app: Invocation, **params: Any) -> None:
    """Take back the latest undo, rewind or restore.

    Repeat it to walk forward through earlier ones.
    """
    carry_out(app, api.REDO, **params)
