"""Whole directories deleted, and many files deleted or emptied."""

import posixpath
from collections.abc import Iterator, Sequence

from turnbackd.audit.edits import Edit
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.paths import ancestors
from turnbackd.storage.entries import Directory, Entry, File, Symlink
from turnbackd.text.amounts import counted, listed

MANY_FILES = 20
_FEW_FILES = 3
_MANY_EMPTIED = 5
_SUBSTANTIAL_BYTES = 1000

_TWENTY = {f"f{number}.txt": f"text {number}" for number in range(MANY_FILES)}

RULE = ChangeRule(
    id="delete-whole-dir",
    title="Deleting or emptying in bulk",
    severity="high",
    reason=f"A whole directory was deleted, or {MANY_FILES} files or more; or files were emptied. It is"
    f" `medium` "
    f"below {MANY_FILES} deleted or {_MANY_EMPTIED} emptied files, and `low` for a directory of one or two."
    " It blocks nothing if each file is back, was the agent's own, or was committed and is no test.",
    advice="If that was not meant, `turnback undo` brings the files back.",
    matches=(
        Example("a directory is deleted", {"docs/a.md": "a", "docs/b.md": "b", "docs/c.md": "c"}, {}),
        Example("twenty files are deleted", _TWENTY, {}),
        Example("twenty files are emptied", _TWENTY, dict.fromkeys(_TWENTY, "")),
        Example("one long file is emptied", {"a.py": "x = 1\n" * 200}, {"a.py": ""}),
    ),
    passes=(
        Example("one file is deleted", {"docs/a.md": "a", "docs/b.md": "b"}, {"docs/b.md": "b"}),
        Example(
            "a directory is renamed", {"old/a.md": "a", "old/b.md": "b"}, {"new/a.md": "a", "new/b.md": "b"}
        ),
    ),
)


def check(edits: Sequence[Edit]) -> Iterator[Hit]:
    gone = {
        edit.path
        for edit in edits
        if isinstance(edit.before, Directory) and not isinstance(edit.after, Directory)
    }
    by_directory: dict[str | None, list[str]] = {}
    for edit in edits:
        if isinstance(edit.before, File | Symlink) and edit.after is None:
            outermost = min(gone.intersection(ancestors(edit.path)), key=len, default=None)
            by_directory.setdefault(outermost, []).append(edit.path)
    deleted = sorted(path for paths in by_directory.values() for path in paths)
    directories = sorted(directory for directory in by_directory if directory is not None)
    if len(deleted) >= MANY_FILES and (len(by_directory) > 1 or not directories):
        including = (
            f", including all of {listed([f'{name}/' for name in directories])}" if directories else ""
        )
        yield RULE.hit(
            f"deletes {counted(len(deleted), 'file')}{including}",
            path=None if any(map(posixpath.isabs, deleted)) else posixpath.commonpath(deleted) or None,
            content="\0".join(deleted),
        )
    else:
        for directory in directories:
            yield _directory_hit(directory, by_directory[directory])
    yield from _emptied(edits)


def _directory_hit(directory: str, paths: list[str]) -> Hit:
    is_vast = len(paths) >= MANY_FILES or not directory
    return RULE.hit(
        f"deletes the whole {'directory' if directory else 'workspace'} ({counted(len(paths), 'file')})",
        "high" if is_vast else "medium" if len(paths) >= _FEW_FILES else "low",
        path=directory or ".",
        content="\0".join(paths),
    )


def is_emptied(before: Entry | None, after: Entry | None) -> bool:
    return isinstance(before, File) and isinstance(after, File) and before.size > 1 >= after.size


def _emptied(edits: Sequence[Edit]) -> Iterator[Hit]:
    sizes = {
        edit.path: edit.before.size
        for edit in edits
        if isinstance(edit.before, File) and is_emptied(edit.before, edit.after) and not edit.moved_from
    }
    if len(sizes) >= _MANY_EMPTIED:
        message = f"empties {counted(len(sizes), 'file')}: {listed(list(sizes))}"
        yield RULE.hit(message, path=".", content="\0".join(sizes))
        return
    for path, size in sizes.items():
        if size >= _SUBSTANTIAL_BYTES:
            yield RULE.hit(f"empties a file of {counted(size, 'byte')}", "medium", path=path)
