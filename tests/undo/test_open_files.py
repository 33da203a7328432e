"""A process that holds a file open for writing must not be left writing to a file with no name."""

import os

import pytest

from tests.support.rig import Rig
from turnback import TurnbackError
from turnbackd.storage.disk import Disk
from turnbackd.undo.apply import writer


@pytest.fixture
def box(sandbox):
    sandbox.watch({"data.csv": "header\n", "other": "1\n"})
    with sandbox.turn():
        sandbox.write({"data.csv": "header\nagent\n", "other": "2\n", "new.csv": ""})
    return sandbox


@pytest.mark.parametrize("name", ["data.csv", "new.csv"])
@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("undo", {}),
        ("undo", {"conflicts": "overwrite"}),
        ("rewind", {"turn": "T1", "scope": "everyone"}),
        ("restore", {"paths": ["."], "before": "T1"}),
    ],
)
def test_it_stops_before_the_first_write_and_names_the_process(box, name, method, params):
    with open(box.root / name, "a") as held:
        with pytest.raises(TurnbackError, match=rf"{name} is open for writing in .+ \(pid {os.getpid()}\)"):
            box.call(method, **params)
        held.write("row\n" * 100)
    assert box.read(name).count("row") == 100
    assert box.read("other") == "2\n"


def test_skip_leaves_it_for_a_later_undo_and_redo_stops_too(box):
    with open(box.root / "data.csv", "r+"):
        assert "--conflicts skip" in box.turnback("undo", "--yes", status=3).stderr
        assert box.call("undo", conflicts="skip")["skipped"] == 1
        assert (box.read("data.csv"), box.read("other")) == ("header\nagent\n", "1\n")
    box.call("undo")
    assert box.read("data.csv") == "header\n"
    with open(box.root / "data.csv", "a"):
        assert [stop["kind"] for stop in box.call("redo", dry_run=True)["stops"]] == ["open"]


def test_a_reader_stops_nothing_and_a_change_of_mode_keeps_the_inode(box):
    with open(box.root / "data.csv"):
        box.call("undo")
    with box.turn():
        (box.root / "data.csv").chmod(0o700)
    with open(box.root / "data.csv", "a") as held:
        assert box.call("undo")["rewound"] == 1
        held.write("row\n")
    assert box.read("data.csv") == "header\nrow\n"


def test_a_file_that_is_opened_while_a_slow_undo_stages_is_spared(tmp_path, monkeypatch):
    class OpeningDisk(Disk):
        held = None

        def create(self, path, chunks, mode=0o600):
            super().create(path, chunks, mode)
            if str(path).startswith(str(rig.root)):
                self.held = os.open(rig.root / "f", os.O_WRONLY | os.O_APPEND)

    monkeypatch.setattr(writer, "_LOOK_AGAIN_AFTER_S", 0, raising=False)
    rig = Rig(tmp_path)
    (rig.root / "f").write_text("1\n")
    rig.start(OpeningDisk())
    try:
        with pytest.raises(TurnbackError, match="opened for writing"):
            rig.undo(rig.turn({"f": "2\n"}))
        os.write(rig.disk.held, b"3\n")
        os.close(rig.disk.held)
        assert [(each.name, each.read_text()) for each in rig.root.iterdir()] == [("f", "2\n3\n")]
    finally:
        rig.stop()
