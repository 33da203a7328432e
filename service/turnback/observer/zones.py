"""What a path is to the observer, going by what the daemon said at the start. Pure."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Turnback's own store.
STORE = "store"
# Caches, package stores, temporary folders and devices.
PASSED = "passed"
# The daemon has a copy of what is there, and only needs to know who changes it.
COVERED = "covered"
# Likewise, in a git directory, whose state is not recorded file by file.
GIT = "git"
# It has to be held before it changes.
UNCOVERED = "uncovered"
# Likewise, in the home folder's hidden files, where programs keep their settings and their state.
HIDDEN = "hidden"
# A folder such as `build` or `out`. Tools rewrite it all the time, so only what they delete or move is held.
OUTPUT = "output"

_STATE_WORDS = frozenset(
    {"token", "credential", "auth", "oauth", "login", "session", "cookie", "history", "state", "telemetry"}
)
# They hold the files of many programs.
_SHARED_FOLDERS = ("local", "share", "config")
_MOST_CACHED = 50_000


class Zones:
    def __init__(self, told: dict[str, Any], temporary: str = "/tmp") -> None:
        """`temporary` is the command's own folder for temporary files."""
        # The zone of each path and of all below it. The innermost one counts.
        self._tops: dict[str, str] = told["zones"]
        is_inside = f"{temporary}/".startswith(f"{told['workspace']}/")
        holds_more = any(f"{path}/".startswith(f"{temporary.rstrip('/')}/") for path in self._tops)
        if not (is_inside or holds_more):
            self._tops[temporary] = PASSED
        self._caches = frozenset(told["cache_names"])
        self._hidden_prefix = told["home"].rstrip("/") + "/."
        self._above_tops = {
            zone: {path[:end] for path, each in self._tops.items() if each == zone for end in _slashes(path)}
            for zone in (STORE, UNCOVERED)
        }
        self._of_folder: dict[str, str] = {}

    def of(self, path: str) -> str:
        if path in self._tops:
            return self._tops[path]
        folder, _, name = path.rpartition("/")
        if not path.startswith("/"):
            return PASSED  # A pipe or a socket.
        if (zone := self._of_folder.get(folder)) is None:
            if len(self._of_folder) > _MOST_CACHED:
                self._of_folder.clear()
            zone = self._of_folder[folder] = self.of(folder) if folder else UNCOVERED
        if zone == COVERED and name == ".git":
            return GIT
        if zone in (UNCOVERED, HIDDEN, OUTPUT) and name in self._caches:
            return PASSED
        return HIDDEN if zone == UNCOVERED and f"{folder}/{name[:1]}" == self._hidden_prefix else zone

    def holds(self, folder: str, zone: str) -> bool:
        """Whether the store, or something uncovered, lies below this folder."""
        return folder in self._above_tops[zone]

    def is_own_state(self, path: str, program: str) -> bool:
        """Whether a hidden file is the program's own business, such as its login or its history."""
        hidden = path[len(self._hidden_prefix) :].lower()
        parts = [part.lstrip(".") for part in hidden.split("/")[:3] if part not in _SHARED_FOLDERS]
        is_named_for_it = len(program) > 1 and any(part.startswith(program.lower()) for part in parts)
        words = "".join(each if each.isalpha() else " " for each in hidden).split()
        return is_named_for_it or any(word.removesuffix("s") in _STATE_WORDS for word in words)


def _slashes(path: str) -> list[int]:
    return [at for at, character in enumerate(path) if character == "/" and at]
