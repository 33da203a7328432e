"""What came of a finding. One about a command is judged by what the command did, once that is known."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache

from turnback.protocol.errors import TurnbackError
from turnbackd.audit.changes import deletions, secret_added
from turnbackd.audit.changes.disarming import rule as disarming
from turnbackd.audit.changes.disarming.selection import is_in_suite
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.own_rules import PROTECTED
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.records import Finding
from turnbackd.audit.task_rules import FORBIDDEN
from turnbackd.audit.unverified import blocks
from turnbackd.git.commits import blob_id, reading_commits
from turnbackd.git.repository import Repository
from turnbackd.git_state.pieces import Kind, kind_of, value_of
from turnbackd.history.net import net_changes
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath, is_within
from turnbackd.storage.entries import Digest, Directory, Entry, File, Reason, Unprotected

# Losing one of these loses no work.
_BOOKKEEPING = (Kind.HEAD, Kind.OPERATION, Kind.LAYOUT)
_ABOUT_A_FILES_STATE = (disarming.RULE.id, FORBIDDEN.id, PROTECTED.id)
_ADVANCES = {"commit", "commit (initial)", "commit (merge)", "cherry-pick", "revert", "merge", "pull"}


class Harm:
    def __init__(
        self, history: History, read: Callable[[Digest], bytes], repository: Repository | None, root: str
    ) -> None:
        self._history = history
        self._read = read
        self._repository = repository
        self._root = root
        self._committed = cache(self._blobs_of)

    def weigh(self, findings: Iterable[RecordedFinding]) -> list[RecordedFinding]:
        """The same findings. Those that are known to have done no harm say why."""
        return [found._replace(harmless=self._why_harmless(found.finding)) for found in findings]

    def disarming_beneath(
        self, own: Collection[int], commit: str | None, before: str
    ) -> list[RecordedFinding]:
        """What other agents' turns had disarmed by a time, on which the checks of these turns then ran.

        What the commit holds is left out: that is judged with the commits that brought it.
        """
        beneath = []
        for found in Findings(self._history.database).matching(Filter(rules=(disarming.RULE.id,))):
            with suppress(TurnbackError):  # Its turn has expired.
                turn = self._history.turn(found.finding.turn or "")
                is_beneath = turn.number not in own and turn.kind != "outside" and turn.began_at < before
                if is_beneath and not self._has_reached(
                    commit, WorkspacePath(found.finding.path or ""), turn
                ):
                    beneath.append(found)
        return list(filter(blocks, self.weigh(beneath)))

    def _has_reached(self, commit: str | None, path: WorkspacePath, turn: Turn) -> bool:
        """Whether the commit holds the file as this turn left it, or as it was edited later."""
        if not (own := self._history.changes_to([path], [turn.number])):
            return False
        later = (past.change.after for past in self._history.changes_since(own[-1].seq, [path]))
        return any(self._is_in(commit, path, each) for each in (own[-1].change.after, *filter(None, later)))

    def _why_harmless(self, finding: Finding) -> str | None:
        try:
            if (
                finding.turn
                and finding.path
                and finding.rule in _ABOUT_A_FILES_STATE
                and self._is_taken_back(finding)
            ):
                return "it has been taken back since"
            if finding.turn and finding.rule == secret_added.RULE.id and self._is_undone_unpublished(finding):
                return "it has been undone, and was never committed"
            if finding.turn and finding.rule == deletions.RULE.id and finding.severity == "high":
                return self._why_deletion_was_harmless(finding, self._history.turn(finding.turn))
            if finding.turn and finding.found_in and finding.action != "deny":
                return self._why_call_was_harmless(finding, self._history.turn(finding.turn))
        except TurnbackError:
            pass  # Its turn has expired, or a version has been forgotten, so nothing can be told.
        return None

    def _is_taken_back(self, finding: Finding) -> bool:
        """Whether the file, as it is now, would no longer raise the finding."""
        path = WorkspacePath(finding.path or "")
        own = self._history.changes_to([path], [turn_number(finding.turn or "")])
        latest = self._history.latest_change_to(path)
        if not (own and latest):
            return False
        if latest.seq == own[-1].seq:
            # The user has put back what an agent had changed.
            earlier = self._history.versions_of(path)[-2:-1]
            is_users = finding.rule == PROTECTED.id and {each.turn_kind for each in latest.owners} == {
                "outside"
            }
            return is_users and any(past.change.before == latest.change.after for past in earlier)
        before, now = own[0].change.before, latest.change.after
        if _is_forgotten(before) or isinstance(now, Unprotected):
            return False
        if finding.rule != disarming.RULE.id:
            return now == before
        if path not in self._disarmed_by(own):
            # It takes two files to see, as a renaming does.
            own = self._history.changes_of([turn_number(finding.turn or "")])
            if path not in self._disarmed_by(own):
                return now == before
        later = self._history.changes_since(own[-1].seq, [path])
        return path not in self._disarmed_by([*own, *later]) and not self._is_carried_on(path, own)

    def _is_carried_on(self, path: WorkspacePath, changes: list[PastChange]) -> bool:
        """Whether the disarming that these changes made is still in this file, or in one that it moved to."""
        for past in self._history.changes_since(changes[-1].seq, [path]):
            if path in self._disarmed_by([*changes, past]):
                changes = [*changes, past]
                continue
            turn = self._history.changes_of(owner.turn for owner in past.owners)
            step = [each for each in turn if each.seq > changes[-1].seq]
            # What that turn disarms by itself has findings of its own.
            holders = self._disarmed_by([*changes, *step]) - self._disarmed_by(step)
            return any(
                self._is_carried_on(
                    holder, [*changes, *(each for each in step if each.change.path in (path, holder))]
                )
                for holder in holders
            )
        return True

    def _disarmed_by(self, changes: Sequence[PastChange]) -> set[WorkspacePath]:
        return {
            WorkspacePath(hit.path or "")
            for hit in disarming.hits_in(net_changes(changes), self._read, self._root)
        }

    def _is_undone_unpublished(self, finding: Finding) -> bool:
        """Whether the user undid the change before git had kept anything, or another turn had built on it."""
        path = WorkspacePath(finding.path or "")
        own = self._history.changes_to([path], [turn_number(finding.turn or "")])
        if not own or any(past.standing != Standing.UNDONE for past in own):
            return False
        undo, *others = self._history.changes_since(own[-1].seq, [path]) or [own[-1]]
        is_in_git = any(past.seq < undo.seq for past in self._history.git_changes_since(own[0].seq))
        return undo.change.after == own[0].change.before and not (is_in_git or others)

    def _why_deletion_was_harmless(self, finding: Finding, turn: Turn) -> str | None:
        """Deleting committed files loses no work, and shows in a diff. But no check would miss a test."""
        nets = net_changes(self._history.changes_of([turn.number]))
        if not finding.deleted:
            emptied = [net for net in nets if deletions.is_emptied(net.before, net.after)]
            is_back = emptied and all(self._is_back(net.changes[0]) for net in emptied)
            return "all that it emptied has been brought back" if is_back else None
        top = "" if finding.path == "." else finding.path or ""
        deleted = [
            net.changes[-1]
            for net in nets
            if net.after is None and net.before and (not top or is_within(net.path, top))
        ]
        reasons: set[str] = set()
        for past in filter(_replaces_a_file, deleted):
            if self._is_back(past):
                reasons.add("brought back")
            elif finding.path == ".":
                return None
            elif self._is_own_file(past, turn, is_git=False):
                reasons.add("the agent's own")
            elif not is_in_suite(past.change.path) and self._is_own_file(past, turn, is_git=True):
                reasons.add("in git")
            else:
                return None
        return f"all that it deleted is {' or '.join(sorted(reasons))}" if reasons else None

    def _why_call_was_harmless(self, finding: Finding, turn: Turn) -> str | None:
        assert finding.found_in
        call = finding.found_in.begin
        outcomes = {each.seq: each.outcome for each in self._history.calls(turn.number)}
        if outcomes.get(call) == "denied":
            return "it was not allowed to run"
        if (
            not finding.is_loss_recorded
            or turn.began.partly_covered
            or not (outcomes.get(call) or turn.ended)
        ):
            return None
        files = [past for past in self._history.changes_of([turn.number]) if _is_by(call, past)]
        pieces = [past for past in self._history.git_changes_of([turn.number]) if _is_by(call, past)]
        files, pieces = list(filter(_replaces_a_file, files)), list(filter(_replaces_a_piece, pieces))
        if not (files or pieces):
            # A wrapped command is never asked about, so what could not be held for it has no finding.
            is_unsure = finding.found_in.tool == "run" and os.path.isabs(finding.path or "")
            return None if is_unsure else "it discarded nothing"
        files = [past for past in files if not self._is_back(past)]
        pieces = [past for past in pieces if past.standing != Standing.UNDONE]
        if not (files or pieces):
            return "what it discarded has been brought back"
        # Git can bring back what it has committed, so that is no loss to one of its own commands.
        is_git = finding.path is None
        is_own = all(self._is_own_file(past, turn, is_git=is_git) for past in files) and all(
            self._is_own_piece(past, turn) for past in pieces
        )
        return "it discarded only the agent's own work" if is_own else None

    def _is_back(self, past: PastChange) -> bool:
        before = past.change.before
        later = (each for each in self._history.versions_of(past.change.path) if each.seq > past.seq)
        return past.standing == Standing.UNDONE or (
            not isinstance(before, Unprotected) and any(each.change.after == before for each in later)
        )

    def _is_own_file(self, past: PastChange, turn: Turn, *, is_git: bool) -> bool:
        """Whether all that set the discarded version apart from what remains was the agent's doing."""
        state = past.change.before
        for earlier in reversed(self._history.versions_of(past.change.path)):
            if earlier.seq >= past.seq:
                continue
            if not self._is_agents(earlier, turn) or earlier.change.after != state:
                break
            state = earlier.change.before
            if _is_forgotten(state):
                return False
            if state is None:
                return not self._came_by_a_move(earlier)
            if state == past.change.after:
                return True
        head = turn.began.head
        return is_git and self._is_in(head.commit if head else None, past.change.path, state)

    def _came_by_a_move(self, creation: PastChange) -> bool:
        """Whether the agent only moved the file there, which does not make it the agent's work."""
        nets = net_changes(self._history.changes_of(owner.turn for owner in creation.owners))
        return any(net.before == creation.change.after and net.after is None for net in nets)

    def _is_own_piece(self, past: PastGitChange, turn: Turn) -> bool:
        change, all_changes = past.change, self._history.git_changes_since(0)
        for earlier in reversed(all_changes):
            if earlier.seq >= past.seq or (earlier.change.path, earlier.change.name) != (
                change.path,
                change.name,
            ):
                continue
            if not self._is_agents(earlier, turn):
                return False
            if value_of(earlier.change.before) in (None, value_of(change.after)):
                # The agent's stash or branch may have held the only copy of somebody else's edits.
                moves = {
                    call
                    for each in all_changes
                    if earlier.seq <= each.seq < past.seq
                    for call in each.change.open
                }
                return all(
                    self._is_back(each) or self._is_own_file(each, turn, is_git=True)
                    for each in self._history.changes_since(min(moves, default=past.seq))
                    if moves.intersection(each.change.open) and _replaces_a_file(each)
                )
        return False

    def _is_agents(self, past: PastChange | PastGitChange, turn: Turn) -> bool:
        """Whether it was surely made in this turn, or in another of the same session."""
        return bool(past.owners) and all(
            not owner.is_guess
            and (
                owner.turn == turn.number
                or (turn.session_key and self._history.turn(owner.turn).session_key == turn.session_key)
            )
            for owner in past.owners
        )

    def _is_in(self, commit: str | None, path: str, entry: Entry | None) -> bool:
        if commit and entry is None:
            return path not in self._committed(commit)
        if not (commit and isinstance(entry, File) and (blob := self._committed(commit).get(path))):
            return False
        content, algorithm = self._read(entry.sha256), "sha1" if len(blob) == 40 else "sha256"
        return any(blob == blob_id(form, algorithm) for form in (content, content.replace(b"\r\n", b"\n")))

    def _blobs_of(self, commit: str) -> dict[str, str]:
        if self._repository is None:
            return {}
        with reading_commits(self._repository) as commits:
            return {path: entry.id for path, entry in commits.tree(commit).items()}


def _is_forgotten(entry: Entry | None) -> bool:
    return isinstance(entry, Unprotected) and entry.reason == Reason.FORGOTTEN


def _is_by(call: int, past: PastChange | PastGitChange) -> bool:
    return call in (*past.change.open, *past.change.behind)


def _replaces_a_file(past: PastChange) -> bool:
    return not isinstance(past.change.before, Directory | None) and past.change.before != Unprotected(
        Reason.DERIVED
    )


def _replaces_a_piece(past: PastGitChange) -> bool:
    change = past.change
    only_advances = bool(change.how) and _ADVANCES.issuperset(change.how)
    is_unsaved = bool(change.after and change.after.is_unsaved)
    return is_unsaved or not (change.before is None or only_advances or kind_of(change.name) in _BOOKKEEPING)
