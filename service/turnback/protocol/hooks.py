"""Messages of the hook, and the files in the state folder that record its activity."""

from turnback.protocol.base import Name, Params, Result

# One line for each event that the hook gave up on: `SECONDS@FOLDER AGENT CAUSE`, with the agent's folder in
# hex, if it is known. A full file is renamed to the second name.
DROPS_FILES = ("hook-drops.log", "hook-drops.log.1")
LARGEST_DROPS_FILE = 64 << 10
# An empty file for each agent, touched when that agent is heard from.
HEARD_DIR = "heard"
# The `scope` of the hook that `doctor --self-test` runs. No agent is heard from by that.
SELF_TEST = "self-test"


class HookParams(Params, kw_only=True):
    """The hook waits longer for each notification that it gets before the result."""

    agent: Name
    # What the agent wrote to the hook's stdin.
    payload_b64: str
    # When the hook lets the agent go ahead unanswered, in seconds since the epoch.
    deadline: float | None = None
    # The caller was started by the agent, whose process is then looked for above it.
    child_of_agent: bool = False
    # Set by a project's hook, where the agent may also run the user's for the same event.
    scope: Name | None = None


class HookResult(Result, kw_only=True):
    # What to print, in the agent's dialect. Base64, so that it can be cut out of the line without a parser.
    output_b64: str
