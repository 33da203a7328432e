"""`forget`, `gc`, `pin` and `fsck` as a user runs them."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from tests.support.hooked import HookedAgent
from tests.support.sandbox import Sandbox
from tests.support.stores import files_holding, noise, spoil
from turnback import TurnbackError
from turnbackd.history.records import Forgotten
from turnbackd.storage.objects import ObjectWriter

SECRET = noise("secret", 2000)


def traces(box, content=SECRET):
    return files_holding(box.user.locations.state_dir, content)


def turn(box, files, label="test"):
    with box.turn(label):
        box.write(files)


def test_forgetting_a_path_erases_it_from_every_file_and_spares_the_rest(own_sandbox):
    box = own_sandbox.watch({".env": SECRET, "code": "1"})
    turn(box, {".env": "rotated", "code": "2"})
    assert traces(box)

    refused = box.turnback("forget", "--path", ".env", status=2)
    assert "Would erase 1 stored version" in refused.stderr
    assert traces(box)
    result = box.json("forget", "--path", ".env", "--yes")

    assert traces(box) == []
    assert (result["versions"], result["still_held"]) == (
        1,
        [{"path": ".env", "workspace": str(box.root), "live": True}],
    )
    assert [record["path"] for record in box.journal() if record["type"] == "forget"] == [".env"]
    assert "forget" in box.turnback("cat", ".env", "--before", "T1", status=1).stderr
    details = box.json("undo", "--yes", status=5)["details"]
    assert {each["path"]: each["status"] for each in details} == {".env": "skipped", "code": "rewound"}
    turn(box, {".env": None})
    box.turnback("undo", "--yes")
    assert (box.read(".env"), box.read("code")) == ("rotated", "1")
    assert "all is well" in box.turnback("fsck").stdout


def test_forgetting_a_path_reaches_the_copy_of_gits_objects(sandbox):
    sandbox.write({".env": "staged once"})
    sandbox.bash("git init -q && git add .env")
    turn(sandbox.watch(), {".env": None})
    assert sandbox.call("forget", path=".env", dry_run=True)["git_dirs"] == [".git"]
    assert sandbox.call("forget", path=".git", dry_run=True)["git_dirs"] == []


def test_forget_names_all_that_still_hold_the_content_until_the_last_is_forgotten(own_sandbox, tmp_path):
    box = own_sandbox.watch({"keys/one": SECRET, "copy": SECRET})
    other = Sandbox(box.user, tmp_path / "other").watch({"live": SECRET})
    turn(box, {"keys": None, "copy": None})

    result = box.call("forget", path="keys")
    assert result["versions"] == 0
    assert {(each["path"], each["live"]) for each in result["still_held"]} == {
        ("copy", False),
        ("live", True),
    }
    assert f"a live file in {other.root}" in box.turnback("forget", "--path", "copy", "--yes").stdout
    assert traces(box)

    other.call("unwatch")
    assert other.call("forget", path="live")["versions"] == 1
    assert traces(box) == []
    other.watch()
    assert box.json("fsck", "--all")["ok"]
    assert traces(box), "watching it again protects the file that is still there"


@pytest.mark.full
def test_forgetting_earlier_turns_erases_their_labels_too(own_sandbox):
    box, label = own_sandbox.watch(), "the merger with the other firm closes on the third of next month"
    turn(box, {"a": SECRET}, label)
    turn(box, {"a": "2"})
    turn(box, {"a": "3"})
    box.turnback("pin", "T1")
    assert box.turnback("log").stdout.endswith("(pinned)\n")
    assert [each["pinned"] for each in box.turns()] == [True, False, False]

    said = box.turnback("forget", "--before", "T3", "--yes").stdout

    assert "Erased 2 turns" in said
    assert "pinned turns: T1" in said
    assert traces(box) == traces(box, label.encode()) == []
    assert "T1 has expired" in box.turnback("show", "T1", status=1).stderr
    box.user.stop()
    box.turnback("undo", "T3", "--yes")
    assert box.read("a") == "2"
    assert box.json("fsck")["ok"]


@pytest.mark.full
def test_forgetting_all_keeps_a_watched_workspace_protected_and_empties_an_unwatched_one(own_sandbox):
    box = own_sandbox.watch({"a": SECRET, "b": noise(1)})
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.write("a", "1")
        assert box.call("forget", all=True)["turns"] == 1
        assert traces(box) == []
        agent.shell("rm b")
        assert agent.execute("turnback forget --all --yes").returncode == 0, "no call is open: it is the user"
        assert "an agent may not" in agent.shell("turnback forget --all --yes").stderr
        assert "an agent may not" in agent.shell("turnback gc").stderr
    box.write({"c": noise(2)})
    box.call("unwatch")
    assert box.json("gc")["turns"] == 0
    assert traces(box, noise(2))

    box.turnback("forget", "--all", "--yes")

    assert traces(box, noise(2)) == []
    assert box.json("fsck")["ok"]
    box.watch()
    turn(box, {"c": None})
    assert [each["id"] for each in box.turns()] == ["T5"]
    box.call("undo")
    assert (box.root / "c").read_bytes() == noise(2)


@pytest.mark.full
def test_no_copy_is_left_in_the_free_space_of_a_database_that_has_been_through_a_lot(own_sandbox):
    box, chance = own_sandbox.watch(), random.Random(1)
    contents = {f"{number % 4}/{number}": noise(number, chance.randrange(60, 900)) for number in range(800)}
    box.write(contents)
    box.call("checkpoint")
    turn(box, dict.fromkeys("0123"))
    for folder in "0123":
        box.call("forget", path=folder)
    stored = b"".join(path.read_bytes() for path in box.user.locations.state_dir.glob("objects.db*"))
    assert not [name for name, content in contents.items() if content[20:50] in stored]


@pytest.mark.full
@pytest.mark.parametrize("wanted", [{"path": ".env"}, {"all": True}], ids=str)
def test_forgetting_needs_no_room_under_the_cap(own_sandbox, wanted):
    box = own_sandbox.watch({".env": SECRET, "code": "1"})
    box.user.configure("[retention]\nmax_size = 1\n")
    box.call("status")
    box.write({".env": "rotated, and there is no room for this"})

    result = box.call("forget", **wanted)

    assert traces(box) == []
    assert (result["versions"], result["still_held"]) == (1, [])
    box.user.configure("")
    box.call("checkpoint")
    turn(box, {".env": None, "code": None})
    box.call("undo")
    assert (box.read(".env")[:7], box.read("code")) == ("rotated", "1")
    assert box.call("fsck")["ok"]


def test_behind_a_reader_forget_fails_without_hanging_and_is_finished_once_that_has_gone(rig, monkeypatch):
    rig.turn({".env": SECRET})
    rig.turn({".env": "rotated"})
    waits, empty_log = [], rig.store.database.empty_log
    monkeypatch.setattr(
        rig.store.database, "empty_log", lambda patience_s=0: waits.append(patience_s) or empty_log()
    )
    with closing(sqlite3.connect(rig.locations.objects_file)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM objects")
        with pytest.raises(TurnbackError, match="not erased yet: a reader"):
            rig.maintenance.forget(rig.workspace.directory, Forgotten(path=".env"))
        assert sum(waits) <= 2
        rig.maintenance.collect_if_due()
        assert "not erased yet" in rig.maintenance.failure.message

    rig.maintenance.collect_if_due()

    assert rig.maintenance.failure is None
    assert files_holding(rig.locations.state_dir, SECRET) == []


def test_forget_is_no_success_while_a_writer_has_the_content_reserved(rig):
    rig.turn({".env": SECRET})
    rig.turn({".env": "rotated"})
    writer = ObjectWriter(rig.store)
    writer.put(SECRET)

    with pytest.raises(TurnbackError, match="not erased yet"):
        rig.maintenance.forget(rig.workspace.directory, Forgotten(path=".env"))
    writer.release()
    rig.maintenance.collect_if_due()

    assert files_holding(rig.locations.state_dir, SECRET) == []


def test_wrong_requests_say_what_is_wrong_and_erase_nothing(sandbox):
    box = sandbox.watch({"a": "1"})
    turn(box, {"a": "2"})
    for arguments, status, said in [
        (["forget", "--yes"], 2, "exactly one"),
        (["forget", "--yes", "--all", "--path", "a"], 2, "exactly one"),
        (["forget", "--yes", "--path", ""], 2, "empty"),
        (["forget", "--yes", "--path", "."], 2, "whole workspace"),
        (["forget", "--yes", "--path", "typo"], 1, "no content of typo"),
        (["forget", "--yes", "--before", "T7"], 1, "no turn T7"),
        (["pin", "soon"], 2, "not a turn"),
        (["-C", str(box.out), "forget", "--all", "--yes"], 1, "not watched"),
    ]:
        assert said in box.turnback(*arguments, status=status).stderr
    assert box.call("undo")["rewound"] == 1


def test_fsck_exits_4_on_damage_and_0_after_a_repair(own_sandbox):
    box = own_sandbox.watch({"a": "1"})
    turn(box, {"a": SECRET})
    spoil(box.user.locations, SECRET)

    assert "It affects T1" in box.turnback("fsck", status=4).stdout
    result = json.loads(box.turnback("fsck", "--json", status=4).stdout)
    assert (result["ok"], result["problems"][0]["turns"]) == (False, ["T1"])
    assert "stored 1 of the files" in box.turnback("fsck", "--repair").stdout
