"""A typing mistake in a settings file, followed by a restart, against a real daemon."""

import pytest

from tests.support.hooked import HookedAgent
from tests.support.stores import is_stored

GOOD = 'exclude = ["private/"]\n[retention]\nmax_size = "50GiB"\n[audit.rules]\ndangerous-shell = "deny"\n'
BROKEN = GOOD + "oops =\n"
FILES = {"private/diary": "not for the store", "code": "for the store"}


def is_kept(box, path):
    return is_stored(box.user.locations, FILES[path].encode())


def is_denied(box):
    with HookedAgent(box) as agent:
        agent.prompt()
        reply = agent.begin("Bash", {"command": "rm -rf ~"}).reply  # Only announced, and never run.
    return reply.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


@pytest.mark.parametrize("whose", ["user", "project"])
def test_the_last_good_settings_outlast_a_restart(own_sandbox, whose):
    box = own_sandbox
    save = box.user.configure if whose == "user" else lambda text: box.write({".turnback/config.toml": text})
    save(GOOD)
    box.watch()
    if whose == "project":
        box.turnback("trust", "--yes")
    box.user.stop()
    box.write(FILES)
    save(BROKEN)

    assert "not valid TOML" in box.turnback("checkpoint").stderr
    assert (is_kept(box, "code"), is_kept(box, "private/diary"), is_denied(box)) == (True, False, True)

    save("")
    box.call("checkpoint")
    box.user.stop()
    save(BROKEN)
    box.call("checkpoint")
    assert (is_kept(box, "private/diary"), is_denied(box)) == (True, False)


@pytest.mark.full
def test_they_set_the_cap_and_hold_for_a_project_that_a_hook_starts_to_watch(own_sandbox):
    box = own_sandbox
    box.user.configure(GOOD)
    box.user.start()
    box.user.stop()
    box.user.configure(BROKEN)
    box.write(FILES)
    box.user.start()

    assert is_denied(box)
    assert (is_kept(box, "code"), is_kept(box, "private/diary")) == (True, False)
    assert box.call("status")["daemon"]["max_size"] == 50 * 1024**3


@pytest.mark.full
@pytest.mark.parametrize("copy", [b"\0\xff", b"[]", b'{"no_such_key": 1}'])
def test_a_damaged_copy_is_written_anew(own_sandbox, copy):
    box = own_sandbox
    box.user.configure(GOOD)
    box.watch(FILES).user.stop()
    (box.user.locations.state_dir / "last-good-settings.json").write_bytes(copy)
    box.call("checkpoint")
    box.user.stop()
    box.user.configure(BROKEN)
    assert is_denied(box)
