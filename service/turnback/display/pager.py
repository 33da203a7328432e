"""The user's pager."""

import os
import shlex
import signal
import subprocess


def page(text: str) -> bool:
    """Returns False if there is no pager to show it."""
    environment = {"LESS": "FRX", "LV": "-c", **os.environ}
    # Ctrl-C belongs to the pager while it has the screen.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        pager = shlex.split(os.environ.get("TURNBACK_PAGER", os.environ.get("PAGER", "less")))
        if pager:
            subprocess.run(pager, input=text.encode(), env=environment)
    except (OSError, ValueError):
        return False
    finally:
        signal.signal(signal.SIGINT, previous)
    return bool(pager)
