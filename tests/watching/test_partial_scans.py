"""Where no events come, a call is spared the sweep of what it cannot change."""

import os

import pytest

from tests.support.rig import Rig
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.sessions import Sender
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import Places

SENDER = Sender(SessionKey("agent", "session"))


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, 'watcher = "scan"')
    (rig.root / "src/deep").mkdir(parents=True)
    for name in ("src/deep/a", "typed"):
        (rig.root / name).write_text("old")
    rig.start().workspace.sessions.begin_turn(SENDER, "work")
    yield rig
    rig.stop()


def owners(rig):
    rig.workspace.ledger.flush()
    with rig.workspace.reading() as timeline:
        changes = timeline.history.changes_since(0)
    return [(past.change.path, past.owners[0].turn_kind) for past in changes if past.owners]


def shell(rig, command, change):
    effects = effects_of(command, str(rig.root), Places(str(rig.root), "/home/u"))
    rig.workspace.calls.begin(SENDER, command, "Bash", "shell", command=command, effects=effects)
    change()
    rig.workspace.calls.end(SENDER.key, command, "ok")


def test_what_a_skipped_scan_finds_later_is_not_the_next_calls(rig):
    (rig.root / "typed").write_text("by the user")
    shell(rig, "grep x typed", lambda: None)
    rig.workspace.calls.begin(SENDER, "1", "Write", "write", ["new/er/file"])
    (rig.root / "new/er").mkdir(parents=True)
    (rig.root / "new/er/file").touch()
    rig.workspace.calls.end(SENDER.key, "1", "ok")
    assert owners(rig) == [("new", "agent"), ("new/er", "agent"), ("new/er/file", "agent")]
    shell(rig, "sh script", (rig.root / "made").touch)
    assert owners(rig)[3:] == [("typed", "outside"), ("made", "agent")]


def test_all_that_a_named_folder_holds_is_stored_before_the_command(rig):
    file = rig.root / "src/deep/a"
    file.write_text("only copy")
    shell(rig, "rm -r src", file.unlink)
    assert owners(rig) == [("src/deep/a", "outside"), ("src/deep/a", "agent")]
    rig.undo("T1")
    assert file.read_text() == "only copy"


@pytest.mark.parametrize("name", ["sedAb12Cd", ".!4711!a", "a.tmp.4711.x9"])
def test_a_temporary_file_that_a_sweep_catches_comes_and_goes_with_its_call(rig, name):
    temporary, other = rig.root / "src/deep" / name, Sender(SessionKey("agent", "other"))

    def replace_file():
        temporary.write_text("new")
        rig.workspace.calls.begin(other, "sweeps", "Bash", "shell", command="sh script")
        rig.workspace.calls.end(other.key, "sweeps", "ok")
        temporary.rename(rig.root / "src/deep/a")

    if ".tmp." in name:
        rig.workspace.calls.begin(SENDER, "1", "Write", "write", ["src/deep/a"])
        replace_file()
        rig.workspace.calls.end(SENDER.key, "1", "ok")
    else:
        shell(rig, "sed -i s/old/new/ src/deep/a", replace_file)
    assert sorted(owners(rig)) == sorted([("src/deep/a", "agent"), *[(f"src/deep/{name}", "agent")] * 2])
    rig.undo("T1")
    assert [(file.name, file.read_text()) for file in temporary.parent.iterdir()] == [("a", "old")]


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("tool", ["Edit", "Bash"])
def test_a_write_through_a_link_is_the_calls_and_the_users_edit_before_it_is_kept(rig, link, tool):
    file, other_name = rig.root / "typed", rig.root / "link"
    link(file, other_name)
    rig.checkpoint()
    file.write_text("by the user")
    if tool == "Edit":
        rig.workspace.calls.begin(SENDER, "1", tool, "write", ["link"])
        other_name.write_text("x")
        rig.workspace.calls.end(SENDER.key, "1", "ok")
    else:
        shell(rig, "printf x > link", lambda: other_name.write_text("x"))
    rig.undo("T1")
    assert (file.read_text(), other_name.read_text()) == ("by the user", "by the user")


def test_an_edit_that_a_new_hard_link_brings_to_light_is_not_the_calls(rig):
    (rig.root / "typed").write_text("by the user")
    shell(rig, "ln typed link", lambda: os.link(rig.root / "typed", rig.root / "link"))
    assert sorted(owners(rig)) == [("link", "agent"), ("typed", "outside")]
