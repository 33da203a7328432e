"""Search, times, labels, `cat`, `extract` and `blame`, as a user asks them."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.hooked import HookedAgent
from tests.support.stores import contents_below
from tests.support.trees import read_tree


def ids(box, *arguments, **options):
    return [turn["id"] for turn in box.json("log", *arguments, **options)["turns"]]


def edit(box, files, label="edit"):
    with box.turn(label):
        box.write(files)


def a_moment():
    """A time between two turns."""
    time.sleep(0.005)
    moment = datetime.now(UTC)
    time.sleep(0.005)
    return moment


def blamed(box, path):
    return [line["turn"] for line in box.call("blame", path=path)["lines"]]


def test_log_finds_turns_by_words_content_agent_and_time(sandbox):
    sandbox.watch({"a": "keep\n"})
    with HookedAgent(sandbox) as agent:
        agent.prompt("word " * 700 + "the Straße")
        agent.write("a", "keep\nprice = 1\n")
        agent.stop()
        between = a_moment().isoformat()
        agent.prompt("other")
        agent.shell("perl -pi -e 's/= 1/= 2/' a # 100%_sure")
        agent.stop()
    edit(sandbox, {"a": "keep\n"})
    assert ids(sandbox, "--grep", "STRASSE") == ["T1"]
    assert ids(sandbox, "--grep", "100%_") == ["T2"]
    assert ids(sandbox, "-S", "price") == ["T3", "T1"]
    assert ids(sandbox, "-S", "price", "--agent", "claude") == ["T1"]
    assert (ids(sandbox, "--since", between), ids(sandbox, "--until", between)) == (["T3", "T2"], ["T1"])
    assert ids(sandbox, "--since", "yesterday") == ["T3", "T2", "T1"]
    shown = sandbox.call("show", turn="T1")
    assert len(shown["turn"]["label"]) <= 200 and shown["prompt"].endswith("the Straße")
    listed = sandbox.turnback("log", "-p", "--stat", "--grep", "perl").stdout
    assert "M  a" in listed and "+price = 2" in listed
    assert sandbox.json("log", "--stat", "-n1")["turns"][0]["changes"][0]["path"] == "a"


def test_forget_removes_what_search_has_indexed(own_sandbox):
    box = own_sandbox.watch()
    edit(box, {"a": "1"}, label="NeedleWord")
    assert ids(box, "--grep", "needleword") == ["T1"]
    box.call("forget", all=True)
    assert ids(box, "--grep", "needleword") == []
    stored = contents_below(box.user.locations.state_dir)
    assert [path for path, data in stored.items() if b"needleword" in data.lower()] == []


def test_a_time_in_the_callers_zone_and_a_label_mark_points(sandbox):
    sandbox.watch({"a": "0", "old/b": "b"})
    edit(sandbox, {"a": "1"})
    local, zone = (a_moment() + timedelta(hours=9)).replace(tzinfo=None).isoformat(" "), {"TZ": "JST-9"}
    sandbox.call("checkpoint", label="before lunch")
    before = read_tree(sandbox.root)
    edit(sandbox, {"a": "2", "old": None})
    edit(sandbox, {"a": "3", "new": "n"})
    for number, point in enumerate((local, "before lunch")):
        assert sandbox.turnback("cat", "a", "--before", point, env=zone).stdout == "1"
        assert sandbox.json("diff", point, env=zone)["turns"] == ["T3", "T2"]
        assert "is just before T2" in sandbox.turnback("rewind", point, "-n", env=zone).stdout
        sandbox.turnback("extract", "--before", point, sandbox.out / str(number), env=zone)
        assert read_tree(sandbox.out / str(number)) == before
    assert sandbox.turnback("cat", "a", "--after", "T2").stdout == "2"
    sandbox.turnback("restore", ".", "--before", "before lunch", "--yes")
    assert read_tree(sandbox.root) == before


def test_a_label_may_hold_the_dots_of_a_range(sandbox):
    sandbox.watch().call("checkpoint", label="so far...")
    edit(sandbox, {"a": "1"})
    assert sandbox.call("diff", turns="so far...")["turns"] == ["T1"]


def test_a_label_in_the_middle_of_a_turn_is_exact(sandbox):
    with sandbox.watch().turn():
        sandbox.write({"a": "good"})
        sandbox.call("checkpoint", label="green")
        sandbox.write({"a": "bad"})
    assert "in the middle of T1" in sandbox.call("rewind", turn="green")["notes"][0]
    assert sandbox.read("a") == "good"


@pytest.mark.parametrize(
    ("point", "complaint"),
    [
        ("lunch", "is not a turn, a checkpoint's label or a time"),
        ("yesterday", "before this workspace's history"),
        ("2999-01-01", "in the future"),
    ],
)
def test_a_point_that_cannot_be_found_says_why(sandbox, point, complaint):
    edit(sandbox.watch(), {"a": "1"})
    assert complaint in sandbox.turnback("rewind", point, "--yes", status=None).stderr
    assert sandbox.read("a") == "1"


def test_extract_takes_paths_and_never_writes_into_a_folder_that_holds_anything(sandbox):
    sandbox.watch({"src/a": "1", "b": "1", "node_modules/x": "x"})
    edit(sandbox, {"src/a": "2"})
    result = sandbox.json("extract", "--after", "T1", sandbox.out / "all")
    assert (result["files"], [each["path"] for each in result["left_out"]]) == (2, ["node_modules"])
    sandbox.turnback("extract", "--before", "T1", sandbox.out / "part", "src")
    assert set(read_tree(sandbox.out / "part")) == {"", "src", "src/a"}
    refused = sandbox.turnback("extract", "--after", "T1", sandbox.out / "part", status=1)
    assert "not an empty folder" in refused.stderr and (sandbox.out / "part/src/a").read_text() == "1"


def test_blame_goes_through_renames_undos_and_redos(sandbox):
    sandbox.watch({"a": "old one\nold two\n\nold three\n\nold four\n"})
    assert blamed(sandbox, "a") == [None] * 6
    edit(sandbox, {"a": "first\nold two\n\nold three\n\nold four\n"}, label="the first")
    edit(sandbox, {"a": None, "src/b": "first\nold two\n\nold three\n\nold four\nmoved\n"})
    edit(sandbox, {"src/b": "third\nold two\n\nold three\n\nold four\nmoved\n"})
    assert blamed(sandbox, "src/b") == ["T3", *[None] * 5, "T2"]
    edit(sandbox, {"src/b": "third\nold two\n\nfourth\n\nold four\nmoved\n"})
    sandbox.call("undo", turns=["T3"])
    assert blamed(sandbox, "src/b") == ["T1", None, None, "T4", None, None, "T2"]
    assert "the first" in sandbox.turnback("blame", "src/b").stdout.splitlines()[0]
    sandbox.call("redo")
    edit(sandbox, {"src": None})
    sandbox.call("undo")
    assert blamed(sandbox, "src/b") == ["T3", None, None, "T4", None, None, "T2"]


def test_a_file_that_a_turn_deletes_and_writes_anew_keeps_its_other_lines(sandbox):
    sandbox.watch({"a": "one\ntwo\n"})
    with sandbox.turn():
        sandbox.write({"a": None})
        sandbox.call("checkpoint")
        sandbox.write({"a": "one\n2\n", "copy": "one\n2\n"})
    assert [line["turn"] for line in sandbox.call("blame", path="a")["lines"]] == [None, "T1"]
    assert [line["turn"] for line in sandbox.call("blame", path="copy")["lines"]] == ["T1", "T1"]


def test_blame_says_why_a_path_has_no_lines(sandbox):
    sandbox.watch({"binary": b"\0", "folder/a": ""})
    for path, why in {"binary": "is binary", "folder": "not a text file", "none": "does not exist"}.items():
        assert why in sandbox.turnback("blame", path, status=1).stderr


@pytest.mark.parametrize(
    "meanwhile",
    ["", "echo other > b", "perl -pi -e 's/^/a line at the top\\n/ if 1..1' a; git commit -qam top"],
)
def test_lines_that_return_from_a_stash_keep_their_turn(sandbox, meanwhile):
    sandbox.watch({"a": "".join(f"an old line, number {number}\n" for number in range(9))})
    sandbox.bash("git init -q; git add a; git commit -qm start")
    with HookedAgent(sandbox) as agent:
        for commands in (
            ["echo 'the line of the first turn' >> a"],
            ["git stash", meanwhile],
            ["git stash pop"],
        ):
            agent.prompt()
            for command in filter(None, commands):
                assert agent.shell(command).returncode == 0
            agent.stop()
    (first, *_) = (turn["id"] for turn in sandbox.turns() if turn["kind"] == "agent")
    assert blamed(sandbox, "a")[-10:] == [*[None] * 9, first]


def test_blame_goes_on_from_its_last_answer_and_starts_over_once_history_is_gone(sandbox):
    sandbox.watch({"a": "old\n"})
    edit(sandbox, {"a": "old\none\n"})
    assert blamed(sandbox, "a") == [None, "T1"]
    edit(sandbox, {"a": "two\nold\none\n"})
    assert blamed(sandbox, "a") == ["T2", None, "T1"]
    sandbox.call("forget", before="T2")
    assert blamed(sandbox, "a") == ["T2", None, None]
