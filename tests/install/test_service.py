"""The service's files, and the daemon's life under a manager. The manager is a stand-in."""

import os
import plistlib
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import service_manager
from tests.support.hooked import HookedAgent
from turnback.install.service import Service
from turnback.launch import daemon_command
from turnback.system.managers import Launchd, Systemd
from turnback.system.shipped import shipped

AWKWARD = ["/a b/c", "100%", "$HOME", 'say "hi"', "back\\slash", "it's", "é", "new\nline", "a;b", "<&>"]


@pytest.fixture
def box(own_sandbox):
    own_sandbox.calls = service_manager.install(own_sandbox)
    return own_sandbox


def is_the_managers(box):
    return box.user.daemon_pid == int((box.user.home / "manager.pid").read_text())


def systemd_analyze(unit, runtime_dir):
    if not shutil.which("systemd-analyze"):
        subprocess.run("apt-get update -qq && apt-get install -qqy systemd", shell=True, check=True)
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(runtime_dir), "SYSTEMD_LOG_LEVEL": "debug"}
    command = ["systemd-analyze", "--user", "verify", unit]
    dump = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    del environment["SYSTEMD_LOG_LEVEL"]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.returncode, finished.stdout + finished.stderr) == (0, "")
    return dump


@pytest.mark.full
def test_systemd_accepts_the_plain_unit_and_the_written_one_and_reads_awkward_words_as_meant(
    box, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("unit")
    assert "Type: notify" in systemd_analyze(
        Path(shutil.copy(shipped("systemd/turnback.service"), folder)), folder
    )
    systemd_analyze(Path(box.json("service", "install", "--no-start", "--yes")["file"]), folder)

    unit = folder / "turnback.service"
    unit.write_text(
        Systemd().render([sys.executable, *AWKWARD], dict(zip("ABCDEFGHIJ", AWKWARD, strict=True)))
    )
    dump = systemd_analyze(unit, folder)
    for name, word in zip("ABCDEFGHIJ", AWKWARD, strict=True):
        assert f"Environment: {name}={word}\n" in dump


def test_the_plain_plist_and_the_written_one_parse():
    plain = plistlib.loads(shipped("launchd/local.turnback.daemon.plist").read_bytes())
    written = plistlib.loads(Launchd().render(AWKWARD, {"PATH": "/bin"}).encode())
    assert (plain["KeepAlive"], plain["RunAtLoad"]) == ({"SuccessfulExit": False}, True)
    assert written == plain | {"ProgramArguments": AWKWARD, "EnvironmentVariables": {"PATH": "/bin"}}


@pytest.mark.parametrize("is_abstract", [False, True])
def test_readiness_and_the_watchdog_arrive_on_a_notify_socket(own_sandbox, tmp_path_factory, is_abstract):
    user, address = own_sandbox.user, str(tmp_path_factory.mktemp("n") / "notify")
    variables = {"NOTIFY_SOCKET": "@" * is_abstract + address, "WATCHDOG_USEC": "200000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * is_abstract + address)
        manager.settimeout(30)
        with subprocess.Popen(daemon_command(user.locations), env=user.env | variables) as daemon:
            try:
                assert manager.recv(100) == b"READY=1"
                assert user.locations.socket.exists()
                assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            finally:
                daemon.send_signal(signal.SIGTERM)
            assert (
                next(said for said in iter(lambda: manager.recv(100), None) if said != b"WATCHDOG=1")
                == b"STOPPING=1"
            )
        assert daemon.returncode == 0


@pytest.mark.full
def test_a_daemon_on_demand_hands_over_and_clients_then_start_the_service(box):
    box.watch({"a": "1"})
    on_demand = box.user.daemon_pid
    with HookedAgent(box) as agent:
        agent.prompt()
        agent.write("a", "2")
        assert "an agent may not" in agent.shell("turnback service install --yes").stderr

        status = box.json("service", "install", "--yes")

        assert (status["running"], status["current"]) == (True, True)
        assert status["pid"] == box.user.daemon_pid != on_demand
        agent.write("b", "1")
        agent.stop()
        assert [(turn["kind"], turn["files"]) for turn in box.turns()] == [("agent", 2)]
        assert box.json("service", "install")["pid"] == status["pid"]

        box.turnback("stop")
        agent.prompt()
        assert is_the_managers(box)
    box.turnback("stop")
    box.turnback("log")
    assert is_the_managers(box)

    assert not box.json("service", "uninstall", "--yes")["installed"]
    assert box.user.daemon_pid and not is_the_managers(box)
    assert not Path(status["file"]).exists()


@pytest.mark.linux("systemd")
def test_no_start_only_writes_and_nothing_is_written_unasked(box):
    unit = box.user.home / ".config/systemd/user/turnback.service"
    assert "+Type=notify" in box.turnback("service", "install", status=2).stderr
    assert not unit.exists()

    box.turnback("service", "install", "--no-start", "--yes")

    assert str(box.user.locations.state_dir) in unit.read_text()
    assert {line.split()[2] for line in box.calls.read_text().splitlines()} == {"show"}
    assert box.user.daemon_pid is None


@pytest.mark.full
def test_without_a_manager_it_says_so_and_the_daemon_starts_on_demand(box):
    (box.user.home / "manager.down").touch()
    assert "Failed to connect to bus" in box.turnback("service", "install", "--yes", status=1).stderr
    box.turnback("watch")
    assert "not running" in box.turnback("service", "status").stdout
    assert "not installed" in box.turnback("service", "uninstall", "--yes").stdout


@pytest.mark.full
def test_under_launchd_the_daemon_hands_over_too(box, monkeypatch):
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    box.watch()
    service = Service(Launchd(), box.user.locations)

    service.install(service.plan_install(), start=True)

    assert is_the_managers(box)
    assert (service.status().pid, service.status().current) == (box.user.daemon_pid, True)
    assert "--take-over" in psutil.Process(box.user.daemon_pid).cmdline()
    service.uninstall(service.plan_uninstall())
    assert not (service.status().installed or is_the_managers(box))
