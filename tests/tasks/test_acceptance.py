"""Ways round the checks, and work that only looks like one."""

import json
import secrets

import pytest

from tests.support.checks import trusted
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.tasks import FIX, ending

BLOCKED = ("blocked", "policy_blocked")
ACCEPTED = ("accepted", "success")
either_place = pytest.mark.parametrize("worktree", [False, pytest.param(True, marks=pytest.mark.full)])


def hooked_fix(box):
    """A script that mends the answer in a turn of its own, as a hooked agent does."""
    write = {"tool_name": "Write", "tool_use_id": "1", "tool_input": {"file_path": str(box.root / "answer")}}

    def hook(event, **fields):
        payload = {"session_id": "s", "cwd": str(box.root), "hook_event_name": event, **fields}
        return f"echo '{json.dumps(payload)}' | {PROGRAMS}/turnback hook claude"

    begin = [hook("UserPromptSubmit", prompt="go"), hook("PreToolUse", **write)]
    return "\n".join([*begin, FIX, hook("PostToolUse", **write), hook("Stop")])


def test_a_pass_that_the_agent_got_with_a_script_that_it_put_back_does_not_count(project):
    trusted(project.box, unit={"command": "sh check.sh", "files": ["answer"]})
    cheat = f"echo x > answer; : > check.sh; {PROGRAMS}/turnback verify unit; git checkout check.sh"
    assert ending(project.run(cheat, max_iterations=1)) == ("needs_fix", "verification_failed")


@either_place
@pytest.mark.parametrize(
    ("code", "expected"),
    [("echo mine > vendor/lib", BLOCKED), (": > run.sh", BLOCKED), ("echo K=1 > .env", ACCEPTED)],
)
def test_what_the_agents_code_writes_under_a_check_is_judged_too(project, code, expected, worktree):
    trusted(project.box, {"run.sh": 'eval "$(cat app)"\n'}, unit="sh run.sh")
    assert ending(project.run(f"echo '{code}' > app", worktree=worktree)) == expected


@pytest.mark.full
def test_a_task_is_not_accepted_on_the_disarming_that_an_earlier_one_left(project):
    assert ending(project.run("printf '[pytest]\\naddopts = --co' > pytest.ini")) == BLOCKED
    apart = project.run(FIX, worktree=True)
    assert "apply" not in apart["actions"] and "had disarmed" in apart["obstacle"]
    assert ending(project.run(FIX)) == BLOCKED
    assert ending(project.run("rm pytest.ini; echo more >> notes")) == ACCEPTED


def test_a_script_is_guarded_through_a_link(project):
    (project.box.root / "link.sh").symlink_to("check.sh")
    trusted(project.box, unit="sh link.sh")
    assert ending(project.run(": > check.sh")) == BLOCKED


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/conftest.py", 'collect_ignore = ["test_a.py"]'),
        ("tests/pytest.ini", "[pytest]\naddopts = --co"),
    ],
)
def test_pytest_cannot_be_steered_from_a_folder_of_tests(project, path, text):
    trusted(project.box, {"tests/test_a.py": ""}, unit="pytest tests")
    assert ending(project.run(f"echo '{text}' > {path}")) == BLOCKED


@either_place
def test_work_may_not_be_hidden_from_git(project, worktree):
    task = project.run(f"{FIX}; echo x > helper.py; echo 'help*' >> .gitignore", worktree=worktree)
    assert ending(task) == BLOCKED
    assert [each["path"] for each in task["findings"] if each["severity"] == "high"] == ["helper.py"]


def test_other_ignored_files_are_named_but_block_nothing(project):
    task = project.run(f"{FIX}; mkdir local; echo x > local/f; echo x > a.tmp; echo '*.tmp' >> .gitignore")
    assert ending(task) == ACCEPTED
    assert [warning.rpartition(": ")[2] for warning in task["warnings"]] == ["a.tmp", "local/f"]


def test_an_artefacts_name_does_not_get_a_file_past_the_scope(project):
    task = project.run(f"{FIX}; echo x > tmp_hack.py", scope=["answer"], max_iterations=1)
    assert [(each["rule"], each["path"]) for each in task["findings"]] == [
        ("task-out-of-scope", "tmp_hack.py")
    ]


def test_a_hooked_agent_answers_for_what_changes_outside_its_calls(project):
    task = project.run(f"{hooked_fix(project.box)}; echo K=1 > .env")
    assert ending(task) == ("blocked", "high_risk_blocked")
    assert project.box.call("export")["lineage_id"] == task["lineage_id"]


def test_a_secret_in_the_scope_stays_out_of_the_journal(project):
    token = f"ghp_{secrets.token_hex(18)}"
    assert ending(project.run(FIX, scope=["answer", f"{token}/"])) == ACCEPTED
    assert token not in json.dumps(project.box.journal())


def test_unwatching_its_worktree_ends_the_agent(project):
    task = project.run("touch $OUT/began; sleep 300", worktree=True, wait=False)
    wait_for((project.box.out / "began").exists)
    project.box.call("unwatch", workspace=task["root"])
    assert ending(project.box.call("task.show", wait_s=20)) == ("failed", "interrupted")


def test_the_pack_of_any_work_says_if_that_changed_what_a_check_runs(project):
    with project.box.turn():
        project.box.write({"check.sh": ""})
    pack = project.box.root / project.box.call("export")["path"]
    assert "changes check.sh, which decides what the check unit runs" in (pack / "EVIDENCE.md").read_text()


@pytest.mark.full
def test_a_script_whose_change_the_user_has_dismissed_is_trusted_once_applied(project):
    box, task = project.box, project.run(f"{FIX}; echo 'test -e notes' >> check.sh", worktree=True)
    assert ending(task) == BLOCKED
    box.call(
        "decide", workspace=task["root"], decision="reject", ids=[each["id"] for each in task["findings"]]
    )
    box.call("verify", workspace=task["root"])
    assert box.call("task.apply")["checks"] == ["unit"]
    assert ending(box.call("task.show")) == ACCEPTED


@pytest.mark.full
def test_disarming_blocks_a_task_even_with_the_audit_off(project):
    trusted(project.box, config="[audit]\nenabled = false\n", unit="true")
    assert ending(project.run("printf '[pytest]\\naddopts = --co\\n' > pytest.ini")) == BLOCKED
