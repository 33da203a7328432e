"""The commands that are being observed in a workspace: reads each one's trail, and records how it went.

The observer notes a path in its trail before the change goes ahead. So reading the trail after a capture,
and before the changes are credited, finds a note for each change that the command made.
"""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from turnback.observer import channel
from turnback.protocol.base import TurnId
from turnbackd.history.activity import Activity
from turnbackd.history.observation import Observation
from turnbackd.history.open_turns import OpenCall, OpenTurn, Run, SessionKey
from turnbackd.history.records import CallHeld, NamedPath, Observed, Process, command_digest
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path
from turnbackd.paths.long_paths import lexists, lstat
from turnbackd.recording.holding.holds import Holds
from turnbackd.recording.processes import process_of
from turnbackd.storage.entries import Entry, File, Kept
from turnbackd.storage.ledger import Ledger
from turnbackd.text.secrets import redact
from turnbackd.watching.capture import Capture
from turnbackd.watching.databases import is_database
from turnbackd.watching.open_files import OpenFiles
from turnbackd.watching.stamps import UNTRUSTED, file_stamp

# By then a noted call has surely gone ahead.
_NOTE_SETTLES_S = 0.3
_CLAIMS_AT_ONCE = 2000


@dataclass(eq=False)
class Trail:
    """An observation, with the file that feeds it."""

    observation: Observation
    path: Path
    # The `seq` of its call, and the digest of the command. A run has no `seq`.
    call: int | None
    command: str
    turns: list[TurnId] = field(default_factory=list)
    read_bytes: int = 0
    # The paths whose claims may end once their change is recorded, each with the time of its latest note.
    noted_at: dict[WorkspacePath, float] = field(default_factory=dict)
    # When a path was last held, if its change has not been looked for since.
    held_at: float | None = None
    hindrance: str = ""
    # Why the filter could not be had.
    unobserved: str = ""
    # The supervisor, if processes went on after the command.
    left_running: Process | None = None
    has_ended: bool = False
    # For an agent that runs under the observer itself, and so does not see the observer's own messages.
    refusals: deque[str] = field(default_factory=lambda: deque(maxlen=5))


