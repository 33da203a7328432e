"""The planner by itself: changes and present entries in, a plan out."""

import hashlib
import unicodedata

import pytest

from turnbackd.history.attribution import Owner
from turnbackd.history.queries import PastChange
from turnbackd.history.tables import Standing
from turnbackd.paths import child_path, parent_of
from turnbackd.paths.names import EXACT, LOOSEST, NameRules
from turnbackd.storage.entries import Directory, File, Reason, Symlink, Unprotected
from turnbackd.undo.plan.model import Choices, Step
from turnbackd.undo.plan.planner import make_plan
from turnbackd.undo.plan.spelling import moves_of
from turnbackd.watching.records import Change

CONTENTS = {}
FOLDER = Directory(0o755)
TOO_LARGE = Unprotected(Reason.TOO_LARGE)
IN_A_RUN = (Owner(1, "run"),)
WITH_ANOTHER_TURN = (Owner(1, "run"), Owner(2, "run"))
NFC, NFD = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


def file(text, mode=0o644):
    name = hashlib.sha256(text.encode()).hexdigest()
    CONTENTS[name] = text.encode()
    return File(name, len(text), mode)


OLD, NEW, MINE = file("old\n"), file("new\n"), file("mine\n")


class Workspace:
    """A `Present` that is a dictionary."""

    def __init__(self, entries, rules=EXACT, open_files=()):
        self.entries, self.rules, self.open_files = {"": FOLDER, **entries}, rules, open_files

    def entry(self, path):
        return self.entries.get(path)

    def exists(self, path):
        return path in self.entries

    def children(self, directory):
        return [path for path in self.entries if path and parent_of(path) == directory]

    def names_in(self, directory):
        return [path.rpartition("/")[2] for path in self.children(directory)]

    def holds(self, path, entry):
        return False

    def is_untracked(self, directory):
        return False

    def read(self, name):
        return CONTENTS[name]

    def held_has_parent(self, path):
        return None

    def name_rules(self, directory):
        return self.rules

    def spelling(self, path):
        found = [each for each in self.entries if self.rules.key(each) == self.rules.key(path)]
        return found[0] if found else child_path(self.spelling(parent_of(path)), path.rpartition("/")[2])

    def writers(self, path):
        return ["server (pid 7)"] if path in self.open_files else []

    def plan(self, *changes, owners=IN_A_RUN, ignored=False, **choices):
        past = [
            PastChange(
                seq,
                Change(path=path, open=[], before=before, after=after, ignored=ignored),
                Standing.LIVE,
                owners,
            )
            for seq, (path, before, after) in enumerate(changes)
        ]
        return make_plan(past, self, Choices(turns={1}, **choices))


def outcomes(plan):
    return {item.path: item.outcome.name for item in plan.items}


@pytest.mark.parametrize(
    ("before", "after", "now", "outcome", "target"),
    [
        (OLD, NEW, NEW, "TAKEN_BACK", OLD),
        (OLD, None, None, "TAKEN_BACK", OLD),
        (None, NEW, NEW, "TAKEN_BACK", None),
        (Symlink("x"), NEW, NEW, "TAKEN_BACK", Symlink("x")),
        (OLD, NEW, OLD, "ALREADY", OLD),
        (OLD, NEW, file("new\n", 0o755), "TAKEN_BACK", file("old\n", 0o755)),
        (OLD, file("old\n", 0o755), file("mine\n", 0o755), "TAKEN_BACK", MINE),
        (OLD, NEW, MINE, "CONFLICT", MINE),
        (OLD, NEW, None, "CONFLICT", None),
        (OLD, None, MINE, "CONFLICT", MINE),
        (None, NEW, MINE, "CONFLICT", MINE),
        (OLD, NEW, TOO_LARGE, "NOT_BACK", TOO_LARGE),
        (TOO_LARGE, NEW, NEW, "NOT_BACK", NEW),
        (OLD, TOO_LARGE, None, "TAKEN_BACK", OLD),
    ],
)
def test_one_change_against_what_is_there_now(before, after, now, outcome, target):
    (item,) = Workspace({"f": now} if now else {}).plan(("f", before, after)).items
    assert (item.outcome.name, item.target) == (outcome, target)


def test_a_later_edit_elsewhere_in_the_file_is_merged():
    plan = Workspace({"f": file("x\n2\n3\n4\nmine\n")}).plan(
        ("f", file("1\n2\n3\n4\n"), file("x\n2\n3\n4\n"))
    )
    assert list(plan.merged.values()) == [b"1\n2\n3\n4\nmine\n"]


@pytest.mark.parametrize(
    ("options", "outcome", "target"),
    [
        ({"conflicts": "skip"}, "LEFT", MINE),
        ({"conflicts": "overwrite"}, "TAKEN_BACK", OLD),
        ({"merges": False}, "TAKEN_BACK", OLD),
        ({"ignored": True}, "NOT_BACK", MINE),
    ],
)
def test_the_ways_past_a_conflict(options, outcome, target):
    (item,) = Workspace({"f": MINE}).plan(("f", OLD, NEW), **options).items
    assert (item.outcome.name, item.target) == (outcome, target)


