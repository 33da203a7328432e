"""The reply that our own plugins for pi and opencode take."""

from turnbackd.agents.events import Output, Reply, without_blanks
from turnbackd.agents.payload import Payload


def write(payload: Payload, reply: Reply) -> Output | None:
    """With `ask`, the plugin lifts the block if it can reach the user and they agree."""
    output = without_blanks(
        block=reply.decision != "pass",
        ask=reply.decision == "ask",
        reason=reply.reason,
        context=reply.context,
        message=reply.message,
        send_back=reply.send_back,
        instead=reply.instead,
        start_script=reply.start_script,
    )
    return output or None
