"""Random work on a real directory: rewinding everyone gives the recorded tree, and redo the one before."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as some
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.conftest import WATCHERS
from tests.support.rig import Rig
from tests.support.trees import ODD_NAME, read_tree

# A disk that ignores case takes only names that are text, so `place` has another for ODD_NAME there.
paths = some.lists(some.sampled_from(["a", "b", ODD_NAME]), min_size=1, max_size=3).map("/".join)
contents = some.sampled_from([b"", b"one\n", b"two\n", b"one\ntwo\nthree\n", b"\0\xff"])


class Work(RuleBasedStateMachine):
    has_symlinks = True

    def __init__(self, top, config, root=None):
        super().__init__()
        self.rig = Rig(Path(tempfile.mkdtemp(dir=top)), config, root)
        self.root = self.rig.root
        (self.root / "a").mkdir()
        (self.root / "a/a").write_text("first\n")
        self.rig.start()
        self.run = None
        self.last = read_tree(self.root)
        # The tree when each turn began.
        self.trees = {}

    def teardown(self):
        self.rig.stop(cleanly=False)

    def place(self, name):
        """The path, with real directories made on the way to it."""
        path = self.root
        for part in name.split("/")[:-1]:
            path /= part
            if path.is_symlink() or not path.is_dir():
                self.clear(path).mkdir()
        return self.root / name

    def clear(self, path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        return path

    @rule(name=paths, content=contents)
    def write(self, name, content):
        path = self.place(name)
        (self.clear(path) if path.is_symlink() or path.is_dir() else path).write_bytes(content)

    @rule(name=paths)
    def make_folder(self, name):
        self.clear(self.place(name)).mkdir()

    @rule(name=paths)
    def delete(self, name):
        self.clear(self.place(name))

    @rule(source=paths, destination=paths)
    def rename(self, source, destination):
        with suppress(OSError):
            os.rename(self.place(source), self.place(destination))

    @rule(name=paths, mode=some.sampled_from([0o700, 0o750, 0o755, 0o777]))
    def chmod(self, name, mode):
        if (path := self.place(name)).exists() and not path.is_symlink():
            path.chmod(mode)

    @precondition(lambda self: self.has_symlinks)
    @rule(name=paths, to=some.sampled_from(["a", "../b", "nowhere", "."]))
    def symlink(self, name, to):
        self.clear(self.place(name)).symlink_to(to)

    @rule()
    def capture_mid_turn(self):
        self.rig.workspace.catch_up()

    @rule(in_run=some.booleans())
    def next_turn(self, in_run):
        self.end_turn()
        if in_run:
            self.run = self.rig.workspace.runs.begin(["work"])

    @rule(cleanly=some.booleans(), without=some.sampled_from([None, "tree.cache", "index.db"]), name=paths)
    def restart(self, cleanly, without, name):
        self.end_turn()
        directory = self.rig.workspace.directory
        self.rig.stop(cleanly=cleanly)
        if without:
            (directory / without).unlink(missing_ok=True)
        self.write(name, b"while it was down\n")
        self.rig.start()

    @precondition(lambda self: self.trees)
    @rule(data=some.data(), redo=some.booleans())
    def rewind(self, data, redo):
        self.end_turn()
        turn, present = data.draw(some.sampled_from(sorted(self.trees))), self.last
        report = self.rig.take_back(lambda selector: selector.rewind(f"T{turn}", "everyone"))
        assert read_tree(self.root) == self.trees[turn]
        self.end_turn()
        if redo and report.turn:
            assert not self.rig.take_back(lambda selector: selector.redo()).stops
            assert read_tree(self.root) == present
            self.end_turn()

    def end_turn(self):
        if self.run:
            self.rig.workspace.runs.end(self.run.id)
            self.run = None
        self.rig.checkpoint()
        number = self.rig.workspace.recorder.turns.last_number
        if number and number not in self.trees:
            assert number == len(self.trees) + 1
            self.trees[number] = self.last
        else:
            assert read_tree(self.root) == self.last, "something changed, and no turn has it"
        self.last = read_tree(self.root)


class WorkIgnoringCase(Work):
    has_symlinks = False

    def __init__(self, top, volume):
        self.new_names_are_upper = False
        super().__init__(top, "", Path(tempfile.mkdtemp(dir=volume)))

    def place(self, name):
        """What exists is spelt as it is listed, since FUSE caches each spelling apart for a second."""
        path = self.root
        for part in name.replace(ODD_NAME, "é c").split("/"):
            if not path.is_dir():
                self.clear(path).mkdir()
            listed = [each for each in os.listdir(path) if each.lower() == part]
            path /= listed[0] if listed else part.upper() if self.new_names_are_upper else part
        return path

    @rule(upper=some.booleans())
    def spell_new_names(self, upper):
        self.new_names_are_upper = upper

    @rule(data=some.data(), times=some.integers(1, 3))
    def rename_in_case(self, data, times):
        for _ in range(times):
            if names := sorted(read_tree(self.root).keys() - {""}):
                path = self.root / data.draw(some.sampled_from(names))
                path.rename(self.root / "t").rename(path.with_name(path.name.swapcase()))

    @precondition(lambda self: read_tree(self.root) != self.last)
    @rule()
    def undo_the_open_turn(self):
        self.end_turn()
        turn = max(self.trees)
        self.rig.undo(f"T{turn}")
        assert read_tree(self.root) == self.trees[turn]
        self.end_turn()


def limits(examples):
    # Shrinking on a real disk takes many minutes, and a failure is printed step by step without it.
    return settings(max_examples=examples, stateful_step_count=40, phases=[Phase.generate])


@pytest.mark.parametrize("examples", [6, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.parametrize("watcher", WATCHERS)
@pytest.mark.timeout(600)
def test_rewind_and_redo_are_exact(tmp_path, watcher, examples):
    run_state_machine_as_test(lambda: Work(tmp_path, WATCHERS[watcher]), settings=limits(examples))


@pytest.mark.full
@pytest.mark.timeout(600)
def test_rewind_and_redo_are_exact_on_a_disk_that_ignores_case(tmp_path, exfat_folder):
    run_state_machine_as_test(lambda: WorkIgnoringCase(tmp_path, exfat_folder), settings=limits(100))
