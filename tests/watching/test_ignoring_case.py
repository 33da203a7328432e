"""Calls, held paths, coverage, the workspace's key and crashes, on a real disk that ignores case."""

import os
import shutil

import pytest

from tests.support.exfat import mounted_exfat
from tests.support.faults import sweep
from tests.support.hooked import HookedAgent
from tests.support.rig import Rig
from tests.support.trees import read_tree
from turnback import TurnbackError
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.reading import HashOnly

pytestmark = pytest.mark.full


def credits(box):
    return {change["path"]: change["attribution"] for change in box.call("show")["changes"]}


def rename(path, name):
    path.rename(path.with_name("t")).rename(path.with_name(name))


@pytest.fixture
def box(exfat_sandbox):
    return exfat_sandbox


@pytest.mark.parametrize("content", ["longer than it was\n", "new\n"])
def test_a_call_that_names_another_spelling_is_credited_and_undone(box, content):
    before = read_tree(box.watch({"Docs/README.md": "old\n"}).root)
    with HookedAgent(box, cwd=box.root.with_name("PROJECT")) as agent:
        agent.prompt()
        agent.write("docs/readme.md", content)
        agent.stop()
    assert credits(box) == {"Docs/README.md": "named"}
    box.call("undo")
    assert read_tree(box.root) == before


def test_a_call_that_replaces_the_file_in_its_own_spelling_owns_both_names(box):
    before = read_tree(box.watch({"README.md": "old\n"}).root)
    with HookedAgent(box) as agent:
        agent.prompt()
        with agent.call("Write", {"file_path": str(box.root / "readme.md")}):
            box.write({"README.md": None, "../new": "new\n"})
            (box.root / "../new").rename(box.root / "readme.md")
        agent.stop()
    assert credits(box) == {"README.md": "named", "readme.md": "named"}
    box.call("undo")
    assert read_tree(box.root) == before


@pytest.mark.parametrize("folder", ["node_modules", "../Outside"])
def test_a_held_path_comes_back_as_it_was_spelt(box, folder):
    box.watch({f"{folder}/Guest": "old\n"})
    before = read_tree(box.root.parent)
    with HookedAgent(box) as agent:
        agent.prompt()
        with agent.call("Write", {"file_path": os.path.normpath(box.root / folder.upper() / "GUEST")}):
            box.write({f"{folder}/Guest": None, f"{folder}/guest": "new\n"})
        agent.stop()
    after = read_tree(box.root.parent)
    box.call("undo")
    assert read_tree(box.root.parent) == before
    box.call("redo")
    assert read_tree(box.root.parent) == after


def test_one_folder_spelt_in_two_ways_is_one_workspace(box):
    box.write({"Sub/f": "1"})
    upper, lower = box.root.with_name("PROJECT"), box.root.with_name("project")
    roots = {box.call("watch", workspace=path)["workspace"] for path in (upper, box.root, lower / "SUB")}
    assert roots == {str(box.root)}
    before = read_tree(box.root)
    with box.turn():
        shutil.rmtree(box.root)
    box.call("undo", workspace=lower)
    assert read_tree(box.root) == before


def test_the_rules_of_coverage_ignore_case_too(box):
    box.write({"Built.O.log": "1", "Tracked.log": "1", ".GITIGNORE": "*.LOG\n", "SÉCRET/key": "1"})
    box.write({".turnback/config.toml": 'exclude = ["sécret/"]\n'})
    box.bash("git init -q; git add -f Tracked.log")
    rename(box.root / "Tracked.log", "tracked.log")
    rename(box.root / ".git", ".GIT")
    box.turnback("trust", "--yes")
    left_out = {each["path"] for each in box.watch().call("status")["workspace"]["unprotected"]}
    assert left_out == {"Built.O.log", "SÉCRET"}
    # git's own data is recorded as such, and not as files: the three are tracked.log and the two of settings.
    assert box.call("status")["workspace"]["files"] == 3


def test_forget_erases_every_spelling(box):
    box.watch({"Key": "first secret"})
    with box.turn():
        box.write({"Key": None, "key": "second secret"})
    with box.turn():
        box.write({"key": None})
    box.call("forget", path="KEY")
    for turn in ("T1", "T2"):
        box.turnback("cat", "key", "--before", turn, status=1)
    assert box.call("fsck")["problems"] == []


def test_a_file_that_is_open_under_another_spelling_is_found(box):
    box.watch({"Data.csv": "1\n"})
    with box.turn():
        box.write({"Data.csv": "2\n"})
    with open(box.root / "DATA.CSV", "a"), pytest.raises(TurnbackError, match="open for writing"):
        box.call("undo")


def test_the_empty_top_of_a_volume_is_learnt_without_a_write(tmp_path):
    with mounted_exfat(tmp_path) as top:
        rig = Rig(tmp_path / "rig", root=top).start()
        try:
            assert os.listdir(top) == []
            rig.turn({"Name": "1"})
            rename(top / "Name", "name")
            rig.undo(rig.checkpoint())
            assert os.listdir(top) == ["Name"]
        finally:
            rig.stop()


@pytest.mark.parametrize("fault", ["EIO", "kill"])
def test_renames_in_case_are_whole_or_nothing_with_a_fault_at_every_operation(tmp_path, exfat_folder, fault):
    def trial(number):
        rig = Rig(tmp_path / str(number), root=exfat_folder / str(number))
        (rig.root / "Src/node_modules").mkdir(parents=True)
        for name in ("Top", "Src/Edited", "Src/Deleted", "Src/node_modules/only-copy"):
            (rig.root / name).write_text(name)
        undone = read_tree(rig.root)
        rig.start()
        for name in ("Top", "Src/Edited", "Src"):
            rename(rig.root / name, os.path.basename(name).lower())
        rig.turn({"src/edited": "other", "src/Deleted": None})
        rig.stop()
        try:
            struck, _ = rig.undo_under_fault(fault, number, undone)
            if read_tree(rig.root) != undone:
                rig.undo("T1")
            assert read_tree(rig.root) == undone
        finally:
            rig.stop(cleanly=False)
        return struck

    assert sweep(trial) >= 20


@pytest.mark.parametrize("named", ["Src/Name", "Src/name", "SRC/NAME"])
def test_an_event_in_any_spelling_finds_both_halves_of_a_rename(tmp_path, exfat_folder, named):
    """Only the kernel's own drivers give events, so this one is made by hand."""
    (exfat_folder / "Src").mkdir()
    (exfat_folder / "Src/Name").write_text("1")
    rig = Rig(tmp_path, root=exfat_folder).start()
    try:
        rename(rig.root / "Src/Name", "name")
        capture = rig.workspace.capture
        capture.mark([named])
        seen = capture.look(HashOnly(), Boundary.CALL, sweep=False).changes
        assert [(each.path, bool(each.after)) for each in seen] == [("Src/Name", False), ("Src/name", True)]
    finally:
        rig.stop(cleanly=False)


def test_a_volume_inside_a_workspace_has_rules_of_its_own(tmp_path):
    rig = Rig(tmp_path, 'exclude = ["*.img"]')
    with mounted_exfat(rig.root) as volume:
        for path in (rig.root / "Name", volume / "Name"):
            path.write_text("1")
        rig.start()
        try:
            rename(volume / "Name", "name")
            rig.undo(rig.turn({"name": "2"}))
            assert os.listdir(volume) == ["Name"]
            assert sorted(os.listdir(rig.root)) == ["Name", "exfat", "exfat.img"]
        finally:
            rig.stop()
