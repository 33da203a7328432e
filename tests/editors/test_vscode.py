import json
import os
import signal
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support import partial_undo
from tests.support.browser import screenshot
from tests.support.checks import trusted
from tests.support.code_server import CHECKOUT, Window, build_vsix, code_server
from tests.support.sandbox import Sandbox, User, wait_for
from turnback.protocol import VERSION

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

LINES = "one\ntwo\nthree\nfour\nfive\n"


@pytest.fixture(scope="module")
def vsix(tmp_path_factory):
    return build_vsix(tmp_path_factory.mktemp("vsix") / "turnback.vsix")


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("user"))
    yield user
    user.stop()
    assert "Traceback" not in user.log()


@pytest.fixture(scope="module")
def address(user, vsix, tmp_path_factory):
    with code_server(user, tmp_path_factory.mktemp("code"), vsix) as address:
        yield address


@pytest.fixture
def box(user, tmp_path):
    return Sandbox(user, tmp_path)


@pytest.fixture
def open_window(box, address, page, request):
    yield lambda folder=box.root: Window(page, address, folder)
    screenshot(page, request.node.name)


def test_the_package_type_checks_and_holds_only_our_own_code(vsix):
    with zipfile.ZipFile(vsix) as package:
        names, manifest = package.namelist(), json.loads(package.read("extension/package.json"))
    assert "extension/out/extension.js" in names
    assert [name for name in names if "node_modules" in name or name.endswith(".ts")] == []
    assert manifest["version"] == VERSION
    assert '"resolved"' not in (CHECKOUT / "plugins/vscode/package-lock.json").read_text()


def test_a_hover_names_the_prompt_that_wrote_the_line(box, shell_call, open_window, page):
    box.watch({"app.txt": LINES})
    with shell_call("Spell [it](https://example.org) **out**"):
        box.write({"app.txt": LINES.replace("two", "second")})
    window = open_window()
    expect(window.row("Spell")).to_be_visible()
    window.open("app.txt")
    # The review's lens pushes the line down when it arrives, away from a pointer that is already there.
    expect(page.locator(".codelens-decoration").get_by_text("Keep")).to_be_visible()
    window.editor.get_by_text("second").hover()
    hover = page.locator(".monaco-hover").filter(has_text="T1")
    expect(hover).to_contain_text("codex")
    expect(hover).to_contain_text("Spell [it](https://example.org) **out**")
    expect(hover.get_by_role("link")).to_have_count(0)


def test_unreviewed_hunks_are_marked_kept_and_taken_back(box, shell_call, open_window, page):
    box.watch({"app.txt": LINES})
    with shell_call("Use digits"):
        box.write({"app.txt": LINES.replace("one", "1").replace("five", "5")})
    window = open_window()
    expect(window.row("Use digits")).to_be_visible()
    window.open("app.txt")
    lenses = page.locator(".codelens-decoration")
    expect(lenses).to_have_count(2)
    screenshot(page, "review-lenses")
    lenses.get_by_text("Keep").first.click()
    expect(lenses).to_have_count(1)
    lenses.get_by_text("Take Back").click()
    window.answer("Take Back")
    expect(lenses).to_have_count(0)
    wait_for(lambda: box.read("app.txt") == LINES.replace("one", "1"))


def test_undoing_a_turn_keeps_a_save_made_during_its_shell_call(box, shell_call, open_window, page):
    box.watch({"app.txt": LINES, "src/old.py": "print('old')\n"})
    window = open_window()
    expect(page.get_by_text("Nothing has changed yet")).to_be_visible()
    window.open("app.txt")
    with shell_call("Tidy the sources"):
        box.write({"app.txt": LINES.replace("one", "agent"), "src/old.py": None, "src/new.py": "print()\n"})
        expect(window.editor).to_contain_text("agent")
        window.append("mine")
        window.save()

    turn = window.row("Tidy the sources")
    expect(turn).to_contain_text("codex · 3 files +2 \N{MINUS SIGN}2")
    turn.click()
    window.row("app.txt").click()
    expect(page.locator(".monaco-diff-editor .editor.original")).to_contain_text("one")
    expect(page.locator(".monaco-diff-editor .editor.modified")).to_contain_text("agent")
    expect(page.locator(".monaco-diff-editor")).not_to_contain_text("mine")
    screenshot(page, "diff")

    window.act(turn, "Undo This Turn")
    expect(window.dialog).to_contain_text("merge app.txt")
    screenshot(page, "preview")
    assert "agent" in box.read("app.txt")
    window.answer("Undo")
    expect(window.notification("Undid T1: 3 files changed")).to_be_visible()
    assert (box.read("app.txt"), os.listdir(box.root / "src")) == (LINES + "mine", ["old.py"])
    expect(turn).to_contain_text("(undone)")

    window.run("Turnback: Redo")
    window.answer("Redo")
    expect(window.notification("Took back the undo")).to_be_visible()
    assert box.read("app.txt") == LINES.replace("one", "agent") + "mine"

    window.open("app.txt")
    window.act(window.row("Tidy the sources", "File History"), "Restore File")
    window.answer("Restore")
    expect(window.editor).not_to_contain_text("mine")
    assert (box.read("app.txt"), os.listdir(box.root / "src")) == (LINES, ["new.py"])