class Observations:
    def __init__(self, ledger: Ledger, capture: Capture, activity: Activity, holds: Holds) -> None:
        self._ledger = ledger
        self._capture = capture
        self._activity = activity
        self._holds = holds
        self._folder = ledger.journal.directory.parent / "trails"
        self._trails: dict[str, Trail] = {}

    def begin(self, owner: OpenCall | Run, observation: Observation, *, is_resumed: bool = False) -> Trail:
        """`is_resumed` means that the observer has outlived an earlier daemon, and has its trail open."""
        if not (self._trails or is_resumed):
            for left_over in self._folder.glob("*"):
                if left_over.name not in map(owner_id, self._owners()):
                    left_over.unlink()
        self._folder.mkdir(exist_ok=True)
        path = self._folder / observation.owner
        if not is_resumed:
            path.write_bytes(b"")
        owner.observation = observation
        call = owner.seq if isinstance(owner, OpenCall) else None
        trail = self._trails[observation.owner] = Trail(
            observation, path, call, command_digest(owner.command or "")
        )
        self.read_trails()
        return trail

    def find(self, named: str) -> tuple[OpenCall | Run, Trail] | None:
        """The call or run that an observer names, while that goes on."""
        owner = next((each for each in self._owners() if owner_id(each) == named), None)
        if owner and named not in self._trails and not owner.observation:
            self.begin(owner, Observation(named, missed=["the daemon was restarted"]), is_resumed=True)
        return (owner, self._trails[named]) if owner and named in self._trails else None

    def trail_of(self, owner: OpenCall | Run) -> Trail | None:
        return self._trails.get(owner.observation.owner) if owner.observation else None

    def holder_for(self, owner: OpenCall | Run) -> tuple[OpenTurn, int] | None:
        """The turn and the `seq` that paths are held for. Under an agent with hooks, its latest open call."""
        if isinstance(owner, Run) and not owner.sessions:
            return (owner.turn, owner.turn.seq) if owner.turn else None
        holders = [
            (turn, call.seq)
            for turn in self._activity.session_turns
            for call in (*turn.calls.values(), *turn.background_calls)
            if call is owner or (isinstance(owner, Run) and turn.key in owner.sessions and call.can_write)
        ]
        return max(holders, key=lambda holder: holder[1], default=None)

    def read_trails(self) -> None:
        if not self._trails:
            return
        for owner in self._owners():
            if trail := self.trail_of(owner):
                self._read(owner, trail)

    def is_own_state(self, path: WorkspacePath, before: Entry | None, after: Entry | None) -> bool:
        """Whether a program only brought its own state up to date, as when it refreshes a login."""
        if not any(path in trail.observation.own_state for trail in self._trails.values()):
            return False
        return (
            isinstance(before, File | Kept)
            and isinstance(after, File | Kept)
            and 2 * after.size > before.size
        )

    def take_refusals(self, session: SessionKey) -> list[str]:
        """What was refused under a wrapped agent, which does not see what the observer prints."""
        refusals: list[str] = []
        for run in self._activity.runs.values():
            if session in run.sessions and (trail := self.trail_of(run)):
                refusals += dict.fromkeys(trail.refusals)
                trail.refusals.clear()
        return refusals

    def take_unchecked_holds(self) -> bool:
        """Whether a command has paused after paths were held for it. Their changes can be recorded then."""
        now = time.monotonic()
        paused = [
            each for each in self._trails.values() if each.held_at and now - each.held_at > _NOTE_SETTLES_S
        ]
        for trail in paused:
            trail.held_at = None
        return bool(paused)

    def end_claims(self) -> None:
        """Drops the claims on files that are closed and recorded, so that a later edit is the user's."""
        open_files, root, settled_by = OpenFiles(), self._capture.root, time.monotonic() - _NOTE_SETTLES_S
        for trail in self._trails.values():
            due = [path for path, at in trail.noted_at.items() if at < settled_by][:_CLAIMS_AT_ONCE]
            for path in due:
                del trail.noted_at[path]
                if (is_recorded := self._is_recorded(path)) is None:
                    continue
                # In this order: a writer that is gone by the first look has changed the stamp by the second.
                if is_recorded and not open_files.writers(disk_path(root, path)) and self._is_recorded(path):
                    trail.observation.written.discard(path)
                else:
                    trail.noted_at[path] = settled_by

    def finish_ended(self) -> None:
        """Records the observations whose call or run is over."""
        at_work = {owner_id(owner) for owner in self._owners()} if self._trails else set()
        for name in self._trails.keys() - at_work:
            trail = self._trails.pop(name)
            if not (trail.observation.is_filtered or trail.observation.missed):
                trail.unobserved = "the observer did not start"
            missed = trail.observation.missed or ([] if trail.has_ended else ["it was not seen to its end"])
            for turn in trail.turns:
                self._ledger.add(
                    Observed(
                        turn=turn,
                        begin=trail.call,
                        extent="none" if trail.unobserved else "part" if missed else "whole",
                        why=redact(trail.unobserved or "; ".join(missed)).text,
                        hindered=trail.command if trail.hindrance else None,
                        has_asked_server=trail.observation.has_asked_server,
                    )
                )
            with suppress(OSError):
                trail.path.unlink()

    def _owners(self) -> Iterator[OpenCall | Run]:
        for turn in self._activity.session_turns:
            yield from (*turn.calls.values(), *turn.background_calls)
        yield from self._activity.runs.values()

    def _read(self, owner: OpenCall | Run, trail: Trail) -> None:
        observation, now, made = trail.observation, time.monotonic(), list[WorkspacePath]()
        try:
            with open(trail.path, "rb") as file:
                file.seek(trail.read_bytes)
                *notes, _ = file.read().split(b"\0")
        except OSError:
            observation.missed[:], notes = ["its trail was deleted"], []
        trail.read_bytes += sum(map(len, notes)) + len(notes)
        for kind, text in ((note[:1].decode(), os.fsdecode(note[1:])) for note in notes):
            if kind not in (channel.WROTE, channel.WROTE_BELOW, channel.MADE):
                _take_note(trail, kind, text)
                continue
            path = self._capture.names.relative(AbsolutePath(text))
            if kind == channel.MADE:
                made.append(path)
            elif kind == channel.WROTE_BELOW:
                observation.written_below.add(path)
            else:
                observation.written.add(path)
                trail.noted_at[path] = now
        if isinstance(owner, Run):
            trail.turns = owner.turns
        if holder := self.holder_for(owner):
            trail.turns = trail.turns or [holder[0].began.turn]
            self._hold_as_absent(made, *holder, trail)

    def _hold_as_absent(self, paths: list[WorkspacePath], turn: OpenTurn, seq: int, trail: Trail) -> None:
        hold = self._holds.of(seq)
        if new := [path for path in dict.fromkeys(paths) if path not in hold.known]:
            hold.known |= dict.fromkeys(new)
            hold.tops.update(new)
            self._holds.keep(seq, hold)
            self._ledger.add(
                CallHeld(turn=turn.began.turn, begin=seq, saved=[NamedPath(path, None) for path in new])
            )
            trail.held_at = time.monotonic()

    def _is_recorded(self, path: WorkspacePath) -> bool | None:
        """Whether the tree has the file as it is now. None if it cannot tell, now or later."""
        tree, absolute = self._capture.tree, disk_path(self._capture.root, path)
        if os.path.isabs(path):
            return self._is_held_as_it_is(path)
        # A held path's change is recorded apart from the tree's, and later.
        if self._holds.is_held(path) or not isinstance(tree.entry(path), File | None):
            return None
        if (known := tree.get(path)) is None:
            return not lexists(absolute)
        with suppress(OSError):
            return None if known.stamp == UNTRUSTED else known.stamp == file_stamp(lstat(absolute))
        return False

    def _is_held_as_it_is(self, path: WorkspacePath) -> bool | None:
        """For a plain file outside the tree. A database may have changed although its stamp has not."""
        known = self._holds.known(path)
        if not (known and isinstance(known.entry, File)) or is_database(AbsolutePath(path), known.entry.size):
            return None
        with suppress(OSError):
            return None if known.stamp == UNTRUSTED else known.stamp == file_stamp(lstat(AbsolutePath(path)))
        return None


def owner_id(owner: OpenCall | Run) -> str:
    if owner.observation:
        return owner.observation.owner
    return owner.id if isinstance(owner, Run) else f"call-{owner.seq}"


def _take_note(trail: Trail, kind: str, text: str) -> None:
    match kind:
        case channel.FILTERED:
            trail.observation.is_filtered = True
        case channel.MISSED:
            trail.observation.missed.append(text)
        case channel.UNOBSERVED:
            trail.observation.missed.append(text)
            trail.unobserved = text
        case channel.ASKED_SERVER:
            trail.observation.has_asked_server = True
        case channel.HINDERED:
            trail.hindrance = text
        case channel.LEFT_RUNNING:
            trail.left_running = process_of(int(text))
        case channel.ENDED:
            trail.has_ended = True
