"""Compares a commit of the reviewer's clone with a pack's content. It needs only git."""

import os
import subprocess
from typing import NamedTuple

from turnback.protocol.content import WITHHELD, Content, Tree, decoded, read_tree
from turnback.protocol.errors import ErrorKind, TurnbackError


class Comparison(NamedTuple):
    commit: str
    is_same: bool
    # Covered files that differ from the pack's, as far as they can be identified.
    differing: list[str]
    # Files that differ too, but that no check depends on and the work did not change, as after a rebase.
    unrelated: list[str]


class Clone:
    def __init__(self, directory: str) -> None:
        self._directory = directory

    def commit(self, revision: str) -> str:
        self._git("rev-parse", "--git-dir")
        if found := self._find(revision):
            return found
        message = f"there is no commit {revision[:64]!r} in this clone"
        raise TurnbackError(ErrorKind.NOT_FOUND, message, "fetch it first")

    def compare(self, content: Content, commit: str) -> Comparison:
        tree = self._tree(commit, content)
        marks = {path: entry.mark for path, entry in tree.items()}
        signed, is_complete = self._signed_marks(content)
        unknown = {path for path, mark in signed.items() if mark == WITHHELD and path in marks}
        paths = {*signed, *(marks if is_complete else ())} - unknown
        changed = {path for path in paths if marks.get(path) != signed.get(path)}
        is_same = content.digest_of(tree) == content.sha256
        differing = set() if is_same else content.covered(changed) or content.covered(unknown)
        later = changed & self._changed_on_top(content, commit)
        differing |= later
        return Comparison(commit, is_same and not later, sorted(differing), sorted(changed - differing))

    def _signed_marks(self, content: Content) -> tuple[dict[str, str | None], bool]:
        """The signed files' marks, and whether they are complete: a shallow clone may lack the commits."""
        listed = {decoded(path): mark for path, mark in content.marks.items()}
        for commit, changes in ((content.commit, {}), (content.base, listed)):
            if commit and self._find(commit):
                return {
                    path: entry.mark for path, entry in self._tree(commit, content).items()
                } | changes, True
        return listed, content.base is None

    def _changed_on_top(self, content: Content, commit: str) -> set[str]:
        """The paths changed by commits after the pack's. The pack vouches for none of that work."""
        if not (content.commit and self._find(content.commit)):
            return set()
        later = self._git("rev-list", "--no-merges", "--ancestry-path", f"{content.commit}..{commit}")
        names = self._git("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-commit-id", feed=later)
        prefix = decoded(content.prefix)
        paths = {
            name.removeprefix(prefix) for name in os.fsdecode(names).split("\0") if name.startswith(prefix)
        }
        return {path for path in paths if not path.startswith(".turnback/")}

    def _tree(self, commit: str, content: Content) -> Tree:
        return read_tree(self._git("ls-tree", "-r", "-z", "--full-tree", commit), decoded(content.prefix))

    def _find(self, revision: str) -> str | None:
        try:
            found = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except TurnbackError:
            return None
        return found.decode().strip() if found[:1] != b"^" else None

    def _git(self, *arguments: str, feed: bytes = b"") -> bytes:
        """Runs git without replace refs, which could pass one commit off as another."""
        done = subprocess.run(
            ["git", "--no-replace-objects", "-c", "core.fsmonitor=false", *arguments],
            input=feed,
            capture_output=True,
            cwd=self._directory,
            env={**os.environ, "GIT_NO_LAZY_FETCH": "1"},
            check=False,
        )
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[:200]
            raise TurnbackError(ErrorKind.FAILED, f"git failed: {said}", "`--against` is run in a clone")
        return done.stdout
