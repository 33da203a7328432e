"""The `turnback` command. It only asks the daemon and formats the answer.

Start-up time is felt on every use: import a library only inside the commands that need it.
"""

import gc
import os
import sys
from typing import NoReturn


def _run_shared_hook(agent: str) -> None:
    """An agent waits for this twice a call, so it is spared the import of click. It does not return."""
    from turnback import hook
    from turnback.paths import Locations

    locations = Locations.from_environment()
    hook.main(agent, str(locations.state_dir), str(locations.config_file))


def main() -> NoReturn:
    # What imports create lives to the end, so the collector need never look at it.
    gc.disable()
    if sys.argv[1:2] == ["hook"] and sys.argv[3:] in (["shared"], ["self-test"]):
        _run_shared_hook(sys.argv[2])
    from turnback.cli.app import run_app

    gc.freeze()
    gc.enable()
    # All output is flushed by then, and tearing down the interpreter would only add to the wait.
    os._exit(run_app(sys.argv[1:]))
