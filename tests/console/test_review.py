"""The Review page, by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import focused, numbered, press, says, turn

pytestmark = pytest.mark.full


@pytest.fixture
def changed(sandbox, console, page):
    sandbox.write({"f": numbered(), "g": numbered()})
    sandbox.call("checkpoint")
    turn(sandbox, {"f": numbered(at3="three", at20="twenty"), "g": numbered(at1="one", at9="nine")})
    console.open(page, "/review")
    page.wait_for_load_state()


def test_hunks_are_kept_at_once_and_taken_back_together(sandbox, page, changed):
    page.keyboard.press("j")
    page.keyboard.press("y")
    says(page, "1 of 4 hunks: 1 kept")
    assert (focused(page), sandbox.call("review")["total"]) == ("Keep f:20", 3)
    page.keyboard.press("t")
    page.keyboard.press("Shift+T")
    page.reload()
    says(page, "3 to take back")
    press(page, "Take back g:9")
    press(page, "Take back 2 hunks…")
    press(page, "Undo 2 files")

    says(page, "Took back hunks of T2")
    assert [sandbox.read("f"), sandbox.read("g")] == [numbered(at3="three"), numbered(at9="nine")]
    press(page, "Keep file")
    says(page, "Nothing to review")


def test_a_hunk_that_changed_under_the_page_is_not_kept(sandbox, page, changed):
    turn(sandbox, {"f": numbered(at3="unseen", at20="twenty")})
    press(page, "Keep f:3")
    expect(page.get_by_role("alert")).to_contain_text("changed meanwhile")
    assert sandbox.call("review")["total"] == 4


def test_the_end_of_the_list_does_not_deny_what_was_skipped(sandbox, console, page):
    turn(sandbox, {"new.py": "1"})
    console.open(page, "/review?cursor=1")
    says(page, "That was the last hunk")
    press(page, "Go to the first")
    says(page, "new.py")
