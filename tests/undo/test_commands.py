"""What `undo`, `rewind`, `redo` and `restore` each select, and how they stop."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.sandbox import PROGRAMS
from tests.support.terminal import on_terminal
from tests.support.trees import read_tree
from turnback import TurnbackError

LINES = "".join(f"{number}\n" for number in range(30))


def runs(box, *edits):
    for edit in edits:
        with box.turn():
            box.write(edit)


def test_undo_walks_back_and_redo_walks_forward(sandbox):
    runs(sandbox.watch({"a": "0"}), {"a": "1"}, {"a": "2"}, {"a": "3"})
    seen = []
    for method in ("undo", "undo", "undo", "redo", "redo", "undo", "redo", "redo"):
        sandbox.call(method)
        seen.append(sandbox.read("a"))
    assert "".join(seen) == "21012123"
    assert not any(turn["undone"] for turn in sandbox.turns()[:3])


def test_the_default_prefers_a_run_and_then_falls_back_to_outside(sandbox):
    runs(sandbox.watch(), {"run": "1"})
    sandbox.write({"mine": "1"})
    assert [sandbox.call("undo")["turns"] for _ in range(2)] == [["T1"], ["T2"]]


def test_rewind_keeps_the_users_edits_between_turns_in_the_same_file(sandbox):
    runs(sandbox.watch({"a": LINES}), {"a": "first\n" + LINES})
    sandbox.write({"a": sandbox.read("a").replace("15\n", "mine\n")})
    runs(sandbox, {"a": sandbox.read("a") + "last\n"})
    assert sandbox.call("rewind", turn="T1")["turns"] == ["T3", "T1"]
    assert sandbox.read("a") == LINES.replace("15\n", "mine\n")


def test_a_turn_can_be_undone_path_by_path(sandbox):
    runs(sandbox.watch({"a": "0", "d/b": "0"}), {"a": "1", "d": None})
    sandbox.call("undo", paths=["d/b"])
    assert (sandbox.read("a"), sandbox.read("d/b"), sandbox.turns()[0]["partly_undone"]) == ("1", "0", True)
    assert [detail["path"] for detail in sandbox.call("undo")["details"]] == ["a"]


def test_a_conflict_names_who_is_in_the_way_and_can_be_skipped(sandbox):
    runs(sandbox.watch({"a": "0\n", "b": "0\n"}), {"a": "1\n", "b": "1\n"})
    sandbox.write({"a": "mine\n"})
    with pytest.raises(
        TurnbackError, match=r"a was edited afterwards on the same lines \(T2, not by an agent\)"
    ) as raised:
        sandbox.call("undo")
    assert (raised.value.data["report"]["rewound"], sandbox.read("b")) == (0, "1\n")
    sandbox.call("undo", conflicts="skip")
    assert (sandbox.read("a"), sandbox.read("b")) == ("mine\n", "0\n")


def test_a_plan_id_gives_that_plan_or_nothing(sandbox):
    runs(sandbox.watch({"a": LINES}), {"a": "first\n" + LINES})
    plan_id = sandbox.call("undo", dry_run=True)["plan_id"]
    sandbox.write({"a": sandbox.read("a") + "mine\n"})
    with pytest.raises(TurnbackError) as raised:
        sandbox.call("undo", plan_id=plan_id)
    assert (raised.value.kind, sandbox.read("a")[:5]) == ("stale", "first")
    plan_id = sandbox.call("undo", dry_run=True)["plan_id"]
    sandbox.write({"unrelated": "1"})
    assert sandbox.call("undo", plan_id=plan_id)["rewound"] == 1


def test_restore_sets_paths_whoever_changed_them_and_can_be_redone(sandbox):
    runs(sandbox.watch({"d/a": "0", "b": "0"}), {"d/a": "1", "b": "1"})
    sandbox.write({"d/a": "mine", "d/new": "mine"})
    before = read_tree(sandbox.root)
    sandbox.call("restore", paths=["d"], before="T1")
    assert (sandbox.read("d/a"), sandbox.read("b"), (sandbox.root / "d/new").exists()) == ("0", "1", False)
    sandbox.call("redo")
    assert read_tree(sandbox.root) == before


def test_content_and_permission_bits_are_reversed_separately(sandbox):
    runs(sandbox.watch({"a": "0"}), {"a": "1"})
    (sandbox.root / "a").chmod(0o700)
    sandbox.call("undo")
    assert (sandbox.read("a"), (sandbox.root / "a").stat().st_mode & 0o777) == ("0", 0o700)


def test_a_folder_that_someone_else_deleted_is_a_conflict(sandbox):
    runs(sandbox.watch({"d/a": "0", "d/b": "0"}), {"d/a": None})
    sandbox.write({"d": None})
    with pytest.raises(TurnbackError, match="folder d was deleted"):
        sandbox.call("undo")


def test_after_a_turns_own_commit_the_report_gives_the_old_one(sandbox):
    old = sandbox.bash(
        "git init -q; echo 0 > a; git add a; git commit -qm 0; git rev-parse HEAD"
    ).stdout.strip()
    with sandbox.watch().turn():
        sandbox.bash("echo 1 > a; git commit -qam 1")
    assert old in sandbox.call("undo")["notes"][0]
    assert sandbox.read("a") == "0\n"


def test_a_branch_switch_by_the_user_is_not_undone_by_default(sandbox):
    sandbox.bash(
        "git init -q; echo 0 > a; git add a; git commit -qm 0; git branch old; echo 1 > a; git commit -qam 1"
    )
    with sandbox.watch().turn():
        pass
    sandbox.bash("git checkout -q old")
    with pytest.raises(TurnbackError, match="brought in other commits"):
        sandbox.call("undo")


def test_a_merge_in_progress_stops_it(sandbox):
    sandbox.bash(
        "git init -q; echo 0 > a; git add a; git commit -qm 0; git branch b; echo 1 > a; git commit -qam 1"
    )
    sandbox.bash("git checkout -q b; echo 2 > a; git commit -qam 2")
    runs(sandbox.watch(), {"new": "1"})
    sandbox.bash("git merge main", status=1)
    with pytest.raises(TurnbackError, match="merge is in progress"):
        sandbox.call("undo")


@pytest.mark.full
def test_an_undo_that_takes_long_shows_progress_only_to_someone_at_a_terminal(own_sandbox):
    box, undo = own_sandbox.watch(), f"{PROGRAMS}/turnback undo --yes"
    runs(box, {"a": "1"}, {"b": "1"}, {"c": "1"})
    with closing(sqlite3.connect(box.journal_dir().parent / "index.db")) as index:
        index.execute("BEGIN IMMEDIATE")  # Holds up all three.
        with (
            on_terminal(box, "sh", "-c", f"{undo} T1 --json") as as_json,
            on_terminal(box, "sh", "-c", f"{undo} T2 2>&1 | cat") as piped,
            on_terminal(box, "sh", "-c", f"{undo} T3") as plain,
        ):
            plain.expect("\r").expect("\r").expect("\r")
            index.rollback()
            assert ["\r" in each.finish().raw for each in (plain, as_json, piped)] == [True, False, False]
    assert list(box.root.iterdir()) == []
