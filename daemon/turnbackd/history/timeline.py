"""History as `log`, `show` and `diff` present it."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import (
    CallInfo,
    ChangeInfo,
    EntryKind,
    GitChangeInfo,
    ObservedInfo,
    TurnInfo,
    TurnPrompt,
)
from turnbackd.history.attribution import credit
from turnbackd.history.git_net import git_nets, is_among, is_loss, paths_of_git, worth_telling
from turnbackd.history.net import NetChange, net_changes, own_content, worth_listing
from turnbackd.history.queries import History
from turnbackd.history.records import Observed
from turnbackd.history.tables import Standing
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.storage.entries import Directory, Entry, File, Kept, Symlink, Unprotected
from turnbackd.storage.objects import ObjectStore
from turnbackd.text.lines import diffstat

_GIT_SUMMARIES = 3
# Lines are counted while the user waits, so a turn beyond these limits has no counts.
_COUNTED_FILES = 3000
_COUNTED_BYTES = 64 * 1024 * 1024

_KINDS: dict[type, EntryKind] = {
    File: "file",
    Kept: "file",
    Symlink: "symlink",
    Directory: "dir",
    Unprotected: "unprotected",
}


class Summary(msgspec.Struct, array_like=True):
    files: int
    additions: int | None
    deletions: int | None
    undone: bool
    partly_undone: bool
    git: list[str] = []
    git_changes: int = 0
    lost: str = ""
    stays_in_git: bool = False


class FreshSummary(NamedTuple):
    turn: int
    revision: int
    summary: bytes


def remember_summaries(database: sqlite3.Connection, summaries: Sequence[FreshSummary]) -> None:
    database.executemany("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", summaries)


class Timeline:
    def __init__(
        self, history: History, store: ObjectStore, lost_in: Callable[[History, Turn], str] = lambda *_: ""
    ) -> None:
        """`lost_in` says in words what a turn destroyed."""
        self._lost_in = lost_in
        self.history = history
        self.store = store
        # The summaries computed here, for `remember_summaries` to cache.
        self.fresh_summaries: list[FreshSummary] = []

    def turn_info(self, turn: Turn) -> TurnInfo:
        summary = self._summary(turn)
        summary.partly_undone |= not summary.undone and bool(self.history.hunk_undos([turn.number]))
        head = turn.ended.head if turn.ended else turn.began.head
        return TurnInfo(
            id=turn.id,
            kind=turn.kind,
            agent=turn.began.agent,
            session=turn.began.session,
            label=turn.label,
            began_at=turn.began_at,
            ended_at=turn.ended_at,
            pinned=self.history.is_pinned(turn.number),
            partly_covered=turn.began.partly_covered,
            exit_code=turn.ended.exit_code if turn.ended else None,
            branch=readable(head.branch) if head and head.branch else None,
            **msgspec.structs.asdict(summary),
        )

    def net_of(self, turns: Sequence[int]) -> list[NetChange]:
        return worth_listing(net_changes(self.history.changes_of(turns)))

    def files_of(self, turn: int) -> list[NetChange]:
        """The turn's net changes, except a `.git` or worktree that came or went: `git_infos` lists those."""
        in_git = paths_of_git(git_nets(self.history.git_changes_of([turn])))
        return [net for net in self.net_of([turn]) if not is_among(net.path, in_git)]

    def git_infos(self, turn: int) -> list[GitChangeInfo]:
        return [
            GitChangeInfo(
                git_dir=readable(net.git_dir),
                name=readable(net.name),
                status="added" if net.before is None else "deleted" if net.after is None else "modified",
                summary=net.words,
                attribution=(credited := credit(past.owners for past in net.changes)).attribution,
                credit=credited.words,
                destroyed=is_loss(net),
                undone=all(past.standing == Standing.UNDONE for past in net.changes),
            )
            for net in worth_telling(git_nets(self.history.git_changes_of([turn])))
        ]

    def change_infos(self, nets: Sequence[NetChange], page: slice = slice(None)) -> list[ChangeInfo]:
        counted = _is_countable(nets)
        return [self._change_info(net, self.line_counts(net) if counted else None) for net in nets[page]]

    def line_counts(self, net: NetChange) -> tuple[int, int] | None:
        """Added and deleted lines; None where lines mean nothing, or the content cannot be read."""
        entries = (net.before, net.after)
        if net.ignored or net.is_directory or any(isinstance(entry, Unprotected | Kept) for entry in entries):
            return None
        try:
            return diffstat(*self.contents(net))
        except TurnbackError as error:
            if error.kind != ErrorKind.DAMAGED:
                raise
            return None

    def contents(self, net: NetChange) -> tuple[bytes, bytes]:
        after = own_content(net, self.store.read) if isinstance(net.after, File) else self._content(net.after)
        return self._content(net.before), after

    def _content(self, entry: Entry | None) -> bytes:
        if isinstance(entry, Symlink):
            return entry.target.encode(errors="surrogateescape")
        return self.store.read(entry.sha256) if isinstance(entry, File) else b""

    def _change_info(self, net: NetChange, counts: tuple[int, int] | None) -> ChangeInfo:
        credited = credit(past.owners for past in net.changes)
        return ChangeInfo(
            **exact_fields("path", net.path or "."),
            status="added" if net.before is None else "deleted" if net.after is None else "modified",
            kind=_KINDS.get(type(net.after or net.before), "file"),
            attribution=credited.attribution,
            credit=credited.words,
            additions=counts[0] if counts else None,
            deletions=counts[1] if counts else None,
            undone=all(past.standing == Standing.UNDONE for past in net.changes),
            ignored=net.ignored,
            note=_note(net.before, net.after),
        )

    def _summary(self, turn: Turn) -> Summary:
        query = "SELECT summary FROM summaries WHERE turn = ? AND revision = ?"
        if row := self.history.database.execute(query, (turn.number, turn.revision)).fetchone():
            return msgspec.json.decode(row[0], type=Summary)
        nets, in_git = self.files_of(turn.number), self.git_infos(turn.number)
        additions = deletions = None
        if _is_countable(nets):
            counts = list(filter(None, map(self.line_counts, nets)))
            additions, deletions = sum(added for added, _ in counts), sum(deleted for _, deleted in counts)
        standings = {past.standing for net in nets for past in net.changes}
        # A plain undo leaves a commit alone. That does not make the turn count as only partly undone.
        standings |= {Standing.UNDONE for each in in_git if each.undone}
        undone = Standing.UNDONE in standings
        live = Standing.LIVE in standings
        summary = Summary(len(nets), additions, deletions, undone and not live, undone and live)
        summary.git, summary.git_changes = [each.summary for each in in_git[:_GIT_SUMMARIES]], len(in_git)
        summary.stays_in_git = summary.undone and not all(each.undone for each in in_git)
        summary.lost = self._lost_in(self.history, turn) if nets or in_git else ""
        self.fresh_summaries.append(FreshSummary(turn.number, turn.revision, msgspec.json.encode(summary)))
        return summary


