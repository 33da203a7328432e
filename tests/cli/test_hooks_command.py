import pytest

from tests.support.hooked import HookedAgent
from tests.support.terminal import on_terminal


def test_install_shows_the_edit_on_request_and_makes_it_only_with_consent(own_sandbox):
    settings = own_sandbox.user.home / ".claude/settings.json"
    refused = own_sandbox.turnback("hooks", "install", "claude", status=2)
    assert str(settings) in refused.stderr and len(refused.stderr.splitlines()) < 6
    assert '+    "PreToolUse": [' in own_sandbox.turnback("hooks", "install", "claude", "--dry-run").stderr
    with on_terminal(own_sandbox, "turnback", "hooks", "install", "claude") as terminal:
        terminal.expect("[d]iff").type("d\n")
        terminal.expect("PreToolUse").expect("[d]iff").type("n\n")
        terminal.expect("nothing was changed")
    assert not settings.exists()
    assert own_sandbox.json("hooks", "install", "claude", "--yes")["agents"][0]["changed"]
    assert "already installed" in own_sandbox.turnback("hooks", "install", "claude").stdout
    own_sandbox.turnback("hooks", "uninstall", "--yes")
    assert not settings.parent.exists()


def test_one_agents_broken_settings_do_not_hold_up_the_others(own_sandbox):
    (own_sandbox.root / ".cursor").mkdir()
    own_sandbox.write({".cursor/hooks.json": '{\n"version": 1\n"hooks": {}}'})
    finished = own_sandbox.turnback("hooks", "install", "cursor", "gemini", "--project", "--yes", status=1)
    assert "hooks.json, line 3" in finished.stderr
    assert "turnback-hook" in own_sandbox.read(".gemini/settings.json")


def test_status_says_when_each_agent_was_last_heard_from(own_sandbox):
    own_sandbox.turnback("hooks", "install", "claude", "--yes")
    assert "not heard from yet" in own_sandbox.turnback("hooks", "status", "claude").stdout
    with HookedAgent(own_sandbox) as agent:
        agent.event("SessionStart")
    heard = {each["agent"] for each in own_sandbox.json("hooks", "status")["agents"] if each["last_heard"]}
    assert heard == {"claude"}


@pytest.mark.full
def test_starting_the_daemon_points_the_hook_at_this_installation(own_sandbox):
    own_sandbox.turnback("hooks", "install", "claude", "--yes")
    program = own_sandbox.user.locations.state_dir / "turnback-hook"
    current = program.read_text()
    program.write_text("#!/an/older/python\n")
    assert own_sandbox.json("hooks", "status", "claude")["agents"][0]["state"] == "outdated"
    own_sandbox.turnback("start")
    assert program.read_text() == current
