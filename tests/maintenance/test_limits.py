"""Past a stated limit comes a refusal that says so, and nothing else breaks."""

from contextlib import ExitStack

import pytest

from tests.support.hooked import HookedAgent
from tests.support.stores import noise
from turnback import TurnbackError
from turnbackd.server.server import MAX_CONNECTIONS
from turnbackd.settings.model import Settings
from turnbackd.watching.dirty import MAX_DIRTY_PATHS, DirtyPaths
from turnbackd.watching.reading import HashOnly
from turnbackd.workspace import registry

MIB = 1024**2


def problems(box):
    return " ".join(problem["message"] for problem in box.call("status")["problems"])


def test_a_workspace_with_too_many_files_is_refused_until_the_limit_is_raised(own_sandbox):
    box = own_sandbox
    box.user.configure("max_files = 3\n")
    box.write({name: name for name in "abcd"})

    assert "more than the limit of 3 files" in box.turnback("watch", status=1).stderr
    with HookedAgent(box) as agent:
        assert "limit of 3 files" in agent.prompt()["systemMessage"]

    box.user.configure("max_files = 4\n")
    assert box.json("watch")["files"] == 4
    box.write({"e": "e"})
    assert "limit of 4 files" in problems(box)
    assert box.call("undo")["rewound"] == 1


def test_too_many_files_are_counted_rather_than_read(rig):
    rig.turn({str(number): "" for number in range(41)})
    capture, seen = rig.workspace.capture, []
    capture.configure(Settings(max_files=40))

    with pytest.raises(TurnbackError, match="limit of 40 files"):
        capture.take_first_snapshot(HashOnly(), seen.append)
    assert len(seen) == 2


def test_a_workspace_past_the_limit_is_refused(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "MAX_WORKSPACES", 1)
    known = registry.Registry(rig.shared, lambda root, records: None)
    for name in "ab":
        (tmp_path / name).mkdir()
    try:
        first = known.watch(str(tmp_path / "a"))
        with pytest.raises(TurnbackError, match="limit of 1 watched workspaces"):
            known.watch(str(tmp_path / "b"))
        known.unwatch(first)
        known.watch(str(tmp_path / "b")).ready.result()
    finally:
        known.stop()


def test_a_connection_past_the_limit_is_told_so_and_the_others_go_on(own_sandbox):
    with ExitStack() as stack:
        clients = [stack.enter_context(own_sandbox.user.client()) for _ in range(MAX_CONNECTIONS)]
        clients[-1].call("hello")
        assert "limit of 512 connections" in own_sandbox.turnback("status", status=1).stderr
        clients[0].call("hello")


def test_too_many_pending_events_become_one_scan_of_everything():
    dirty = DirtyPaths()
    dirty.mark(map(str, range(MAX_DIRTY_PATHS + 1)), 0)
    assert dirty.waiting(0).paths == {""}


def test_at_the_cap_status_and_the_hook_say_so_and_a_denial_still_holds(own_sandbox):
    box = own_sandbox
    box.user.configure('[retention]\nmax_size = "4MiB"\n[audit.rules]\ndangerous-shell = "deny"\n')
    box.watch({"a": "1"})
    box.write({"large": noise(1, 6 * MIB)})

    assert "NOT PROTECTED: the store has reached its cap" in problems(box)
    with HookedAgent(box) as agent:
        assert "reached its cap" in agent.prompt()["systemMessage"]
        denied = agent.begin("Bash", {"command": "rm -rf ~"}).reply  # Only announced, and never run.
        assert denied["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert box.json("gc")["disk_bytes"] < 4 * MIB

        assert "The command was not run" in box.turnback("run", "--", "true", status=1).stderr

        box.write({"large": None})
        assert box.call("checkpoint")["problems"] == []
        assert "NOT PROTECTED" not in problems(box)
        assert agent.prompt("again") is None
