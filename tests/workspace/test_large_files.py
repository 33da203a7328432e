"""Large files and ignored data under commands that really run, with and without clones."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from tests.support.faults import QUICK_AND_FULL, sweep
from tests.support.rig import Rig
from tests.support.stores import noise
from turnback.protocol.errors import TurnbackError
from turnbackd.storage.kept_files import KeptKind
from turnbackd.watching import coverage, ignored_folders

MIB = 1024**2
VIDEO, LABELS = noise("video", 300_000), b"made by hand\n"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(ignored_folders, "IGNORED_FOLDER_FILES", 2)
    monkeypatch.setattr(coverage, "IGNORED_FILE_BYTES", 50_000)


def rig_in(folder, config=""):
    rig = Rig(folder / "disk", f"max_file_size = 200000\n{config}")
    (rig.root / "data").mkdir()
    files = {".gitignore": b"data/\n", "video": VIDEO, "data/labels": LABELS, "data/a": b"a", "data/b": b"b"}
    for name, content in files.items():
        (rig.root / name).write_bytes(content)
    return rig


@pytest.fixture(params=["plain", pytest.param("clones", marks=pytest.mark.full)])
def rig(request, tmp_path):
    has_clones = request.param == "clones"
    rig = rig_in(request.getfixturevalue("cloning_folder") if has_clones else tmp_path)
    rig.has_clones = has_clones
    yield rig.start()
    rig.stop(cleanly=False)


def link_counts(rig):
    return {path.stat().st_nlink for path in rig.root.rglob("*") if path.is_file()}


def outcomes(report):
    return {each.path: each.outcome for each in report.details}


@pytest.mark.parametrize(
    "script",
    [
        "rm video; rm -r data",
        "mv video film; mv data moved",
        "gzip video data/labels",
        "echo new > data/labels; echo more >> data/a; echo c > data/c",
        "cp -p data/labels was; printf M | dd of=data/labels conv=notrunc; touch -r was data/labels; rm was",
    ],
)
def test_what_an_unknown_program_does_comes_back(rig, script):
    rig.command("make", runs=script)
    rig.stop()
    assert outcomes(rig.start().undo("T1"))
    assert (rig.root / "video").read_bytes() == VIDEO
    assert {path.name: path.read_bytes() for path in (rig.root / "data").iterdir()} == {
        "labels": LABELS,
        "a": b"a",
        "b": b"b",
    }
    assert link_counts(rig) == {1}
    assert rig.maintenance.fsck().ok


@pytest.mark.parametrize("command", ["mv video film", "false && rm video", "mv video film && gzip -k film"])
def test_no_link_is_left_by_a_command_or_by_a_dry_run(rig, command):
    rig.command(command)
    assert link_counts(rig) == {1}
    if "mv" in command:
        assert "gzip" not in command or (rig.root / "film.gz").exists()
        rig.take_back(lambda selector: selector.undo(["T1"]), dry_run=True)
        assert link_counts(rig) == {1}
        rig.undo("T1")
        assert link_counts(rig) == {1}
    assert (rig.root / "video").read_bytes() == VIDEO


@pytest.mark.parametrize(
    "script",
    [
        "printf x | dd of=video conv=notrunc",
        "printf x | dd of=video conv=notrunc; rm video",
        "touch -r video was; printf x | dd of=video conv=notrunc; touch -r was video; rm was",
        "touch -r video was; printf x | dd of=video conv=notrunc; touch -r was video; rm was video",
    ],
)
def test_a_rewrite_is_taken_back_from_a_clone_or_else_named(rig, script):
    rig.command("make", runs=script)
    outcome = outcomes(rig.undo("T1"))["video"]
    if rig.has_clones:
        assert (outcome, (rig.root / "video").read_bytes()) == ("taken_back", VIDEO)
    else:
        assert outcome == "not_back"
    assert rig.maintenance.fsck().ok


def test_appends_are_taken_back_by_length_with_no_copy(tmp_path):
    rig = rig_in(tmp_path).start()
    for line in ("one", "two"):
        rig.command(f"echo {line} >> video")
    assert not list(rig.store.kept.folder.glob(f"*.{KeptKind.LARGE}"))
    rig.stop()
    rig.start().undo("T1", "T2")
    assert (rig.root / "video").read_bytes() == VIDEO
    rig.stop()


def test_a_rewrite_that_was_announced_as_an_append_is_not_cut_to_length(tmp_path):
    rig = rig_in(tmp_path).start()
    rig.command("echo more >> video", runs="head -c 400000 /dev/zero > video")
    assert outcomes(rig.undo("T1")) == {"video": "not_back"}
    rig.stop()


def test_small_files_get_their_share_first_and_the_rest_is_named(tmp_path):
    rig = rig_in(tmp_path, '[retention]\nmax_size = "4MiB"')
    for number in range(20):
        (rig.root / f"data/{number}.bin").write_bytes(noise(number, 150_000 + number))
    rig.start().command("make", runs="echo new | tee data/labels data/0.bin data/19.bin")
    assert 0 < rig.store.spare.total_bytes <= 2 * MIB
    (notice,) = rig.workspace.recorder.holds.notices()
    assert "no copy of data, video (8 files" in notice
    assert not rig.workspace.recorder.holds.notices()
    assert outcomes(rig.undo("T1")) == {
        "data/labels": "taken_back",
        "data/0.bin": "taken_back",
        "data/19.bin": "not_back",
    }
    rig.stop()


def test_workspaces_share_the_room_for_spare_copies_fairly(tmp_path):
    rig = rig_in(tmp_path).start()
    spare = rig.store.spare
    spare.room = lambda: 100
    assert [spare.share_for(*each) for each in [("a", 500), ("b", 10), ("c", 60), ("a", 500)]] == [
        100,
        10,
        45,
        45,
    ]
    rig.stop()


def test_excluding_a_file_removes_its_spare_copy(rig):
    def copies():
        return [path for path in rig.store.spare.folder.iterdir() if path.read_bytes() == LABELS]

    rig.command("make", runs="true")
    assert copies()
    rig.locations.config_file.write_text('max_file_size = 200000\nexclude = ["data/labels"]')
    (rig.root / "data/c").touch()
    rig.command("make", runs="true")
    assert not copies()


def test_a_large_file_stays_two_days_or_while_it_is_pinned(tmp_path):
    rig = rig_in(tmp_path, '[retention]\nmax_size = "16MiB"')
    (rig.root / "video").write_bytes(noise(1, 7 * MIB))
    rig.start().command("rm video")
    rig.locations.config_file.write_text('max_file_size = 200000\n[retention]\nmax_size = "8500KiB"')

    def is_kept_by_gc():
        rig.maintenance.collect()
        return rig.store.kept.large_bytes() > MIB

    for number in range(8):
        rig.turn({"a": str(number)})
    rig.pass_days(1.9)
    assert is_kept_by_gc()
    rig.maintenance.pin(rig.workspace.directory, "T1", pinned=True)
    rig.pass_days(1)
    assert is_kept_by_gc()
    rig.maintenance.pin(rig.workspace.directory, "T1", pinned=False)
    assert not is_kept_by_gc()
    rig.stop()


def test_on_a_full_disk_a_requested_gc_frees_even_a_recent_large_file(tmp_path, monkeypatch):
    rig = rig_in(tmp_path).start()
    rig.command("rm video")
    monkeypatch.setattr(rig.maintenance.size_limit, "free_on_disk", lambda: -1000)
    assert rig.maintenance.collect().large_file_bytes
    assert not rig.maintenance.collect(is_requested=True).large_file_bytes
    rig.stop()


def test_a_large_database_in_use_is_asked_about_and_not_copied(rig):
    path = rig.root / "app.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("pragma journal_mode=wal; create table t as select zeroblob(300000) as a")
    script = "import sqlite3, sys; db = sqlite3.connect('app.db'); db.executescript('create table u(a)')"
    with subprocess.Popen(
        ["python3", "-uc", f"{script}; print(); sys.stdin.read()"],
        cwd=rig.root,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        server.stdout.readline()
        assert [loss.path for loss in rig.command("rm app.db", runs="true")] == [str(path)]


def test_links_that_an_earlier_daemon_left_become_copies_or_go(tmp_path):
    rig = rig_in(tmp_path).start()
    rig.command("mv video film")
    rig.stop()
    (copy,) = rig.store.kept.folder.glob(f"*.{KeptKind.LARGE}")
    copy.unlink()
    os.link(rig.root / "film", copy)
    os.link(rig.root / "data/labels", copy.with_stem("0" * 64))

    rig.start().maintenance.tidy_after_start()

    assert link_counts(rig) == {1}
    assert [path.read_bytes() for path in copy.parent.glob(f"*.{KeptKind.LARGE}")] == [VIDEO]
    rig.stop()


@pytest.mark.full
@pytest.mark.parametrize("fault", QUICK_AND_FULL)
def test_spares_loans_and_appends_survive_a_fault_at_every_operation(tmp_path, fault):
    """Whatever undo then writes is the original, and it is all back if no fault struck."""
    rig = rig_in(tmp_path)
    (rig.root / "log").write_bytes(VIDEO[::-1])
    rig.start().stop()
    rig.save_as(saved := tmp_path / "saved")
    originals = {"video": VIDEO, "log": VIDEO[::-1], "data/labels": LABELS}

    def commands():
        rig.command("make", runs="rm video data/labels")
        rig.command("echo more >> log")

    def trial(number):
        rig.reset_to(saved)
        struck, _ = rig.under_fault(fault, number, commands)
        assert rig.maintenance.fsck().problems == []
        rig.workspace.recorder.end_turns("gone")
        written = set()
        for turn in reversed(rig.turn_ids()):
            try:
                report = rig.take_back(lambda selector, turn=turn: selector.undo([turn]), conflicts="skip")
            except TurnbackError:
                assert struck
            else:
                written |= {path for path, outcome in outcomes(report).items() if outcome == "taken_back"}
        assert struck or written == originals.keys()
        assert all((rig.root / path).read_bytes() == originals[path] for path in written)
        return struck

    assert sweep(trial) > 10
    rig.stop(cleanly=False)


@pytest.mark.parametrize("command", ["rm logs/notes", "mv node_modules/notes notes", "echo new > logs/notes"])
def test_a_named_file_in_a_derived_folder_comes_back(tmp_path, command):
    rig = rig_in(tmp_path)
    rig.bash(
        "echo logs >> .gitignore; mkdir logs node_modules; echo mine | tee logs/notes node_modules/notes"
    )
    rig.start().command(command)
    rig.undo("T1")
    assert [path.read_text() for path in rig.root.rglob("notes")] == ["mine\n"] * 2
    rig.stop()


def test_a_large_file_that_was_moved_and_edited_is_one_rename(rig):
    rig.command("mv video film && printf x | dd of=film conv=notrunc")
    rig.take_back(lambda selector: selector.undo(["T1"]), paths=["film"])
    assert [path.name for path in rig.root.iterdir() if path.stat().st_size == len(VIDEO)] in (
        ["video"],
        ["film"],
    )


def test_the_background_does_not_hide_what_a_running_command_has_done(rig, monkeypatch):
    run = rig.bash

    def run_and_refresh(script):
        run(script)
        rig.workspace.tick()
        rig.workspace.recorder.holds.large.refresh_if_idle(time.monotonic() + 1)

    monkeypatch.setattr(rig, "bash", run_and_refresh)
    rig.command("make", runs="rm data/labels")
    rig.undo("T1")
    assert (rig.root / "data/labels").read_bytes() == LABELS
