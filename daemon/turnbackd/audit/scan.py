"""One turn's changes, read from the store and put to the rules. For any thread."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from turnbackd.audit.changes import git_controls, head_moved
from turnbackd.audit.changes.disarming.rule import files_in
from turnbackd.audit.changes.turn_changes import Examined, hits_in_changes
from turnbackd.audit.edits import MAX_SCANNED_BYTES, Edit, Texts, text_of
from turnbackd.audit.findings import FindingTurn, make_finding, path_key
from turnbackd.audit.policy import Policy
from turnbackd.audit.records import Finding
from turnbackd.git.index import staged_blobs
from turnbackd.git.repository import Head, Repository
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.git_net import git_nets
from turnbackd.history.net import NetChange, net_changes
from turnbackd.history.queries import PastChange, PastGitChange
from turnbackd.history.turn_queries import Turn
from turnbackd.storage.entries import File, Reason, Unprotected
from turnbackd.storage.objects import ObjectStore


class TurnScan(NamedTuple):
    turn: Turn
    changes: list[PastChange]
    git_changes: list[PastGitChange]
    store: ObjectStore
    repository: Repository | None
    policy: Policy
    # Called between files. It raises to cut the scan short.
    pause: Callable[[], None]

    def findings(self, known: dict[Edit, Examined]) -> list[Finding]:
        # An undo only brings back what was there.
        if self.turn.kind == "undo" or not self.policy.settings.enabled:
            return []
        nets = [net for net in net_changes(self.changes) if _is_visible(net)]
        since, until = self.turn.began.head, self._last_head()
        hits = []
        if since and until:
            how = self._how_commits_came(since, until)
            nets = self._not_written_by_git(nets, until) if how else nets
            hits = [hit for hit in [head_moved.check(since, until, how)] if hit and self.policy.wants(hit)]
        edits = [Edit(net.path, net.before, net.after, net.ignored) for net in nets]
        list_files = partial(files_in, self.policy.places.workspace)
        hits += hits_in_changes(edits, self._texts, self.policy, known, self.pause, list_files)
        hits += filter(self.policy.wants, git_controls.check(git_nets(self.git_changes), self.store.read))
        subject = FindingTurn(self.turn.id, self.turn.began.agent, self.turn.began.session)
        gone = {edit.path or "." for edit in edits if edit.after is None}
        by_key = {path_key(hit, self.turn.id): hit for hit in reversed(hits)}
        return [
            make_finding(
                hit, key, subject, scanned=True, deleted=hit.path in gone or hit.message.startswith("deletes")
            )
            for key, hit in reversed(by_key.items())
        ]

    def _texts(self, edit: Edit) -> Texts:
        return Texts(text_of(edit.before, self.store.read), text_of(edit.after, self.store.read))

    def _last_head(self) -> Head | None:
        if self.turn.ended:
            return self.turn.ended.head
        return self.repository.head() if self.repository else None

    def _how_commits_came(self, since: Head, until: Head) -> str | None:
        repository, ended = self.repository, self.turn.ended
        how = ended.brought_in if ended else repository and repository.brought_in_commits(since, until)
        return how or ("reset" if repository and repository.was_reset(since, until) else None)

    def _not_written_by_git(self, nets: list[NetChange], until: Head) -> list[NetChange]:
        """The changes that git did not write: named by a call, git-ignored, or unlike git's index."""
        repository = self.repository
        # Once HEAD has moved on, the index no longer tells.
        blobs = staged_blobs(repository) if repository and repository.head().commit == until.commit else set()
        return [
            net
            for net in nets
            if net.ignored
            or any(owner.call_kind in NAMING_KINDS for past in net.changes for owner in past.owners)
            or (blobs and self._is_unstaged(net, blobs))
        ]

    def _is_unstaged(self, net: NetChange, blobs: set[bytes]) -> bool:
        self.pause()
        if not isinstance(net.after, File) or net.after.size > MAX_SCANNED_BYTES:
            return False
        algorithm = hashlib.sha1 if len(next(iter(blobs))) == 20 else hashlib.sha256
        content = self.store.read(net.after.sha256)
        forms = {content, content.replace(b"\r\n", b"\n")}
        return all(algorithm(b"blob %d\0%s" % (len(form), form)).digest() not in blobs for form in forms)


def _is_visible(net: NetChange) -> bool:
    """Leaves out caches, and paths that only entered or left coverage."""
    chosen = (Reason.DERIVED, Reason.EXCLUDED, Reason.OTHER_WORKSPACE, Reason.TURNBACK, Reason.GIT)
    return bool(net.stretches) and not any(
        isinstance(entry, Unprotected) and entry.reason in chosen for entry in (net.before, net.after)
    )