def test_unsaved_edits_conflicts_and_stale_plans_each_stop_an_undo(box, shell_call, open_window, page):
    box.watch({"app.txt": LINES, "clash.txt": "old\n"})
    with shell_call():
        box.write({"app.txt": LINES.replace("one", "agent"), "clash.txt": "new\n"})
    box.write({"clash.txt": "later\n"})
    (box.out / "link").symlink_to(box.root)
    window = open_window(box.out / "link")
    window.open("app.txt")
    window.append("mine")
    window.run("Turnback: Undo Latest Turn")
    expect(window.dialog).to_contain_text("Stopped: clash.txt was edited afterwards")
    expect(window.dialog).to_contain_text("Unsaved edits, which this plan does not know of:• app.txt")
    screenshot(page, "conflict")
    window.answer("Save and Preview Again")
    expect(window.dialog).to_contain_text("merge app.txt")
    window.answer("Skip Those Files")
    expect(window.dialog).to_contain_text("left clash.txt")

    box.write({"app.txt": box.read("app.txt") + " too"})
    window.answer("Undo")
    expect(window.dialog).to_contain_text("The workspace changed after the preview")
    assert "agent" in box.read("app.txt")
    window.answer("Undo")
    expect(window.notification("1 file changed, 1 left as you asked")).to_be_visible()
    assert (box.read("app.txt"), box.read("clash.txt")) == (LINES + "mine too", "later\n")


def test_odd_names_stay_text_and_long_lists_are_paged(box, shell_call, open_window, page):
    name, label = "é\udce9 #?%20 $(bug) [x](command:y)\n.txt", "<b>$(bug)</b> [x](command:y)"
    box.watch({name: "old\n"})
    with shell_call("Many files"):
        box.write({f"made/{number}": "x\n" for number in range(1100)})
    for number in range(49):
        with box.turn():
            box.write({"counter": str(number)})
    with shell_call(label):
        box.write({name: "new\n"})
    window = open_window()
    window.row(label).click()
    change = window.row("é\\xe9 #?%20 $(bug) [x](command:y)\\n.txt")
    change.click()
    expect(page.locator(".monaco-diff-editor .editor.modified")).to_contain_text("new")
    window.act(change, "Undo in This File")
    expect(window.dialog).to_contain_text(label)
    expect(window.dialog.locator(".dialog-message-detail").locator("a, b, .codicon")).to_have_count(0)
    window.answer("Undo")
    expect(window.notification("Undid T51")).to_be_visible()
    assert box.read(name) == "old\n"

    expect(window.row(label).last).to_contain_text("(undone)")
    window.row("T50").click()
    page.keyboard.press("End")
    expect(window.row("Show more")).to_be_attached()
    page.keyboard.press("Enter")
    expect(window.row("Show more")).to_have_count(0)
    window.row("T9").hover()
    wait_for(lambda: page.mouse.wheel(0, 500) or window.row("Many files").is_visible(), "the oldest turn")
    window.act(window.row("Many files"), "Undo This Turn")
    expect(window.dialog).to_contain_text("and 1,090 more")
    window.answer("List All")
    expect(window.editor).to_contain_text("1,100 files to change")
    screenshot(page, "long-plan")
    window.notification("Undo T1?").get_by_role("button", name="Undo", exact=True).click()
    wait_for(lambda: not (box.root / "made").exists())


def test_findings_and_checks_stay_current_across_a_restart(box, open_window, page):
    box.write({"app.txt": LINES})
    box.user.stop()
    window = open_window()
    page.get_by_role("button", name="Start the Daemon").click()
    page.get_by_role("button", name="Watch This Folder").click()
    expect(page.get_by_text("Nothing has changed yet")).to_be_visible()

    trusted(box, unit={"command": "! grep mine app.txt", "files": ["app.txt"]})
    window.status_bar.get_by_text("Checks: 1 not run").click()
    expect(window.status_bar).to_contain_text("Checks: 1 passed")

    window.open("app.txt")
    os.kill(box.user.daemon_pid, signal.SIGSTOP)
    window.append("mine")
    window.save()
    expect(window.status_bar).to_contain_text("this save may be credited to an agent")
    assert box.read("app.txt") == LINES + "mine"
    box.user.stop(signal.SIGKILL)
    expect(page.get_by_text("The Turnback daemon is not running")).to_be_visible()
    assert box.user.daemon_pid is None

    box.user.start()
    window.status_bar.get_by_text("Checks: 1 stale").click()
    expect(window.editor).to_contain_text("unit: failed")
    expect(window.status_bar).to_contain_text("Checks: 1 failed")

    found = box.call("flag", text="Look $(bug) <b>here</b>", path="app.txt", line=3)["finding"]
    window.open("app.txt")
    page.keyboard.press("Control+Shift+m")
    problem = (
        page.locator(".markers-panel").get_by_role("treeitem").filter(has_text="Look $(bug) <b>here</b>")
    )
    expect(problem).to_contain_text("Ln 3")
    screenshot(page, "findings")
    box.call("decide", decision="reject", ids=[found["id"]])
    expect(problem).to_have_count(0)


def test_what_is_not_back_comes_first_and_a_rename_is_one_step(box, shell_call, open_window):
    box.watch(partial_undo.BEFORE)
    with shell_call():
        box.write(partial_undo.TURN)
    box.write(partial_undo.LATER)
    window = open_window()
    expect(window.row("Tidy up")).to_be_visible()
    window.run("Turnback: Undo Latest Turn")
    for text in ("This will not come back:• local.txt", partial_undo.WAY_ON, "rename new.py -> old.py"):
        expect(window.dialog).to_contain_text(text)
    window.answer("Undo")
    expect(window.notification("Not back: local.txt")).to_contain_text("Undid part of T1: 1 file changed")
    partial_undo.assert_only_the_rename_is_back(box)
