"""A desktop notification, for an agent that shows the user no message of ours."""

import asyncio
import html
import logging
import os
import subprocess
import sys
from collections.abc import Mapping

log = logging.getLogger(__name__)

_TIMEOUT_S = 10
# A daemon that a service manager started may lack these, and the agent has them.
_SESSION_VARIABLES = ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
# The text is passed as arguments, so nothing in it is read as AppleScript.
_APPLE_SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"

_running: set[asyncio.Task[None]] = set()


def notification_command(title: str, text: str, platform: str = sys.platform) -> list[str]:
    if platform == "darwin":
        return ["osascript", "-e", _APPLE_SCRIPT, "--", title, text]
    # Notification servers read the body as markup, and notify-send reads backslashes as escapes.
    body = html.escape(text, quote=False).replace("\\", "\\\\")
    return ["notify-send", "--app-name=Turnback", "--urgency=critical", "--", title, body]


def notify(title: str, text: str, agents_environment: Mapping[str, str]) -> None:
    """Returns at once."""
    session = {name: agents_environment[name] for name in _SESSION_VARIABLES if name in agents_environment}
    task = asyncio.ensure_future(asyncio.to_thread(_run, notification_command(title, text), session))
    _running.add(task)
    task.add_done_callback(_running.discard)


def _run(command: list[str], session: Mapping[str, str]) -> None:
    try:
        subprocess.run(
            command,
            env={**session, **os.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.warning("%s showed no notification (%s)", command[0], type(error).__name__)
