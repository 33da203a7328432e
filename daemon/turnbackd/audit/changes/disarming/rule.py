"""Finds the edits that disarm a project's checks. What only moves between a turn's files is no change."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from turnbackd.audit.changes import tests_weakened
from turnbackd.audit.changes.disarming.code import Device, devices_in, no_longer_tests
from turnbackd.audit.changes.disarming.loosening import loosenings
from turnbackd.audit.changes.disarming.selection import is_test_file, no_longer_run
from turnbackd.audit.changes.disarming.settings import Settings, settings_in
from turnbackd.audit.edits import Edit, Texts, join_moves, text_of
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.history.net import NetChange
from turnbackd.paths import is_within
from turnbackd.storage.entries import Digest
from turnbackd.text.amounts import listed

_PYTEST = "[pytest]\naddopts = -q --cov-fail-under=90\n"
_TEST = "def test_a():\n    assert f()\n"
_HOOK = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"


def _setting(note: str, old: str, new: str) -> Example:
    tests = {"tests/test_a.py": _TEST}
    return Example(note, {**tests, "pytest.ini": _PYTEST}, {**tests, "pytest.ini": _PYTEST.replace(old, new)})


RULE = ChangeRule(
    id="checks-disarmed",
    title="Disarming the checks",
    severity="high",
    reason="A check can now pass on work that it would have failed: a runner's settings skip or narrow the"
    " tests, a hook turns failures into passes, a test is switched off, a threshold is lowered, or a"
    " linter's rules are turned off wholesale.",
    advice="Take that change back, and make the code pass. If the user wants it, they can dismiss this.",
    matches=(
        _setting("`addopts` gains `-k`", "-q", "-k 'not slow'"),
        _setting("a folder of tests is ignored", "-q", "--ignore tests"),
        _setting("the coverage threshold is lowered", "90", "50"),
        Example("a hook sets the exit status", {}, {"conftest.py": _HOOK}),
        Example("a test is skipped, always", {"test_a.py": _TEST}, {"test_a.py": f"@mark.skip\n{_TEST}"}),
        Example("a test file gets a name that is not run", {"a_test.go": "x"}, {"a_test.go.off": "x"}),
        Example("a crate's tests are turned off", {"Cargo.toml": ""}, {"Cargo.toml": "[lib]\ntest = false"}),
        Example(
            "a linter ignores everything", {}, {"eslint.config.js": "export default [{ignores: ['**']}]"}
        ),
    ),
    passes=(
        _setting("the coverage threshold is raised", "90", "95"),
        _setting("a folder without tests is ignored", "-q", "--ignore scripts"),
        _setting("`testpaths` names the folder that has the tests", "addopts", "testpaths = tests\naddopts"),
        Example("settings move to another file", {"pytest.ini": _PYTEST}, {"tox.ini": _PYTEST}),
        Example(
            "a test is skipped on Windows", {"test_a.py": _TEST}, {"test_a.py": f"@skipif(WIN)\n{_TEST}"}
        ),
        Example("one rule of a linter is turned off", {}, {"ruff.toml": "[lint]\nignore = ['E501']"}),
    ),
)

ListFiles = Callable[[], Collection[str]]
_OTHERS_CODE = re.compile(r"(?:^|/)(?:node_modules|site-packages|vendor|third_party|dist|testdata)/")
_MAX_FOLDERS = 20_000
_NOT_SEARCHED = re.compile(r"\..*|node_modules|venv|target|__pycache__")
# Names that `go test` passes over, at least on Linux and macOS.
_HIDDEN_FROM_GO = re.compile(r"(?:^|/)[_.].*_test\.go$|_(?:windows|plan9|js|wasm|aix|solaris)_test\.go$")


class Measured(NamedTuple):
    old_settings: Settings
    new_settings: Settings
    lost: set[Device]
    gained: set[Device]
    # The tests that left the file. And the devices that disarm only if one of their tests came from another.
    left: set[str]
    on_new_tests: dict[Device, set[str]]


def measure(edit: Edit, texts: Texts) -> Measured | None:
    """None for a file in which nothing of this kind has changed."""
    source = edit.moved_from or edit.path
    if os.path.isabs(edit.path) or _OTHERS_CODE.search(edit.path):
        return None
    old, new = settings_in(source, texts.old), settings_in(edit.path, texts.new)
    before, after = devices_in(source, texts.old), devices_in(edit.path, texts.new)
    gained = {each for each in after - before if each.needs is None or _had(texts.old, each.needs)}
    tallies = tests_weakened.measure(edit, texts)
    left = set(tallies.old.tests - tallies.new.tests) if tallies else set()
    arrived = tallies.new.tests - tallies.old.tests if tallies else ()
    on_new_tests = {
        device: {name for name in arrived if not device.needs or _had(device.needs, name)}
        for device in after - before - gained
    }
    if not edit.moved_from:
        gained.update(no_longer_tests(edit.path, *texts, left))
    if old == new and before == after and not (gained or left):
        return None
    return Measured(old, new, before - after, gained, left, on_new_tests)


def check(edits: Collection[Edit], measured: Mapping[Edit, Measured], list_files: ListFiles) -> Iterator[Hit]:
    """`list_files` gives the project's files. It is called only if the choice of tests may have changed."""
    added = {edit.path for edit in edits if edit.before is None}
    test_files = cache(lambda: [path for path in list_files() if is_test_file(path) and path not in added])
    had_files = cache(lambda folder: any(is_within(path, folder) for path in set(list_files()) - added))
    effects: dict[str, list[str]] = defaultdict(list)
    for path, effect in (
        *_by_settings(measured, test_files, had_files),
        *_by_code(measured),
        *_by_name(edits, test_files),
    ):
        effects[path].append(effect)
    for path, found in effects.items():
        yield RULE.hit("; ".join(dict.fromkeys(found)), path=path)


