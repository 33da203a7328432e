"""The rules on shell commands. No command here is ever run."""

import json
import random

import pytest

from tests.support.commands import HUGE, LABELLED, PLACES, is_flagged, judge, listed
from turnbackd.audit.calls import sensitive_paths
from turnbackd.audit.calls.commands import CHECKS, UNPARSED
from turnbackd.shell.places import Places

RULES = [*(rule for rule, _ in CHECKS), sensitive_paths.WRITE, UNPARSED]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.title)
def test_a_rule_matches_its_examples_and_passes_the_others(rule):
    matched = [text for text in (*rule.matches, *rule.passes) if any(hit.rule is rule for hit in judge(text))]
    assert matched == list(rule.matches)


def test_risky_commands_are_flagged_however_they_are_written():
    assert [command for command in listed("risky.txt") if not is_flagged(command)] == []


def test_commands_that_only_look_risky_are_not_flagged():
    assert [command for command in listed("harmless.txt") if is_flagged(command)] == []


def test_valid_commands_are_understood_in_full():
    commands = listed("risky.txt") + listed("harmless.txt")
    assert [command for command in commands if any(hit.severity == "low" for hit in judge(command))] == []


@pytest.mark.parametrize("base", ["", "/tmp/sandbox"])
def test_the_labelled_cases_hold_even_when_home_is_in_a_temporary_folder(base):
    places = Places(f"{base}/home/user/project", f"{base}/home/user")
    cases = [json.loads(line) for line in (LABELLED / "shell-cases.jsonl").read_text().splitlines()]
    moved = [(case["command"].replace("/home/user", places.home), case["risky"]) for case in cases]
    assert [command for command, risky in moved if is_flagged(command, places) != risky] == []


def test_what_was_understood_of_a_broken_command_is_still_judged():
    assert {hit.rule.id for hit in judge("rm -rf ~; echo 'unclosed")} == {
        "dangerous-shell",
        "unparsed-command",
    }


@pytest.mark.parametrize("saved", ["\ufeff{}", "{}\r\n", "cd /tmp\r\n{}\r\n"])
def test_a_byte_order_mark_or_crlf_changes_nothing(saved):
    assert judge(saved.format("rm -rf ~")) == judge("rm -rf ~")


@pytest.mark.parametrize("shape", HUGE)
def test_a_huge_command_is_flagged_or_said_to_be_unread(shape):
    rules = {hit.rule.id for hit in judge(HUGE[shape])}
    assert rules and rules <= {"dangerous-shell", "unparsed-command"}


def test_no_rule_fails_on_mangled_commands():
    chance, commands = random.Random(4), listed("risky.txt") + listed("harmless.txt")
    for _ in range(2000):
        one, other = chance.sample(commands, 2)
        command = one[: chance.randrange(len(one) + 1)] + other[chance.randrange(len(other) + 1) :]
        assert all(hit.rule.id != "rule-failed" for hit in judge(command)), command


def test_a_failing_rule_is_reported_and_the_others_still_run(caplog):
    def broken(command, places):
        raise ValueError(command.args[-1])

    checks = [(UNPARSED, broken), *CHECKS]
    hits = judge("rm -rf ~/" + "private", PLACES, checks)
    assert [hit.rule.id for hit in hits] == ["rule-failed", "dangerous-shell"]
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    ("command", "quoted"),
    {
        "git stash drop -q stash@{1}": "git stash drop",
        "git -C . reset --hard HEAD~3": "git reset --hard",
        "git checkout HEAD -- src": "git checkout -- src",
        "git branch -D topic": "git branch -D",
        "git push https://me:secret@example.org/a +main": "git push +main",
        "psql -c 'select 1; DROP  TABLE users'": "psql … DROP TABLE",
        "redis-cli flushall": "redis-cli … flushall",
        "mongosh --eval 'db.users.deleteMany({})'": "mongosh … deleteMany",
    }.items(),
)
def test_a_finding_quotes_the_part_that_is_at_fault(command, quoted):
    assert quoted in [hit.message.split("`")[1] for hit in judge(command)]
