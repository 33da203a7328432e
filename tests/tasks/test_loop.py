import json
import secrets
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.stores import contents_below
from tests.support.tasks import AGENT_SETTINGS, FIX, ending
from turnback import TurnbackError

HANG = (
    "perl -MPOSIX -e 'setsid; exec qw(sleep 300)' & echo $! > $OUT/child; "
    "echo half > answer; echo $$ > $OUT/agent; sleep 300"
)


def started_pids(box):
    wait_for(lambda: (box.out / "agent").exists() and (box.out / "agent").read_text(), "the agent")
    return [int((box.out / name).read_text()) for name in ("agent", "child")]


def are_gone(pids):
    return all(not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie" for pid in pids)


def test_a_failure_is_sent_back_then_artefacts_are_cleaned_and_each_round_is_a_turn(project):
    task = project.run("echo close > answer", f"{FIX}; cp answer answer.bak", "rm answer.bak")

    assert ending(task) == ("accepted", "success")
    assert [(each["role"], each["turns"], each["verification_status"]) for each in task["rounds"]] == [
        ("main", ["T1"], "failed"),
        ("fix_tests", ["T2"], "passed"),
        ("cleanup", ["T3"], "passed"),
    ]
    assert task["rounds"][0]["fail_checks"] == ["unit"]
    assert "the answer is close" in project.prompt(2)
    assert "- answer.bak" in project.prompt(3)
    assert [file["path"] for file in task["files"]] == ["answer"]
    project.box.turnback("rewind", "T1", "--yes")
    assert project.box.read("answer") == "wrong\n"


@pytest.mark.parametrize("worktree", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{FIX}; echo K=1 > .env", ("blocked", "high_risk_blocked")),
        (f"{FIX}; echo mine > vendor/lib", ("blocked", "policy_blocked")),
        (f"{FIX}; rm .turnback/config.toml; echo mine > vendor/lib", ("blocked", "policy_blocked")),
        ("echo 'touch $OUT/ran' > check.sh", ("blocked", "policy_blocked")),
        (": > check.sh; echo x > answer", ("blocked", "policy_blocked")),
        (f"{FIX}; rm .turnback/checks.toml", ("blocked", "policy_blocked")),
        ("true", ("failed", "no_changes")),
        ("mkdir empty local; echo x > local/f; echo x > scratch.txt", ("failed", "no_changes")),
    ],
)
def test_what_may_not_be_accepted(project, script, expected, worktree):
    task = project.run(script, worktree=worktree)
    assert ending(task) == expected
    assert len(task["rounds"]) == 1
    assert not (project.box.out / "ran").exists()


@pytest.mark.full
def test_a_sensitive_write_blocks_even_with_the_audit_off(own_project):
    own_project.box.user.configure(f"{AGENT_SETTINGS}[audit]\nenabled = false\n")
    assert ending(own_project.run(f"{FIX}; echo K=1 > .env")) == ("blocked", "high_risk_blocked")


@pytest.mark.parametrize(
    "goal", ["fix: the `login` bug; $(touch $OUT/ran) | {repo} \n<b>é", "--help", "/clear"]
)
def test_any_goal_is_text_and_needs_no_changelog(project, goal):
    project.box.write({"CHANGELOG.md": "# Changes\n"})
    assert ending(project.run(FIX, goal=goal)) == ("accepted", "success")
    assert project.prompt(1).startswith(f"Your task: {goal}\n")
    assert not (project.box.out / "ran").exists()


def test_rounds_are_bounded(project):
    assert ending(project.run("echo a > answer", "true")) == ("needs_fix", "no_progress")
    task = project.run("echo b > answer", "echo c > answer", "echo d > answer")
    assert (*ending(task), len(task["rounds"])) == ("needs_fix", "max_iterations_reached", 3)
    assert ending(project.run("echo e > answer", max_iterations=1)) == ("needs_fix", "verification_failed")


