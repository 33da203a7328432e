import json
import os
import subprocess
import sys

import click
import pytest

from tests.support.sandbox import wait_for
from tests.support.terminal import on_terminal
from turnback.cli.app import root

COMMANDS = root.list_commands(click.Context(root))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_and_the_shared_options(name):
    context = click.Context(root)
    command = root.get_command(context, name)
    assert command.name == name
    assert {"-C", "--json"} <= {flag for param in command.params for flag in param.opts}
    examples = command.get_help(context).partition("Examples:")[2]
    assert (command.hidden or examples) and "#" not in examples


def test_shared_options_work_before_and_after_the_command(sandbox):
    sandbox.watch({"sub/a": ""})
    for arguments in (
        ["--json", "-C", sandbox.root, "log"],
        ["log", "-C", "../project/sub", "--json"],
        ["-C", sandbox.root, "log", "--json", "-C", "gone/for/good"],
    ):
        assert json.loads(sandbox.turnback(*arguments, cwd=sandbox.out).stdout)["workspace"] == str(
            sandbox.root
        )


@pytest.mark.parametrize(
    ("arguments", "status", "kind", "cause"),
    [
        (["lgo"], 2, "invalid_params", "did you mean `log`?"),
        (["log", "-n", "0"], 2, "invalid_params", "0 is not in the range"),
        (["log", "--nope"], 2, "invalid_params", "--nope"),
        (["rewind"], 2, "invalid_params", "--all"),
        (["restore", "", "--before", "T1"], 2, "invalid_params", "a path is empty"),
        (["show", "banana"], 2, "invalid_params", "'banana' is not a turn"),
        (["show", "T99"], 1, "not_found", "no turn T99"),
        (["log", "-C", "../out"], 1, "not_watched", "is not watched"),
    ],
)
def test_an_error_names_its_cause_as_text_and_as_json(sandbox, arguments, status, kind, cause):
    finished = sandbox.watch().turnback(*arguments, "--json", status=status)
    error = json.loads(finished.stdout)["error"]
    assert (error["kind"], cause in error["message"]) == (kind, True)
    assert finished.stderr == f"error: {error['message']}\nhint: {error['hint']}\n"


@pytest.mark.parametrize("name", ["log", "status"])
def test_everyday_commands_import_nothing_heavy(sandbox, name):
    imports = sandbox.watch().execute(sys.executable, "-X", "importtime", "-m", "turnback", name).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "click" in packages
    assert not packages & {"rich", "msgspec", "pygments", "psutil", "asyncio", "turnbackd"}


@pytest.mark.linux("/dev/full")
def test_output_that_cannot_be_written_gives_no_traceback(sandbox):
    with sandbox.watch().turn():
        sandbox.write({"a": "a"})
    for command in ("log", "log --json", "diff"):
        assert (
            sandbox.bash(f"turnback {command} > /dev/full", status=1).stderr
            == "error: No space left on device\n"
        )
        assert sandbox.bash(f"turnback {command} >&-").stderr == ""


def test_bash_completes_commands_and_turns(sandbox):
    with sandbox.watch().turn():
        sandbox.write({"a": ""})
    script = """
        eval "$(turnback completion bash)"
        offer() {
            COMP_WORDS=(turnback "$@") COMP_CWORD=$# COMPREPLY=()
            _turnback_completion turnback
            echo "${COMPREPLY[@]}"
        }
        offer rew; offer undo t; offer diff T1..
    """
    assert sandbox.bash(script).stdout == "rewind\nT1\nT1..T1\n"


def test_watch_says_what_it_protects_and_unwatch_keeps_history(sandbox):
    sandbox.write({"a": "a"})
    with on_terminal(sandbox, "turnback", "watch") as terminal:
        terminal.expect(f"Watching {sandbox.root}: 1 file protected.").finish()
    sandbox.turnback("run", "rm", "a")
    assert sandbox.json("unwatch")["workspace"] == str(sandbox.root)
    assert sandbox.turnback("watch", sandbox.root, cwd=sandbox.out).stderr == ""
    assert sandbox.turnback("cat", "a", "--before", "T1").stdout == "a"


def test_start_stop_and_the_foreground_daemon(own_sandbox):
    box = own_sandbox
    assert box.json("stop") == {"pid": None}
    pid = box.json("start")["pid"]
    assert box.json("start")["pid"] == box.json("stop")["pid"] == pid
    assert box.user.daemon_pid is None

    with subprocess.Popen(["turnback", "daemon"], env=box.env, stderr=subprocess.DEVNULL) as foreground:
        try:
            wait_for(lambda: os.path.exists(box.user.locations.socket))
            assert box.json("stop")["pid"] == foreground.pid
            assert foreground.wait() == 0
        finally:
            foreground.kill()
