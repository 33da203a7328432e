import ctypes
import errno
import sys

import pytest

from tests.support.rig import Rig

pytestmark = pytest.mark.linux("inotify")
if sys.platform == "linux":
    from watchdog.observers import inotify_c

    from turnbackd.watching.inotify import InotifySource


def test_a_drain_is_a_barrier(tmp_path):
    heard = set()
    source = InotifySource(str(tmp_path), heard.update)
    source.watch("", tmp_path.stat().st_dev)
    for number in range(2000):
        (tmp_path / str(number)).touch()
        source.drain()
        assert str(number) in heard
    source.close()


def test_folders_past_the_watch_limit_are_scanned_and_the_limit_is_named(tmp_path, monkeypatch):
    """The real limit is the whole machine's, so only the kernel's refusal is stood in for."""
    add_watch = inotify_c.inotify_add_watch

    def refuse_deep(descriptor, path, mask):
        if not path.endswith(b"/deep"):
            return add_watch(descriptor, path, mask)
        ctypes.set_errno(errno.ENOSPC)
        return -1

    monkeypatch.setattr(inotify_c, "inotify_add_watch", refuse_deep)
    rig = Rig(tmp_path)
    (rig.root / "deep").mkdir()
    (rig.root / "deep/a").write_text("1")
    rig.start()
    (rig.root / "deep/a").write_text("2")
    rig.take_back(lambda selector: selector.undo([]))
    assert (rig.root / "deep/a").read_text() == "1"
    assert "max_user_watches" in rig.workspace.capture.source.problem.hint
    rig.stop()


def test_a_full_scan_finds_a_write_through_a_link_made_outside(tmp_path):
    rig = Rig(tmp_path)
    (rig.root / "a").write_text("1")
    rig.start()
    (tmp_path / "link").hardlink_to(rig.root / "a")
    (tmp_path / "link").write_text("2")
    assert rig.checkpoint() is None
    capture = rig.workspace.capture
    capture.mark(capture.sweep(everything=True))
    assert rig.checkpoint() == "T1"
    rig.stop()
