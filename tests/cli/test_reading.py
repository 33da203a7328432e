import base64
import random

import pytest

from tests.support.terminal import on_terminal
from turnback.display.words import ago

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e"


@pytest.fixture
def box(sandbox):
    sandbox.watch({"a.py": "count = 1\n", "image": b"\0old", "node_modules/x": ""})
    with sandbox.turn("first"):
        sandbox.write({"a.py": "count = 2\nmore\n", "image": b"\0new"})
    return sandbox


def shown(box, *arguments, status=0, **options):
    with on_terminal(box, "turnback", *arguments, **options) as terminal:
        return terminal.finish(status)


def test_log_is_a_timeline_with_line_counts(box):
    box.write({"b": "b\n"})
    assert box.turnback("checkpoint", "--label", "mine").stdout == "Recorded 1 change as T2.\n"
    newest, oldest = box.turnback("log").stdout.splitlines()
    assert (newest[:2], newest.split()[-8:]) == (
        "T2",
        ["not", "by", "an", "agent", "1", "file", "+1", "mine"],
    )
    assert (oldest[:2], oldest.split()[-6:]) == ("T1", ["run", "2", "files", "+2", "-1", "first"])
    assert [turn["id"] for turn in box.json("log", "-n", "1")["turns"]] == ["T2"]
    assert [turn["id"] for turn in box.json("log", "--path", "a.py")["turns"]] == ["T1"]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(-3, "just now"), (59, "59 s ago"), (60, "1 min ago"), (86400, "24 h ago"), (3 * 86400, "3 days ago")],
)
def test_times_are_relative(seconds, expected):
    assert ago("1970-01-01T00:00:00.000Z", now=seconds) == expected


def test_a_long_label_is_cut_to_the_screen(box):
    with box.turn("word " * 30):
        box.write({"b": ""})
    line = shown(box, "log", columns=70).text.splitlines()[0]
    assert line.endswith("…")
    assert len(line) <= 70


def test_status_names_what_is_left_out_and_warns_of_a_broken_config(box):
    box.write({".turnback/config.toml": "turn_gap = 1"})
    finished = box.turnback("status")
    assert "node_modules  derived" in finished.stdout
    assert finished.stderr.startswith(
        f"warning: {box.root}/.turnback/config.toml: `turn_gap` is not a setting"
    )


def test_a_diff_is_coloured_only_on_a_terminal_without_no_color(box):
    coloured = shown(box, "diff")
    assert "\x1b[32m+more\x1b[0m" in coloured.raw
    assert "Binary files a/image and b/image differ" in coloured.text
    assert shown(box, "diff", env={"NO_COLOR": "1"}).raw == coloured.text
    assert "\x1b" not in box.turnback("diff").stdout


def test_the_changed_part_of_a_line_stands_out(box):
    with box.turn():
        box.write({"a.py": "count = 3\nmore\n"})
    assert "\x1b[7;32m3\x1b[0m" in shown(box, "diff").raw


def test_only_what_is_taller_than_the_screen_is_paged(box):
    pager = {"PAGER": "sed s/^/paged:/"}
    assert "paged:+more" in shown(box, "diff", env=pager, rows=5).text
    assert "paged:" not in shown(box, "diff", env=pager).text
    assert "+more" in shown(box, "diff", env={"PAGER": "no-such-pager"}, rows=5).text


def test_a_piped_diff_is_one_that_git_applies(box):
    box.bash("turnback diff T1 > $OUT/patch; turnback undo --yes; git apply $OUT/patch")
    assert (box.read("a.py"), box.read("image")) == ("count = 2\nmore\n", "\0new")


def test_control_characters_never_reach_the_terminal(box):
    with box.turn(HOSTILE):
        box.write({HOSTILE: HOSTILE})
    with box.turn():
        box.write({HOSTILE: None})
    for arguments in (["log"], ["show", "T2"], ["diff"], ["cat", HOSTILE, "--before", "T3"], ["undo", "-n"]):
        raw = shown(box, *arguments, env={"NO_COLOR": "1"}).raw
        assert "\\x1b]0;title\\x07\\x9b2J\\u202e" in raw
        assert not set(raw) & set("\x1b\x07\x9b\u202e")


def test_cat_is_exact_in_a_pipe_and_spares_the_terminal_binary(box):
    assert box.turnback("cat", "image", "--before", "T1", text=False).stdout == b"\0old"
    assert "is binary" in shown(box, "cat", "image", "--before", "T1", status=1).text


@pytest.mark.full
def test_pages_are_joined_and_a_closed_pipe_is_quiet(sandbox):
    large = random.Random(0).randbytes(2_500_000).hex("\n", 40).encode() + b"\xe9\n"
    sandbox.watch({"large": large} | {f"many/{number}": "" for number in range(1100)})
    with sandbox.turn():
        sandbox.write({"large": None, "many": None})
    assert len(sandbox.json("show")["changes"]) == 1101
    assert base64.b64decode(sandbox.json("cat", "large", "--before", "T1")["content_b64"]) == large
    diff = sandbox.json("diff")
    assert (len(diff["changes"]), diff["next_cursor"]) == (1101, None)
    assert base64.b64decode(diff["patch_b64"]) == sandbox.turnback("diff", text=False).stdout
    assert sandbox.bash("turnback diff | head -n 1").stderr == ""

    sandbox.write({"large": "mine"})
    assert len(sandbox.json("undo", "--yes", status=3)["details"]) == 1101
    assert len(sandbox.json("undo", "--yes", "--conflicts", "skip")["details"]) == 1101
