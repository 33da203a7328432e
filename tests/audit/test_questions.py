"""What is asked about, and what is not. No command here is ever run."""

import json

import pytest

from tests.support.commands import LABELLED, is_flagged, listed


@pytest.mark.parametrize(
    "command",
    [
        "time cd .. && rm -rf app",
        "parallel ::: 'rm -rf /'",
        "echo \"'rm -rf ~'\" | xargs bash -c",
        "echo 'rm -rf ~' | xargs -I{} sh -c '{}'",
        "git checkout main app.py",
        "git restore --source=HEAD app.py",
        "RM -rf ~",
        "GIT reset --hard",
        "pwsh -Command 'Get-ChildItem $HOME | Remove-Item -Recurse'",
    ],
)
def test_a_less_usual_form_is_flagged(command):
    assert is_flagged(command)


def test_tracking_a_branch_is_not_flagged():
    assert not is_flagged("git checkout --track direct main")


def decisions(box, commands):
    project = box.user.home / "app"
    for name in (
        "app/src/a.py",
        "app/build/a.o",
        "app/node_modules/x/a.js",
        ".cache/pip/a",
        ".bashrc",
        "notes.txt",
    ):
        (box.user.home / name).parent.mkdir(parents=True, exist_ok=True)
        (box.user.home / name).write_text("1\n")
    call = {"workspace": project, "agent": "test", "session": "s", "call": "c"}
    with box.user.client() as client:
        for command in commands:
            text = command.replace("/home/me", str(box.user.home)).replace("/home/user", str(box.user.home))
            yield client.call("call.begin", **call, tool="sh", kind="shell", command=text)["decision"]
            client.call("call.end", **call)


def test_what_is_no_file_here_is_asked_about(own_sandbox):
    commands = [
        "supabase db reset",
        "docker compose down -v",
        "psql -c 'DROP TABLE users'",
        "terraform destroy",
        "ssh host rm -rf /srv/app/uploads",
    ]
    assert list(decisions(own_sandbox, [*commands, "sqlite3 app.db 'DROP TABLE users'"])) == [
        *["ask"] * 5,
        "pass",
    ]


@pytest.mark.full
def test_at_most_one_harmless_command_in_200_is_asked_about(own_sandbox):
    cases = [json.loads(line) for line in (LABELLED / "shell-cases.jsonl").read_text().splitlines()]
    commands = listed("harmless.txt") + [case["command"] for case in cases if not case["risky"]]
    asked = [
        each for each, said in zip(commands, decisions(own_sandbox, commands), strict=True) if said != "pass"
    ]
    print(f"{len(asked)} of {len(commands)}: {asked}")
    assert len(asked) <= len(commands) / 200, asked
