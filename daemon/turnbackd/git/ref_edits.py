"""What a git directory's files must hold for its refs to have new values. Nothing is written here."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turnbackd.git.files import read_or_empty
from turnbackd.git.refs import STASH, SYMBOLIC, TABLES, LogEntry
from turnbackd.git.scratch import Scratch

# By path within the git directory. None removes a file.
Contents = dict[str, bytes | None]
_MESSAGE = "turnback: taken back"


class RefEdits(NamedTuple):
    # None deletes a ref.
    values: Mapping[str, str | None]
    # For the reflog: the commit that each ref which moves is at now, and will be at.
    moves: Mapping[str, tuple[str, str]]
    # The whole list, oldest first, or None to leave it.
    stash: Sequence[LogEntry] | None


def edit_ref_files(git_dir: Path, edits: RefEdits, reflogs: Mapping[str, bytes], now: float) -> Contents:
    """`reflogs` take the place of those on the disk."""
    values = dict(edits.values)
    contents: Contents = {}
    if edits.stash is not None:
        values[STASH] = edits.stash[-1].commit if edits.stash else None
        contents[f"logs/{STASH}"] = _stash_log(edits.stash)
    for name, value in values.items():
        contents[name] = os.fsencode(f"{value}\n") if value else None
        if value is None:
            contents[f"logs/{name}"] = None
    for name, (old, new) in edits.moves.items():
        if log := reflogs.get(name) or read_or_empty(git_dir / "logs" / name):
            line = f"{old} {new} Turnback <turnback@localhost> {int(now)} +0000\t{_MESSAGE}\n"
            contents[f"logs/{name}"] = log + line.encode()
    deleted = {os.fsencode(name) for name, value in values.items() if value is None}
    if deleted and (packed := read_or_empty(git_dir / "packed-refs")):
        entry = re.compile(rb"^[0-9a-f]+ (.+)\n(?:\^.*\n)?", re.MULTILINE)
        contents["packed-refs"] = entry.sub(lambda found: b"" if found[1] in deleted else found[0], packed)
    return contents


def edit_reftable(git_dir: Path, edits: RefEdits, scratch: Scratch) -> Contents:
    """Git edits a copy of the tables. `scratch` must have the objects that the refs will name."""
    (copy := scratch.directory / "reftable").mkdir()
    before = os.fsdecode(read_or_empty(git_dir / TABLES)).split()
    for table in before:
        shutil.copyfile(git_dir / "reftable" / table, copy / table)
    (copy / "tables.list").write_text("".join(f"{table}\n" for table in before))
    values = {**edits.values, **({} if edits.stash is None else {STASH: None})}
    update = ("update-ref", "-m", _MESSAGE, "--no-deref", "--stdin")
    scratch.lines(*update, feed=[f"delete {name}" for name, value in values.items() if value is None])
    direct = {name: value for name, value in values.items() if value and not value.startswith(SYMBOLIC)}
    scratch.lines(*update, feed=[f"update {name} {value}" for name, value in direct.items()])
    for name, value in values.items():
        if value and name not in direct:
            scratch.git("symbolic-ref", "-m", _MESSAGE, name, value.removeprefix(SYMBOLIC))
    for commit, signature, message in edits.stash or ():
        name, address, date = re.split(" ?[<>] ?", os.fsdecode(signature), maxsplit=2)
        who = {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": address, "GIT_COMMITTER_DATE": f"@{date}"}
        logged = ("--create-reflog", "-m", os.fsdecode(message) or "stash")
        scratch.git("update-ref", *logged, STASH, commit, environment=who)
    after = (copy / "tables.list").read_text().split()
    contents: Contents = {f"reftable/{table}": None for table in before if table not in after}
    for name in {*after, "tables.list"}.difference(before):
        contents[f"reftable/{name}"] = (copy / name).read_bytes()
    shutil.rmtree(copy)
    if not (before and (git_dir / "HEAD").exists()):
        # What makes an older git refuse the repository, rather than take it for empty.
        contents |= {"HEAD": b"ref: refs/heads/.invalid\n", "refs/heads": b"the refs are in a reftable\n"}
    return contents


def _stash_log(entries: Sequence[LogEntry]) -> bytes:
    lines, previous = [], None
    for commit, signature, message in entries:
        lines.append(
            f"{previous or '0' * len(commit)} {commit} ".encode() + signature + b"\t" + message + b"\n"
        )
        previous = commit
    return b"".join(lines)
