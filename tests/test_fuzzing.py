"""Seeded mutations of good input, for each parser of our own. A hang fails by the tests' time limit.

No mutation that reaches a daemon can name a folder outside the test's own: bytes are mangled only in
requests that read, and elsewhere whole values are swapped for harmless ones.
"""

import base64
import json
import os
import random
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.rig import Rig
from turnback import TurnbackError
from turnbackd.agents import ADAPTERS
from turnbackd.agents.payload import Payload
from turnbackd.git.ignore import Patterns
from turnbackd.history.records import Forgotten
from turnbackd.text.patch import Side, file_patch

RECORDINGS = sorted((Path(__file__).parent / "agents/recordings").glob("*.jsonl"))
ODD_BYTES = [
    b"",
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b'"',
    b"\\",
    b"[" * 300,
    b"{",
    b"-",
    b"9" * 30,
    b"\\ud800",
    b"1e999",
]
ODD_VALUES = [
    *(None, True, 0, -1, 2**63, 10**30, 1e308, "", " ", "\0", "\ud800", "\udcff", "x" * 5000, "é\n"),
    *(
        "T0",
        "T1",
        "T1..T9",
        "T" + "9" * 30,
        "F",
        "a/./b//",
        [],
        [[]],
        [None],
        ["T1", 1],
        ["\0"],
        {},
        {"a": {}},
    ),
]
pytestmark = pytest.mark.parametrize(
    "scale", [1, pytest.param(12, marks=[pytest.mark.full, pytest.mark.timeout(600)])]
)


def mangled(data, chance, odd=ODD_BYTES):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice(
            [chance.choice(odd), chance.randbytes(1), data[at : at + 20] * chance.randint(2, 30)]
        )
        data = data[:at] + piece + data[at + chance.choice([0, 1, 1, 8]) :]
    return data


def swapped(value, chance):
    """With one value, at any depth, replaced or left out."""
    if not (isinstance(value, dict | list) and value):
        return chance.choice(ODD_VALUES)
    value = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := chance.random()) < 0.1:
        del value[key]
    else:
        value[key] = swapped(value[key], chance) if roll < 0.7 else chance.choice(ODD_VALUES)
    return value


def recorded(root):
    texts = {path.stem.partition("-")[0]: "" for path in RECORDINGS}
    for path in RECORDINGS:
        texts[path.stem.partition("-")[0]] += path.read_text().replace("/home/user", str(root))
    return [(agent, line) for agent, text in texts.items() for line in text.splitlines()]


def test_requests(own_sandbox, scale):
    box, chance = own_sandbox.watch({"a": "1"}), random.Random(scale)
    with box.turn():
        box.write({"a": "2"})
    reading = {
        "log": {"limit": 5, "session": "s", "path": "a", "cursor": None},
        "show": {"turn": "T1", "cursor": None},
        "diff": {"turns": "T1..T1", "paths": ["a"], "cursor": None},
        "cat": {"path": "a", "before": "T1", "cursor": None},
        "allow": {"command": "dropdb app"},
        "explain": {"command": "ls -l | sort"},
    }
    session = {"agent": "a", "session": "s"}
    others = {
        "undo": {"turns": ["T1"], "paths": ["a"], "dry_run": True, "plan_id": None},
        "restore": {"paths": ["a"], "before": "T1"},
        "forget": {"path": "a", "dry_run": True},
        "pin": {"turn": "T1"},
        "checkpoint": {"label": "l"},
        "flag": {"text": "t", "path": "a", "line": 1, "turn": "T1"},
        "audit": {"turns": "T1", "cursor": None},
        "turn.begin": {**session, "label": "l"},
        "call.begin": {**session, "call": "c", "tool": "t", "kind": "write", "paths": ["a"], "command": "ls"},
        "call.end": {**session, "call": "c", "ok": True},
    }
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.path.realpath(box.user.locations.socket))
        answers = connection.makefile("rb")
        for number in range(300 * scale):
            method, params = chance.choice([*reading.items(), *(others.items() if number % 3 else ())])
            params = {**(swapped(params, chance) if number % 3 else params), "workspace": str(box.root)}
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
            line = line if number % 3 else mangled(line, chance)
            connection.sendall(line + b'\n{"jsonrpc":"2.0","id":"next","method":"hello"}\n')
            while (answer := json.loads(answers.readline())).get("id") != "next":
                assert answer.get("error", {}).get("code") != -32603, line[:400]
    assert box.call("fsck")["problems"] == []