@pytest.mark.parametrize(
    ("unsure", "outcome"), [("stop", "UNSURE"), ("skip", "LEFT"), ("include", "TAKEN_BACK")]
)
@pytest.mark.parametrize("changes", [[("f", OLD, NEW)], [("F", NEW, None), ("f", None, NEW)]])
def test_a_change_that_another_turn_may_have_made(changes, unsure, outcome):
    plan = Workspace({"f": NEW}, LOOSEST).plan(*changes, owners=WITH_ANOTHER_TURN, unsure=unsure)
    assert outcomes(plan) == {"f": outcome}


def test_a_new_folder_stays_while_it_holds_someone_elses_file():
    plan = Workspace({"d": FOLDER, "d/f": NEW, "d/mine": MINE}).plan(("d", None, FOLDER), ("d/f", None, NEW))
    assert plan.steps == [Step("d/f", NEW, None)]


def test_a_file_whose_folder_was_deleted_afterwards_comes_back_only_when_asked():
    assert outcomes(Workspace({}).plan(("d/f", OLD, None))) == {"d/f": "CONFLICT"}
    plan = Workspace({}).plan(("d/f", OLD, None), conflicts="overwrite")
    assert plan.steps == [Step("d", None, FOLDER), Step("d/f", None, OLD)]


def test_the_id_follows_what_would_be_written():
    ids = [Workspace({"f": now}).plan(("f", OLD, NEW)).id for now in (NEW, NEW, MINE)]
    assert ids[0] == ids[1] != ids[2]


SAME_NAMES = [
    pytest.param(NameRules(ignores_case=True), "Button", "button", id="case"),
    pytest.param(NameRules(ignores_form=True), NFD, NFC, id="form"),
    pytest.param(LOOSEST, NFD.upper(), NFC, id="both"),
]


@pytest.mark.parametrize("merges", [True, False])
@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(("rules", "old", "new"), SAME_NAMES)
def test_another_spelling_is_one_file_that_is_renamed(rules, old, new, order, merges):
    plan = Workspace({new: NEW}, rules).plan(*order([(old, OLD, None), (new, None, NEW)]), merges=merges)
    assert plan.steps == [Step(new, NEW, OLD, old)]


@pytest.mark.parametrize(
    ("rules", "old", "new"), [(EXACT, "A", "a"), (NameRules(ignores_case=True), NFD, NFC)]
)
def test_spellings_that_the_volume_keeps_apart_are_two_files(rules, old, new):
    plan = Workspace({new: OLD}, rules).plan((old, OLD, None), (new, None, OLD))
    assert set(plan.steps) == {Step(old, None, OLD), Step(new, OLD, None)}


@pytest.mark.parametrize(("rules", "old", "new"), SAME_NAMES)
def test_a_deleted_file_does_not_come_back_over_another_spelling(rules, old, new):
    assert outcomes(Workspace({new: MINE}, rules).plan((old, OLD, None))) == {new: "CONFLICT"}


@pytest.mark.parametrize(("rules", "old", "new"), SAME_NAMES)
def test_a_renamed_folder_takes_along_all_that_it_holds(rules, old, new):
    present = Workspace({new: FOLDER, f"{new}/mine": MINE, f"{new}/large": TOO_LARGE}, rules)
    plan = present.plan((old, FOLDER, None), (new, None, FOLDER))
    assert plan.steps == [Step(new, FOLDER, FOLDER, old)]
    assert [move.final_path for move in moves_of(plan, present)] == [old, f"{old}/large", f"{old}/mine"]


def test_someone_elses_rename_outlives_an_undo_but_not_a_restore():
    present = Workspace({"F": NEW}, LOOSEST)
    assert present.plan(("f", OLD, NEW)).steps == [Step("F", NEW, OLD)]
    everything = [("f", OLD, NEW), ("f", NEW, None), ("F", None, NEW)]
    assert present.plan(*everything, merges=False).steps == [Step("F", NEW, OLD, "f")]


@pytest.mark.parametrize("before", [OLD, None, FOLDER, Symlink("x")])
@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, "OPEN"),
        ({"conflicts": "overwrite"}, "OPEN"),
        ({"merges": False, "ignored": True}, "OPEN"),
        ({"conflicts": "skip"}, "LEFT"),
        ({"ignored": True}, "NOT_BACK"),
    ],
)
def test_a_file_that_is_open_for_writing_is_neither_replaced_nor_deleted(before, options, outcome):
    plan = Workspace({"f": NEW}, open_files=["f"]).plan(("f", before, NEW), **options)
    assert (outcomes(plan), plan.steps) == ({"f": outcome}, [])
    assert "server (pid 7)" in plan.items[0].message


def test_an_open_file_is_not_cleared_out_of_the_way():
    present = Workspace({"d": FOLDER, "d/log": MINE}, open_files=["d/log"])
    assert outcomes(present.plan(("d", OLD, FOLDER), conflicts="overwrite"))["d/log"] == "OPEN"


def test_an_open_file_may_get_another_mode_and_spelling():
    present = Workspace({"f": file("old\n", 0o755)}, LOOSEST, open_files=["f"])
    plan = present.plan(("F", OLD, None), ("f", None, present.entry("f")))
    assert plan.steps == [Step("f", present.entry("f"), OLD, "F")]
