"""Putting the hooks into each agent's settings, and taking them out."""

import json
import stat

import pytest

from turnback import TurnbackError
from turnback.install.agents import AGENTS
from turnback.install.hooks import carry_out as carry_out_plans
from turnback.install.hooks import plan_install, plan_uninstall, project_root, statuses
from turnback.paths import Locations
from turnback.system.hook_program import write_program

WITH_SETTINGS = ["claude", "codex", "gemini", "cursor", "copilot", "qwen", "goose"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for variable in (variable for agent in AGENTS.values() for variable in agent.folder_variables):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def locations(home):
    return Locations.under(home / "it's turnback")


def carry_out(plans, locations):
    carry_out_plans(plans, locations)
    for plan in plans:
        if plan.error:
            raise plan.error
    return [edit for plan in plans for edit in plan.edits]


def install(agent, locations, project=None):
    write_program(locations)
    return carry_out(plan_install([agent], project, locations), locations)


def uninstall(agent, locations):
    return carry_out(plan_uninstall([agent], None, locations), locations)


def status(agent, locations):
    return statuses([agent], [None], locations)[0]


def settings(agent, content):
    path = AGENTS[agent].file(None)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("agent", AGENTS)
def test_installing_and_uninstalling_twice_is_the_same_as_once(agent, locations):
    assert install(agent, locations)
    assert not install(agent, locations)
    assert status(agent, locations).state == "installed"
    assert uninstall(agent, locations)
    assert not uninstall(agent, locations)
    assert status(agent, locations).state == "not installed"


@pytest.mark.parametrize("agent", WITH_SETTINGS)
@pytest.mark.parametrize(
    "saved",
    [
        lambda value: json.dumps(value, indent=2) + "\n",
        lambda value: json.dumps(value, separators=(",", ":")),
        lambda value: "\ufeff" + json.dumps(value, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    ],
    ids=["plain", "one line", "from Windows"],
)
def test_the_users_own_settings_and_hooks_come_back_byte_for_byte(agent, saved, locations):
    event = next(iter(AGENTS[agent].connection.timeouts))
    theirs = {"matcher": "x", "hooks": [{"type": "command", "command": "say ✓"}]}
    original = saved({"version": 1, "theme": "nuit étoilée", "hooks": {event: [theirs]}, "z": 1.50}).encode()
    path = settings(agent, original)

    install(agent, locations)
    installed = json.loads(path.read_bytes())
    assert installed["theme"] == "nuit étoilée"
    assert installed["hooks"][event][0] == theirs
    assert "turnback-hook" in json.dumps(installed["hooks"][event][1])

    uninstall(agent, locations)
    assert path.read_bytes() == original


@pytest.mark.parametrize("agent", AGENTS)
def test_files_that_we_made_go_though_an_editor_has_saved_them_in_its_own_style(agent, home, locations):
    for edit in install(agent, locations):
        edit.path.write_text("\ufeff" + edit.after.rstrip(), newline="\r\n")
    uninstall(agent, locations)
    left = [path for path in home.rglob("*") if locations.state_dir not in path.parents and path.is_file()]
    assert [path.read_text("utf-8-sig") for path in left] == (["[]\n"] if agent == "dsh" else [])


@pytest.mark.parametrize("agent", ["codex", "kimi", "cline"])
def test_a_command_that_the_user_has_extended_stays(agent, locations):
    edit = install(agent, locations)[0]
    edit.path.write_text(edit.after.replace("|| true", "|| true; say done", 1))
    uninstall(agent, locations)
    assert edit.path.read_text().count("turnback-hook") == edit.path.read_text().count("say done") == 1


def test_comments_stay_where_the_agent_allows_them(locations):
    original = '// mine\n{\n  "theme": "dark" // at night\n  /* "hooks": {} */\n}\n'
    path = settings("gemini", original)
    install("gemini", locations)
    assert all(comment in path.read_text() for comment in ("// mine", "// at night", '/* "hooks": {} */'))
    uninstall("gemini", locations)
    assert path.read_text() == original


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('{\n  "a": 1,\n}\n', r"line [23]: JSON allows no comma before \}"),
        ('{\n\n  // why\n  "a": 1\n}', "line 3: claude allows no comments"),
        ("{\n  \u201ca\u201d: 1\n}", r"line 2: JSON does not allow the character U\+201C"),
        ('{\n"hooks": []}', 'line 2: "hooks" must be an object'),
        ('{"hooks": {\n\n"Stop": {}}}', 'line 3: "Stop" must be a list'),
        ("[]", "line 1: the settings must be a JSON object"),
        (b'{\n"a": "\xe9"}', "line 2: not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone_with_the_line_at_fault(content, fault, locations):
    path = settings("claude", content)
    before = path.read_bytes()
    with pytest.raises(TurnbackError, match=fault):
        install("claude", locations)
    assert path.read_bytes() == before
    assert status("claude", locations).state == "unreadable"


def test_a_linked_dotfile_stays_a_link_and_keeps_its_mode(home, locations):
    real = home / "dotfiles.json"
    real.write_text("{}\n")
    real.chmod(0o600)
    link = AGENTS["claude"].file(None)
    link.parent.mkdir()
    link.symlink_to(real)
    install("claude", locations)
    assert link.is_symlink()
    assert "turnback-hook" in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_link_stays_whether_it_led_nowhere_or_was_made_after_the_install(home, locations):
    early, late = (AGENTS[name].file(None) for name in ("claude", "gemini"))
    early.parent.mkdir()
    early.symlink_to(home / "not yet.json")
    for name in ("claude", "gemini"):
        install(name, locations)
    late.symlink_to(late.rename(home / "moved.json"))
    for name in ("claude", "gemini"):
        uninstall(name, locations)
    assert early.is_symlink() and not early.exists()
    assert late.is_symlink() and late.read_text() == "{}\n"


def test_a_file_that_changed_since_the_edit_was_shown_is_not_overwritten(locations):
    path = settings("claude", "{}")
    plans = plan_install(["claude"], None, locations)
    path.write_text('{"new": 1}')
    with pytest.raises(TurnbackError, match="changed meanwhile"):
        carry_out(plans, locations)
    assert path.read_text() == '{"new": 1}'


def test_hooks_for_another_state_folder_are_replaced_in_place(home, locations):
    install("codex", Locations.under(home / "old"))
    assert status("codex", locations).state == "outdated"
    install("codex", locations)
    text = AGENTS["codex"].file(None).read_text()
    assert "/old/" not in text
    assert {len(groups) for groups in json.loads(text)["hooks"].values()} == {1}


def test_with_no_agent_named_those_present_are_found(home, locations):
    with pytest.raises(TurnbackError, match="found no coding agent"):
        plan_install([], None, locations)
    (home / ".gemini").mkdir()
    (home.parent / "bin").mkdir()
    (home.parent / "bin/pi").touch(0o755)
    assert [plan.agent.name for plan in plan_install([], None, locations)] == ["gemini", "pi"]


def test_project_hooks_go_to_the_repository_but_not_into_its_shared_settings(home, locations):
    for folder in (".git", "code/.git", "code/src", "notes"):
        (home / folder).mkdir(parents=True)
    assert project_root(home / "code/src") == home / "code/src"  # An empty `.git` is no repository.
    for repository in (home, home / "code"):
        (repository / ".git/HEAD").write_text("ref: refs/heads/main\n")
    assert project_root(home / "notes") == home / "notes"
    [edit] = install("claude", locations, project_root(home / "code/src"))
    assert edit.path == home / "code/.claude/settings.local.json"


def test_a_plugin_of_the_same_name_that_is_not_ours_is_left_alone(locations):
    path = settings("pi", "export default () => {};")
    with pytest.raises(TurnbackError, match="was not written by Turnback"):
        install("pi", locations)
    assert not uninstall("pi", locations)
    assert path.read_text() == "export default () => {};"


def test_the_other_patches_of_dsh_are_kept(home, locations):
    patches = home / ".dsh/cordis.patch.yml"
    patches.parent.mkdir()
    patches.write_text(original := "# mine\n- id: tools\n  disabled: true\n")
    install("dsh", locations)
    assert patches.read_text().startswith(original)
    assert "turnback.mjs" in patches.read_text()
    uninstall("dsh", locations)
    assert patches.read_text() == original


def test_the_plugin_of_dsh_is_never_deleted_while_it_is_listed(home, locations):
    plugin, patches = install("dsh", locations)
    patches.path.write_text(f"- insert:\n    - id: turnback\n      name: {plugin.path.as_uri()}\n")
    with pytest.raises(TurnbackError, match="line 3: Turnback's entry was rewritten"):
        uninstall("dsh", locations)
    assert plugin.path.exists()

    patches.path.write_text(patches.after.partition("\n")[2])  # Without its comment.
    uninstall("dsh", locations)
    assert not (plugin.path.exists() or patches.path.exists())


def test_status_tells_what_keeps_an_agent_from_calling(home, locations):
    settings("claude", '{"disableAllHooks": true}')
    install("claude", locations)
    assert "disableAllHooks" in status("claude", locations).notes[0]

    install("codex", locations)
    assert "/hooks" in status("codex", locations).notes[0]
    events = (
        "session_start user_prompt_submit pre_tool_use post_tool_use subagent_stop stop interrupt session_end"
    )
    approval = '[hooks.state."{}:{}:0:0"]\ntrusted_hash = "sha256:0"\n'
    approvals = (approval.format(home / ".codex/hooks.json", event) for event in events.split())
    (home / ".codex/config.toml").write_text("".join(approvals))
    assert status("codex", locations).notes == []


def test_hooks_that_lack_an_event_are_outdated(own_sandbox):
    box = own_sandbox
    box.turnback("hooks", "install", "claude", "--yes")
    file = box.user.home / ".claude/settings.json"
    settings = json.loads(file.read_text())
    del settings["hooks"]["SubagentStop"]
    file.write_text(json.dumps(settings))
    [status] = box.json("hooks", "status", "claude", status=None)["agents"]
    assert status["state"] == "outdated"
    assert "run `turnback hooks install claude` again" in status["notes"][-1]


def test_cursor_is_told_to_leave_the_counting_of_stops_to_us(home, locations):
    install("cursor", locations)
    hooks = json.loads((home / ".cursor/hooks.json").read_text())["hooks"]
    assert hooks["stop"][0]["loop_limit"] is None
    assert "loop_limit" not in hooks["afterAgentResponse"][0]
