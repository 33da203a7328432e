import random

import pytest

from tests.support.rig import Rig
from tests.support.terminal import on_terminal
from turnback import TurnbackError
from turnback.protocol.undo import UndoParams

LINES = [f"line {number}\n" for number in range(1, 31)]


def text(**changed):
    return "".join(changed.get(f"l{number}", line) for number, line in enumerate(LINES, start=1))


@pytest.fixture
def edited(sandbox):
    sandbox.watch({"a": text(), "b": "old\n"})
    with sandbox.turn():
        sandbox.write({"a": text(l2="two\n", l15="", l28="end\n"), "b": "new\n"})
    return sandbox


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.full) for n in range(5, 30))]
)
def test_hunks_one_by_one_in_any_order_come_to_the_turn_and_redo_reverses_them(tmp_path, seed):
    chance, rig = random.Random(seed), Rig(tmp_path)
    # Few different lines, so that a diff could be aligned in many ways.
    before = [f"{chance.randrange(6)}\n" for _ in range(40)]
    after = [
        new
        for line in before
        for new in chance.choices([[line], [], ["x\n"], [line, "1\n"]], [12, 1, 1, 1])[0]
    ]
    (rig.root / "a").write_text("".join(before))
    rig.start().turn({"a": "".join(after)})
    contents = []

    def undo(**params):
        params = UndoParams(workspace=str(rig.root), turns=["T1"], **params)
        return rig.workspace.undoing.run(lambda selector: selector.undo(params.turns), params)

    stop_after = chance.choice([2, 100])
    while (now := (rig.root / "a").read_text()) != "".join(before):
        contents.append(now)
        (detail,) = undo(dry_run=True, diffs=True).details
        report = (
            undo() if len(contents) > stop_after else undo(hunks=[f"a:{chance.choice(detail.hunks).line}"])
        )
        assert report.turn and len(contents) <= 40
    with pytest.raises(TurnbackError, match="already undone"):
        undo()
    for content in reversed(contents):
        rig.take_back(lambda selector: selector.redo())
        assert (rig.root / "a").read_text() == content
    rig.stop()


def test_a_hunk_is_named_by_a_line_of_the_file_as_it_is_now(edited):
    edited.write({"a": "mine\n" * 10 + text(l2="two, and mine\n", l15="", l28="end\n")})
    edited.turnback("undo", "T1", "--hunk", "a:37", "--hunk", "a:24", "--yes")
    assert (edited.read("a"), edited.read("b")) == ("mine\n" * 10 + text(l2="two, and mine\n"), "new\n")
    assert edited.turns()[0]["partly_undone"]
    for line, why in {5: "did not change", 12: "edited since", 999: "did not change"}.items():
        assert why in edited.turnback("undo", "T1", "--hunk", f"a:{line}", "--yes", status=None).stderr
    assert "PATH:LINE" in edited.turnback("undo", "T1", "--hunk", "a", status=2).stderr
    edited.turnback("undo", "T1", "--conflicts", "skip", "--yes")
    assert edited.read("b") == "old\n"


def test_a_hunk_of_a_renamed_file_leaves_the_file_under_its_new_name(sandbox):
    with sandbox.watch({"a": text()}).turn():
        sandbox.write({"a": None, "b": text(l2="two\n", l15="middle\n", l28="end\n")})
    sandbox.call("undo", turns=["T1"], hunks=["b:2"])
    sandbox.call("undo", turns=["T1"], hunks=["b:28"])
    assert sandbox.read("b") == text(l15="middle\n")
    sandbox.call("undo", turns=["T1"])
    assert sandbox.read("a") == text() and not (sandbox.root / "b").exists()


def test_a_hunk_never_stands_for_a_folder_or_a_large_file(sandbox):
    large = ("x" * 999 + "\n") * 4200
    with sandbox.watch({"large": large}).turn():
        sandbox.write({"large": f"first\n{large}last\n", "made/new": text()})
    for hunk, why in {"large:1": "too large", "made:1": "is a folder", "made/new:99": "not change"}.items():
        with pytest.raises(TurnbackError, match=why):
            sandbox.call("undo", turns=["T1"], hunks=[hunk])
    sandbox.call("undo", turns=["T1"], hunks=["made/new:3"])
    assert not (sandbox.root / "made/new").exists()


def test_on_a_terminal_hunks_are_chosen_and_the_diff_can_be_seen_first(edited):
    with on_terminal(edited, "turnback", "undo", "-p") as terminal:
        for shown, answer in [
            ("+line 2", "n"),
            ("+line 15", "y"),
            ("+line 28", "n"),
            ("+old", "y"),
            ("Go ahead?", "d"),
        ]:
            terminal.expect(shown)
            terminal.type(f"{answer}\n")
        terminal.expect("+line 15")
        terminal.expect("Go ahead?")
        terminal.type("y\n")
        terminal.finish()
    assert (edited.read("a"), edited.read("b")) == (text(l2="two\n", l28="end\n"), "old\n")


def test_a_rename_is_offered_as_one_choice(sandbox):
    with sandbox.watch({"before": text(), "other": "1\n"}).turn():
        sandbox.write({"before": None, "after": text() + "more\n", "other": "2\n"})
    with on_terminal(sandbox, "turnback", "undo", "-p") as terminal:
        for shown, answer in [("Take this rename back?", "y"), ("Take this back?", "n"), ("Go ahead?", "y")]:
            terminal.expect(shown)
            terminal.type(f"{answer}\n")
        terminal.expect("Undid")
    assert {path.name: path.read_text() for path in sandbox.root.iterdir()} == {
        "before": text(),
        "other": "2\n",
    }
