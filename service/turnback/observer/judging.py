"""Decides what each change and each new program needs: nothing, a note, a copy first, or a refusal."""

from __future__ import annotations

import os
import stat as kinds
import time

from . import channel, zones
from .channel import Daemon, Trail
from .syscalls import APPEND, CHMOD, CREATE, FOLLOWING_LINKS, LINK, MOVE, REMOVE, REPLACE, REWRITE, TRUNCATE
from .zones import Zones

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_IN_PLACE = (REWRITE, TRUNCATE)
# A file of this size is asked about even where it was covered at the start, since it may have grown since.
_LARGE_BYTES = 1 << 20
# Once a program has removed this many files one by one, its neighbours are saved along with the next.
_ONE_BY_ONE = 8
_MOST_NEIGHBOURS, _NEIGHBOURS_BYTES = 1000, 16 << 20
# After a pause, the daemon may be holding paths for another call or turn, so it is asked again.
_FORGETS_AFTER_S = 0.5
# What programs newly make there is for themselves, and is not recorded. Nor is its removal soon after.
_TOOLS_ZONES, _DRAFT_FOR_S = (zones.HIDDEN, zones.OUTPUT), 600
# Files get their times from a clock that may be a tick behind.
_TICK_NS = 10_000_000
# Their sockets are used by the C library and by any program with a window. They write nobody's files.
_SYSTEM_SERVERS = ("nscd", "systemd", "dbus", "/bus", "/dev/log", "X11", "wayland", "pulse", "sss", "agent")
_SYSTEM_FOLDERS = ("/run/", "/var/", "/dev/", "/tmp/.X11", "/tmp/dbus", "/tmp/ssh-")
_OUR_PROGRAMS = ("turnbackd", "turnback", "turnback-hook")
# It is part of the code with which Python starts an observer.
_OBSERVERS_IMPORT = "from observer.front import main"
_INTERPRETERS = ("python", "node", "ruby", "perl")
_DATABASE_LOGS = ("-wal", "-shm", "-journal")
# When a folder with more paths than this is moved, all that changes below it counts as the command's.
_MOST_LISTED = 2000


