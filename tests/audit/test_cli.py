"""`audit`, `explain`, `decide` and `flag`, as a user runs them."""

import json
import subprocess
from typing import get_args

import pytest

from tests.support.sandbox import PROGRAMS
from turnback.display.findings import SEVERITIES
from turnback.protocol.audit import Severity


@pytest.fixture
def leaky(sandbox, make_token):
    sandbox.watch()
    with sandbox.turn():
        sandbox.write({"src/a b.py": f'\nkey = "{make_token()}"\n', "requirements.txt": "flask\n"})
    return sandbox


def test_the_commands_know_every_severity():
    assert get_args(Severity) == SEVERITIES


def test_the_gate_fails_until_the_finding_is_dismissed(leaky):
    assert "src/a b.py:2: adds 1 secret" in leaky.turnback("audit", "--fail-on", "high", status=4).stdout
    [finding] = leaky.json("audit", "--fail-on", "high", "--path", "src", status=4)["findings"]
    leaky.turnback("decide", "defer", finding["id"])
    leaky.turnback("audit", "--fail-on", "high", status=4)
    assert "dismiss" in leaky.turnback("decide", "reject", finding["id"], status=2).stderr
    leaky.turnback("decide", "dismiss", finding["id"], "--reason", "a test key")
    assert [each["decision"] for each in leaky.json("audit", "--decision", "dismiss")["findings"]] == [
        "reject"
    ]
    assert "dismissed: a test key" in leaky.turnback("audit", "-v", "--fail-on", "high").stdout
    assert "(1 finding, low)" in leaky.turnback("log").stdout
    assert "adds flask" in leaky.turnback("show").stdout


def test_a_misspelt_rule_does_not_pass_the_gate(leaky):
    assert "no rule" in leaky.turnback("audit", "--rule", "secrets", "--fail-on", "low", status=2).stderr


def test_sarif_locates_each_finding(leaky):
    [run] = json.loads(leaky.turnback("audit", "--format", "sarif", "--severity", "high").stdout)["runs"]
    [result] = run["results"]
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert (result["level"], result["locations"][0]["physicalLocation"]) == (
        "error",
        {
            "artifactLocation": {"uri": "src/a%20b.py", "uriBaseId": "WORKSPACE"},
            "region": {"startLine": 2, "startColumn": 1, "endLine": 2, "endColumn": 1},
        },
    )


@pytest.mark.full
def test_every_page_is_printed(sandbox):
    sandbox.watch()
    with sandbox.user.client() as client:
        for number in range(260):
            client.call("flag", workspace=sandbox.root, text=f"note {number}", path=str(number))
    assert len(sandbox.turnback("audit", "--format", "jsonl").stdout.splitlines()) == 260


def test_follow_prints_what_comes_later(leaky):
    command = [PROGRAMS / "turnback", "audit", "--follow", "--format", "jsonl", "--severity", "medium"]
    with subprocess.Popen(command, cwd=leaky.root, env=leaky.env, stdout=subprocess.PIPE) as follower:
        try:
            first = json.loads(follower.stdout.readline())
            leaky.write({".env": "A=1"})
            second = json.loads(follower.stdout.readline())
        finally:
            follower.kill()
    assert [(line["kind"], line["path"]) for line in (first, second)] == [
        ("fs-write", "src/a b.py"),
        ("fs-write", ".env"),
    ]


def test_explain_needs_no_watched_workspace_and_runs_nothing(sandbox):
    sandbox.write({"a": "1"})
    result = sandbox.json("explain", "rm -r ../project")
    assert (result["decision"], result["findings"][0]["severity"]) == ("ask", "critical")
    assert sandbox.turnback("explain", "--", "rm", "-f", "a").stdout == "No rule objects.\n"
    assert sandbox.read("a") == "1"


def test_a_flag_stays_text_on_a_terminal(leaky):
    printed = leaky.turnback("flag", "odd \x1b[2J name", "--path", "requirements.txt").stdout
    assert "T1" in printed
    assert "requirements.txt: odd \\x1b[2J name" in printed


def test_a_wrapped_command_is_judged_but_never_stopped(sandbox):
    sandbox.watch({".env": "A=1\n", ".turnback/config.toml": 'audit.rules.sensitive-path-read = "deny"'})
    assert sandbox.turnback("run", "--", "cat", ".env").stdout == "A=1\n"
    [finding] = sandbox.call("audit")["findings"]
    assert (finding["rule"], finding["action"], finding["command"]) == (
        "sensitive-path-read",
        "record",
        "cat .env",
    )
