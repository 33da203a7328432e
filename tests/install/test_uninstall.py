"""`turnback uninstall`, and hooks that outlive Turnback."""

import json
import os
import re
import shutil

import pytest

from tests.support import service_manager
from tests.support.hooked import HookedAgent
from tests.support.terminal import on_terminal
from tests.support.trees import read_tree
from turnback.install.agents import AGENTS
from turnback.system.hook_program import is_hook_command, program_path

THEIRS = {"hooks": [{"type": "command", "command": "say ✓"}]}
FROM_WINDOWS = "\ufeff" + json.dumps({"hooks": {"Stop": [THEIRS]}}, indent="\t").replace("\n", "\r\n")
IN_HOME = {
    ".claude/settings.json": FROM_WINDOWS,
    ".codex/hooks.json": '{ "hooks": { "Stop": [ ] } }',
    ".gemini/settings.json": "// only a comment",
    ".cursor/hooks.json": '{\n    "hooks": {"stop": [{"command": "say"}]}\n}\n',
    ".dsh/cordis.patch.yml": "# mine\n[]",
    ".copilot/hooks/other.json": '{"version": 1, "hooks": {"Stop": [{"bash": "say"}]}}',
    "dotfiles/qwen.json": '{\n  // mine\n  "hooks": null\n}\n',
    ".kimi-code/config.toml": '# mine\r\n[[hooks]]\r\nevent = "Stop"\r\ncommand = "say" # loudly',
    "Documents/Cline/Hooks/PreToolUse": "#!/bin/sh\nsay\n",
}
IN_PROJECT = {".clinerules": "be brief\n", ".github/workflows/ci.yml": "", ".qwen/settings.json": ""}
WITH_PROJECT_HOOKS = [name for name, agent in AGENTS.items() if agent.project_folder]


@pytest.fixture
def box(own_sandbox):
    return own_sandbox


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def mentions(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if b"turnback" in path.read_bytes()]


def test_all_agents_at_once_leave_every_file_as_it_was(box):
    home = box.user.home
    save(home, IN_HOME)
    box.write(IN_PROJECT)
    (home / ".kimi-code/config.toml").chmod(0o600)
    (home / ".qwen").mkdir()
    (home / ".qwen/settings.json").symlink_to("../dotfiles/qwen.json")
    os.link(home / ".claude/settings.json", home / "dotfiles/claude.json")
    before = read_tree(home), read_tree(box.root)

    box.turnback("hooks", "install", *AGENTS, "--yes")
    box.turnback("hooks", "install", *WITH_PROJECT_HOOKS, "--project", "--yes")
    assert {each["state"] for each in box.json("hooks", "status")["agents"]} == {"installed"}
    assert str(box.root) in box.turnback("uninstall", cwd=box.out, status=2).stderr
    result = box.json("uninstall", "--yes", cwd=box.out)

    assert (read_tree(home), read_tree(box.root)) == before
    assert (home / ".claude/settings.json").samefile(home / "dotfiles/claude.json")
    assert sorted(each["agent"] for each in result["agents"]) == sorted([*AGENTS, *WITH_PROJECT_HOOKS])
    assert list(box.user.locations.state_dir.iterdir()) == []


def test_what_the_user_changed_since_the_install_stays(box):
    home = box.user.home
    save(home, {".codex/hooks.json": '{"hooks": {"Stop": []}}'})
    box.turnback("hooks", "install", "claude", "codex", "cursor", "kimi", "cline", "--yes")
    for name in (".claude/settings.json", ".codex/hooks.json", ".cursor/hooks.json"):
        (home / name).write_text((home / name).read_text().replace("{", '{"mine": 1,', 1))
    for name, line in {
        ".kimi-code/config.toml": "[mine]\n",
        "Documents/Cline/Hooks/TaskStart": "say\n",
    }.items():
        (home / name).write_text((home / name).read_text() + line)
    box.turnback("uninstall", "--yes")

    assert json.loads((home / ".claude/settings.json").read_text()) == {"mine": 1}
    assert json.loads((home / ".cursor/hooks.json").read_text()) == {"mine": 1}
    assert json.loads((home / ".codex/hooks.json").read_text()) == {"mine": 1, "hooks": {"Stop": []}}
    assert (home / ".kimi-code/config.toml").read_text().strip() == "[mine]"
    assert [path.read_text() for path in home.glob("Documents/Cline/Hooks/*")] == ["#!/bin/sh\nsay\n"]


@pytest.mark.full
def test_without_receipts_hooks_are_found_in_watched_projects_and_the_history_stays(box):
    box.write({".claude/settings.local.json": FROM_WINDOWS, ".codex": "", ".gemini/settings.json": "{,"})
    box.watch().turnback("hooks", "install", "claude", "cursor", "pi", "--project", "--yes")
    shutil.rmtree(box.user.locations.state_dir / "installs")
    with box.turn("kept"):
        box.write({"a": "new"})
    finished = box.turnback("uninstall", "--yes", cwd=box.out)

    assert f"The history stays in {box.user.locations.state_dir}" in finished.stdout
    assert box.user.daemon_pid is None
    assert mentions(box.root) == []
    assert (box.root / ".claude/settings.local.json").read_bytes() == FROM_WINDOWS.encode()
    assert json.loads(box.read(".cursor/hooks.json")) == {"version": 1}
    assert "kept" in [turn["label"] for turn in box.turns()]