class Judge:
    """Its methods return whether the call may go ahead. `tell` shows a line to whoever ran the command."""

    def __init__(
        self, told: dict[str, Any], daemon: Daemon, trail: Trail, tell: Callable[[str], None]
    ) -> None:
        # Once the daemon is done with the call or run, what is left of it is no longer looked at.
        self.is_released = False
        self.has_asked_server = False
        # How observing may have made the command fail.
        self.hindrance = ""
        self._zones = Zones(told, os.path.realpath(os.environ.get("TMPDIR") or "/tmp"))
        self._daemon, self._trail, self._tell = daemon, trail, tell
        self._owner = {"workspace": told["workspace"], "owner": told["owner"]}
        self._state_dir = daemon.socket_path.rpartition("/")[0]
        self._unjudged = frozenset(told["unjudged_programs"])
        self._began_ns = time.time_ns() - _TICK_NS
        self._last_held_at = 0.0
        self._removals_asked = 0
        self._written: set[str] = set()
        # What the command made, with all below it.
        self._made: set[str] = set()
        # For each path that the daemon holds, whether its copy outlasts a write in place.
        self._held: dict[str, bool] = {}
        # For the neighbours that were saved ahead of time, their ctime then.
        self._held_ahead: dict[str, int] = {}
        # When the command made each new path in `_TOOLS_ZONES`.
        self._drafts: dict[str, float] = {}
        # The daemon may only be holding these open, with all below them. A write in place needs a copy first.
        self._on_loan: set[str] = set()
        self._copied: set[str] = set()
        # Where something that could not be saved was moved from and to. A move destroys nothing yet.
        self._unsaved: set[str] = set()
        # The earlier name of each file that the command made a hard link to, by its device and inode.
        self._linked_from: dict[tuple[int, int], str] = {}
        self._allowed: set[tuple[str, ...]] = set()

    def changes(self, thread: int, changes: list[tuple[str, str]]) -> bool:
        """A rename has two changes, and neither is noted unless both may go ahead."""
        if time.monotonic() - self._last_held_at > _FORGETS_AFTER_S:
            self._made, self._held, self._held_ahead = set(), {}, {}
            self._last_held_at, self.is_released = time.monotonic(), self._trail.is_deleted()
        if self.is_released:
            return True
        notes: list[tuple[str, str]] = []
        first_verb, first = changes[0]
        if first_verb == LINK:
            self._note_link(first)
            changes = changes[1:]
        elif first_verb in FOLLOWING_LINKS and (other := self._other_name_of(first)):
            changes = [(first_verb, other), *changes]
        if first_verb in _IN_PLACE and not all(self._end_loan(thread, path) for _, path in changes):
            return False
        if self._unsaved and not all(self._may_lose(verb, path) for verb, path in changes):
            return False
        folders = [path for verb, path in changes if verb == MOVE and _is_folder(path)]
        if not all(self._change(thread, verb, path, notes, bool(folders)) for verb, path in changes):
            return False
        if first_verb == MOVE:
            self._note_move([path for _, path in changes], folders, notes)
        for kind, path in notes:
            self._trail.note(kind, path)
            if kind == channel.MADE:
                self._last_held_at = time.monotonic()
                if first_verb != MOVE or first in self._held or _is_among(first, self._made):
                    self._made.add(path)
            self._written.add(path)
        return True

    def program(self, thread: int, path: str, arguments: Callable[[], list[str]]) -> bool:
        self._note_privileges(path)
        name = path.rpartition("/")[2]
        if not self._unjudged.isdisjoint((name, name.rstrip("0123456789.-").rpartition("-")[2])):
            return True
        cwd, words = os.readlink(f"/proc/{thread}/cwd"), [name, *arguments()[1:]]
        if (cwd, *words) in self._allowed or _runs_inline_code(words) or self._is_ours(thread):
            return True
        is_allowed = self._is_allowed(self._ask("observe.program", arguments=words, cwd=cwd))
        if is_allowed:
            self._allowed.add((cwd, *words))
        return is_allowed

    def server(self, address: str) -> None:
        is_system = address.startswith(_SYSTEM_FOLDERS) and any(word in address for word in _SYSTEM_SERVERS)
        if not (is_system or address == os.path.realpath(self._daemon.socket_path)):
            self.has_asked_server = True
            self._trail.note(channel.ASKED_SERVER, address)

    def listener(self, thread: int) -> None:
        if not self._is_ours(thread):
            self.hindered("it wants to observe its own children, and the kernel allows only one observer")

    def missed(self, why: str) -> None:
        self._trail.note_once(channel.MISSED, why)

    def hindered(self, how: str) -> None:
        if not self.hindrance:
            self.hindrance = how
            self._trail.note(channel.HINDERED, how)
            self._tell(
                f"observing this command may have made it fail, since {how}."
                " Run it again: from now on it is not observed."
            )

    def _change(
        self, thread: int, verb: str, path: str, notes: list[tuple[str, str]], is_folder: bool
    ) -> bool:
        zone = self._zones.of(path)
        if zone == zones.STORE or (is_folder and self._zones.holds(path, zones.STORE)):
            return self._is_ours(thread) or self._refuse_store(verb, path)
        if zone == zones.PASSED:
            return True
        if zone == zones.GIT:
            self._trail.note_once(channel.WROTE_BELOW, self._git_dir_of(path))
            return True
        kind = channel.WROTE
        is_plain = not is_folder and (verb == CREATE or path in self._written)
        if is_plain if zone == zones.COVERED else _is_among(path, self._made):
            notes.append((kind, path))
            return True
        if zone in _TOOLS_ZONES and self._is_draft(path):
            return True
        try:
            stat = os.lstat(path)
        except OSError:
            if verb not in (REMOVE, MOVE, CHMOD) and zone in _TOOLS_ZONES:
                self._drafts[path] = time.monotonic()
            elif verb not in (REMOVE, MOVE, CHMOD):
                notes += [(kind, path)] if zone == zones.COVERED else [(channel.MADE, path), (kind, path)]
            return True
        if verb == CREATE or kinds.S_IFMT(stat.st_mode) not in (kinds.S_IFREG, kinds.S_IFDIR, kinds.S_IFLNK):
            return True
        if zone == zones.OUTPUT and verb not in (REMOVE, MOVE):
            return True
        is_own_state = zone == zones.HIDDEN and self._zones.is_own_state(path, _program_of(thread))
        is_database_log = verb == TRUNCATE and path.endswith(_DATABASE_LOGS)
        if is_own_state and (verb in (APPEND, CHMOD, REWRITE) or is_database_log):
            return True  # A program that opens its own log or database is only at work.
        notes.append((kind, path))
        return self._is_safe(verb, path, stat, zone) or self._hold(thread, verb, path, stat, is_own_state)

    def _note_link(self, path: str) -> None:
        if self._zones.of(path) not in (zones.PASSED, zones.GIT) and (inode := _inode_of(path)):
            self._linked_from.setdefault(inode, path)

    def _other_name_of(self, path: str) -> str | None:
        """A write through a new hard link changes the file under its earlier name too."""
        if not (self._linked_from and (inode := _inode_of(path))):
            return None
        other = self._linked_from.get(inode, path)
        return other if other != path and _inode_of(other) == inode else None

    def _note_move(self, paths: list[str], folders: list[str], notes: list[tuple[str, str]]) -> None:
        """Claims what a folder holds now, so that a file which someone else adds later stays theirs."""
        if any(path in self._held or _is_among(path, self._on_loan) for path in paths):
            self._on_loan.update(paths)
            self._copied.clear()
        if any(_is_among(path, self._unsaved) for path in paths):
            self._unsaved.update(paths)
        recorded = {path for _, path in notes}
        if not recorded:
            return
        for below in map(_paths_below, folders):
            for top in recorded:
                if below is None:
                    self._trail.note(channel.WROTE_BELOW, top)
                else:
                    self._trail.note_each(channel.WROTE, [top + each for each in below])

    def _may_lose(self, verb: str, path: str) -> bool:
        if verb not in (REMOVE, REPLACE, *_IN_PLACE) or not (
            _is_among(path, self._unsaved) and os.path.isfile(path)
        ):
            return True
        return self._is_allowed(self._ask("observe.change", verb=verb, path=path, is_unsaved=True))

    def _end_loan(self, thread: int, path: str) -> bool:
        """Before a write in place, has the daemon copy a file that it may only be holding open."""
        if path in self._copied or not (self._on_loan and _is_among(path, self._on_loan)):
            return True
        if not os.path.isfile(path) or self._is_ours(thread):
            return True
        if not self._is_allowed(self._ask("observe.change", verb=REWRITE, path=path, is_on_loan=True)):
            return False
        self._copied.add(path)
        return True

    def _is_safe(self, verb: str, path: str, stat: os.stat_result, zone: str) -> bool:
        """Whether the daemon already has all that this change would destroy."""
        is_in_place = verb in _IN_PLACE
        if path in self._held_ahead:
            return self._held_ahead[path] == stat.st_ctime_ns and not is_in_place
        if kinds.S_ISDIR(stat.st_mode) and verb in (MOVE, REPLACE):
            return zone == zones.COVERED and not self._zones.holds(path, zones.UNCOVERED)
        if kinds.S_ISDIR(stat.st_mode) and verb == CHMOD:
            return zone == zones.COVERED
        if path in self._held:
            return self._held[path] or not is_in_place
        if zone != zones.COVERED:
            return False
        return kinds.S_ISDIR(stat.st_mode) or (
            stat.st_size < _LARGE_BYTES and not self._is_someone_elses_edit(path, stat)
        )

    def _is_someone_elses_edit(self, path: str, stat: os.stat_result) -> bool:
        is_new = stat.st_mtime_ns > self._began_ns and not kinds.S_ISDIR(stat.st_mode)
        return is_new and path not in self._written

    def _hold(self, thread: int, verb: str, path: str, stat: os.stat_result, is_own_state: bool) -> bool:
        if self._is_ours(thread):
            return True
        self._removals_asked += verb == REMOVE
        is_sweeping = verb == REMOVE and self._removals_asked > _ONE_BY_ONE and not is_own_state
        neighbours = self._neighbours_of(path) if is_sweeping else {}
        answer = self._ask(
            "observe.change",
            verb=verb,
            path=path,
            is_own_state=is_own_state,
            is_output=self._zones.of(path) == zones.OUTPUT,
            is_edited=self._is_someone_elses_edit(path, stat),
            neighbours=list(neighbours),
        )
        if not self._is_allowed(answer):
            return False
        self._last_held_at = time.monotonic()
        self._held_ahead.pop(path, None)
        self._held[path] = verb in _IN_PLACE
        if verb in (APPEND, CHMOD):
            self._on_loan.add(path)
        if answer and answer.get("is_unsaved") and verb == MOVE:
            self._unsaved.add(path)
        if answer:
            self._held_ahead.update(map(list(neighbours.items()).__getitem__, answer["held"]))
        # The daemon follows the folders above a held path by itself.
        while (path := path.rpartition("/")[0]) and path not in self._held and verb == REMOVE:
            self._held[path] = False
        return True

    def _neighbours_of(self, path: str) -> dict[str, int]:
        """The small files beside it, with their ctimes. One question for all spares a sync for each."""
        found, room = {}, _NEIGHBOURS_BYTES
        try:
            with os.scandir(path.rpartition("/")[0]) as entries:
                for entry in entries:
                    if (
                        entry.path != path
                        and entry.path not in self._held_ahead
                        and entry.is_file(follow_symlinks=False)
                    ):
                        stat = entry.stat(follow_symlinks=False)
                        if stat.st_size < _LARGE_BYTES and stat.st_mtime_ns <= self._began_ns:
                            found[entry.path], room = stat.st_ctime_ns, room - stat.st_size
                    if len(found) == _MOST_NEIGHBOURS or room < 0:
                        break
        except OSError:
            pass  # They are then asked about one by one.
        return found

    def _ask(self, method: str, **params: object) -> dict[str, Any] | None:
        answer = self._daemon.ask(method, **self._owner, **params)
        if answer is None:
            self.missed("the daemon did not answer")
        elif answer["is_over"]:
            self.is_released = True
        return answer

    def _is_allowed(self, answer: dict[str, Any] | None) -> bool:
        if answer and answer["refusal"]:
            self._tell(answer["refusal"])
            return False
        return True

    def _refuse_store(self, verb: str, path: str) -> bool:
        if verb == CREATE and os.path.lexists(path):
            return True  # It fails by itself, as `mkdir -p` expects.
        self._tell(
            f"a program was kept from changing Turnback's store in {self._state_dir}, which holds all"
            " that undo can bring back. If that was meant, ask the user: `turnback uninstall --purge`"
            " removes it."
        )
        return False

    def _is_draft(self, path: str) -> bool:
        return path in self._drafts and time.monotonic() - self._drafts[path] < _DRAFT_FOR_S

    def _git_dir_of(self, path: str) -> str:
        while self._zones.of(folder := path.rpartition("/")[0]) == zones.GIT:
            path = folder
        return path

    def _is_ours(self, thread: int) -> bool:
        """An observed command may run `turnback`, or start the daemon, which must never wait for itself."""
        return _program_of(thread) in _OUR_PROGRAMS

    def _note_privileges(self, program: str) -> None:
        stat = os.stat(program)
        is_other_user = stat.st_mode & kinds.S_ISUID and stat.st_uid != os.geteuid()
        is_other_group = stat.st_mode & kinds.S_ISGID and stat.st_gid != os.getegid()
        if (is_other_user or is_other_group) and os.geteuid() != 0:
            self.hindered(f"{program} cannot have its privileges then")
        if not kinds.S_ISREG(stat.st_mode):
            return  # It cannot be run, and opening a FIFO would wait for ever.
        try:
            with open(program, "rb", buffering=0) as file:
                if file.read(5) == b"\x7fELF\x01":
                    self.missed("it ran a 32-bit program")
        except OSError:
            pass  # A program that can be run but not read hides its memory too, which is noticed later.


