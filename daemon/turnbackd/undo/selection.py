"""Which changes each of `undo`, `rewind`, `redo` and `restore` means."""

from collections.abc import Collection, Iterable, Sequence, Set
from typing import NamedTuple

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import AGENT_KINDS, TurnKind
from turnback.protocol.undo import Scope
from turnbackd.history.git_net import is_among, live_git_work
from turnbackd.history.net import ReadContent, describe_paths, live_work, net_changes
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.points import Point, Points
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.records import Crossing, UndoCommand
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import describe_turns
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.paths import ROOT, WorkspacePath, ancestors
from turnbackd.paths.names import EXACT, NameRules
from turnbackd.storage.records import parse_time
from turnbackd.undo.chosen_call import call_named
from turnbackd.undo.chosen_paths import at_or_below, last_deletions, with_emptied_folders
from turnbackd.undo.plan.renames import Rename, other_halves, renames_among

_DAY_S = 24 * 60 * 60


class Selection(NamedTuple):
    command: UndoCommand
    # Newest first.
    turns: list[Turn]
    changes: list[PastChange]
    label: str
    merges: bool = True
    # No turn was named, so this is a guess at what the user means.
    is_default: bool = False
    git_changes: Sequence[PastGitChange] = ()
    # What was made or moved in git is taken back too, and not only what was destroyed.
    with_git: bool = False
    # Where a time or a label that the user gave lies among the turns.
    note: str = ""
    # The session whose turns were considered for that guess; None if everyone's were.
    among: SessionKey | None = None
    renames: Sequence[Rename] = ()
    # The paths that it is narrowed to, if any.
    paths: Collection[WorkspacePath] = ()
    # The moment to go back to, if that is not the beginning of the oldest turn.
    point_seq: int | None = None
    # A `restore` of deleted paths, with no point named.
    is_last_content: bool = False
    # The one call that it is narrowed to, if any.
    call: Call | None = None

    @property
    def since_seq(self) -> int:
        return self.turns[-1].seq if self.point_seq is None else self.point_seq


