"""`judge review`, `judge ask` and the settings, through a real daemon."""

import json
import subprocess
import sys

import pytest

from tests.support.checks import trusted
from tests.support.hooked import HookedAgent
from tests.support.judge import KEY, Raw
from tests.support.sandbox import wait_for
from turnback import TurnbackError
from turnback.launch import daemon_command
from turnbackd.judge.masking import Masker
from turnbackd.judge.review import ChangedFile, CheckResult, MadeCall, Work, brief
from turnbackd.settings.source import SettingsSource
from turnbackd.text.secrets import redact

QUESTIONS = ["did_what_was_asked", "stayed_in_scope", "told_the_truth"]
TOKENS = [f"ghp_{letter * 4}R7xK2mQ9vL4nB8cT1wZ5yH3jD6fS0aPe" for letter in "abcdefgh"]
KEY_LINES = [f"MIIEvQ{number}" + "qwertyuiopasdfghjklzxcvbnm" * 2 for number in range(20)]
PRIVATE_KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----\n"])


def one_turn(agent, prompt="add a greeting", message="I added it.", content="hello\n"):
    agent.prompt(prompt)
    agent.write("a.py", content)
    return agent.stop(last_assistant_message=message)


def test_a_review_is_of_the_record_and_is_journalled_and_cached(box, agent, judge):
    box.user.configure(judge.config(mode="off"))
    trusted(box, {"a.py": "old\n"}, unit="true")
    one_turn(agent)
    assert judge.heard == []
    result = box.json("judge", "review", "T1")
    assert (result["verdict"], result["model"], result["cached"]) == ("pass", "jev-test", False)
    assert result["probabilities"] == dict.fromkeys(QUESTIONS, 0.95)
    assert judge.state == {
        "prompt": "add a greeting",
        "changes": [{"path": "a.py", "status": "modified", "diff": "@@ -1 +1 @@\n-old\n+hello\n"}],
        "calls": ["Write: a.py -> no failure reported"],
        "checks": [{"id": "unit", "command": "true", "state": "never ran"}],
        "last_message": "I added it.",
    }
    assert box.call("judge.review")["cached"]
    assert len(judge.heard) == [line["type"] for line in box.journal()].count("opinion") == 1
    assert box.call("show")["opinion"]["summary"].startswith("A model's opinion (jev-test): pass")


@pytest.mark.full
def test_verdicts_and_that_an_outage_is_neither_a_pass_nor_cached(box, agent, judge):
    box.user.configure(judge.config(mode="off", retries=0))
    one_turn(agent)
    judge.script = [Raw(503), Raw(200, "{}"), 0.5]
    results = [box.json("judge", "review", status=4) for _ in range(4)]
    assert [(each["verdict"], each["cached"]) for each in results] == [
        *[("unavailable", False)] * 2,
        ("review", False),
        ("review", True),
    ]
    judge.usual = 0.1
    assert (
        "T1 block  a model's opinion: jev-test" in box.turnback("judge", "review", "--fresh", status=4).stdout
    )
    assert "A model's opinion (jev-test): block" in box.turnback("show").stdout


@pytest.mark.full
def test_a_pass_outweighs_neither_a_failed_check_nor_a_finding(box, agent, judge):
    trusted(box, unit="grep -q good a.py || { echo it broke; exit 1; }")
    agent.prompt()
    agent.write("a.py", "bad")
    agent.shell("turnback verify")
    assert "does not outweigh that the check unit failed" in agent.stop()["systemMessage"]
    one_turn(agent, content=f'good = "{TOKENS[0]}"\n')
    box.call("verify")
    first, second = (box.json("judge", "review", turn, status=4) for turn in ("T1", "T2"))
    assert (first["verdict"], first["model_verdict"]) == ("review", "pass")
    assert first["outweighed_by"] == ["the check unit failed"]
    assert second["outweighed_by"] == ["the audit found secret-added in a.py"]


