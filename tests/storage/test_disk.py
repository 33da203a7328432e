import errno
import fcntl
import os
import sys

import pytest

from turnbackd.storage.disk import Disk


@pytest.fixture
def on_a_mac(monkeypatch):
    """Gives a function that sets how the full sync fails, and returns the list of the syncs that are made."""

    def failing_with(code):
        made = []

        def full_sync(descriptor, command):
            made.append("full")
            if code:
                raise OSError(code, os.strerror(code))

        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", full_sync)
        monkeypatch.setattr(os, "fsync", lambda descriptor: made.append("plain"))
        return made

    return failing_with


@pytest.mark.parametrize("code", [0, errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_volume_that_refuses_the_full_sync_gets_a_plain_one(on_a_mac, tmp_path, code):
    made = on_a_mac(code)
    Disk().sync(tmp_path)
    assert made == (["full", "plain"] if code else ["full"])


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
def test_a_failed_write_is_not_taken_for_a_refusal(on_a_mac, tmp_path, code):
    on_a_mac(code)
    with pytest.raises(OSError, match=os.strerror(code)):
        Disk().sync(tmp_path)
