"""The installed hook against a stand-in for the daemon that misbehaves. The call always goes ahead."""

import base64
import json
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from turnback.install.agents import AGENTS
from turnback.paths import Locations
from turnback.system.hook_program import program_path, write_program
from turnbackd.recording.hook_trail import recent_drops

PAYLOAD = b'{"hook_event_name": "PreToolUse", "session_id": "s"}'


@pytest.fixture
def locations():
    # Not `tmp_path`, which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="it's ") as folder:
        locations = Locations.under(folder)
        write_program(locations)
        yield locations


@pytest.fixture
def serve(locations):
    """Answers the next request with these bytes, or never. Returns the list that its params are added to."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(locations.socket))
    listener.listen()

    def start(answer):
        requests = []

        def answer_one():
            with listener.accept()[0] as connection, connection.makefile("rb") as lines:
                requests.append(json.loads(lines.readline())["params"])
                connection.sendall(answer)

        if answer is not None:
            threading.Thread(target=answer_one, daemon=True).start()
        return requests

    with listener:
        yield start


def result(output):
    return b'{"jsonrpc":"2.0","id":1,"result":{"output_b64":"%s"}}\n' % base64.b64encode(output)


def run_hook(locations, payload=PAYLOAD, agent="codex"):
    """What the hook prints. Any other exit code, or a word on stderr, would block some agent."""
    finished = subprocess.run([program_path(locations), agent], input=payload, capture_output=True, env={})
    assert (finished.returncode, finished.stderr) == (0, b"")
    return finished.stdout


def drops(locations):
    log = locations.state_dir / "hook-drops.log"
    return [line.split()[1:] for line in log.read_text().splitlines()] if log.exists() else []


def test_the_payload_is_forwarded_and_the_reply_printed(locations, serve):
    requests = serve(b'{"jsonrpc":"2.0","method":"progress","params":{}}\n' + result(b'{"a": 1}\n'))
    assert run_hook(locations) == b'{"a": 1}\n'
    assert base64.b64decode(requests[0]["payload_b64"]) == PAYLOAD
    assert drops(locations) == []


def test_the_usual_path_imports_no_module_written_in_python(locations, serve):
    def imports(*arguments):
        command = [sys.executable, "-IS", "-X", "importtime", *arguments]
        report = subprocess.run(command, input=PAYLOAD, capture_output=True).stderr.decode()
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    serve(result(b""))
    assert imports(program_path(locations), "codex") - imports("-c", "") <= {"hook", "_socket", "binascii"}


@pytest.mark.parametrize("answer", [b"", b"nonsense\n", b'{"id":1,"error":{}}\n', result(b"cut off")[:-9]])
def test_a_daemon_that_dies_or_talks_nonsense_is_passed_over(locations, serve, answer):
    serve(answer)
    assert run_hook(locations) == b""
    assert drops(locations) == [["codex", "failed"]]


@pytest.mark.parametrize("recent_stall", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_hung_daemon_is_given_up_on(locations, serve, recent_stall):
    serve(None)
    if recent_stall:
        (locations.state_dir / "hook.stalled").touch()
    assert run_hook(locations) == b""
    assert drops(locations) == [["codex", "timeout"]]
    assert (locations.state_dir / "hook.stalled").exists()


def test_a_daemon_that_cannot_start_is_passed_over(locations):
    (locations.state_dir / "launch.lock").mkdir()
    assert run_hook(locations) == b""
    assert drops(locations) == [["codex", "down"]]


@pytest.mark.parametrize(
    "folder", [{"cwd": "/p"}, {"working_dir": "/p"}, {"workspace_roots": ["/p"]}, {"workspaceRoots": ["/p"]}]
)
def test_a_dropped_event_is_noted_with_its_folder(locations, serve, folder):
    serve(b"")
    run_hook(locations, json.dumps(folder).encode())
    assert [drop.folder for drop in recent_drops(locations)] == ["/p"]


def test_an_agent_that_leaves_stdin_open_is_answered(locations, serve):
    serve(result(b"reply"))
    command = [program_path(locations), "codex"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as hook:
        hook.stdin.write(PAYLOAD)
        assert hook.stdout.read() == b"reply"


def test_a_huge_patch_still_names_its_files(locations, serve):
    requests = serve(result(b""))
    patch = "*** Begin Patch\n*** Add File: a\n" + "+line\n" * 2_000_000 + "*** Delete File: b\n"
    run_hook(locations, json.dumps({"tool_input": {"command": patch}}).encode())
    sent = json.loads(base64.b64decode(requests[0]["payload_b64"]))
    assert sent["tool_input"]["command"] == "*** Begin Patch\n*** Add File: a\n*** Delete File: b"


def test_cursor_never_gets_silence(locations, serve):
    assert run_hook(locations, b"", "cursor") == b"{}\n"
    serve(b"")
    assert run_hook(locations, b'{"cursor_version": "3"}', "claude") == b"{}\n"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "cursor"])
@pytest.mark.parametrize("gone", ["the program", "its Python", "the package"])
def test_with_turnback_uninstalled_the_command_succeeds_quietly(locations, agent, gone):
    program = program_path(locations)
    if gone == "the program":
        program.unlink()
    elif gone == "its Python":
        program.write_text(f"#!{Path(locations.state_dir, 'python')}\n")
    else:
        program.write_text(program.read_text().replace("hook import", "no_such_module import"))
    command = AGENTS[agent].connection.command(program)
    finished = subprocess.run(command, shell=True, input=PAYLOAD, capture_output=True)
    expected = b"{}\n" if agent in ("claude", "cursor") else b""
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, expected, b"")