@pytest.mark.full
def test_a_broken_file_holds_up_nothing_else_and_is_found_again_once_mended(box):
    box.turnback("hooks", "install", "claude", "gemini", "--project", "--yes")
    box.user.start()
    intact = box.read(".claude/settings.local.json")
    box.write({".claude/settings.local.json": intact + "oops"})
    finished = box.turnback("uninstall", "--yes", "--purge", cwd=box.out, status=1)
    assert "settings.local.json, line" in finished.stderr
    assert (os.listdir(box.root), box.user.daemon_pid) == ([".claude"], None)

    box.write({".claude/settings.local.json": intact})
    box.turnback("uninstall", "--yes", "--purge", cwd=box.out)
    assert os.listdir(box.root) == []
    assert not box.user.locations.state_dir.exists()


@pytest.mark.full
def test_the_service_goes_and_no_daemon_takes_its_place(box):
    service_manager.install(box)
    box.turnback("service", "install", "--yes")
    result = box.json("uninstall", "--yes")
    assert result["daemon_stopped"] and result["service"].endswith("turnback.service")
    assert box.user.daemon_pid is None
    assert not (box.user.home / ".config").exists()


@pytest.mark.full
def test_a_purge_deletes_all_that_a_busy_daemon_wrote_and_nothing_of_the_users(box):
    state = box.user.locations.state_dir
    box.user.configure("# mine\n")
    box.write({"large.bin": b"x" * (65 << 20)})
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.shell("rm large.bin")
        agent.send("not JSON")
        agent.stop()
    box.turnback("public-key")
    box.turnback("gc")
    theirs = {"notes.txt": "a", "workspaces/mine/b": "b", "kept/c": "c", "worktrees/task/unsaved": "d"}
    save(state, theirs)
    with on_terminal(box, "turnback", "uninstall", "--purge") as terminal:
        terminal.expect("worktrees/task").expect("for good?").type("y\n")
        terminal.expect("Deleted the history of 1 workspace").expect("notes.txt")
    left = {str(path.relative_to(state)): path.read_text() for path in state.rglob("*") if not path.is_dir()}
    assert left == theirs
    assert box.user.locations.config_file.exists()


def test_with_nothing_installed_it_asks_nothing_and_makes_nothing(box):
    assert "No hooks" in box.turnback("uninstall", "--purge").stdout
    assert not box.user.locations.state_dir.exists()


@pytest.mark.full
def test_an_agent_may_neither_uninstall_nor_purge(box):
    box.turnback("hooks", "install", "claude", "--yes")
    with HookedAgent(box) as agent:
        agent.prompt()
        for flags in ("--yes", "--yes --purge"):
            assert "an agent may not uninstall" in agent.shell(f"turnback uninstall {flags}").stderr
    assert mentions(box.user.home) and box.user.daemon_pid


def installed_commands(home):
    """Each agent's command, as its files have it. Not the one event's that says that Turnback is missing."""
    commands = set()
    for path in mentions(home):
        for line in path.read_text().splitlines():
            quoted = re.sub(r'^.*?(?="(\{ )?/)', "", line).rstrip(",")
            if "is not installed" in line:
                continue
            if is_hook_command(line):
                commands.add(f"'{path}'")
            elif quoted.endswith(('|| true"', '|| true; }"')):
                commands.add(json.loads(quoted))
    return commands


@pytest.mark.full
@pytest.mark.parametrize("gone", ["Python", "the package", "the state folder", "the daemon's package"])
def test_hooks_that_are_left_behind_succeed_and_say_nothing(box, gone):
    box.turnback("hooks", "install", *AGENTS, "--yes")
    program = program_path(box.user.locations)
    if gone == "the state folder":
        shutil.rmtree(program.parent)
    else:
        python = "/no/such/python" if gone == "Python" else "/usr/bin/python3"
        body = program.read_text().partition("\n")[2]
        body = body.replace("service/turnback", "gone") if gone == "the package" else body
        program.write_text(f"#!{python} -IS\n{body}")
    commands = installed_commands(box.user.home)
    assert len(commands) == 15  # One for each of eight agents, and seven of Cline's scripts.
    payload = json.dumps({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(box.root)})
    for command in commands:
        finished = box.execute("sh", "-c", command, input=payload)
        is_for_cursor = " cursor " in command or " claude " in command
        assert finished.stdout + finished.stderr in ("", "{}\n" if is_for_cursor else ""), command
    assert box.user.daemon_pid is None
