"""The table of what is protected, on both watchers."""

import mmap
import os

from tests.support.trees import read_tree

MIB = 1024 * 1024


def unprotected(box):
    return {each["path"]: each["reason"] for each in box.call("status")["workspace"]["unprotected"]}


def grow(path, size):
    path.touch()
    os.truncate(path, size)


def test_status_names_what_is_left_out_and_why(each_watcher):
    box = each_watcher
    box.write(
        {".gitignore": "build\n*.bin\ndata/\n.env\nvendor\n", ".env": "1", "build/o": "1", "dist/kept": "1"}
    )
    box.write({"env/pyvenv.cfg": "", "node_modules/tracked.js": "1", "node_modules/other.js": "1"})
    box.write({f"data/{number}": "" for number in range(5001)})
    grow(box.root / "ignored.bin", 11 * MIB)
    grow(box.root / "huge", 101 * MIB)
    os.mkfifo(box.root / "pipe")
    box.bash("git init -q; git add -f node_modules/tracked.js")
    found = unprotected(box.watch())
    expected = {
        "huge": "max_file_size",
        "ignored.bin": "10 MiB",
        "data": "5,000 files",
        "pipe": "FIFO",
        "build": "derived",
        "env": "derived",
        "node_modules/other.js": "derived",
    }
    assert found.keys() == expected.keys()
    assert all(reason in found[path] for path, reason in expected.items())


def test_a_file_that_becomes_tracked_becomes_protected(each_watcher):
    box = each_watcher
    box.bash("git init -q; echo build > .gitignore; mkdir build; echo 1 > build/kept")
    box.watch().bash("git add -f build/kept")
    with box.turn():
        box.write({"build": None})
    box.call("undo")
    assert box.read("build/kept") == "1\n"


def test_a_file_that_outgrew_the_limit_is_left_alone_and_comes_back_once_deleted(each_watcher):
    box = each_watcher.watch({"a": "small"})
    grow(box.root / "a", 101 * MIB)  # In a call or a run, it would be kept whole.
    box.call("checkpoint")
    (detail,) = box.call("undo", dry_run=True)["details"]
    assert (detail["status"], "too large" in detail["message"]) == ("skipped", True)
    box.write({"a": None})
    box.call("undo", turns=["T1"])
    assert box.read("a") == "small"


def test_a_file_that_shrank_into_coverage_is_never_deleted(each_watcher):
    grow(each_watcher.root / "a", 101 * MIB)
    box = each_watcher.watch()
    with box.turn():
        box.write({"a": "small"})
    assert box.call("undo", turns=["T1"])["skipped"] == 1
    assert box.read("a") == "small"


def test_edits_that_hide_from_a_careless_watcher_are_seen(each_watcher):
    box = each_watcher.watch(
        {"same-size": "aaaa", "mapped": "aaaa", "d/linked": "aaaa", "later-linked": "aaaa"}
    )
    os.link(box.root / "d/linked", box.root / "twin")
    box.call("checkpoint")
    before = read_tree(box.root)
    with box.turn():
        times = os.stat(box.root / "same-size")
        box.write({"same-size": "bbbb", "twin": "bbbb"})
        os.utime(box.root / "same-size", ns=(times.st_atime_ns, times.st_mtime_ns))
        with open(box.root / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = b"bbbb"
        os.link(box.root / "later-linked", box.root / "d/new-twin")
        box.write({"d/new-twin": "bbbb"})
    box.call("undo")
    assert read_tree(box.root) == before


def test_a_folder_that_is_moved_out_and_another_in(each_watcher):
    box = each_watcher.watch({"leaves/deep/a": "1"})
    before = read_tree(box.root)
    box.bash("mkdir -p $OUT/arrives/deep; echo 1 > $OUT/arrives/deep/b")
    with box.turn():
        box.bash("mv leaves $OUT; mv $OUT/arrives .")
        box.call("checkpoint")
        box.bash("echo 2 > $OUT/leaves/deep/a; echo 2 > arrives/deep/c")
    box.call("undo")
    assert read_tree(box.root) == before
    box.write({"leaves/deep/a": "seen again"})
    assert box.call("show")["changes"][0]["path"] == "leaves/deep/a"


def test_a_repository_that_is_made_above_the_root_is_noticed(sandbox):
    sandbox.watch({"notes.log": "1"})
    sandbox.bash("cd .. && git init -q && echo '*.log' > .gitignore")
    sandbox.call("checkpoint")
    assert list(unprotected(sandbox)) == ["notes.log"]
