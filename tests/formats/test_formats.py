"""Every release's store opens and undoes. A later release's is refused untouched."""

import hashlib
import json
import tarfile

import pytest

from tests.formats.record_attributions import attributions
from tests.formats.record_release import RELEASES, answer, events
from tests.support.stores import alter_journal, run_sql
from tests.support.trees import read_tree

STORES = sorted(RELEASES.glob("*/store.tar.xz"), key=lambda path: path.parent.name)
# Messages for people may be reworded.
_PROSE = {"message", "advice", "hint", "hints", "next_action", "notes"}


def unpack(archive, box):
    """A workspace is known by its path, so its folder is renamed as the first release would name it here."""
    with tarfile.open(archive) as stored:
        stored.extractall(box.out, filter="fully_trusted")
    box.root.rmdir()
    (box.out / "project").rename(box.root)
    (box.out / "state").rename(box.user.locations.state_dir)
    box.user.configure("[retention]\ndays = 36500\n")
    (old,) = box.user.locations.workspaces_dir.iterdir()
    name = f"project-{hashlib.sha256(bytes(box.root)).hexdigest()[:12]}"
    registration = old.rename(old.with_name(name)) / "workspace.json"
    moved = json.loads(registration.read_text()) | {"root": str(box.root), "mount_point": "/"}
    registration.write_text(json.dumps(moved))
    return json.loads((box.out / "expected.json").read_text()), registration.parent


def cut_to(released, today):
    """`today`, without the fields that came after the release, and with the release's wording."""
    if isinstance(released, dict) and isinstance(today, dict):
        shared = released.keys() & today.keys()
        return {key: released[key] if key in _PROSE else cut_to(released[key], today[key]) for key in shared}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(cut_to, released, today))
    return today


@pytest.mark.parametrize("archive", STORES, ids=lambda path: path.parent.name)
@pytest.mark.linux("names that are not UTF-8, which these stores hold")
def test_a_store_of_each_release_gives_the_same_answers_and_undoes(own_sandbox, archive):
    box = own_sandbox
    expected, folder = unpack(archive, box)

    def as_released(released, today):
        return cut_to(released, json.loads(json.dumps(today).replace(str(box.root), expected["root"])))

    assert box.call("fsck")["problems"] == []
    for method, params, released in expected["answers"]:
        if "skipped" in released:
            # It no longer counts what is already as it was.
            released["skipped"] -= sum(each["message"] == "already as it was" for each in released["details"])
            for detail in released["details"]:
                detail.pop("other_half", None)  # A rename is one detail now, as the changelog says.
        assert as_released(released, answer(box, method, params)) == released, (method, params)
    assert as_released(expected["events"], events(box)[: len(expected["events"])]) == expected["events"]

    box.call("gc")
    box.call("undo", turns=["T6"])
    assert (box.root / "large").read_bytes() == b"\0" + b"0123456789" * 250_000 + b"more\n"
    box.call("rewind", turn="T3", scope="everyone")
    assert {path: list(entry) for path, entry in read_tree(box.root).items()} == expected["before_T3"]
    box.call("gc")
    assert box.call("fsck")["problems"] == []
    box.call("unwatch")
    box.call("watch")
    assert box.journal_dir().parent == folder, "a new name for it would lose every user's history"


@pytest.mark.parametrize("index", ["kept", "rebuilt"])
def test_overlapping_and_background_work_keeps_the_turns_and_attributions_that_it_had(own_sandbox, index):
    expected, folder = unpack(RELEASES / "0.1.0/attributions.tar.xz", own_sandbox)
    if index == "rebuilt":
        for file in folder.glob("index.db*"):
            file.unlink()
    assert attributions(own_sandbox) == expected
    assert {each for *_, changes in expected for each in changes.values()} == {
        "named",
        "window",
        "unsure",
        "outside",
    }


@pytest.mark.parametrize(
    "advance",
    [
        lambda state, folder: run_sql(state / "objects.db", "PRAGMA user_version = 99"),
        lambda state, folder: run_sql(folder / "index.db", "PRAGMA user_version = 99"),
        lambda state, folder: alter_journal(folder, b'{"v":1,"through"', b'{"v":99,"through"'),
        lambda state, folder: (folder / "journal/999999999999.jsonl").write_text('{"v":99,"new":true}\n'),
    ],
    ids=["store", "index", "carried lines", "journal"],
)
@pytest.mark.full
def test_a_newer_format_is_refused_untouched(own_sandbox, advance):
    box, state = own_sandbox, own_sandbox.user.locations.state_dir
    _, folder = unpack(STORES[-1], box)
    advance(state, folder)
    before = read_tree(folder), (state / "objects.db").read_bytes()

    for command in (["log"], ["gc"], ["fsck", "--repair"], ["forget", "--all", "--yes"]):
        assert "newer than this Turnback reads" in box.turnback(*command, status=1).stderr

    box.user.stop()
    assert (read_tree(folder), (state / "objects.db").read_bytes()) == before
