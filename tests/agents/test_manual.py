"""Undo's list of what files cannot reverse. The commands here are only announced, and never run."""

import pytest


def manual_after(sandbox, agent, tool, arguments, **end):
    agent.prompt()
    agent.write("a", "1")
    agent.end(agent.begin(tool, arguments), **end)
    return sandbox.call("undo", dry_run=True)["manual"]


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("Bash", {"command": f"git commit -m '{'long ' * 400}' && git push"}, "`git push`"),
        ("Bash", {"command": "npm publish"}, "publishes"),
        ("Bash", {"command": "ssh host 'echo x >> /srv/app/notes.txt'"}, "notes.txt, outside the workspace"),
        ("WebFetch", {"url": "https://example.com/a"}, "HTTP request"),
        ("mcp__tracker__close", {}, "not a known tool"),
    ],
)
def test_an_effect_beyond_files_is_listed(sandbox, agent, tool, arguments, words):
    [effect] = manual_after(sandbox, agent, tool, arguments)
    assert (effect["turn"], effect["tool"]) == ("T1", tool)
    assert words in effect["message"]


def test_a_command_that_stays_in_the_workspace_is_not(sandbox, agent):
    assert manual_after(sandbox, agent, "Bash", {"command": "make > log; git status; echo 'git push'"}) == []


def test_a_write_outside_the_workspace_is_saved_and_so_is_not(sandbox, agent):
    assert manual_after(sandbox, agent, "Bash", {"command": "cd .. && echo x >> notes.txt"}) == []


def test_a_denied_call_is_not(sandbox, agent):
    assert manual_after(sandbox, agent, "WebFetch", {}, event="PermissionDenied") == []


def test_the_list_and_the_journal_hold_no_secret(sandbox, agent):
    token = "ghp_" + "Zx9Qw3Er7Ty1Ui5Op2As6Df0Gh4Jk8Lz3Xc7"
    manual = manual_after(sandbox, agent, "WebFetch", {"url": f"https://example.com/?token={token}"})
    assert manual[0]["command"].startswith("https://example.com/")
    assert token not in str([manual, sandbox.journal()])


def test_a_wrapped_command_is_listed_too(sandbox):
    sandbox.watch()
    with sandbox.user.client() as client:
        run = client.call("run.begin", workspace=sandbox.root, command=["git", "push"])["run"]
        sandbox.write({"a": "1"})
        client.call("run.end", workspace=sandbox.root, run=run)
    assert "`git push` changes the remote" in sandbox.turnback("undo", "--yes").stdout