def test_hook_payloads_as_bytes(scale):
    chance, lines = random.Random(scale), recorded("/nowhere")
    for _ in range(2000 * scale):
        agent, line = chance.choice(lines)
        with suppress(TurnbackError):
            ADAPTERS[chance.choice([agent, *ADAPTERS])].read(Payload.parse(mangled(line.encode(), chance)))


def test_hook_payloads_through_the_daemon(own_sandbox, scale):
    box, chance = own_sandbox.watch(), random.Random(scale)
    lines, kinds = recorded(box.root.parent), set()
    with box.user.client() as client:
        for _ in range(250 * scale):
            agent, line = chance.choice(lines)
            payload = json.dumps(swapped(json.loads(line), chance)).encode()
            try:
                client.call("hook", agent=agent, payload_b64=base64.b64encode(payload).decode())
            except TurnbackError as error:
                kinds.add(error.kind)
    assert kinds <= {"invalid_params"}
    assert box.turns()
    assert box.call("fsck")["problems"] == []


@pytest.mark.full
def test_journal_lines(tmp_path, scale):
    """Whatever a line has become, the workspace opens, `fsck` tells, and new work is recorded and undone."""
    rig, chance = Rig(tmp_path / "disk").start(), random.Random(scale)
    rig.turn({"a": "1", "b": "1"})
    rig.maintenance.pin(rig.workspace.directory, "T1", pinned=True)
    rig.pass_days(40)
    rig.undo(rig.turn({"a": "2"}))
    rig.maintenance.collect()
    rig.maintenance.forget(rig.workspace.directory, Forgotten(path="b"))
    rig.turn({"c": "1"})
    directory = rig.workspace.directory
    rig.stop()
    for name in ("index.db", "tree.cache"):
        (directory / name).unlink()
    rig.save_as(tmp_path / "saved")
    for number in range(20 * scale):
        rig.reset_to(tmp_path / "saved")
        file = chance.choice(sorted((directory / "journal").iterdir()))
        lines = file.read_bytes().splitlines()
        at = chance.randrange(len(lines) - 1)
        old = json.loads(lines[at])
        lines[at] = (
            mangled(lines[at], chance) if number % 3 == 0 else json.dumps(swapped(old, chance)).encode()
        )
        if file.read_bytes() == b"\n".join(lines) + b"\n":
            continue
        file.write_bytes(b"\n".join(lines) + b"\n")
        print(lines[at][:600])
        try:
            rig.start()
        except TurnbackError as error:
            assert error.kind == "newer_format"
            rig.workspace = None
            continue
        assert not rig.maintenance.fsck(repair=True).ok or (file.suffix, at) == (".ndjson", 0)
        rig.checkpoint()
        rig.undo(rig.turn({"c": "2"}))
        assert (rig.root / "c").read_text() == "1"
        rig.pass_days(40)
        rig.maintenance.collect()
    rig.stop(cleanly=False)


def test_ignore_patterns(scale):
    chance = random.Random(scale)
    odd = [
        *ODD_BYTES,
        b"*",
        b"**/" * 30,
        b"*a" * 40,
        b"[",
        b"]",
        b"[!",
        b"[[:",
        b":]]",
        b"[z-a]",
        b"!",
        b"/",
        b"?",
    ]
    good = b"*.log\n!keep.log\n/build/\ndocs/**/*.md\n[a-c]?[[:digit:]]\n\\#x\\ \n"
    for _ in range(400 * scale):
        patterns = Patterns.parse(mangled(good, chance, odd), ignore_case=chance.random() < 0.3)
        for path in ("a" * 250, "a/" * 100 + "b", "docs/x/y.md", os.fsdecode(b"\xff\n.log")):
            assert patterns.match(path, chance.random() < 0.5) in (True, False, None)
            patterns.may_match_under(path)


def test_patch_text(scale):
    """Of the patches that agents send we read the headers. Those that we print are made from any bytes."""
    chance = random.Random(scale)
    good = (
        b"*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** Delete File: c\n*** End Patch"
    )
    odd = [*ODD_BYTES, b"*** ", b" " * 20_000, b"\n " * 5000, b"*** Add File:"]
    for _ in range(400 * scale):
        text = mangled(good, chance, odd)
        fields = {"tool_name": "apply_patch", "tool_input": {"command": os.fsdecode(text)}}
        payload = Payload({"hook_event_name": "PreToolUse", "session_id": "s", **fields})
        (call,) = ADAPTERS["codex"].read(payload).events
        assert all(path and "\n" not in path for path in call.paths)
        patch = file_patch("a", Side(good), Side(text), binary=True)
        assert patch.startswith(b"diff --git") or text == good
