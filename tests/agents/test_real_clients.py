"""The real clients, under the hooks that `hooks install` wrote."""

import pytest

from tests.support.clients import CLIENTS
from tests.support.hooked import hooked_client
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.trees import read_tree

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

FILES = {"edited.txt": "one\ntwo\n", "doomed/data.bin": b"\0\1\2", "script.sh": "true\n"}


@pytest.mark.parametrize("name", CLIENTS)
def test_a_prompt_becomes_a_turn_that_undo_takes_back_exactly(own_sandbox, name):
    box = own_sandbox
    box.write(FILES)
    box.bash("git init -q && git add . && git commit -qm start")
    before = read_tree(box.root)
    with hooked_client(box, CLIENTS[name]) as client:
        client.script(
            client.write("new/added.txt", "added\n"),
            client.edit("edited.txt", "two", "three"),
            client.shell("rm -r doomed && chmod +x script.sh"),
        )
        client.run("do the task")

    assert box.read("edited.txt") == "one\nthree\n"
    [turn] = wait_for(lambda: [turn for turn in box.turns() if turn["ended_at"]])
    assert (turn["agent"], turn["label"].strip('"')) == (name, "do the task")
    shown = box.json("show")
    assert [(call["kind"], call["outcome"]) for call in shown["calls"] if call["kind"] != "read"] == [
        ("write", "ok"),
        ("write", "ok"),
        ("shell", "ok"),
    ]
    assert {change["path"]: change["attribution"] for change in shown["changes"]} == {
        "new/added.txt": "named",
        "edited.txt": "named",
        "doomed/data.bin": "window",
        "script.sh": "window",
    }
    box.turnback("undo", "--yes")
    assert read_tree(box.root) == before
    assert box.call("status")["problems"] == []
    assert box.json("hooks", "status", name)["agents"][0]["last_heard"]


@pytest.mark.parametrize("name", CLIENTS)
def test_under_run_it_is_recorded_once_held_to_its_rights_and_told_of_an_undo(own_sandbox, name):
    box = own_sandbox
    box.write({"edited.txt": "one\n"})
    turnback = PROGRAMS / "turnback"
    with hooked_client(box, CLIENTS[name]) as client:
        client.script(client.edit("edited.txt", "one", "two"), client.shell(f"{turnback} stop; touch made"))
        client.run("first", wrapper=[turnback, "run", "--"])
        # The sandbox of Codex keeps its shell from the socket altogether.
        assert client.model.has_read("sandbox may forbid" if name == "codex" else "an agent may not stop")
        assert [(turn["kind"], turn["files"]) for turn in box.turns()] == [("run", 0), ("agent", 2)]

        box.turnback("undo", "--yes")
        assert not client.model.has_read("an undo or redo has changed")
        if client.resume_words:
            client.run("second", resume=True)
            assert client.model.has_read("an undo or redo has changed")


@pytest.mark.parametrize("name", CLIENTS)
def test_a_denied_call_is_not_made_and_the_model_is_told_why(own_sandbox, name):
    box = own_sandbox
    rule = 'id = "no-touch"\ncommand = "touch"\naction = "deny"\nreason = "stamps are made by the build"'
    box.user.configure(f"[[audit.custom]]\n{rule}\n")
    box.write({"kept/a.txt": "one\n"})
    box.bash("git init -q")
    with hooked_client(box, CLIENTS[name]) as client:
        client.script(
            client.shell("touch stamp"),
            # Critical, so it asks, and nobody is there to answer. It could harm only this test's folder.
            client.shell(f"find {box.root} -type f -delete"),
            client.shell("echo on > after.txt"),
        )
        client.run("do the task")
        assert client.model.has_read("stamps are made by the build")
        assert client.model.has_read("Delete only the files that you mean")

    assert not (box.root / "stamp").exists()
    assert (box.read("kept/a.txt"), box.read("after.txt")) == ("one\n", "on\n")
    assert [call["outcome"] for call in box.json("show")["calls"]] == ["denied", "denied", "ok"]
    findings = box.json("audit")["findings"]
    assert [(each["rule"], each["action"]) for each in findings] == [
        ("no-touch", "deny"),
        ("dangerous-shell", "ask" if name in ("claude", "dsh") else "deny"),  # They refuse by themselves.
    ]
