"""The time by which history expires: the clock's, less the jumps that it has lately made.

A wrong clock must not erase history. But a computer that was off for long looks the same, so a jump is
believed once it has lasted.
"""

import logging
from contextlib import suppress

import msgspec

from turnbackd.maintenance.policy import DAY_S
from turnbackd.recording.shared import Shared

log = logging.getLogger(__name__)

# Up to this much, time that the uptime does not account for is taken for sleep or a shutdown.
_PLAUSIBLE_S = 3 * DAY_S
_DOUBTED_FOR_S = 30 * DAY_S


class _Jump(msgspec.Struct):
    seconds: float
    doubted_for_s: float = _DOUBTED_FOR_S


class _Reading(msgspec.Struct):
    clock: float
    uptime: float
    # Oldest first.
    jumps: list[_Jump] = []

    def then(self, clock: float, uptime: float) -> "_Reading":
        # At least this much time has passed, whether or not the computer was started anew.
        passed = uptime - self.uptime if uptime >= self.uptime else uptime
        unexplained = clock - self.clock - passed
        if 0 < unexplained <= _PLAUSIBLE_S:
            passed += unexplained
        jumps, set_back = list[_Jump](), max(-unexplained, 0)
        for jump in reversed(self.jumps):
            corrected = min(jump.seconds, set_back)
            set_back -= corrected
            if jump.seconds > corrected and jump.doubted_for_s > passed:
                jumps.insert(0, _Jump(jump.seconds - corrected, jump.doubted_for_s - passed))
        if unexplained > _PLAUSIBLE_S:
            log.warning(
                "the clock has jumped %d days ahead; expiry ignores that for now", unexplained // DAY_S
            )
            jumps.append(_Jump(unexplained))
        return _Reading(clock, uptime, jumps)


class TrustedTime:
    """Make it before any workspace is opened."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._file = shared.locations.state_dir / "clock.json"
        try:
            self._last = msgspec.json.decode(self._file.read_bytes(), type=_Reading)
        except (OSError, ValueError):
            segments = shared.locations.workspaces_dir.glob("*/journal/*.jsonl")
            last_write = max((each.stat().st_mtime for each in segments), default=shared.clock())
            self._last = _Reading(last_write, shared.uptime())

    def now(self) -> float:
        self._last = self._last.then(self._shared.clock(), self._shared.uptime())
        return self._last.clock - sum(jump.seconds for jump in self._last.jumps)

    def save(self) -> None:
        """If this fails, as on a full disk, the next daemon goes by an earlier reading."""
        self.now()
        with suppress(OSError):
            self._shared.disk.replace_durably(self._file, msgspec.json.encode(self._last))