def test_with_no_checks_it_is_never_accepted_and_with_untrusted_ones_never_started(project):
    project.box.write({".turnback/checks.toml": '[[checks]]\nid = "other"\ncommand = "true"\n'})
    with pytest.raises(TurnbackError, match="changed since it was trusted"):
        project.run(FIX)
    project.box.write({".turnback/checks.toml": None})
    assert ending(project.run(FIX)) == ("blocked", "user_confirmation_required")


def test_a_change_outside_the_scope_is_a_finding_until_it_is_taken_back(project):
    task = project.run(f"{FIX}; echo x >> notes", scope=["answer"])
    assert [(each["rule"], each["path"]) for each in task["findings"]] == [("task-out-of-scope", "notes")]
    assert (task["final_status"], task["rounds"][0]["audit_verdict"]) == ("accepted", "warn")

    task = project.run(
        "echo x > answer; echo x > extra", f"echo y >> notes; rm extra; {FIX}", scope=["answer", "notes"]
    )
    assert task["findings"] == []


@pytest.mark.parametrize("scope", ["../other", "/etc/passwd", ".env", "escape/f", "~/.ssh/id_rsa"])
def test_a_scope_outside_the_workspace_or_on_credentials_is_refused(project, scope):
    (project.box.root / "escape").symlink_to(project.box.out)
    with pytest.raises(TurnbackError, match=r"outside the workspace|may not change"):
        project.run(FIX, scope=[scope])


def test_an_agent_gets_only_allowed_variables_and_none_is_stored(project):
    box, key, other = project.box, f"key{secrets.token_hex(6)}", secrets.token_hex(8)
    task = project.run(
        f"env > $OUT/env; echo using $MY_API_KEY; {FIX}",
        environment={**box.env, "MY_API_KEY": key, "OTHER": other},
    )
    seen = (box.out / "env").read_text()
    assert key in seen
    assert other not in seen
    assert task["output"].startswith("using ")
    assert key not in task["output"]
    files = contents_below(box.user.locations.state_dir)
    assert [path for path, data in files.items() if key.encode() in data] == []


@pytest.mark.full
def test_an_agent_has_none_of_the_users_rights(project):
    attempts = ("trust --yes", "stop", "task run --agent script more", "decide dismiss F1")
    task = project.run("".join(f"{PROGRAMS}/turnback {attempt}\n" for attempt in attempts) + FIX)
    assert task["output"].count(" may not ") == len(attempts)


def test_a_crashed_agent_fails_the_task_and_its_words_are_shown(project):
    project.script("echo half > answer; echo out of tokens; kill -SEGV $$")
    shown = project.box.turnback("task", "run", "fix it", "--agent", "script", "-q", status=4).stdout
    assert "failed (agent_failed)" in shown
    assert "script exited with -11" in shown
    assert "out of tokens" in shown
    project.box.turnback("undo", "--yes")
    assert project.box.read("answer") == "wrong\n"


@pytest.mark.full
def test_a_hung_agent_is_ended_with_all_that_it_started(project):
    task = project.run(HANG, timeout_s=1)
    assert ending(task) == ("failed", "agent_timeout")
    assert task["errors"] == ["script was ended after 1 s"]
    assert are_gone(started_pids(project.box))


def test_it_outlives_its_client_keeps_the_workspace_to_itself_and_can_be_cancelled(project):
    box = project.box
    project.script(HANG)
    client = psutil.Popen(
        [PROGRAMS / "turnback", "task", "run", "x", "--agent", "script"], cwd=box.root, env=box.env
    )
    pids = started_pids(box)
    client.send_signal(signal.SIGHUP)
    client.wait()
    assert box.json("task", "show")["final_status"] is None
    with pytest.raises(TurnbackError, match="is at work in this workspace"):
        box.call("task.run", goal="x", agent="script")

    task = box.json("task", "cancel")
    assert (*ending(task), task["rounds"][0]["status"]) == ("failed", "cancelled", "cancelled")
    assert are_gone(pids)


