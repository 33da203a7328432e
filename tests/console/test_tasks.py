"""However a task ends, its page shows why, and a way on."""

import os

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


def test_output_grows_and_the_diff_comes_before_apply(project, console, page):
    box = project.box
    box.write({"check.sh": f"echo checking; {until(box.out / 'checked')}\n"})
    box.call("trust")
    task = project.run(f"echo thinking; {until('$OUT/thought')}; {FIX}", worktree=True, wait=False)
    console.open(page, f"/lineages/{task['id']}")
    expect(page.locator("#agent-output-1")).to_contain_text("thinking")
    (box.out / "thought").touch()
    expect(page.locator("#checks-output-1")).to_contain_text("checking")
    (box.out / "checked").touch()
    expect(page.locator(".added")).to_have_text(["1right"])
    press(page, "Apply…")
    says(page, "Nothing has been changed yet")
    expect(page.locator(".added")).to_have_text(["1right"])
    press(page, "Apply 1 file")
    says(page, "Applied the task")
    says(page, "Discard its worktree…")
    press(page, "Undo…")
    press(page, "Undo 1 file")

    says(page, "Undid")
    assert box.read("answer") == "wrong\n"


def test_a_task_that_fails_every_round_is_run_again(project, console, page):
    task = project.run("echo a > answer", "echo I tried; echo b > answer", worktree=True, max_iterations=2)
    console.open(page, f"/lineages/{task['id']}")
    for text in (
        "I tried",
        "the answer is b",
        task["root"],
        "It cannot be applied: in its worktree, unit is failed",
    ):
        says(page, text)
    assert not page.get_by_role("link", name="Apply…").count()
    project.script(FIX)

    press(page, "Run again…")
    press(page, "Start")

    says(page, "Stop reason: success")
    assert project.box.call("task.show")["worktree"]


def test_a_blocked_task_has_a_way_on(project, console, page):
    project.run(f"{FIX}; echo mine > vendor/lib", worktree=True)
    console.open(page, "/tasks")
    says(page, "in the task's worktree")
    (listed,) = project.box.call("export.list")["lineages"]
    assert "`turnback decide dismiss F" in listed["next_action"]
    assert "WORKTREE" not in page.content()
    press(page, "See what holds it back, and what you can do")
    says(page, "It cannot be applied")
    assert "WORKTREE" not in page.content()

    while (dismiss := page.locator("#obstacle button", has_text="Dismiss")).count():
        with page.expect_navigation():
            dismiss.first.click()
    press(page, "Run its checks")
    press(page, "Apply…")
    press(page, "Apply 2 files")

    says(page, "Applied the task")
    assert project.box.read("vendor/lib") == "mine\n"


def test_a_task_in_conflict_offers_no_apply(project, console, page):
    task = project.run(FIX, worktree=True)
    project.box.write({"answer": "mine\n"})
    console.open(page, f"/lineages/{task['id']}")

    says(page, "It cannot be applied: answer was edited in the workspace meanwhile")
    assert not page.get_by_role("link", name="Apply…").count()


def test_a_failed_export_leaves_the_earlier_pack(project, console, page):
    box, task = project.box, project.run(FIX)
    box.call("export", target=task["id"], out=str(box.out / "pack"))
    box.write({".turnback/evidence-packs": "in the way"})
    console.open(page, f"/lineages/{task['id']}")

    press(page, "Export again")

    says(page, "export failed")
    press(page, "Open EVIDENCE.md")
    says(page, "signed by you")


def test_tasks_are_listed_despite_a_typo_in_the_settings(project, console, page):
    project.run(FIX)
    project.box.user.configure(f"wacher = 1\n{AGENT_SETTINGS}")
    console.open(page, "/tasks")

    says(page, "did you mean watcher?")
    says(page, "make it right")


def test_a_running_task_stays_in_view(project, console, page):
    box = project.box
    task = project.run(
        f"touch $OUT/began; {until('$OUT/never')}", goal="the long one", worktree=True, wait=False
    )
    wait_for(lambda: os.path.exists(box.out / "began"))
    for _ in range(20):
        project.run("true")
    console.open(page, "/tasks")

    says(page, "the long one")
    assert "the long one" in box.turnback("task", "list").stdout
    box.call("task.cancel", task=task["id"])
