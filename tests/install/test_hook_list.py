"""Our entries in Kimi Code's TOML."""

import tomllib

import pytest

from turnback import TurnbackError
from turnback.install.agents import AGENTS

HOOKS = AGENTS["kimi"].connection
THEIRS = '[[hooks]]\nevent = "Stop"\ncommand = "say"\n'


def installed(path, program):
    for edit in HOOKS.install(path, program, project=False):
        edit.apply()
    return tomllib.loads(path.read_text("utf-8-sig"))


@pytest.mark.parametrize(
    "original",
    [
        'model = "k"',
        '\ufeffmodel = "k"\r\n\r\n[providers.a]\r\nkey = "x" # mine\r\n\r\n',
        f'{THEIRS}\n[later]\nhooks = ["not the same"]\n',
        "hooks = []\n[later]\na = 1\n",
        'hooks = [ # mine\n  {event = "Stop", command = "say"}\n]\n',
    ],
)
def test_they_are_added_updated_and_removed_around_all_else(tmp_path, original):
    path = tmp_path / "config.toml"
    path.write_bytes(original.encode())
    installed(path, tmp_path / "old/turnback-hook")
    settings = installed(path, tmp_path / 'it\'s "néw"/turnback-hook')
    ours = [entry for entry in settings["hooks"] if entry["command"] != "say"]
    assert [entry["event"] for entry in ours] == HOOKS.events.split()
    # Any other key, or a longer timeout, keeps Kimi from starting.
    assert all(set(entry) == {"event", "command", "timeout"} and entry["timeout"] <= 600 for entry in ours)
    assert [edit.after for edit in HOOKS.uninstall(path, {})] == [original]


def test_they_are_found_after_kimi_has_saved_the_file_in_its_own_way(tmp_path):
    path = tmp_path / "config.toml"
    entry = "[[hooks]]\ntimeout = 20\ncommand = '/s/turnback-hook kimi 2>/dev/null || true'\nevent = 'Stop'\n"
    path.write_text(f"{entry}\n{THEIRS}\n{entry}\n[later]\n")
    assert [edit.after for edit in HOOKS.uninstall(path, {})] == [f"\n\n{THEIRS}\n[later]\n"]


def test_they_are_found_after_the_user_has_annotated_them(tmp_path):
    path = tmp_path / "config.toml"
    entry = '"command" = "/s/turnback-hook kimi 2>/dev/null || true" # undo\n# slow\ntimeout = 6_0\n'
    path.write_text(f'a = 1\n\n[[ hooks ]] # Turnback\nevent = "Stop"\n{entry}\n# mine\n{THEIRS}')
    assert [edit.after for edit in HOOKS.uninstall(path, {})] == [f"a = 1\n\n# mine\n{THEIRS}"]


@pytest.mark.parametrize(("text", "fault"), [("a = 1\nb = \n", "line 2"), ("[hooks]\n", "must be a list")])
def test_a_file_at_fault_is_left_alone(tmp_path, text, fault):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(TurnbackError, match=fault):
        installed(tmp_path / "config.toml", tmp_path / "turnback-hook")
