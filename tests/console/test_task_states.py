"""A task's result is history, and its page says what is true now."""

import secrets
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.steps import press, says
from tests.support.console import serving
from tests.support.sandbox import wait_for
from tests.support.tasks import AGENT_SETTINGS, FIX, Project, until

pytestmark = pytest.mark.full


@pytest.fixture
def project(own_sandbox):
    own_sandbox.user.configure(AGENT_SETTINGS)
    return Project(own_sandbox)


@pytest.fixture
def console(project):
    with serving(project.box) as served:
        yield served


@pytest.fixture
def show(console, page):
    """Opens a task's page, and expects these tags beside its heading."""

    def open_page(task, *tags):
        console.open(page, f"/lineages/{task['id']}")
        if tags:
            expect(page.locator(".heading .tag")).to_have_text(list(tags))

    return open_page


def test_a_later_edit_changes_neither_the_verdict_nor_the_pack(project, show):
    box, task = project.box, project.run(FIX)
    box.call("export")
    box.bash("git commit -qam fixed; echo more > README")
    show(task, "accepted", "exported")


@pytest.mark.parametrize("script", [f"{FIX}; echo mine > vendor/lib", "echo close > answer"])
def test_it_is_accepted_once_mended_and_checked(project, show, page, script):
    task = project.run(script, worktree=True, max_iterations=1)
    Path(task["root"], "answer").write_text("right\n")
    Path(task["root"], "vendor/lib").write_text("theirs\n")
    show(task, "needs fix")
    press(page, "Run its checks")
    says(page, "1 passed")
    expect(page.locator(".heading .tag")).to_have_text(["accepted"])
    assert project.box.call("export", target=task["id"])["final_status"] == "accepted"


def test_a_discarded_task_says_so_and_an_applied_one_keeps_its_diff_and_undo(project, console, show, page):
    box, dropped = project.box, project.run(FIX, worktree=True)
    box.call("task.discard")
    show(dropped, "discarded")
    says(page, "Its work was discarded")
    applied = project.run(FIX, worktree=True)
    box.call("task.apply")
    box.call("task.discard")
    console.open(page, "/tasks")
    expect(page.locator(".card h2 .tag")).to_have_text(
        ["checks passed", "in your files", "accepted", "discarded"]
    )
    show(applied, "accepted")
    expect(page.locator(".added")).to_have_text(["1right"])
    press(page, "Undo…")
    press(page, "Undo 1 file")
    says(page, "Undid")
    show(applied, "undone")


def test_an_apply_that_is_partly_undone_is_not_accepted(project, console, page):
    box = project.box
    project.run(f"{FIX}; echo x > extra", worktree=True)
    box.call("undo", turns=[box.call("task.apply")["turn"]], paths=[str(box.root / "extra")])
    console.open(page, "/tasks")
    expect(page.locator(".card h2 .tag")).to_have_text(["partly undone", "blocked"])


def test_it_runs_again_with_its_whole_goal_and_never_with_a_masked_one(project, console, page):
    goal = "make it right. " * 100 + f"Use ghp_{secrets.token_hex(18)} at the end"
    task = project.run("true", goal=goal)
    console.open(page, f"/tasks?again={task['id']}")
    says(page, "A secret in its goal was masked")
    press(page, "Start")
    says(page, "The goal still has [redacted]")
    page.get_by_label("Goal").fill(page.locator("[name=goal]").input_value().replace("[redacted]", "nothing"))
    project.script(FIX)
    press(page, "Start")
    says(page, "Stop reason: success")
    assert "make it right. " * 100 + "Use nothing at the end" in project.prompt(1)


@pytest.mark.parametrize("worktree", [False, True])
def test_discarding_one_task_is_no_work_of_another(project, show, page, worktree):
    box, first = project.box, project.run(FIX, worktree=True)
    second = project.run(f"touch $OUT/.cache/began; {until('$OUT/go')}; {FIX}", worktree=worktree, wait=False)
    wait_for((box.out / ".cache/began").exists)
    show(first)
    page.get_by_text("Discard its work…").click()
    press(page, "Discard")
    says(page, "Discarded its worktree")
    (box.out / "go").touch()
    assert box.call("task.show", task=second["id"], wait_s=30)["final_status"] == "accepted"
    for root in {str(box.root), second["root"]}:
        assert "worktree" not in box.turnback("-C", root, "log").stdout
    assert not box.call("undo", workspace=second["root"], dry_run=True, turns=["T1"])["git"]