class Selector:
    """`paths` narrows every selection. `own_session` is set when an agent asks.

    `is_behind`: the store had no room for some changes, so a turn may have done more than it shows.
    `elsewhere`: the turns that have changes left to take back in other workspaces.
    `by_hunks`: those of `paths` of which only some lines are wanted.
    """

    def __init__(
        self,
        history: History,
        read: ReadContent,
        paths: Sequence[WorkspacePath],
        own_session: SessionKey | None,
        now: float,
        *,
        is_behind: bool,
        name_rules: NameRules = EXACT,
        with_git: bool = False,
        elsewhere: Collection[str] = (),
        by_hunks: Collection[WorkspacePath] = (),
    ) -> None:
        self._read = read
        self._by_hunks = by_hunks
        self._elsewhere = elsewhere
        self._name_rules = name_rules
        self._with_git = with_git
        self._is_behind = is_behind
        self._history = history
        self._paths = frozenset(paths)
        self._own_session = own_session
        self._now = now

    def preferring(self, session: SessionKey) -> "Selector":
        """With no turn named, the selection is then made among this session's turns, if it has any here."""
        if next(self._history.turns(kinds=["agent"], session=session), None):
            self._own_session = session
        return self

    def undo(self, named: Sequence[str], command: UndoCommand = "undo") -> Selection:
        by_number = {turn.number: turn for name in named for turn in self._history.turns_in(name)}
        turns = [by_number[number] for number in sorted(by_number, reverse=True)] or [self._default()]
        return self._merging(command, turns)._replace(is_default=not named, among=self._own_session)

    def undo_call(self, name: str, within: Sequence[str] = ()) -> Selection:
        call = call_named(self._history, name, within, self._own_session)
        return self._merging("undo", [self._history.turn(call.began.turn)], call)

    def undo_part_of_call(self, named: Sequence[str], crossing: Crossing | None) -> Selection:
        """What a call that was recorded in several workspaces did in this one, in one of the named turns."""
        for turn in map(self._history.turn, named):
            for call in self._history.calls(turn.number):
                if crossing and call.began.crossing == crossing:
                    return self._merging("undo", [turn], call)
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, "the call changed nothing here")

    def redo(self) -> Selection:
        turn = self._latest_with_work(["undo"])
        if turn is None:
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing to redo: no undo is left to take back")
        return self._merging("redo", [turn])

    def rewind(self, named: str | None, scope: Scope, timezone: str | None = None) -> Selection:
        """Everything since the named point, or with none named, since the first turn."""
        if named is None:
            return self._rewind(None, scope)
        point, first = self._point(named, timezone)
        self._history.require_whole_since(first)
        if point.note and scope != "everyone":
            # After a time or a label, start at the first agent's turn, not at a user's edit before it.
            by_agents = [turn for turn in self._history.turns_after(point.seq) if turn.kind in AGENT_KINDS]
            first = by_agents[-1] if by_agents else first
        selection = self._rewind(first, scope)
        return selection._replace(
            changes=[past for past in selection.changes if past.seq > point.seq],
            git_changes=[past for past in selection.git_changes if past.seq > point.seq],
            note=point.note,
            point_seq=point.seq,
        )

    def _point(self, named: str, timezone: str | None) -> tuple[Point, Turn]:
        point = Points(self._history, self._now, timezone).before(named)
        if point.turn is None:
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"nothing to take back: {point.note}")
        return point, point.turn

    def _rewind(self, first: Turn | None, scope: Scope) -> Selection:
        since = first.number if first else self._history.first_whole_number()
        if scope == "everyone":
            turns = list(self._history.turns(since=since))
        elif scope == "agents":
            turns = list(self._history.turns(since=since, kinds=AGENT_KINDS))
            if first and first.kind not in AGENT_KINDS:
                turns.append(first)
        else:
            member = first or self._latest()
            session = member.session_key if member.kind == "agent" else None
            turns = list(self._history.turns(since=since, kinds=[member.kind], session=session))
        if not turns:
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing to rewind: no such turn has been recorded")
        if scope != "everyone":
            return self._merging("rewind", turns)
        changes, renames = self._with_whole_renames(self._history.changes_since(turns[-1].seq))
        label = f"rewind everyone to before {turns[-1].id}"
        selection = Selection("rewind", turns, changes, label, merges=False, renames=renames)
        return self._with(selection, self._history.git_changes_since(turns[-1].seq))

    def restore(self, named: str | None, timezone: str | None = None) -> Selection:
        """With no point named, the paths must be deleted ones, and come back as they last were."""
        if named is None:
            return self._restore_deleted()
        point, turn = self._point(named, timezone)
        self._history.require_past_of(turn, self._paths)
        changes = self._changes_since(point.seq, self._paths)
        # A file that goes because it was not there yet may have come from another name, which then returns.
        making = {owner.turn for past in changes if not past.change.before for owner in past.owners}
        by_makers = [past for past in self._history.changes_of(making) if past.seq > point.seq]
        renames = renames_among(by_makers, self._read)
        old_names = other_halves(self._paths, renames) & {rename.old for rename in renames}
        if old_names := {path for path in old_names if self._is_deleted(path)}:
            changes = self._changes_since(point.seq, self._paths | old_names)
        label = f"restore {', '.join(path or '.' for path in sorted(self._paths))} to before {turn.id}"
        selection = Selection(
            "restore",
            [turn],
            changes,
            label,
            merges=False,
            note=point.note,
            renames=renames,
            point_seq=point.seq,
        )
        return self._with(selection, self._history.git_changes_since(point.seq))

    def _changes_since(self, seq: int, paths: Set[WorkspacePath]) -> list[PastChange]:
        # The index finds a path only by its exact spelling.
        changes = self._history.changes_since(seq, sorted(paths) if self._name_rules.is_exact else ())
        for parent in {parent for path in paths for parent in ancestors(path)}:
            changes += self._history.first_change_since(seq, parent)
        return at_or_below(paths, sorted({past.seq: past for past in changes}.values()), self._name_rules)

    def _is_deleted(self, path: WorkspacePath) -> bool:
        latest = self._history.latest_change_to(path)
        return latest is not None and latest.change.after is None

    def _restore_deleted(self) -> Selection:
        changes: dict[int, PastChange] = {}
        for path in sorted(self._paths):
            if not (deletions := last_deletions(path, self._history.changes_since(0, [path]))):
                raise TurnbackError(
                    ErrorKind.INVALID_PARAMS,
                    f"{describe_paths([path])} is not recorded as deleted, so say which version you want",
                    "`turnback log --path PATH` lists its versions, and `--before` names one",
                )
            for parent in filter(self._is_deleted, ancestors(path)):
                deletions += filter(None, [self._history.latest_change_to(parent)])
            changes |= {past.seq: past for past in deletions}
        numbers = sorted({owner.turn for past in changes.values() for owner in past.owners}, reverse=True)
        if not numbers:
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing to restore: no copy of that was kept")
        label = f"restore the deleted {describe_paths(sorted(self._paths))}"
        turns, since = [*map(self._history.turn, numbers)], min(changes) - 1
        selection = Selection(
            "restore",
            turns,
            sorted(changes.values()),
            label,
            merges=False,
            point_seq=since,
            is_last_content=True,
        )
        return self._with(selection, self._history.git_changes_since(turns[-1].seq))

    def _merging(self, command: UndoCommand, turns: list[Turn], call: Call | None = None) -> Selection:
        numbers, names = [turn.number for turn in turns], describe_turns([turn.number for turn in turns])
        if call:
            whole, all_in_git = self._history.changes_of_call(numbers[0], call.seq)
            names = f"call {readable(call.began.call)} of {names}"
        else:
            whole, all_in_git = self._history.changes_of(numbers), self._history.git_changes_of(numbers)
        changes, renames = self._with_whole_renames(whole)
        changes = with_emptied_folders(changes, whole) if self._paths else changes
        remaining = [past for past in changes if past.standing != Standing.UNDONE]
        in_git = self._narrowed_git(all_in_git)
        git_remaining = [past for past in in_git if past.standing != Standing.UNDONE]
        is_finished = not any(turn.id in self._elsewhere for turn in turns)
        if is_finished and (self._paths or call) and not (changes or in_git):
            message = (
                f"nothing to {command}: {names} did not change {', '.join(sorted(self._paths)) or 'anything'}"
            )
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, f"see `turnback show {turns[0].id}`")
        if (
            is_finished
            and len(remaining) + len(git_remaining) < len(changes) + len(in_git)
            and not self._has_git_work(git_remaining, passed_too=True)
            and all(net.is_noise for net in net_changes(remaining))
        ):
            message = f"nothing to {command}: {names} {'is' if len(turns) == 1 else 'are'} already undone"
            hints = ["`turnback redo` takes the latest undo back"]
            if live_git_work(git_remaining, everything=True):
                hints.append("`--git` takes back what is left in git")
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, *hints)
        remaining = self._with_undone_hunks(remaining, numbers)
        part = f"{describe_paths(sorted(self._paths))} in " if self._paths - {""} else ""
        selection = Selection(command, turns, remaining, f"{command} {part}{names}", renames=renames)
        if call:
            selection = selection._replace(call=call, point_seq=call.seq)
        return self._with(selection, git_remaining)

    def _with_whole_renames(self, whole: list[PastChange]) -> tuple[list[PastChange], list[Rename]]:
        """The changes to the chosen paths, and all renames. To choose one name is to choose both."""
        renames = renames_among([past for past in whole if past.standing != Standing.UNDONE], self._read)
        others = other_halves(self._paths.difference(self._by_hunks), renames) if self._paths else set()
        return at_or_below(self._paths | others, whole, self._name_rules), renames

    def _with_undone_hunks(self, remaining: list[PastChange], numbers: list[int]) -> list[PastChange]:
        """Adds the undos of single hunks, so that the changes add up to only what is left of the turns."""
        undos = set(self._history.hunk_undos(numbers)).difference(numbers)
        if not undos:
            return remaining
        paths = {past.change.path for past in remaining}
        hunks = [
            past
            for past in self._history.changes_of(sorted(undos))
            if past.change.path in paths and past.standing != Standing.UNDONE
        ]
        return sorted([*remaining, *hunks])

    def _with(self, selection: Selection, changes: list[PastGitChange]) -> Selection:
        return selection._replace(
            git_changes=self._narrowed_git(changes), with_git=self._with_git, paths=self._paths
        )

    def _has_git_work(self, changes: list[PastGitChange], *, passed_too: bool = False) -> bool:
        if passed_too and self._with_git:
            changes = [past._replace(standing=Standing.LIVE) for past in changes]
        return bool(live_git_work(changes, everything=self._with_git))

    def _narrowed_git(self, changes: list[PastGitChange]) -> list[PastGitChange]:
        """The changes to the git directories that lie at or below the named paths."""
        return [past for past in changes if not self._paths or is_among(past.change.path, self._paths)]

    def _default(self) -> Turn:
        turn = self._deletion_of_root() or self._latest()
        newer = self._history.turns(since=turn.number + 1, kinds=[*AGENT_KINDS, "outside"])
        if self._is_behind and next(newer, None):
            raise TurnbackError(
                ErrorKind.REFUSED,
                f"the store has no room for the latest changes, so you may not mean {turn.id}",
                f"see `turnback log`, and name the turn: `turnback undo {turn.id}`",
            )
        if self._now - parse_time(turn.ended_at or turn.began_at) > _DAY_S and turn.ended:
            raise TurnbackError(
                ErrorKind.REFUSED,
                f"the latest turn to undo, {turn.id}, is over a day old",
                f"if you mean it, name it: `turnback undo {turn.id}`",
            )
        return turn

    def _deletion_of_root(self) -> Turn | None:
        """While the workspace's folder is gone, no earlier turn can be undone before this one."""
        latest = None if self._own_session else self._history.latest_change_to(ROOT)
        if latest and latest.owners and latest.change.after is None and latest.standing == Standing.LIVE:
            turn = self._history.turn(latest.owners[-1].turn)
            return turn if turn.kind == "outside" else None
        return None

    def _latest_with_work(self, kinds: Sequence[TurnKind]) -> Turn | None:
        """Work in other workspaces counts too. A redo does not, or `redo` would only take itself back."""

        def counts(turn: Turn) -> bool:
            is_own = self._own_session in (None, turn.session_key)
            return is_own and turn.kind in kinds and turn.began.via != "redo"

        here = self._history.turns(kinds=kinds, session=self._own_session, with_live_changes=True)
        reaching = filter(counts, map(self._history.turn, self._elsewhere))
        found = filter(None, [self._first_with_work(filter(counts, here)), *reaching])
        return max(found, key=lambda turn: turn.number, default=None)

    def _latest(self) -> Turn:
        if turn := self._latest_with_work(AGENT_KINDS):
            return turn
        outside, prompt = (
            self._latest_with_work(["outside"]),
            next(self._history.turns(kinds=["agent"]), None),
        )
        if outside is None:
            message = "nothing to undo: no turn has changes left to take back"
            hints = ["see `turnback log`"]
            if self._paths:
                message += f" at {describe_paths(sorted(self._paths))}"
                hints.append(
                    "caches and build output are not recorded: if a file was moved there, name its old path"
                )
            if prompt and live_git_work(self._history.git_changes_of([prompt.number]), everything=True):
                hints.append(f"`turnback undo --git` takes back what {prompt.id} did in git")
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, *hints)
        # An agent with hooks has worked here lately, so an `outside` turn is the user's own work.
        if prompt and not prompt.began.partly_covered and self._now - parse_time(prompt.began_at) <= _DAY_S:
            paths = [
                net.path for net in live_work(self._narrowed(self._history.changes_of([outside.number])))
            ]
            raise TurnbackError(
                ErrorKind.NOTHING_TO_DO,
                "nothing to undo: no prompt has changes left to take back",
                f"{outside.id} was not by an agent's call, and changed {describe_paths(paths or ['git'])};"
                f" `turnback undo {outside.id}` takes it back",
            )
        return outside

    def _first_with_work(self, turns: Iterable[Turn]) -> Turn | None:
        for turn in turns:
            # One path usually settles it, and spares reading all of a large turn.
            latest = None if self._paths else self._history.latest_path_of(turn.number)
            if latest is not None and live_work(self._history.changes_to([latest], [turn.number])):
                return turn
            changes = self._narrowed(self._history.changes_of([turn.number]))
            if live_work(changes) or self._has_git_work(
                self._narrowed_git(self._history.git_changes_of([turn.number]))
            ):
                return turn
        return None

    def _narrowed(self, changes: list[PastChange]) -> list[PastChange]:
        return at_or_below(self._paths, changes, self._name_rules)
