"""Reads commits, trees and blobs, by way of a scratch repository."""

import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from turnback.protocol.content import Tree, TreeEntry, read_tree
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git import refs
from turnbackd.git.repository import Repository
from turnbackd.git.scratch import Formats, Scratch, scratch_beside

SYMLINK_MODE, EXECUTABLE_MODE, FILE_MODE, SUBMODULE_MODE = "120000", "100755", "100644", "160000"
_BATCH_BYTES = 32 * 2**20
_REFLOG_ENTRIES = 500
_DIFFERENCE = re.compile(r":(\d+) (\d+) (\w+) (\w+) (?:R\d+\0([^\0]*)|[A-Z])\0([^\0]*)\0|([0-9a-f]{40,64})\0")
OWN_COMMIT = re.compile(rb"commit(?: \((?:amend|initial)\))?:")


class Difference(NamedTuple):
    """One file, between two commits."""

    path: str
    before: TreeEntry | None
    after: TreeEntry | None
    old_path: str | None = None


class Range(NamedTuple):
    # With the branch in place of HEAD, so that it means the same after a switch.
    name: str
    # The merge base of the two sides.
    base: str
    tip: str
    # Oldest first.
    commits: list[str]
    subject: str
    # When the first was written, in seconds since the epoch. A rebase keeps that.
    began: int


class Commits:
    """Paths start at the workspace, and what lies outside it is left out."""

    def __init__(self, repository: Repository, scratch: Scratch) -> None:
        self.repository = repository
        self.scratch = scratch

    def range(self, text: str) -> Range:
        left, right = (side.strip() or "HEAD" for side in re.split(r"\.{2,3}", text, maxsplit=1))
        other, tip = self._resolve(left), self._resolve(right)
        log = self.scratch.lines("log", "--reverse", "--topo-order", "--format=%H %at %s", f"{other}..{tip}")
        if not log:
            hint = "commit the work first, and name the branch that it is for, as in `main..HEAD`"
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"there is no commit in {text[:64]}", hint)
        try:
            (base,) = self.scratch.lines("merge-base", other, tip)
        except TurnbackError as error:
            message = f"the two sides of {text[:64]} have no commit in common"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, "a shallow clone needs more history") from error
        branch = self.repository.head().branch or tip
        name = "..".join(re.sub(r"^(?:HEAD|@)(?=$|[~^])", lambda _: branch, side) for side in (left, right))
        _, began, subject = log[0].split(" ", 2)
        return Range(name, base, tip, [line.split()[0] for line in log], subject, int(began))

    def tree(self, commit: str) -> Tree:
        return read_tree(self.scratch.git("ls-tree", "-r", "-z", commit), self.repository.prefix)

    def differences(self, steps: Iterable[str], *, renames: bool = True) -> Iterator[tuple[str, Difference]]:
        """The files that each step changes. A step is `COMMIT` or `COMMIT BASE`; a bare merge has none."""
        relative = [f"--relative={self.repository.prefix}"] if self.repository.prefix else []
        flags = ["--stdin", "-r", "-z", "--root", "-M" if renames else "--no-renames", *relative]
        output = self.scratch.git("diff-tree", *flags, feed="".join(f"{each}\n" for each in steps).encode())
        commit = ""
        for old_mode, mode, old_id, new_id, old_path, path, header in _DIFFERENCE.findall(
            os.fsdecode(output)
        ):
            if header:
                commit = header
                continue
            before = TreeEntry(old_mode, old_id) if int(old_mode) else None
            yield (
                commit,
                Difference(path, before, TreeEntry(mode, new_id) if int(mode) else None, old_path or None),
            )

    def changed_outside(self, span: Range) -> list[str]:
        """What the range changes beyond the workspace. These paths start at the top of the repository."""
        if not self.repository.prefix:
            return []
        names = self.scratch.git("diff-tree", "-r", "-z", "--name-only", span.base, span.tip)
        paths = os.fsdecode(names).split("\0")[:-1]
        return [path for path in paths if not path.startswith(self.repository.prefix)]

    def blobs(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Each blob's content, read in batches so that a large tree need not fit in memory."""
        batch, total = list[str](), 0
        for line in self.scratch.lines("cat-file", "--batch-check=%(objectname) %(objectsize)", feed=ids):
            object_id, size = line.split()
            if not size.isdigit():
                message = f"git's object {object_id} is missing"
                raise TurnbackError(ErrorKind.NOT_FOUND, message, "a partial clone must fetch it first")
            if batch and total + int(size) > _BATCH_BYTES:
                yield from self._read(batch)
                batch, total = [], 0
            batch.append(object_id)
            total += int(size)
        yield from self._read(batch)

    def brought_in(self, checkout: Repository) -> set[tuple[str, str]]:
        """The paths and blobs that first reached a checkout by a switch, pull, merge or the like."""
        log = refs.reflog(checkout.git_dir, checkout.common_dir, "HEAD")[-_REFLOG_ENTRIES:]
        missing = self.scratch.missing({entry.commit for entry in log})
        log = [entry for entry in log if entry.commit not in missing]
        steps: dict[str, tuple[str, bool]] = {}
        for earlier, entry in itertools.pairwise(log):
            steps.setdefault(entry.commit, (earlier.commit, bool(OWN_COMMIT.match(entry.message))))
        is_own: dict[tuple[str, str], bool] = {}
        pairs = (f"{commit} {earlier}" for commit, (earlier, _) in steps.items())
        for commit, each in self.differences(pairs, renames=False):
            is_own.setdefault((each.path, each.after.id if each.after else ""), steps[commit][1])
        return {version for version, own in is_own.items() if not own}

    def _read(self, ids: list[str]) -> Iterator[tuple[str, bytes]]:
        feed = "".join(f"{each}\n" for each in ids).encode()
        output, at = self.scratch.git("cat-file", "--batch=%(objectsize)", feed=feed) if ids else b"", 0
        for object_id in ids:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start])
            yield object_id, output[start:end]
            at = end + 1

    def _resolve(self, name: str) -> str:
        try:
            (found,) = self.scratch.lines("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except (TurnbackError, ValueError):
            found = ""
        if not found.isalnum():
            hint = "name commits, as in `main..HEAD`, or turns, as in `T3..T7`"
            raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no branch, tag or commit {name[:64]!r}", hint)
        return found


@contextmanager
def reading_commits(repository: Repository) -> Iterator[Commits]:
    common = repository.common_dir
    with scratch_beside(common, Formats(Formats.of(common / "config").objects)) as scratch:
        if table := refs.visible_refs(repository):
            named = [(name, value) for name, value in table.items() if name.startswith("refs/")]
            packed = "".join(f"{value} {name}\n" for name, value in named if value.isalnum())
            (scratch.directory / "packed-refs").write_bytes(os.fsencode(packed))
        else:
            shutil.rmtree(scratch.directory / "refs")
            for name in ("refs", "packed-refs"):
                (scratch.directory / name).symlink_to(common / name)
        if commit := repository.head().commit:
            (scratch.directory / "HEAD").write_text(f"{commit}\n")
        yield Commits(repository, scratch)


def blob_id(content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()
