"""Every release's store opens and undoes. A later release's is refused untouched."""

import json
import tarfile

import pytest

from tests.formats.write_store import STORES
from tests.support.stores import alter_journal, run_sql
from tests.support.trees import read_tree
from turnback import __version__
from turnbackd.workspace.threads.registry import folder_name


def unpack(archive, box):
    """A workspace is known by its path, so its registration is moved to where the test has put it."""
    with tarfile.open(archive) as stored:
        stored.extractall(box.out, filter="fully_trusted")
    box.root.rmdir()
    (box.out / "project").rename(box.root)
    (box.out / "state").rename(box.user.locations.state_dir)
    (old,) = box.user.locations.workspaces_dir.iterdir()
    registration = old.rename(old.with_name(folder_name(str(box.root)))) / "workspace.json"
    moved = json.loads(registration.read_text()) | {"root": str(box.root), "mount_point": "/"}
    registration.write_text(json.dumps(moved))
    return json.loads((box.out / "expected.json").read_text()), registration.parent


def test_this_version_has_left_a_store():
    assert (STORES / f"{__version__}.tar.xz").exists(), "run `python -m tests.formats.write_store`"


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_store_of_each_release_opens_and_undoes(own_sandbox, archive):
    box = own_sandbox
    expected, _ = unpack(archive, box)
    assert folder_name("/home/me/my app") == "my_app-38d8f0bcc4da", (
        "a new name would lose every user's history"
    )

    assert box.call("fsck")["problems"] == []
    assert [[turn["id"], turn["kind"], turn["pinned"]] for turn in box.turns()] == expected["turns"]
    assert box.call("verify", status=True)["manifest_state"] == "trusted"
    assert {each["id"]: each["decision"] for each in box.call("audit")["findings"]}[expected["decided"]]
    assert box.call("task.show", task=expected["task"])["output"] == "noted\n"
    box.call("rewind", turn=expected["first"], scope="everyone")
    assert {path: list(entry) for path, entry in read_tree(box.root).items()} == expected["before_first"]
    box.call("gc")
    assert box.call("fsck")["problems"] == []


@pytest.mark.parametrize(
    "advance",
    [
        lambda state, folder: run_sql(state / "objects.db", "PRAGMA user_version = 2"),
        lambda state, folder: run_sql(folder / "index.db", "PRAGMA user_version = 2"),
        lambda state, folder: alter_journal(folder, b'{"v":1,"through"', b'{"v":2,"through"'),
        lambda state, folder: (folder / "journal/999999999999.jsonl").write_text('{"v":2,"new":true}\n'),
    ],
    ids=["store", "index", "carried lines", "journal"],
)
@pytest.mark.full
def test_a_newer_format_is_refused_untouched(own_sandbox, advance):
    box, state = own_sandbox, own_sandbox.user.locations.state_dir
    _, folder = unpack(STORES / f"{__version__}.tar.xz", box)
    advance(state, folder)
    before = read_tree(folder), (state / "objects.db").read_bytes()

    for command in (["log"], ["gc"], ["fsck", "--repair"], ["forget", "--all", "--yes"]):
        assert "newer than this Turnback reads" in box.turnback(*command, status=1).stderr

    box.user.stop()
    assert (read_tree(folder), (state / "objects.db").read_bytes()) == before
