"""Paths longer than the kernel takes in one system call."""

import pytest

from tests.conftest import WATCHERS
from tests.support.rig import Rig
from tests.support.sandbox import wait_for
from turnbackd.paths.long_paths import lexists, listdir, lstat

NAME = "d" * 200
DEEP = "/".join([NAME] * 45)
GO_DOWN = f"for _ in $(seq 45); do mkdir -p {NAME}; cd -P {NAME}; done"
LISTING = "find . -printf '%p %y %m %l\\n' -type f -execdir cat {} \\; | sort"


@pytest.mark.full
@pytest.mark.parametrize(
    "work",
    [
        f"{GO_DOWN}; echo x > edited; rm gone link; echo n > new; chmod 700 mode; mkdir folder",
        f"rm -r {NAME}",
        f"{GO_DOWN}; {GO_DOWN}; echo n > new",
    ],
    ids=["edits", "all deleted", "deeper still"],
)
def test_undo_and_redo_restore_a_path_over_4096_bytes(each_watcher, work):
    box = each_watcher
    box.bash(f"echo a > a; {GO_DOWN}; echo 1 | tee edited gone mode; ln -s edited link; chmod 755 .")
    before = box.bash(LISTING).stdout
    box.watch()
    with box.turn():
        box.bash(f"echo x > a; {work}")
    after = box.bash(LISTING).stdout

    assert box.call("undo")["skipped"] == 0
    assert box.bash(LISTING).stdout == before
    box.call("redo")
    assert box.bash(LISTING).stdout == after


@pytest.mark.parametrize("watcher", WATCHERS)
def test_a_long_path_that_has_not_changed_is_not_dirty(sandbox, watcher):
    sandbox.bash(f"{GO_DOWN}; echo 1 > file; echo '*.o' > .gitignore; echo 1 > built.o")
    rig = Rig(sandbox.root.parent, WATCHERS[watcher]).start()
    try:
        capture = rig.workspace.capture
        wait_for(lambda: rig.checkpoint() is None and not capture.sweep())
        assert capture.coverage.is_ignored(f"{DEEP}/built.o")
    finally:
        rig.stop()


def test_a_missing_part_of_a_long_path_is_an_ordinary_error(tmp_path):
    assert not lexists(f"{tmp_path}/{DEEP}")
    for call in (lstat, listdir):
        with pytest.raises(FileNotFoundError):
            call(f"{tmp_path}/{DEEP}")