def _runs_inline_code(words: list[str]) -> bool:
    """Test runners start their workers so. What the code does is seen as it happens."""
    return words[0].startswith(_INTERPRETERS) and not {"-c", "-e"}.isdisjoint(words[1:3])


def _is_among(path: str, tops: set[str]) -> bool:
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return bool(path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _inode_of(path: str) -> tuple[int, int] | None:
    try:
        stat = os.lstat(path)
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


def _paths_below(folder: str) -> list[str] | None:
    """Each begins with a slash. None if there are too many."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder):
        found += [f"{parent[len(folder) :]}/{name}" for name in (*folders, *files)]
        if len(found) > _MOST_LISTED:
            return None
    return found


def _program_of(thread: int) -> str:
    """For an interpreter, the name of its script or module."""
    with open(f"/proc/{thread}/cmdline", "rb") as file:
        program, *arguments = (word.rpartition("/")[2] for word in os.fsdecode(file.read(4096)).split("\0"))
    if any(_OBSERVERS_IMPORT in word for word in arguments[:3]):
        return "turnback"
    if "-m" in arguments[:4] and program.startswith("python"):
        program = arguments[arguments.index("-m") + 1]
    elif program.startswith(_INTERPRETERS):
        program = next((word for word in arguments if word[:1] != "-"), program)
    return program.partition(".")[0]
