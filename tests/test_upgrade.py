"""A client meets a daemon of another version."""

import shlex
import subprocess
import sys

import pytest

from tests.support import service_manager
from turnback import __version__
from turnback.launch import daemon_command
from turnback.upgrade import is_older

AS_VERSION = (
    "import sys, turnback.protocol as p; p.VERSION = sys.argv.pop(1);"
    " import turnbackd.__main__ as m; sys.exit(m.main())"
)


def command_as(box, version):
    return [sys.executable, "-c", AS_VERSION, version, *daemon_command(box.user.locations)[-4:]]


def start_as(box, version):
    subprocess.run([*command_as(box, version), "--detach"], env=box.env, check=True)


def version_after_a_command(box):
    return box.json("status")["daemon"]["version"]


def test_an_older_daemon_makes_way_once_it_is_idle_and_loses_nothing(own_sandbox):
    box = own_sandbox
    start_as(box, "0.1.0")
    box.watch({"a": "1"})
    with box.turn():
        box.write({"a": "2"})
        assert version_after_a_command(box) == "0.1.0"

    assert version_after_a_command(box) == __version__
    box.call("undo")
    assert box.read("a") == "1"


def test_a_newer_daemon_is_left_alone(own_sandbox):
    start_as(own_sandbox, "99.0")
    assert version_after_a_command(own_sandbox) == "99.0"


@pytest.mark.full
def test_doctor_names_a_service_that_still_runs_the_older_one(own_sandbox):
    box = own_sandbox
    service_manager.install(box)
    unit = box.user.home / ".config/systemd/user/turnback.service"
    box.turnback("service", "install", "--no-start", "--yes")
    unit.write_text(f"{unit.read_text()}ExecStart={shlex.join(command_as(box, '0.0.9'))}\n")

    assert version_after_a_command(box) == "0.0.9"
    assert "the daemon is version 0.0.9" in box.turnback("doctor").stdout


@pytest.mark.parametrize(
    ("old", "new"), [("0.9.0", "0.10.0"), ("1.0.0rc1", "1.0.0"), ("1.0rc2", "1.0rc10"), ("", "0.1")]
)
def test_versions_are_ordered_by_their_numbers(old, new):
    assert is_older(old, new)
    assert not (is_older(new, old) or is_older(new, new))
