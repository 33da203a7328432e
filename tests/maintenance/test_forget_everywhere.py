"""A marker is planted by every way into the store, forgotten, and then looked for in every form."""

import random
import sqlite3
import subprocess
import zlib
from contextlib import closing, suppress

import pytest
import zstandard

from tests.support.rig import Rig
from turnbackd.history.records import Forgotten
from turnbackd.watching import ignored_folders

_LARGE = "(echo $M; seq 60000)"
# Each way: the path, a script before the command, the command as announced, and what it really runs.
WAYS = {
    "a file": ("plain", "", "echo $M > plain", None),
    "a delta": ("long", "seq 9000 > long", "echo $M >> long", None),
    "a symlink": ("link", "", "ln -s /x?password=$M link", None),
    "staged": ("staged", "", "make", "echo $M > staged; git add staged"),
    "stashed": ("stashed", "", "make", "echo $M > stashed; git stash -qu -- stashed"),
    "committed": (
        "dir",
        "",
        "make",
        "mkdir dir; echo $M > dir/f; git add dir; git commit -qm c; git rm -qr dir",
    ),
    "packed": (
        "packed",
        "",
        "make",
        f"{_LARGE} > packed; git add packed; git commit -qm p; git rm -q packed; git gc -q",
    ),
    "a spare copy": ("data/spare", "echo $M > data/spare", "make", "true"),
    "ignored data": ("data/gone", "echo $M > data/gone", "make", "rm data/gone"),
    "a link": ("linked", f"{_LARGE} > linked", "rm linked", None),
    "a loan": ("lent", f"{_LARGE} > lent", "make", "rm lent"),
    "build output": ("out", "mkdir out; echo $M > out/f", "rm -r out", None),
    "outside": ("{home}/key", "echo $M > ~/key", "rm ~/key", None),
    "a worktree": ("{home}/one/key", "git worktree add -q ~/one first; echo $M > ~/one/key", "make", "true"),
    "a removed worktree": (
        "{home}/two/key",
        "git worktree add -q ~/two first; echo $M > ~/two/key",
        "make",
        "git worktree remove --force ~/two",
    ),
}


def forms_of(data):
    yield data
    for unpack in (zlib.decompressobj().decompress, zstandard.ZstdDecompressor().decompressobj().decompress):
        with suppress(zlib.error, zstandard.ZstdError):
            if inner := unpack(data):
                yield from forms_of(inner)
    if data.startswith(b"PACK"):
        starts = (
            at for at in range(len(data)) if data[at] == 0x78 and data[at + 1 : at + 2] in b"\x01\x5e\x9c\xda"
        )
        for start in starts:
            with suppress(zlib.error):
                yield zlib.decompressobj().decompress(data[start:])


def all_in(state_dir):
    found = []
    for path in filter(lambda path: path.is_file(), state_dir.rglob("*")):
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                for (table,) in database.execute(
                    "SELECT name FROM sqlite_schema WHERE type = 'table'"
                ).fetchall():
                    rows = database.execute(f'SELECT * FROM "{table}"')
                    found += [cell for row in rows for cell in row if isinstance(cell, bytes)]
        # Another process reads it, since closing a database's file here would drop SQLite's locks on it.
        found.append(subprocess.check_output(["cat", path]))
    return b"\n".join(form for data in found for form in forms_of(data))


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in (2, 3))])
def test_nothing_is_left_of_what_was_forgotten(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(ignored_folders, "IGNORED_FOLDER_FILES", 2)
    chance, rig = random.Random(seed), Rig(tmp_path / "disk", "max_file_size = 200000")
    markers = {way: f"Marker{chance.getrandbits(64):016x}" for way in WAYS}
    rig.bash("printf 'data/\\nout/\\n' > .gitignore; mkdir data; touch data/{a,b,c}; git init -q; git add -A")
    rig.bash("git commit -qm first; git tag first")
    rig.start()
    ways = chance.sample(list(WAYS), len(WAYS))
    for way in ways:
        _, before, command, script = WAYS[way]
        rig.bash(f"M={markers[way]}; {before}")
        rig.command(command, runs=f"M={markers[way]}; {script or command}")
        assert way == "a delta" or markers[way].encode() in all_in(rig.locations.state_dir), way
    journal = b"".join(path.read_bytes() for path in rig.workspace.journal.directory.iterdir())
    assert markers["a symlink"].encode() not in journal

    paths = {way: WAYS[way][0].format(home=rig.top / "home") for way in ways}
    rig.bash("rm -f staged plain long link data/spare ~/one/key")
    for way in chance.sample(ways, len(ways)):
        # Forgetting one path may take another's only copy along, as with a pack that has both.
        if way == "a delta" or markers[way].encode() in all_in(rig.locations.state_dir):
            result = rig.maintenance.forget(rig.workspace.directory, Forgotten(path=paths[way]))
            assert not result.still_held, way
        assert markers[way].encode() not in all_in(rig.locations.state_dir), way

    rig.stop()
    rig.start().command("make", runs="true")
    left = all_in(rig.locations.state_dir)
    assert [way for way in ways if markers[way].encode() in left] == []
    assert rig.maintenance.fsck().problems == []
    rig.stop()


def test_it_says_what_a_pack_costs_and_that_the_repository_still_holds_it(tmp_path):
    rig = Rig(tmp_path / "disk")
    rig.bash("git init -q; echo old > key; git add key; git commit -qm one; echo new > key; git gc -q")
    (git,) = rig.start().maintenance.forget(rig.workspace.directory, Forgotten(path="key")).git
    assert (git.git_dir, git.packs, git.is_in_repository) == (".git", 1, True)
    assert [loss.cause for loss in rig.command("rm -rf .git", runs="true")] == ["forgotten"]
    rig.stop()


def test_a_symlink_with_a_secret_comes_back_with_its_real_target(tmp_path):
    rig = Rig(tmp_path / "disk")
    (rig.root / "link").symlink_to("/x?password=Sw0rdfish")
    rig.start().command("rm link")
    rig.maintenance.collect()
    rig.undo("T1")
    assert str((rig.root / "link").readlink()) == "/x?password=Sw0rdfish"
    assert rig.checkpoint() is None
    rig.stop()
