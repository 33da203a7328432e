"""Verdicts on calls under the user's settings, and what a call's output shows."""

import tomllib
from typing import get_args

import msgspec
import pytest

from turnbackd.audit.calls import output
from turnbackd.audit.calls.verdict import ProposedCall, decide, hits_on
from turnbackd.audit.catalogue import RULES
from turnbackd.audit.policy import Policy
from turnbackd.settings.model import Audit, RuleId
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import Places

ROOT = "/nowhere/me/app"


def judge(settings, command=None, *, kind="shell", path=None, tool="tool"):
    policy = Policy(msgspec.convert(tomllib.loads(settings), Audit), Places(ROOT, "/nowhere/me"))
    paths = [path if path.startswith("/") else f"{ROOT}/{path}"] if path else []
    script = effects_of(command, ROOT, policy.places).script if command and kind != "http" else None
    verdict = decide(hits_on(ProposedCall(tool, kind, paths, script, command or ""), policy), policy)
    return verdict.decision, [hit.rule.id for hit, _ in verdict.hits]


def test_the_settings_know_every_rule():
    always_on = {"flagged", "unverified-turn", "task-forbidden-change", "task-out-of-scope"}
    assert set(get_args(RuleId)) == RULES.keys() - always_on


@pytest.mark.parametrize(
    ("settings", "command", "expected"),
    [
        ("", "rm -rf ~", ("ask", ["dangerous-shell"])),
        ("", "git reset --hard", ("pass", ["dangerous-shell"])),
        ('rules.dangerous-shell = "deny"', "git reset --hard", ("deny", ["dangerous-shell"])),
        ('rules.dangerous-shell = "record"', "rm -rf ~", ("pass", ["dangerous-shell"])),
        ('rules.dangerous-shell = "off"', "git reset --hard", ("pass", [])),
        ('rules.unparsed-command = "deny"', "echo '", ("pass", ["unparsed-command"])),
        ("enabled = false", "rm -rf ~", ("pass", [])),
    ],
)
def test_the_action_follows_the_severity_unless_it_is_set(settings, command, expected):
    assert judge(settings, command) == expected


@pytest.mark.parametrize(
    "path",
    [
        "/nowhere/me/.copilot/hooks/turnback.json",
        "/nowhere/me/.qwen/settings.json",
        "/nowhere/me/.kimi-code/config.toml",
        "/nowhere/me/Documents/Cline/Hooks/PreToolUse",
        "/nowhere/me/.agents/plugins/turnback/hooks/hooks.json",
        "/nowhere/me/.dsh/turnback.mjs",
        ".github/hooks/turnback.json",
        ".clinerules/hooks/PreToolUse",
        ".claude/settings.local.json",
    ],
)
def test_writing_the_file_with_any_agents_hooks_changes_a_guard(path):
    assert judge("", kind="write", path=path) == ("pass", ["guard-config-changed"])


def test_an_agents_other_files_are_no_guards():
    assert judge("", kind="write", path=".clinerules/style.md") == ("pass", [])


def test_a_deny_is_not_crowded_out_by_graver_hits():
    command = "".join(f"rm -rf ~/d{number};" for number in range(50)) + "cat .env"
    assert judge('rules.sensitive-path-read = "deny"', command)[0] == "deny"


@pytest.mark.parametrize(
    ("call", "is_stopped"),
    [
        ({"kind": "write", "path": "db/migrations/1.sql"}, True),
        ({"kind": "delete", "path": "db"}, True),
        ({"kind": "write", "path": "/nowhere/me/notes/a"}, True),
        ({"command": "cd db && sed -i s/a/b/ migrations/1.sql"}, True),
        ({"command": "rm -r db"}, True),
        ({"command": "cat db/migrations/1.sql > db/copy"}, False),
        ({"command": "cp a.txt ."}, False),
        ({"kind": "read", "path": "db/migrations/1.sql"}, False),
        ({"kind": "write", "path": "db/schema.sql"}, False),
    ],
)
def test_a_protected_path_asks_before_a_change(call, is_stopped):
    expected = ("ask", ["protected-path"]) if is_stopped else ("pass", [])
    assert judge('protected_paths = ["db/migrations/", "~/notes/"]', **call) == expected


def test_a_users_command_rule_sees_through_wrappers_and_not_into_text():
    rule = '[[custom]]\nid = "no-prod"\ncommand = "kubectl"\nargs = ["*prod*"]\naction = "deny"'
    assert judge(rule, "sudo bash -c 'kubectl get pods --context=prod'") == ("deny", ["no-prod"])
    assert judge(rule, "kubectl get pods; echo kubectl prod") == ("pass", [])


def test_a_later_rule_with_the_same_id_does_not_soften_a_deny():
    rule = '[[custom]]\nid = "mine"\ncommand = "make"\naction = "{}"\n'
    assert judge(rule.format("deny") + rule.format("record"), "make")[0] == "deny"


def test_an_allowance_covers_only_its_own_command_of_a_line():
    allowed = '[[allow]]\nrule = "dangerous-shell"\ncommand = "git"\nargs = ["clean"]'
    assert judge(allowed, "git clean -fd") == ("pass", [])
    assert judge(allowed, "git clean -fd && rm -rf ~") == ("ask", ["dangerous-shell"])


def test_an_allowance_for_a_path_covers_only_that_path():
    allowed = '[[allow]]\nrule = "*"\npaths = ["~/scratch/"]'
    assert judge(allowed, "rm -rf ~/scratch ~/scratch/a") == ("pass", [])
    assert judge(allowed, "rm -rf ~/scratch/../work") == ("ask", ["dangerous-shell"])


@pytest.mark.parametrize(
    ("call", "rules"),
    [
        ({"kind": "read", "path": ".env"}, ["sensitive-path-read"]),
        ({"kind": "write", "path": ".git/hooks/pre-push"}, ["sensitive-path-write"]),
        ({"kind": "write", "path": "/nowhere/me/.claude/settings.json"}, ["guard-config-changed"]),
        ({"kind": "http", "tool": "WebFetch", "command": "https://example.com/post"}, []),
        ({"kind": "http", "tool": "http", "command": "GET https://example.com"}, []),
        ({"kind": "http", "tool": "fetch", "command": "POST https://example.com"}, ["non-compensable-write"]),
        ({"kind": "http", "tool": "http_post"}, ["non-compensable-write"]),
    ],
)
def test_other_kinds_of_call_are_judged_too(call, rules):
    assert judge("", **call) == ("pass", rules)


def test_the_output_rule_matches_its_examples(make_token):
    assert all(list(output.check(text.replace("=TOKEN", f"={make_token()}"))) for text in output.RULE.matches)
    assert not any(list(output.check(text)) for text in output.RULE.passes)


@pytest.mark.parametrize(
    ("text", "exit_code", "kind"),
    [
        ("curl: (22) The requested URL returned error: 503", 22, "transient"),
        ("bash: line 1: pnpm: command not found", 127, "environment"),
        ("", 127, "environment"),
        ("mkdir: cannot create directory '/x': Permission denied", 1, "permission"),
        ("ls: unrecognized option '--all-of'", 2, "usage"),
        ("\x1b[31mFAILED\x1b[0m tests/test_a.py::test_b", 1, "code"),
        ("FAILED tests/test_a.py::test_b - Permission denied", 1, None),
        ("", 1, None),
        ("something went wrong", 1, None),
    ],
)
def test_advice_comes_only_where_the_evidence_is_clear(text, exit_code, kind):
    advice = output.advise(text, exit_code)
    assert (advice and advice.kind) == kind
