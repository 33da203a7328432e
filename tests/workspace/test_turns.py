"""Turns by quiet gap, restless files, and what is kept out of the journal."""

import secrets
import sys

import pytest

from tests.support.rig import Rig
from tests.support.sandbox import wait_for
from turnback import TurnbackError
from turnbackd.watching.dirty import Boundary, DirtyPaths


@pytest.fixture
def rig(tmp_path):
    # A Mac's file events come at any time, which the rig's clock would take for a later change.
    rig = Rig(tmp_path, "" if sys.platform == "linux" else 'watcher = "scan"').start()
    yield rig
    rig.stop()


def edit(rig, name, seconds_later):
    rig.clock.now += seconds_later
    rig.workspace.tick()
    (rig.root / name).write_text(secrets.token_hex())
    rig.workspace.catch_up()


def test_outside_changes_are_grouped_by_the_quiet_gap(rig):
    for name, pause in (("a", 0), ("b", 4), ("c", 4), ("d", 6)):
        edit(rig, name, pause)
    with rig.workspace.reading() as timeline:
        assert [[net.path for net in timeline.net_of([number])] for number in (1, 2)] == [
            ["a", "b", "c"],
            ["d"],
        ]


def test_a_default_over_a_day_old_must_be_named(rig):
    edit(rig, "a", 0)
    rig.checkpoint()
    rig.clock.now += 25 * 3600
    with pytest.raises(TurnbackError, match="over a day old"):
        rig.take_back(lambda selector: selector.undo([]))
    assert rig.take_back(lambda selector: selector.undo(["T1"])).rewound == 1


@pytest.mark.parametrize(("ignored", "captures"), [(False, 3), (True, 0)])
def test_a_file_written_without_pause_is_captured_once_a_gap_at_most(ignored, captures):
    dirty, taken = DirtyPaths(), []
    for step in range(170):
        dirty.mark(["busy"], step / 10)
        taken += dirty.take(step / 10 + 0.05, Boundary.NONE, 5, lambda *_: ignored).paths
    assert len(taken) == captures
    assert dirty.take(17, Boundary.TURN, 5, lambda *_: ignored).paths == {"busy"}


@pytest.mark.parametrize("watcher", ["auto", "scan"])
def test_changes_are_captured_with_nobody_asking(own_sandbox, watcher):
    own_sandbox.user.configure(f'turn_gap_ms = 0\nwatcher = "{watcher}"\n')
    box = own_sandbox.watch()
    (segment,) = box.user.locations.workspaces_dir.glob("*/journal/*.jsonl")
    for count in (1, 2):
        box.write({"a": str(count)})
        wait_for(lambda count=count: segment.read_text().count('"turn.end"') == count)


def test_a_checkpoint_counts_paths_and_labels_the_outside_turn(sandbox):
    sandbox.watch().write({"d/a": "1", "b": "1"})
    assert sandbox.call("checkpoint", label="mine") == {"changes": 2, "turn": "T1", "problems": []}
    assert sandbox.call("checkpoint")["changes"] == 0
    assert [turn["label"] for turn in sandbox.turns()] == ["mine"]


def test_caches_and_swap_files_make_no_turn(each_watcher):
    box = each_watcher.watch({"a": "1"})
    box.write({"node_modules/x/index.js": "1", ".a.swp": "1"})
    box.call("checkpoint")
    box.write({".a.swp": None})
    assert box.turns() == []


def test_labels_and_commands_are_redacted_before_the_journal(sandbox):
    token = "ghp_" + secrets.token_hex(18)
    with sandbox.watch().user.client() as client:
        client.call(
            "run.begin", workspace=sandbox.root, command=["deploy", "--token", token], label=f"use {token}"
        )
    wait_for(lambda: sandbox.turns()[0]["ended_at"])
    sandbox.write({"a": "1"})
    sandbox.call("checkpoint", label=token)
    assert token not in str(sandbox.journal())
    assert sandbox.journal()[1]["command"].startswith("deploy --token")
