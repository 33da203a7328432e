"""One workspace cannot take the others' protection."""

from pathlib import Path

import pytest

from tests.support.sandbox import Sandbox
from tests.support.stores import noise
from turnback import TurnbackError
from turnbackd.maintenance.policy import Cut, Usage, cuts_for_room

KIB = 1024
CAP = '[retention]\nmax_size = "24MiB"\n'


def usage(fixed, old=0, recent=0):
    """Each turn frees 10."""
    cuts = [Cut(number + 1, number >= old, 10) for number in range(old + recent)]
    return Usage(fixed + 10 * len(cuts), cuts)


@pytest.mark.parametrize(
    ("usages", "cap", "turns_given"),
    [
        pytest.param([usage(0, recent=70), usage(0, old=20)], 1000, [20, 0], id="the largest gives"),
        pytest.param([usage(0, old=50), usage(0, old=40)], 1000, [15, 5], id="until they are level"),
        pytest.param([usage(700), usage(0, 5, 15)], 1000, [0, 5], id="a smaller one keeps its recent turns"),
        pytest.param([usage(500), usage(0, recent=40)], 1000, [0, 16], id="unless it is half as large"),
        pytest.param([usage(860), usage(0, old=4)], 1000, [0, 0], id="the smallest keep everything"),
        pytest.param([usage(100, 3, 20)], 50, [3], id="no recent turn goes for a cap that cannot be met"),
    ],
)
def test_who_gives_up_history(usages, cap, turns_given):
    named = {Path(str(number)): each for number, each in enumerate(usages)}
    cuts = cuts_for_room(named, sum(each.total_bytes for each in usages), int(cap * 0.7), cap)
    assert [cuts.get(name, 0) for name in named] == turns_given


def turn(box, files):
    with box.turn():
        box.write(files)


def fill(box, name_of):
    """Returns how many turns fitted."""
    for number in range(100):
        try:
            turn(box, {name_of(number): noise(number, 700 * KIB)})
        except TurnbackError as error:
            assert "left for smaller workspaces" in error.message
            return number
    pytest.fail("the cap was never reached")


@pytest.fixture
def two(own_sandbox, tmp_path):
    own_sandbox.user.configure(CAP)
    small = Sandbox(own_sandbox.user, tmp_path / "small").watch({"code": "0"})
    for number in range(8):
        turn(small, {"code": str(number + 1)})
    return own_sandbox.watch(), small


@pytest.mark.full
def test_a_workspace_whose_files_fill_the_store_leaves_the_others_recording(two, tmp_path):
    large, small = two
    fill(large, str)
    large.write({f"more/{number}": noise(100 + number, 20 * KIB) for number in range(200)})

    for step in (lambda: None, small.user.stop, lambda: large.call("gc")):
        step()
        assert "NOT PROTECTED" in large.call("status")["problems"][0]["message"]
        assert small.call("status")["problems"] == []
        turn(small, {"code": noise(len(small.turns()) + 500, 50 * KIB)})

    small.call("rewind", turn="T1", scope="everyone")
    assert small.read("code") == "0"
    assert Sandbox(small.user, tmp_path / "new").watch({"a": noise("new", 100 * KIB)})


@pytest.mark.full
def test_room_comes_from_todays_turns_of_the_workspace_that_uses_most(two):
    large, small = two
    count = fill(large, lambda number: "data")
    # At this size, emptying the write-ahead logs would make room enough.
    large.user.configure(CAP.replace("24", "21"))

    result = large.call("gc")

    assert result["disk_bytes"] < 0.75 * result["max_size"]
    assert len(small.turns()) == 8
    assert 5 <= len(large.turns()) < count
    assert large.call("checkpoint")["problems"] == []
    large.call("rewind", turn=f"T{count - 4}", scope="everyone")
    assert (large.root / "data").read_bytes() == noise(count - 6, 700 * KIB)
    assert large.json("fsck", "--all")["ok"]


def test_the_latest_turns_that_changed_something_stay_however_old_and_large(rig):
    for number in range(6):
        rig.turn({"data": noise(number, 200 * KIB)})
    for number in (6, 7, 8):
        rig.undo(f"T{number}")
    rig.pass_days(10)
    rig.locations.config_file.write_text("[retention]\nmax_size = 1\n")

    rig.maintenance.collect()

    assert rig.turn_ids() == ["T5", "T6", "T7", "T8", "T9"]
    rig.take_back(lambda selector: selector.rewind("T5", "everyone"))
    assert (rig.root / "data").read_bytes() == noise(3, 200 * KIB)
    assert rig.maintenance.fsck().ok


def test_a_cut_just_before_an_undo_leaves_it_whole(rig):
    for number in range(3):
        rig.turn({"data": str(number)})
    rig.undo("T3")
    for number in range(4):
        rig.turn({"other": str(number)})
    rig.pass_days(10)
    rig.locations.config_file.write_text("[retention]\nmax_size = 1\n")

    rig.maintenance.collect()
    rig.stop()
    rig.start()

    assert rig.turn_ids() == ["T4", "T5", "T6", "T7", "T8"]
    rig.undo("T4")
    assert (rig.root / "data").read_text() == "2"
    assert rig.maintenance.fsck().ok


@pytest.mark.full
def test_a_new_workspace_has_its_room_straight_after_a_restart(two, tmp_path):
    large, _ = two
    fill(large, str)
    large.user.stop()
    large.write({f"more/{number}": noise(100 + number, 20 * KIB) for number in range(200)})
    assert "NOT PROTECTED" in large.call("status")["problems"][0]["message"]

    new = Sandbox(large.user, tmp_path / "new").watch({"a": noise("new", 400 * KIB)})

    turn(new, {"a": None})
    new.call("undo")
    assert (new.root / "a").read_bytes() == noise("new", 400 * KIB)


def test_the_log_of_an_index_gives_way_to_a_small_workspaces_content(rig):
    rig.workspace.ledger.index.database.empty_log()
    for number in range(5):
        rig.turn({"small": str(number)})
    rig.store.database.empty_log()
    log_bytes = (rig.workspace.directory / "index.db-wal").stat().st_size
    cap = rig.maintenance.size_limit.used() - log_bytes // 4
    rig.locations.config_file.write_text(f"[retention]\nmax_size = {cap}\n")

    assert rig.maintenance.size_limit.shortage() is None
    assert rig.turn({"small": "fits"})
    assert rig.maintenance.fsck().ok
