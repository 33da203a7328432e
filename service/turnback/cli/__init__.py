"""The `turnback` command. It only asks the daemon and formats the answer.

Start-up time is felt on every use: import a library only inside the commands that need it.
"""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # What imports create lives to the end, so the collector need never look at it.
    gc.disable()
    from turnback.cli.app import run_app

    gc.freeze()
    gc.enable()
    # All output is flushed by then, and tearing down the interpreter would only add to the wait.
    os._exit(run_app(sys.argv[1:]))
