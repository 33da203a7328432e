"""What came of a finding. One about a command is judged by what the command did, once that is known."""

import os
from collections.abc import Callable, Iterable
from functools import cache

from turnback.protocol.errors import TurnbackError
from turnbackd.audit.changes.disarming import rule as disarming
from turnbackd.audit.edits import Edit, Texts, text_of
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.own_rules import PROTECTED
from turnbackd.audit.records import Finding
from turnbackd.audit.task_rules import FORBIDDEN
from turnbackd.git.commits import blob_id, reading_commits
from turnbackd.git.repository import Repository
from turnbackd.git_state.pieces import Kind, kind_of, value_of
from turnbackd.history.net import net_changes
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath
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

    def _why_harmless(self, finding: Finding) -> str | None:
        try:
            if (
                finding.turn
                and finding.path
                and finding.rule in _ABOUT_A_FILES_STATE
                and self._is_taken_back(finding)
            ):
                return "it has been taken back since"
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

        def is_found_with(after: Entry | None) -> bool:
            edit = Edit(path, own[0].change.before, after)
            texts = Texts(text_of(edit.before, self._read), text_of(after, self._read))
            measured = {edit: found} if (found := disarming.measure(edit, texts)) else {}
            return any(disarming.check([edit], measured, lambda: disarming.files_in(self._root)))

        # What takes two files to see, such as a renaming, ends only when this one is as it was.
        now = latest.change.after
        if now == own[0].change.before or finding.rule != disarming.RULE.id:
            return now == own[0].change.before
        return is_found_with(own[-1].change.after) and not is_found_with(now)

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
            if state is None:
                return not self._came_by_a_move(earlier)
            if state == past.change.after:
                return True
        return is_git and self._is_committed(past.change.path, state, turn)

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

    def _is_committed(self, path: str, entry: Entry | None, turn: Turn) -> bool:
        commit = turn.began.head and turn.began.head.commit
        if not (commit and isinstance(entry, File) and (blob := self._committed(commit).get(path))):
            return False
        return blob == blob_id(self._read(entry.sha256), "sha1" if len(blob) == 40 else "sha256")

    def _blobs_of(self, commit: str) -> dict[str, str]:
        if self._repository is None:
            return {}
        with reading_commits(self._repository) as commits:
            return {path: entry.id for path, entry in commits.tree(commit).items()}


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