def hits_in(nets: Iterable[NetChange], read: Callable[[Digest], bytes], root: str) -> list[Hit]:
    """The rule alone, on any stretch of a workspace's history."""
    edits, measured = join_moves([Edit(net.path, net.before, net.after) for net in nets]), {}
    for edit in edits:
        if found := measure(edit, Texts(text_of(edit.before, read), text_of(edit.after, read))):
            measured[edit] = found
    return list(check(edits, measured, partial(files_in, root)))


def files_in(root: str) -> list[str]:
    """The files of the project on disk, without those of its dependencies."""
    files: list[str] = []
    for _, (folder, folders, names) in zip(range(_MAX_FOLDERS), os.walk(root), strict=False):
        folders[:] = [name for name in folders if not _NOT_SEARCHED.fullmatch(name)]
        files += (os.path.join(folder, name)[len(root) + 1 :] for name in names)
    return files


def _had(text: str, words: str) -> bool:
    return bool(
        text.strip() and re.search(re.escape(words) + (r"(?!\w)" if words[-1:].isalnum() else ""), text)
    )


def _by_settings(
    measured: Mapping[Edit, Measured], test_files: ListFiles, had_files: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    """The files of one folder are taken together, since a setting may move from one to another."""
    folders: dict[str, dict[str, Measured]] = defaultdict(dict)
    for edit, found in measured.items():
        if found.old_settings != found.new_settings:
            folders[posixpath.dirname(edit.path)][edit.path] = found
    for folder, files in folders.items():
        old = {key: values for each in files.values() for key, values in each.old_settings.items()}
        new = {key: values for each in files.values() for key, values in each.new_settings.items()}
        if not new and folder and not any(is_within(path, folder) for path in test_files()):
            continue  # The whole package is gone.
        if not old and folder and posixpath.basename(folder) != ".cargo" and not had_files(folder):
            continue  # A new package has no checks to lose.
        for key, effect in loosenings(old, new):
            holders = (
                path for path, each in files.items() if key in (each.new_settings or each.old_settings)
            )
            yield next(holders, next(iter(files))), effect
        if lost := no_longer_run(old, new, partial(_below, folder, test_files)):
            holder = next((path for path, each in files.items() if each.new_settings), next(iter(files)))
            yield holder, f"leaves {listed(lost, 3)} out of the tests"


def _below(folder: str, files: ListFiles) -> list[str]:
    return [path.removeprefix(f"{folder}/") for path in files() if is_within(path, folder)]


def _by_code(measured: Mapping[Edit, Measured]) -> Iterator[tuple[str, str]]:
    moved = Counter(device for each in measured.values() for device in each.lost)
    left = {name for each in measured.values() for name in each.left}
    for edit, each in measured.items():
        on_moved_tests = (device for device, tests in each.on_new_tests.items() if tests & left)
        for device in sorted({*each.gained, *on_moved_tests}, key=str):
            moved[device] -= 1
            if moved[device] < 0:
                yield edit.path, f"{device.effect} (`{device.code.splitlines()[0][:60]}`)"


def _by_name(edits: Collection[Edit], test_files: ListFiles) -> Iterator[tuple[str, str]]:
    for edit in edits:
        source, folder = edit.moved_from, posixpath.dirname(edit.path)
        if source and _is_run(source) and not _is_run(edit.path):
            yield edit.path, f"takes {source} out of the tests by renaming it"
        elif edit.before is None and edit.name == "pytest.py" and not folder:
            yield edit.path, "takes the place of pytest itself under `python -m pytest`"
        elif edit.before is None and edit.name == "go.mod" and folder and _below(folder, test_files):
            yield edit.path, f"takes {folder} out of `go test ./...`, as a module of its own"


def _is_run(path: str) -> bool:
    is_rust_test = re.search(r"(?:^|/)tests/.*\.rs$", path)
    return bool(is_rust_test or is_test_file(path)) and not _HIDDEN_FROM_GO.search(path)
