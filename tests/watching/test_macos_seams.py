"""What runs only on macOS, or only on its disks, with a stand-in for the system."""

import os
import struct
import sys
import unicodedata
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from tests.support.faults import sweep
from tests.support.rig import Rig
from tests.support.sandbox import wait_for
from tests.support.trees import read_tree
from turnbackd.git.ignore import IgnoreRules, Patterns
from turnbackd.history.open_turns import OpenCall
from turnbackd.paths import icloud
from turnbackd.paths.names import EXACT, LOOSEST, NameRules
from turnbackd.recording.holding import saver
from turnbackd.recording.processes import agent_process, environment_of
from turnbackd.server import connection
from turnbackd.undo.apply.records import PlanStep
from turnbackd.watching import capture, names, open_files, scan
from turnbackd.watching.names import Names, Spellings, with_known_root
from turnbackd.watching.sources import HintSource

NFC, NFD = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))
MACOS = SimpleNamespace(platform="darwin", byteorder=sys.byteorder)


@pytest.fixture(params=[LOOSEST, NameRules(ignores_form=True)], ids=["APFS", "case-sensitive APFS"])
def apfs(request, monkeypatch):
    """A name is found in any spelling that these rules allow."""

    def lexists(path):
        directory, name = os.path.split(path)
        return request.param.key(name) in map(request.param.key, os.listdir(directory))

    monkeypatch.setattr(names, "lexists", lexists)
    monkeypatch.setattr(names, "sys", MACOS)
    return request.param


@pytest.mark.parametrize("files", [[], ["plain"], [NFC], [NFD]])
def test_a_volumes_rules_are_found_from_the_names_that_are_there(tmp_path, apfs, files):
    for name in files:
        (tmp_path / name).touch()
    assert Names(str(tmp_path)).rules == apfs
    assert os.listdir(tmp_path) == files


@pytest.mark.linux("a temporary folder that keeps the spellings of a name apart")
def test_both_spellings_side_by_side_prove_that_the_volume_keeps_them_apart(tmp_path):
    for name in ("a", "A", NFC, NFD):
        (tmp_path / name).touch()
    assert Names(str(tmp_path)).rules == EXACT
    assert with_known_root(f"{tmp_path}/A/f", [f"{tmp_path}/a"]) == f"{tmp_path}/A/f"


def test_a_composed_name_means_the_decomposed_one_on_disk(tmp_path, apfs):
    (tmp_path / NFD).mkdir()
    (tmp_path / NFD / NFD).touch()
    assert Spellings(Names(str(tmp_path))).of(f"{NFC}/{NFC}") == f"{NFD}/{NFD}"
    assert Names(f"{tmp_path}/{NFD}").relative(f"{tmp_path}/{NFC}/f") == "f"


@pytest.mark.full
@pytest.mark.parametrize("apfs", [LOOSEST], indirect=True)
@pytest.mark.parametrize("fault", ["cut", "cut-keeping-names", "ENOSPC"])
def test_a_change_of_form_in_a_read_only_folder_is_undone_whole_or_not_at_all(tmp_path, apfs, fault):
    def trial(number):
        rig = Rig(tmp_path / str(number))
        (rig.root / NFD).mkdir()
        (rig.root / NFD / NFD).write_text("only copy")
        (rig.root / NFD).chmod(0o555)
        undone = read_tree(rig.root)
        rig.start()
        (rig.root / NFD).chmod(0o755)
        (rig.root / NFD / NFD).rename(rig.root / NFD / NFC)
        (rig.root / NFD).rename(rig.root / NFC).chmod(0o500)
        rig.checkpoint()
        rig.stop()
        try:
            struck, acknowledged = rig.undo_under_fault(fault, number, undone)
            if acknowledged:
                assert new_names_in_plan(rig) == [NFD, NFD]
        finally:
            rig.stop(cleanly=False)
        return struck

    assert sweep(trial) >= 15


def new_names_in_plan(rig):
    records = (logged.record for logged in rig.workspace.ledger.journal.records())
    return [record.new_name for record in records if isinstance(record, PlanStep) and record.new_name]


def test_calls_and_patterns_match_either_form(tmp_path):
    call = OpenCall(1, "c", "Write", "write", frozenset([NFC]))
    (tmp_path / ".gitignore").write_text(f"{NFC}\n")
    for rules, matches in ((NameRules(ignores_form=True), True), (EXACT, False)):
        assert call.names(NFD, rules, is_directory=False) is matches
        assert Patterns([NFC], rules=rules).covers(f"{NFD}/f", False) is matches
        assert IgnoreRules(tmp_path, None, None, None, rules).is_ignored(NFD) is matches


def test_only_volumes_that_fold_fully_take_sharp_s_for_ss():
    assert LOOSEST.key("Maß") == LOOSEST.key("MASS")
    assert NameRules(ignores_case=True).key("Maß") != NameRules(ignores_case=True).key("MASS")


def test_hints_name_both_ends_of_a_move_and_nothing_in_unwatched_folders(tmp_path):
    for name in ("watched", "unwatched"):
        (tmp_path / name).mkdir()
    (tmp_path / "watched/old").touch()
    marked = []
    source = HintSource(str(tmp_path), marked.extend)
    try:
        source.watch("watched", 0)
        (tmp_path / "unwatched/f").touch()
        (tmp_path / "watched/old").rename(tmp_path / "watched/new")
        wait_for(lambda: {"watched/old", "watched/new"} <= set(marked))
        assert "unwatched/f" not in marked
    finally:
        source.close()


