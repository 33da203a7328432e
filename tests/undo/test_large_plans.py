"""A large plan reads the store in batches and frees files in the background, and stays exact."""

import os

import psutil
import pytest

from tests.support.rig import Rig
from tests.support.stores import noise, spoil
from turnback import TurnbackError
from turnbackd.storage.disk import Disk

# More than one batch of rows and of descriptors, with a large file among the small ones.
BEFORE = {f"old{number}": b"old %d" % number for number in range(600)} | {"old300-large": noise(1, 99_999)}
AFTER = {path: content + b" edited" for path, content in BEFORE.items()}


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "disk").start()
    rig.turn(BEFORE)
    yield rig
    rig.stop(cleanly=False)


def files(rig):
    return {path.name: path.read_bytes() for path in rig.root.iterdir()}


def test_every_file_comes_back_and_none_is_left_open(rig):
    turn = rig.turn(AFTER | {f"new{number}": b"new" for number in range(250)})
    descriptors = psutil.Process().num_fds()
    rig.undo(turn)
    assert files(rig) == BEFORE
    assert psutil.Process().num_fds() < descriptors + 10


@pytest.mark.parametrize("version", [BEFORE, AFTER], ids=["to restore", "to replace"])
def test_one_damaged_object_in_a_batch_stops_it_with_nothing_changed(rig, version):
    turn = rig.turn(AFTER)
    spoil(rig.locations, version["old107"])
    with pytest.raises(TurnbackError, match="is damaged"):
        rig.undo(turn)
    assert files(rig) == AFTER


@pytest.mark.parametrize("victim", ["old5", "old99"], ids=["already written", "yet to be written"])
def test_an_edit_of_the_same_size_in_the_middle_of_it_is_noticed_and_kept(rig, victim):
    class MeddlingDisk(Disk):
        def rename(self, source, destination):
            super().rename(source, destination)
            if os.path.basename(destination) == "old6" and not meddled:
                meddled.append(b"x" * (rig.root / victim).stat().st_size)
                (rig.root / victim).write_bytes(meddled[0])

    turn, meddled = rig.turn(AFTER), []
    rig.stop()
    rig.start(MeddlingDisk())
    with pytest.raises(TurnbackError, match=f"{victim} changed while"):
        rig.undo(turn)
    assert files(rig) == AFTER | {victim: meddled[0]}