@pytest.mark.full
def test_ctrl_c_cancels(project):
    box = project.box
    project.script(HANG)
    client = psutil.Popen(
        [PROGRAMS / "turnback", "task", "run", "x", "--agent", "script"], cwd=box.root, env=box.env
    )
    pids = started_pids(box)
    wait_for(lambda: box.call("task.show")["rounds"][0]["turns"])
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    assert ending(box.call("task.show")) == ("failed", "cancelled")
    assert are_gone(pids)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.full
def test_a_restart_marks_it_interrupted_and_leaves_no_orphan(own_project, how):
    box = own_project.box
    own_project.run(HANG, wait=False, worktree=True)
    pids = started_pids(box)
    wait_for(lambda: box.call("task.show")["rounds"][0]["turns"])
    box.user.stop(how)
    box.user.start()
    wait_for(lambda: are_gone(pids), "the orphans' end")
    task = box.call("task.show")
    assert (*ending(task), task["rounds"][0]["status"]) == ("failed", "interrupted", "interrupted")
    (card,) = box.call("export.list", lineage=task["lineage_id"])["lineages"]
    assert ending(card) == ending(task)
    assert [each["rounds"][0]["audit_verdict"] for each in (task, card)] == ["warn", "warn"]
    assert Path(task["root"], "answer").read_text() == "half\n"
    assert list(box.user.locations.state_dir.rglob("*.prompt")) == []


@pytest.mark.full
def test_auto_follows_the_routes_and_says_why(own_project):
    box = own_project.box
    others = '[agents.stdin]\ncommand = ["sh", "-c", "cat > answer"]\n'
    others += '[agents.absent]\ncommand = ["no-such-agent"]\n'
    routes = [("absent", 'keywords = ["css"]'), ("stdin", 'scope = ["docs/"]\nkeywords = ["css", "typo"]')]
    box.user.configure(
        AGENT_SETTINGS + others + "".join(f'[[tasks.routes]]\nagent = "{a}"\n{r}\n' for a, r in routes)
    )

    def routed(goal, **params):
        routing = own_project.run("true", goal=goal, agent="auto", max_iterations=1, **params)[
            "agent_routing"
        ]
        return routing["selected_agent"], routing["reason"], routing["fallback"]

    assert routed("fix Typos") == ("stdin", "route 2: the goal says 'typo'", False)
    assert box.read("answer").startswith("Your task: fix Typos")
    assert routed("x", scope=["docs/*.md"]) == ("stdin", "route 2: the scope has docs/*.md", False)
    assert routed("the CSS")[1].startswith("route 1 fits, but absent is not installed; route 2")
    assert routed("x") == ("script", "no route fits; the first installed agent", True)
    assert (
        "no program 'no-such-agent'" in box.turnback("task", "run", "x", "--agent", "absent", status=1).stderr
    )


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.full
def test_the_pack_has_the_rounds_and_stops_saying_passed_once_that_is_stale(project, worktree):
    box = project.box
    task = project.run("echo close > answer", FIX, worktree=worktree)
    pack = Path(box.json("export", task["id"])["path"])
    assert pack == box.root / ".turnback/evidence-packs" / task["lineage_id"]
    box.turnback("verify-pack", pack)
    lineage = json.loads((pack / "evidence.json").read_text())["lineage"]
    assert ending(lineage) == ("accepted", "success")
    assert [(each["role"], each["terminal"]) for each in lineage["rounds"]] == [
        ("main", False),
        ("fix_tests", True),
    ]
    assert json.loads((pack / "diffstat.json").read_text())["totals"] == {"additions": 1, "deletions": 1}
    [listed] = box.json("export", "--list")["lineages"]
    assert (listed["target"], listed["export_status"]) == (task["id"], "exported")
    assert all(str(box.user.turnback_home) not in file.read_text() for file in pack.iterdir())

    Path(task["root"], "answer").write_text("wrong again\n")
    again = box.json("export", task["lineage_id"])
    assert (again["final_status"], again["verification"]["passed"]) == ("needs_fix", False)
