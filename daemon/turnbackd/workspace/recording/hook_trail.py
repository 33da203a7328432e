"""When each agent was last heard from, and which of its events went unrecorded.

These are plain files, because the hook has to write of its drops just when the daemon is out of reach.
"""

import re
import time
from collections import defaultdict
from contextlib import suppress

from turnback.paths import Locations
from turnback.protocol.daemon import Problem
from turnback.protocol.hooks import DROPS_FILES, HEARD_DIR, LARGEST_DROPS_FILE
from turnbackd.storage.records import format_time

_REPORTED_S = 24 * 60 * 60
_DROP = re.compile(r"^(\d{1,11}) (\w+) (\w+)$", re.MULTILINE)
_MISCREDITED = "changes made meanwhile may be listed as `outside` or `unsure`; see `turnback log`"
# Each cause, with its hint.
_CAUSES = {
    "timeout": ("the daemon did not answer in time", _MISCREDITED),
    "down": ("the daemon could not be started", "`turnback start` says why"),
    "refused": ("the hook was refused the socket", "an agent's sandbox may forbid it"),
    "unreadable": ("the payload could not be read", "this version of the agent may be too new for Turnback"),
    "oversized": ("the payload was too large", _MISCREDITED),
    "full": ("there was no room to record them", _MISCREDITED),
    "homeless": (
        "the agent was in a folder that cannot be watched, such as the home directory",
        "start it in a project's folder",
    ),
}
_OTHER_CAUSE = ("the daemon failed to record them", _MISCREDITED)


def note_heard(locations: Locations, agent: str) -> None:
    marker = locations.state_dir / HEARD_DIR / agent
    with suppress(OSError):
        marker.parent.mkdir(exist_ok=True)
        marker.touch()


def note_drop(locations: Locations, agent: str, cause: str) -> None:
    current, earlier = (locations.state_dir / name for name in DROPS_FILES)
    with suppress(OSError), current.open("a") as drops:
        drops.write(f"{int(time.time())} {agent} {cause}\n")
        if drops.tell() > LARGEST_DROPS_FILE:
            current.replace(earlier)


def drop_problems(locations: Locations) -> list[Problem]:
    """Of the last day: one for each agent and cause."""
    times: dict[tuple[str, str], list[int]] = defaultdict(list)
    for name in DROPS_FILES:
        with suppress(OSError):
            for at, agent, cause in _DROP.findall((locations.state_dir / name).read_text("ascii", "replace")):
                if time.time() - int(at) < _REPORTED_S:
                    times[agent, cause].append(int(at))
    return [_problem(agent, cause, dropped_at) for (agent, cause), dropped_at in sorted(times.items())]


def _problem(agent: str, cause: str, times: list[int]) -> Problem:
    why, hint = _CAUSES.get(cause, _OTHER_CAUSE)
    events = "1 event" if len(times) == 1 else f"{len(times):,} events"
    message = f"dropped {events} of {agent}, the last at {format_time(max(times))[:19]}Z: {why}"
    return Problem(kind="dropped_events", message=message, hint=hint)
