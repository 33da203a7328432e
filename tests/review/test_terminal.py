"""`turnback review` on a real terminal."""

import pytest

from tests.support.terminal import on_terminal

NUMBERS = [f"{number}\n" for number in range(1, 41)]


def with_lines(**replaced):
    return "".join(replaced.get(f"n{at}", line.strip()) + "\n" for at, line in enumerate(NUMBERS, start=1))


@pytest.fixture
def box(sandbox):
    sandbox.watch({"a": with_lines(), "b": with_lines(), "yarn.lock": with_lines()})
    with sandbox.turn("rename \x1b[2Jthings"):
        changed = with_lines(n5="five", n20="twenty", n35="thirty-five")
        sandbox.write({"a": changed, "b": with_lines(n1="one"), "yarn.lock": changed})
    return sandbox


def test_it_keeps_takes_back_and_goes_on_where_it_stopped(box):
    with on_terminal(box, "turnback", "review") as terminal:
        terminal.expect("7 hunks to review").expect("a:5").expect("things").expect("+five").expect("(1/7)")
        terminal.type("k\n").expect("+twenty").type("t\n").expect("(3/7)").type("?\n").expect("stop here")
        terminal.type("s\n").expect("b:1").type("q\n").expect("Kept 1 hunk; 5 left").expect("Go ahead?")
        terminal.type("y\n").expect("turnback redo").finish()
    assert "\x1b[2J" not in terminal.raw
    assert box.read("a") == with_lines(n5="five", n35="thirty-five")
    with on_terminal(box, "turnback", "review") as terminal:
        terminal.expect("5 hunks").expect("a:35").type("K\n").expect("b:1").type("k\n")
        terminal.expect("yarn.lock  3 hunks").type("k\n").expect("Kept 5 hunks; 0 left").finish()
    with on_terminal(box, "turnback", "review") as terminal:
        terminal.expect("Nothing to review").finish()


@pytest.mark.full
def test_an_edit_in_the_editor_is_the_users_and_a_hunk_that_changed_meanwhile_is_shown_again(box):
    with on_terminal(
        box, "turnback", "review", "--path", "a", env={"EDITOR": "sed -i s/^five/mine/"}
    ) as terminal:
        terminal.expect("+five").type("e\n").expect("+twenty").expect("(1/2)")
        with box.turn():
            box.write({"a": box.read("a").replace("twenty", "unseen")})
        terminal.type("k\n").expect("changed meanwhile").expect("+unseen").type("T\n")
        terminal.expect("Go ahead?").type("y\n").finish()
    assert box.read("a") == with_lines(n5="mine")