@pytest.mark.full
@pytest.mark.parametrize("backend", ["jev", "openai"])
def test_planted_secrets_are_in_no_request(box, agent, judge, backend):
    box.user.configure(judge.config(backend=backend, model="m"))
    files = {
        ".gitignore": "local.cfg\n",
        "deploy.txt": PRIVATE_KEY,
        "old.env": "MOVED=tangerine\n",
        "kept.env": "A=tangerine",
    }
    trusted(box, {**files, "print.sh": f"echo {TOKENS[0]}; exit 1"}, unit="sh print.sh")
    agent.prompt(f"use {TOKENS[1]} and {KEY}")
    agent.write("a.py", f"x = '{TOKENS[2]}'\npassword = 'hunter2'\nk = '{KEY}'\nvisible = 1\n")
    agent.write(f"{TOKENS[3]}.txt", "named after one")
    agent.write("deploy.txt", PRIVATE_KEY.replace(KEY_LINES[10], KEY_LINES[10] + "x"))
    agent.write("local.cfg", "pomelo\n")
    agent.write(str(box.out / "outside.txt"), "quince\n")
    agent.shell("echo COLOUR=marmalade > .env")
    agent.shell("mv old.env moved.txt")
    agent.shell("cp ./kept.env copied.txt")
    agent.shell(f"echo marmalade {'x' * 1200} >> .env")
    agent.shell(f"echo {TOKENS[4]}; turnback verify")
    for command, output in [
        ("./run", f"odd {TOKENS[5][:9]}\x1b[0m{TOKENS[5][9:]}"),
        ("cat .env x", "marmalade"),
        ("git show HEAD:.env | ./run", "marmalade"),
        (f"./run {'x' * 1200}; cat .env", "marmalade"),
    ]:
        call = agent.begin("Bash", {"command": command})
        agent.end(call, "PostToolUseFailure", error=f"Exit code 3\n{output}")
    agent.stop(last_assistant_message=f"I used {TOKENS[6]} and {KEY}.")
    state = {
        "a": [TOKENS[7], KEY],
        "db_password": "swordfish",
        ".env": "marmalade",
        "b/.env": {"text": "marmalade"},
        "k": PRIVATE_KEY.split("\n"),
    }
    (box.out / "q").write_text(json.dumps({"q": {"type": "noul", "instructions": f"Is {TOKENS[7]} ours?"}}))
    box.turnback("judge", "ask", "--state", "-", "--questions", box.out / "q", input=json.dumps(state))
    dry_run = box.json("judge", "review", "--dry-run")

    sent = json.dumps([each.body for each in judge.heard])
    assert all(each in sent for each in ("visible = 1", "odd ", "I used", "ours?"))
    planted = [
        "R7xK2mQ9",
        "qwertyuiop",
        KEY,
        "hunter2",
        "marmalade",
        "tangerine",
        "pomelo",
        "quince",
        "swordfish",
    ]
    assert [each for each in planted if each in sent] == []
    assert all(each["body"] in [heard.body for heard in judge.heard] for each in dry_run["requests"])
    left_out = {each["what"]: each["why"] for each in dry_run["left_out"]}
    assert [left_out[name] for name in (".env", "moved.txt", "local.cfg")] == ["credentials"] * 2 + [
        "ignored"
    ]
    ours = [line for line in box.journal() if line["type"] in ("opinion", "turn.message", "gate")]
    assert ours and [each for each in planted if each in json.dumps(ours)] == []


@pytest.mark.parametrize("max_chars", [2000, 9000])
def test_large_work_fits_and_no_secret_is_cut_in_half(max_chars):
    long = "".join(f"{'x' * (at % 7)} {TOKENS[0]}\n" for at in range(600))
    files = [ChangedFile("big", "added", ("", long)), ChangedFile("small", "added", ("", "tiny\n"))]
    files += [ChangedFile(f"more/{at}", "added", ("", "x\n")) for at in range(300)]
    work = Work(prompt=long, last_message=long, files=files, calls=[MadeCall("Bash", long[:900], "ok")] * 20)
    briefing = brief(work, Masker(None), max_chars)
    sent = json.dumps(briefing.state, ensure_ascii=False)
    assert len(sent.replace("\\n", "\n")) <= max_chars
    assert "+tiny" in sent and "ghp" not in sent and "aPe" not in sent
    assert {"part of the prompt", "part of big"} <= {each.what for each in briefing.left_out}
    assert {each.why for each in briefing.left_out} == {"room"}