def prompt_of(turn: Turn) -> TurnPrompt:
    return TurnPrompt(id=turn.id, by=turn.began.agent or turn.kind, label=turn.label, began_at=turn.began_at)


def observed_info(observed: Observed | None) -> ObservedInfo:
    return ObservedInfo(extent=observed.extent, why=observed.why) if observed else ObservedInfo()


def call_info(call: Call, observed: Observed | None) -> CallInfo:
    began = call.began
    return CallInfo(
        id=began.call,
        tool=began.tool,
        kind=began.kind,
        paths=[readable(named.path) for named in began.paths],
        command=began.command,
        began_at=call.began_at,
        outcome=call.outcome,
        observed=observed_info(observed),
    )


def _is_countable(nets: Sequence[NetChange]) -> bool:
    sizes = (entry.size for net in nets for entry in (net.before, net.after) if isinstance(entry, File))
    return len(nets) <= _COUNTED_FILES and sum(sizes) <= _COUNTED_BYTES


def _note(before: Entry | None, after: Entry | None) -> str:
    for entry in (after, before):
        if isinstance(entry, Unprotected):
            return f"not protected: {entry.reason.explanation}"
    if isinstance(before, Kept) or isinstance(after, Kept):
        return "kept whole, and not compared"
    if before and after and type(before) is not type(after):
        return f"{_KINDS[type(before)]} -> {_KINDS[type(after)]}"
    if (
        isinstance(before, File | Directory)
        and isinstance(after, File | Directory)
        and before.mode != after.mode
    ):
        return f"mode {before.mode:o} -> {after.mode:o}"
    return ""