def test_on_macos_a_boundary_does_not_wait_for_a_late_hint(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "sys", MACOS)
    monkeypatch.setattr(capture.Capture, "mark", lambda self, paths: None)
    rig = Rig(tmp_path).start()
    try:
        assert isinstance(rig.workspace.capture.source, HintSource)
        rig.undo(rig.turn({"new": "1"}))
        assert os.listdir(rig.root) == []
    finally:
        rig.stop()


@pytest.mark.parametrize("failure", [RuntimeError, SystemError])
def test_on_macos_a_workspace_opens_though_fsevents_does_not_start(tmp_path, monkeypatch, failure):
    monkeypatch.setattr(capture, "sys", MACOS)
    monkeypatch.setattr(HintSource, "_start_observer", Mock(side_effect=failure))
    rig = Rig(tmp_path)
    rig.start()
    try:
        rig.turn({"a": "1"})
        rig.undo("T1")
        assert os.listdir(rig.root) == []
    finally:
        rig.stop()


def test_on_macos_a_process_that_cannot_be_read_is_passed_over(monkeypatch):
    for method in ("cmdline", "name", "environ"):
        monkeypatch.setattr(psutil.Process, method, Mock(side_effect=SystemError))
    assert (environment_of(os.getpid()), agent_process([0, os.getpid()], ())) == ({}, None)


def test_on_macos_what_is_only_in_icloud_is_named_and_never_read(tmp_path, monkeypatch):
    assert icloud.is_dataless(SimpleNamespace(st_flags=0x40000020))
    rig = Rig(tmp_path)
    (rig.root / "folder").mkdir(parents=True)
    for name in ("here", "evicted", "folder/below"):
        (rig.root / name).write_text(name)
    evicted = {(rig.root / name).stat().st_ino for name in ("evicted", "folder")}
    monkeypatch.setattr(scan, "is_dataless", lambda stat: stat.st_ino in evicted)
    rig.start()
    try:
        tree = rig.workspace.capture.tree
        assert {path: entry.reason for path, entry in tree.unprotected.items()} == dict.fromkeys(
            ("evicted", "folder"), "in-cloud"
        )
        assert (tree.get("folder/below"), tree.entry("here").size) == (None, 4)
    finally:
        rig.stop()


@pytest.mark.parametrize("evicted", ["large", "folder"])
def test_on_macos_destroying_what_is_only_in_icloud_is_asked_about(tmp_path, monkeypatch, evicted):
    rig, notes = Rig(tmp_path), tmp_path / "home/notes"
    (notes / "folder").mkdir(parents=True)
    (notes / "large").write_bytes(b"x" * 20_000_000)
    inode = (notes / evicted).stat().st_ino
    monkeypatch.setattr(saver, "is_dataless", lambda stat: stat.st_ino == inode)
    rig.start()
    try:
        [loss] = rig.command(f"rm -r {notes}/{evicted}", runs="true")
        assert (loss.cause, loss.path) == ("in-cloud", str(notes / evicted))
        assert list(rig.locations.state_dir.glob("kept/*")) == []
    finally:
        rig.stop()


def test_on_macos_the_kernel_is_told_to_fetch_nothing_but_for_the_users_programs(monkeypatch):
    calls = []
    system = SimpleNamespace(setiopolicy_np=lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(icloud, "sys", MACOS)
    monkeypatch.setattr(icloud, "ctypes", SimpleNamespace(CDLL=lambda name: system))
    icloud.forbid_fetching()
    icloud.allowing_fetches()()
    # IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES, for the process: off, and then on.
    assert calls == [(3, 0, 1), (3, 0, 2)]


def test_on_macos_the_peer_is_read_from_two_local_options(monkeypatch):
    xucred = struct.pack("IIh2x16I", 0, 501, 1, 20, *[0] * 15)
    # SOL_LOCAL with LOCAL_PEERCRED and LOCAL_PEERPID.
    options = {(0, 1, len(xucred)): xucred, (0, 2): 4321}
    monkeypatch.setattr(connection, "sys", MACOS)
    assert connection.peer_of(SimpleNamespace(getsockopt=lambda *asked: options[asked])) == (4321, 501)


@pytest.mark.parametrize(("flags", "writes"), [(1, False), (2, True), (3, True), (None, True)])
def test_on_macos_the_kernel_is_asked_how_a_file_is_open(monkeypatch, flags, writes):
    def proc_pidfdinfo(pid, number, flavor, info, size):
        assert (pid, number) == (os.getpid(), 5)
        struct.pack_into("I", info, 0, flags or 0)
        return size if flags else 0

    monkeypatch.setattr(open_files, "_HAS_PROC", False)
    monkeypatch.setattr(psutil, "pids", lambda: [os.getpid()])
    monkeypatch.setattr(psutil.Process, "open_files", lambda _: [SimpleNamespace(path="/f", fd=5)])
    monkeypatch.setattr(open_files.ctypes, "CDLL", lambda _: SimpleNamespace(proc_pidfdinfo=proc_pidfdinfo))
    assert [holder.writes for holder in open_files.OpenFiles().holders("/f")] == [writes]
