import sys
import time

import pytest

from tests.support.rig import Rig
from tests.support.trees import ODD_NAME
from turnbackd.watching import capture, scan, stamps, stat_helpers

NAMES = [f"d{number % 9}/{name}" for number, name in enumerate([*map(str, range(40)), ODD_NAME, "a\nb"])]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """A tree that counts as large, on a machine that counts as having three cores."""
    monkeypatch.setattr(stat_helpers, "_PATHS_PER_PROCESS", 10)
    for module in (capture, scan):
        monkeypatch.setattr(module, "CORES", 3)
    rig = Rig(tmp_path, 'watcher = "scan"')
    for name in NAMES:
        (rig.root / name).parent.mkdir(exist_ok=True)
        (rig.root / name).write_text("old")
    time.sleep(0.03)  # Timestamps of this very tick are not trusted.
    yield rig.start()
    rig.stop()


def change_every_directory(root):
    for name in NAMES[::2]:
        (root / name).write_text("new")
    (root / NAMES[-1]).unlink()
    return {*NAMES[::2], NAMES[-1]}


def test_helpers_do_their_share_and_find_what_one_process_finds(rig, monkeypatch, caplog):
    own_shares = []
    monkeypatch.setattr(
        stat_helpers,
        "mismatches",
        lambda root, share: own_shares.append(len(share)) or stamps.mismatches(root, share),
    )
    changed = change_every_directory(rig.root)
    assert rig.workspace.capture.sweep(cores=3) == changed == rig.workspace.capture.sweep()
    assert own_shares[0] < own_shares[1] / 2
    assert not caplog.records


@pytest.mark.parametrize("program", ["/no/such/python", "false", "true", "echo"])
def test_a_helper_that_fails_hides_no_change(rig, monkeypatch, caplog, program):
    monkeypatch.setattr(sys, "executable", program)
    changed = change_every_directory(rig.root)
    assert rig.workspace.capture.sweep(cores=3) == changed
    assert "without its helper processes" in caplog.text


def test_a_restart_finds_what_changed_meanwhile(rig):
    rig.workspace.save_stamps()
    rig.stop()
    change_every_directory(rig.root)
    (rig.root / NAMES[1]).unlink()
    (rig.root / NAMES[1]).mkdir()
    (rig.root / NAMES[1] / "inner").write_text("new")
    rig.start().workspace.catch_up()
    tree = rig.workspace.capture.tree
    for name in (NAMES[0], f"{NAMES[1]}/inner", *NAMES[2:-1]):
        assert rig.store.read(tree.entry(name).sha256) == (rig.root / name).read_bytes()
    assert tree.get(NAMES[-1]) is None