@pytest.mark.parametrize("ending", ["exit 1", "sleep 60"])
def test_a_task_that_was_cut_short_in_the_workspace_can_be_undone(project, show, page, ending):
    box = project.box
    task = project.run(f"echo half > answer; {ending}", wait=ending == "exit 1")
    if not task["final_status"]:
        wait_for(lambda: box.read("answer") == "half\n")
        box.call("task.cancel")
    show(task, "failed")
    press(page, "Undo…")
    press(page, "Undo 1 file")
    says(page, "Undid")
    assert box.read("answer") == "wrong\n"
    show(task, "undone")


def test_output_stays_where_it_is_read_and_every_round_keeps_its_own(project, show, page):
    box = project.box
    first = f"seq 3000; {until('$OUT/more')}; seq 5000 5100; {until('$OUT/done')}; echo close > answer"
    show(project.run(first, f"echo second try; {FIX}; seq 600 > long", worktree=True, wait=False))
    output, from_top = page.locator("#agent-output-1 .output"), "(it) => it.scrollHeight + it.scrollTop"
    expect(output).to_contain_text("3000")
    output.evaluate("(it) => { it.scrollTop = -5000; }")
    place = output.evaluate(from_top)
    (box.out / "more").touch()
    expect(output).to_contain_text("5100")
    assert output.evaluate(from_top) == pytest.approx(place, abs=2)
    (box.out / "done").touch()
    expect(page.locator("#agent-output-2")).to_contain_text("second try")
    expect(page.locator("#checks-output-1")).to_contain_text("the answer is close")
    expect(output).to_contain_text("1\n2\n3\n")
    says(page, "Stop reason: success")
    press(page, "Show more")
    expect(page.locator(".added")).to_have_count(600)


def test_the_output_of_an_apply_that_was_rolled_back_is_on_its_page(project, show, page):
    task = project.run(FIX, worktree=True)
    project.box.write({"poison": ""})
    project.box.turnback("task", "apply", "--yes", status=4)
    show(task, "needs fix")
    expect(page.locator("#apply-output-0")).to_contain_text("unit: failed")


def test_a_goal_outlasts_a_restart_and_a_worktree_is_the_default(project, console, page):
    console.open(page, "/tasks")
    expect(page.get_by_label("Work in a git worktree")).to_be_checked()
    page.get_by_label("Goal").fill("half a thought")
    # What the page gets if it asks just as the daemon stops.
    failure = '<div id="page" data-live><div class="empty" role="alert">not running</div></div>'
    page.route("**/tasks", lambda route: route.fulfill(status=503, body=failure), times=1)
    project.box.user.stop()
    project.run(FIX, goal="after the restart")
    says(page, "after the restart")
    expect(page.get_by_label("Goal")).to_have_value("half a thought")


def test_a_file_managers_litter_does_not_stop_an_export(project, show, page):
    task = project.run(FIX)
    folder = project.box.call("export")["path"]
    Path(folder, ".DS_Store").write_bytes(b"\0")
    project.box.turnback("verify-pack", folder)
    show(task, "accepted", "exported")
    press(page, "Export again")
    says(page, "Exported to")


def test_the_checks_page_follows_an_edit_and_shows_a_run_after_a_reload(project, console, page):
    box = project.box
    box.write({"check.sh": f"{until(box.out / 'go')}\n"})
    box.call("trust")
    console.open(page, "/checks")
    press(page, "Run all")
    wait_for(lambda: box.call("verify", status=True)["running"])
    page.reload()
    state = page.locator("#check-unit .tag")
    expect(state).to_have_text("running")
    (box.out / "go").touch()
    expect(state).to_have_text("passed")
    box.write({"answer": "edited\n"})
    expect(state).to_have_text("stale", timeout=10_000)