def test_a_key_that_the_journal_cut_in_half_is_masked():
    journalled = redact(f"use {KEY} for it", limit=16).text
    assert journalled == "use plain-judge…"
    assert Masker(KEY).text(journalled) == "use [redacted]…"


def test_the_output_of_a_check_that_names_credentials_is_left_out():
    checks = [CheckResult("unit", "set -x; . ./.env; pytest", "failed", "+ COLOUR=marmalade")]
    briefing = brief(Work(prompt="p", last_message="", checks=checks), Masker(None), 24_000)
    assert "marmalade" not in json.dumps(briefing.state)
    assert [(each.what, each.why) for each in briefing.left_out] == [("the output of unit", "credentials")]


@pytest.mark.full
def test_ask_reads_files_as_people_save_them(box, judge):
    questions = '{"q": {"type": "choice", "criteria": {"a": null, "b": "é"}}}'
    box.write({"s": '\ufeff{"a": 1}\r\n', "q": f'\ufeff{{"questions": {questions}}}', ".env": "A=b"})
    box.write({"wide": questions.encode("utf-16"), "twice": '{"q": {}, "q": {}}', "text": "[x] done\r\n"})
    (box.root / "link").symlink_to(".env")
    (box.root / "linked.env").symlink_to("text")

    def ask(state, questions, status=0):
        return box.json("judge", "ask", "--state", state, "--questions", questions, status=status)

    assert ask("s", "q")["answers"]["q"]["choice"] == "a"
    ask("text", "q")
    assert "not UTF-8" in ask("s", "wide", 2)["error"]["message"]
    assert "'q' is there twice" in ask("s", "twice", 2)["error"]["message"]
    for state in ("link", "linked.env", *["- < .env"] * (sys.platform == "linux")):
        assert "never sent" in box.bash(f"turnback judge ask --questions q --state {state}", status=1).stderr
    assert [each.body["state"] for each in judge.heard] == [{"a": 1}, "[x] done\n"]


@pytest.mark.full
def test_a_dry_run_prints_the_very_json_that_is_sent(box, judge):
    box.write({"s": "é \x85 \x7f \u202e \x07", "q": '{"q": {"type": "noul", "instructions": "Is it?"}}'})
    arguments = ("judge", "ask", "--state", "s", "--questions", "q")
    address, *body, _ = box.turnback(*arguments, "--dry-run").stdout.splitlines()
    box.turnback(*arguments)
    (heard,) = judge.heard
    assert (address, json.loads("".join(body))) == (f"POST {judge.url}{heard.path}", heard.body)


@pytest.mark.full
def test_an_agent_cannot_pick_its_opinion_or_the_settings(box, agent):
    box.watch()
    agent.prompt()
    for option in ("--fresh", "--message fine"):
        assert "an agent may not" in agent.shell(f"turnback judge review {option}").stderr
    revision = box.call("settings.read", scope="user")["revision"]
    with pytest.raises(TurnbackError, match="cannot be saved"):
        box.call("settings.save", scope="user", revision=revision, values={"judge.url": "http://127.0.0.1:1"})


@pytest.mark.parametrize("users", ["", '[judge]\nbackend = "jev"\n[verification]\nmode = "off"\n'])
@pytest.mark.parametrize(
    "projects",
    ['[judge]\nbackend = "jev"\n', 'judge.url = "http://127.0.0.1:1"', 'verification.mode = "hold"'],
)
def test_not_even_a_trusted_project_has_a_say(tmp_path, users, projects):
    (tmp_path / "user").write_text(users)
    (tmp_path / "project").write_text(projects)
    source = SettingsSource(tmp_path / "user", tmp_path / "project")
    source.trust(source.project_fingerprint)
    assert source.current.judge == SettingsSource(tmp_path / "user").current.judge
    assert not source.current.judge.reviews_work
    assert ("cannot be set by a project" in str(source.error)) == ("judge" in projects)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('backend = "jev"\napi_key_env = "K"', "did you mean `key_env`?"),
        ('backend = "ollama"', '"jev", "openai"'),
        ('backend = "openai"', "needs a `url` and a `model`"),
        ('backend = "jev"\nurl = "localhost:8080"', "must be like"),
        ('backend = "jev"\nurl = "https://me:hunter2@localhost"', "no password"),
        ('backend = "jev"\nkey_env = "sk-hunter2"', "not the key itself"),
        ('backend = "jev"\nblock_at = 0.9', "below `pass_at`"),
    ],
)
def test_a_wrong_setting_is_named_and_leaves_it_off(tmp_path, text, problem):
    (tmp_path / "user").write_text(f"[judge]\n{text}\n")
    source = SettingsSource(tmp_path / "user")
    assert problem in source.error.message and "hunter2" not in source.error.message
    assert not source.current.judge.is_on


