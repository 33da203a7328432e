"""What the daemon does for editors."""

import base64

import pytest

from tests.support.trees import ODD_NAME
from turnback import TurnbackError


def sides(box, turn, path):
    found = box.call("diff.file", turn=turn, path=path)
    return base64.b64decode(found["before_b64"]), base64.b64decode(found["after_b64"])


def test_both_sides_of_a_change_are_exact(sandbox):
    sandbox.watch({"edited": b"\xff\r\n", "gone": "old\n", "same": "same\n"})
    with sandbox.turn():
        sandbox.write({"edited": b"\xfe\r\n", "gone": None, ODD_NAME: "new\n"})
    sandbox.write({"edited": "later\n"})
    assert sides(sandbox, "T1", "edited") == (b"\xff\r\n", b"\xfe\r\n")
    assert sides(sandbox, "T1", "gone") == (b"old\n", b"")
    assert sides(sandbox, "T1", ODD_NAME) == (b"", b"new\n")
    with pytest.raises(TurnbackError, match="T1 did not change same"):
        sides(sandbox, "T1", "same")


def test_a_file_too_large_for_one_message_is_refused(sandbox):
    sandbox.watch()
    with sandbox.turn():
        sandbox.write({"large": bytes(4 * 2**20 + 1)})
    with pytest.raises(TurnbackError, match="limit of 4 MiB"):
        sides(sandbox, "T1", "large")
