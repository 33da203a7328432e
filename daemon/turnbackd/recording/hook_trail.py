"""When each agent was last heard from, and which of its events went unrecorded.

These are plain files, because a hook must be able to note a dropped event when the daemon is down.
"""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from turnback.paths import Locations
from turnback.protocol.daemon import Problem
from turnback.protocol.hooks import DROPS_FILES, HEARD_DIR, LARGEST_DROPS_FILE
from turnbackd.paths import is_within
from turnbackd.storage.records import format_time
from turnbackd.text.amounts import counted

_REPORTED_S = 24 * 60 * 60
_DROP = re.compile(r"^(\d{1,11}(?:\.\d+)?)(?:@((?:[0-9a-f]{2})*))? (\w+) (\w+)$", re.MULTILINE)
_MISCREDITED = "changes made meanwhile may be listed as `outside` or `unsure`; see `turnback log`"
# The words and the hint for each cause of a drop.
_CAUSES = {
    "timeout": ("the daemon did not answer in time", _MISCREDITED),
    "down": ("the daemon could not be started", "`turnback start` says why"),
    "refused": ("the hook was refused the socket", "an agent's sandbox may forbid it"),
    "unreadable": ("the payload could not be read", "this version of the agent may be too new for Turnback"),
    "oversized": ("the payload was too large", _MISCREDITED),
    "full": ("there was no room to record them", _MISCREDITED),
    "homeless": (
        "the agent was in a folder that cannot be watched",
        "start it in a project's folder",
    ),
}
_OTHER_CAUSE = ("the daemon failed to record them", _MISCREDITED)


class Drop(NamedTuple):
    at: float
    # The agent's working directory; empty if that is not known.
    folder: str
    agent: str
    cause: str


def note_heard(locations: Locations, agent: str) -> None:
    marker = locations.state_dir / HEARD_DIR / agent
    with suppress(OSError):
        marker.parent.mkdir(exist_ok=True)
        marker.touch()


def note_drop(locations: Locations, agent: str, cause: str, folder: str) -> None:
    current, earlier = (locations.state_dir / name for name in DROPS_FILES)
    with suppress(OSError), current.open("a") as drops:
        drops.write(f"{time.time():.3f}@{os.fsencode(folder).hex()} {agent} {cause}\n")
        if drops.tell() > LARGEST_DROPS_FILE:
            current.replace(earlier)


def recent_drops(locations: Locations) -> list[Drop]:
    """The dropped events of the last day, oldest first."""
    drops = []
    for name in DROPS_FILES:
        with suppress(OSError):
            for at, folder, *rest in _DROP.findall(
                (locations.state_dir / name).read_text("ascii", "replace")
            ):
                if time.time() - float(at) < _REPORTED_S:
                    drops.append(Drop(float(at), os.fsdecode(bytes.fromhex(folder)), *rest))
    return sorted(drops)


def drops_in(root: str, locations: Locations) -> list[Drop]:
    """The recent drops that may have come from an agent in the workspace at `root`."""
    drops = [drop for drop in recent_drops(locations) if drop.cause != "homeless"]
    inside = {
        folder
        for folder in {drop.folder for drop in drops}
        if not folder or ("\0" not in folder and is_within(os.path.realpath(folder), root))
    }
    return [drop for drop in drops if drop.folder in inside]


def drop_problems(locations: Locations) -> list[Problem]:
    """One problem for each agent and cause."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for drop in recent_drops(locations):
        times[drop.agent, drop.cause].append(drop.at)
    return [_problem(agent, cause, dropped_at) for (agent, cause), dropped_at in sorted(times.items())]


def _problem(agent: str, cause: str, times: list[float]) -> Problem:
    why, hint = _CAUSES.get(cause, _OTHER_CAUSE)
    events = counted(len(times), "event")
    message = f"dropped {events} of {agent}, the last at {format_time(max(times))[:19]}Z: {why}"
    return Problem(kind="dropped_events", message=message, hint=hint)