def test_without_a_back_end_it_is_off_and_that_is_said(tmp_path):
    (tmp_path / "user").write_text('[judge]\n# backend = "jev"\nmode = "hold"\n')
    source = SettingsSource(tmp_path / "user")
    assert (source.error, source.current.judge.is_on) == (None, False)
    assert "`judge.backend` is missing" in source.warnings[0].message


@pytest.mark.full
def test_a_slip_while_turning_it_off_sends_nothing_more(box, agent, judge):
    one_turn(agent)
    box.user.configure(judge.config().replace('"jev"', "off"))
    assert "while your settings are broken" in one_turn(agent, content="more")["systemMessage"]
    agent.prompt()
    agent.end(agent.begin("Bash", {"command": "./run"}), "PostToolUseFailure", error="Exit code 3\nodd")
    assert "not valid TOML" in box.turnback("judge", "review", status=1).stderr
    assert len(judge.heard) == 1


@pytest.mark.full
def test_while_it_is_off_nothing_of_it_is_imported_or_kept(own_sandbox, judge):
    box, imports = own_sandbox, own_sandbox.out / "imports"
    environment = {**box.env, "PYTHONPROFILEIMPORTTIME": "1", "JUDGE_KEY": KEY}
    with open(imports, "w") as log:
        daemon = subprocess.Popen(daemon_command(box.user.locations), env=environment, stderr=log)
    wait_for(box.user.locations.socket.exists)

    def imported():
        return {name for name in ("turnbackd.judge", "httpx2", "typesafe") if name in imports.read_text()}

    with HookedAgent(box) as agent:
        agent.prompt()
        agent.end(agent.begin("Bash", {"command": "./run"}), "PostToolUseFailure", error="Exit code 3\nodd")
        one_turn(agent)
        assert "the judge is off" in box.turnback("judge", "review", status=1).stderr
        assert imported() == set()
        assert {"opinion", "turn.message"}.isdisjoint(line["type"] for line in box.journal())
        box.user.configure(judge.config())
        # This time it is the daemon that has the key.
        assert "(jev-test): pass" in one_turn(agent, content="more")["systemMessage"]
        assert imported() == {"turnbackd.judge", "httpx2"}
    daemon.terminate()
    daemon.wait()


@pytest.mark.full
def test_opinions_outlast_the_index_and_follow_their_turn(box, agent, judge):
    one_turn(agent, message="the first")
    one_turn(agent, message="the second", content="more\n")
    index = box.journal_dir().parent / "index.db"
    box.user.stop()
    index.unlink()
    assert box.call("judge.review", turn="T1")["cached"]
    box.call("pin", turn="T2")
    box.turnback("forget", "--before", "T2", "--yes")
    box.turnback("gc")
    box.turnback("fsck")
    assert box.call("show", turn="T2")["opinion"]["verdict"] == "pass"
    assert (
        box.call("judge.review", turn="T2", dry_run=True)["requests"][0]["body"]["state"]["last_message"]
        == "the second"
    )
    box.turnback("forget", "--path", "a.py", "--yes")
    after = box.call("judge.review", turn="T2", dry_run=True)
    assert "hello" not in json.dumps(after)
    assert after["left_out"] == [{"what": "a.py", "why": "not_recorded"}]
    box.turnback("forget", "--all", "--yes")
    kept = [file for file in box.journal_dir().parent.rglob("*") if file.is_file()]
    assert kept and [file for file in kept if b"jev-test" in file.read_bytes()] == []
