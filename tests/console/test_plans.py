"""A plan shows all that it does, and does only what is ticked."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import focused, numbered, press, prompt, reach, says, turn
from tests.support import partial_undo
from tests.support.clients import Claude
from tests.support.console import serving
from tests.support.hooked import HookedAgent, hooked_client
from tests.support.model import Say

pytestmark = pytest.mark.full


@pytest.fixture
def clash(sandbox, console):
    """T2 is to be undone. T3 edited the same line, and T4 another."""
    turn(sandbox, {"f": numbered()})
    turn(sandbox, {"f": numbered(at3="first")})
    turn(sandbox, {"f": numbered(at3="clashing")})
    turn(sandbox, {"f": numbered(at3="clashing", at20="harmless")})


def test_a_conflict_names_the_turn_and_lines_that_clash(sandbox, console, page, clash):
    console.open(page, "/plan/undo?turn=T2")

    expect(page.get_by_role("alert")).to_contain_text("(T3, run): line 3")
    expect(page.locator(".clash .added")).to_have_text(["3clashing"])
    assert "(T3, run): line 3" in sandbox.turnback("undo", "T2", "--yes", status=None).stderr


def test_overwriting_tells_all_that_is_lost(sandbox, console, page, clash):
    console.open(page, "/plan/undo?turn=T2")
    press(page, "Overwrite the later edits")

    says(page, "drops all that T3, T4 did to it")
    expect(page.locator(".removed")).to_have_text(["3clashing", "20harmless"])
    told = sandbox.turnback("undo", "T2", "--conflicts", "overwrite", "--dry-run").stdout
    assert "drops all that T3, T4 did to it" in told


def test_a_plan_is_gone_through_by_keyboard(sandbox, console, page, clash):
    console.open(page, "/plan/undo?turn=T2")
    expect(page.locator("h1")).to_be_focused()
    reach(page, "Skip them")
    reach(page, "Overwrite the later edits")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    reach(page, "Line 20 of f")
    page.keyboard.press("x")
    page.keyboard.press("Enter")
    reach(page, "Cancel")
    page.keyboard.press("k")
    assert (focused(page), len(sandbox.turns())) == ("Undo 1 file", 4)

    page.keyboard.press("Enter")

    says(page, "Undid part of T2")
    assert sandbox.read("f") == numbered(at20="harmless")


def test_files_and_hunks_are_unticked(sandbox, console, page):
    turn(sandbox, {"f": numbered()})
    turn(sandbox, {"f": numbered(at3="x", at20="y"), "a.py": "", "b.py": ""})
    console.open(page, "/plan/undo?turn=T2")
    expect(page.locator(".added").first).to_contain_text("one = 1")
    page.get_by_label("a.py").uncheck()
    page.get_by_label("Line 3 of f").uncheck()

    press(page, "Undo 2 files")

    says(page, "Undid part of T2")
    assert [sandbox.read(name) for name in ("a.py", "b.py", "f")] == ["", "two = 2\n", numbered(at3="x")]


def test_a_part_of_a_plan_that_no_longer_holds_is_not_applied(sandbox, console, page):
    turn(sandbox, {"a.py": "", "b.py": ""})
    console.open(page, "/plan/restore?turn=T1&path=.")
    page.get_by_label("a.py").uncheck()
    sandbox.write({"b.py": "mine"})

    press(page, "Restore 1 file")

    says(page, "nothing was written")
    assert sandbox.read("b.py") == "mine"


def test_a_files_undo_says_so_and_takes_its_empty_folder(sandbox, console, page):
    turn(sandbox, {"a.py": "", "new/deep/one": "1", "new/two": "2"})

    for path, gone in (("new/deep/one", "new/deep"), ("new/two", "new")):
        assert (sandbox.root / gone).exists()
        console.open(page, f"/turns/T1?path={path}")
        press(page, "Undo file")
        press(page, "Undo 1 file")
        expect(page.locator("h1")).to_contain_text(f"undo {path} in T1")
        assert not (sandbox.root / gone).exists()
    assert sandbox.read("a.py") == ""


def test_git_and_outside_files_are_in_turns_and_plans(sandbox, console, page):
    sandbox.bash("git init -q; git add -A; git commit -qm first; git branch old")
    (outside := sandbox.user.home / "notes.txt").write_text("mine\n")
    sandbox.call("checkpoint")
    with HookedAgent(sandbox) as agent:
        agent.prompt("tidy")
        agent.shell("git branch -D old; git branch fresh")
        agent.write(outside, "theirs\n")
        agent.write("a.py", "")
        agent.stop()
    console.open(page, f"/turns/{sandbox.turns()[-1]['id']}")
    for text in ("deleted branch old", "outside the workspace", "edited by Claude"):
        says(page, text)
    press(page, "Undo this turn")
    says(page, str(outside))
    expect(page.locator("#git")).to_contain_text("stays")
    press(page, "Take it back too")
    page.get_by_label("a.py").uncheck()

    press(page, "Undo 1 file")

    says(page, "Undid")
    branches = sandbox.bash("git branch").stdout.split()
    assert ("old" in branches, "fresh" in branches) == (True, False)
    assert (outside.read_text(), sandbox.read("a.py")) == ("mine\n", "")


def test_sessions_are_told_apart_and_undone_whole(sandbox, console, page):
    with HookedAgent(sandbox) as one, HookedAgent(sandbox) as other:
        prompt(one, "add coupons", {"a.py": "1"})
        prompt(other, "page the orders", {"b.py": "2"})
        prompt(one, "and test them", {"c.py": "3"})
    console.open(page, "/?q=test")
    expect(page.locator(".lane .name")).to_contain_text(["add coupons"])
    console.open(page)
    page.locator(".lane .name", has_text="add coupons").click()
    says(page, "that began with “add coupons” at 20")
    press(page, "Undo this session…")
    press(page, "Rewind 2 files")

    says(page, "Rewound T1, T3")
    assert {file.name: file.read_text() for file in sandbox.root.iterdir()} == {
        "a.py": "one = 1\n",
        "b.py": "2",
    }


def test_a_real_agents_turn_is_undone(own_sandbox, page):
    with (
        serving(own_sandbox.watch({"a.py": "one\n"})) as console,
        hooked_client(own_sandbox, Claude) as claude,
    ):
        console.open(page)
        claude.script(claude.write("new.py", "new\n"), claude.shell("rm a.py"), Say("done"))
        claude.run("replace the module")
        press(page, "replace the module")
        says(page, "edited by Claude")
        says(page, "changed while rm a.py ran")
        press(page, "Undo this turn")
        press(page, "Undo 2 files")
        says(page, "Undid")

    assert (own_sandbox.read("a.py"), (own_sandbox.root / "new.py").exists()) == ("one\n", False)


def test_what_is_not_back_comes_first_and_a_rename_is_one_step(sandbox, console, page):
    turn(sandbox, partial_undo.BEFORE)
    turn(sandbox, partial_undo.TURN)
    sandbox.write(partial_undo.LATER)
    console.open(page, "/plan/undo?turn=T2")
    expect(page.get_by_role("alert")).to_contain_text("1 thing will not come back")
    expect(page.get_by_role("alert")).to_contain_text("turnback undo T2 --conflicts overwrite")
    expect(page.locator("[data-file] header")).to_contain_text(["local.txt", "new.py → old.py"])

    press(page, "Undo 1 file")

    says(page, "Not back: local.txt. Undid part of T2")
    partial_undo.assert_only_the_rename_is_back(sandbox)
