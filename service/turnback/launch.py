"""Starting the daemon on demand, and waiting for it to go."""

import fcntl
import os
import subprocess
import sys
import time
from _socket import socket
from pathlib import Path

from turnback.connection import connect
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

# The daemon outlives the shell that started it, so it must not carry that shell's secrets around.
_KEPT_VARIABLES = ("HOME", "PATH", "LANG", "TZ", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "TURNBACK_HOME")
_PATIENCE_S = 30
_SERVICE_PATIENCE_S = 3
_POLL_S = 0.01


def daemon_command(locations: Locations) -> list[str]:
    """Runs the daemon in the foreground. File names are UTF-8 to it, whatever the locale."""
    python = [sys.executable, "-P", "-X", "utf8", "-m", "turnbackd"]
    return [*python, "--config", str(locations.config_file), "--state", str(locations.state_dir)]


def start_daemon(locations: Locations) -> socket:
    """Starts the service, or else a detached daemon, and connects to it."""
    deadline = time.monotonic() + _PATIENCE_S
    may_ask_manager = locations.service_file.exists()
    try:
        locations.create_state_dir()
        # The daemon's own lock is enough for safety. This one keeps many clients from all spawning one.
        with open(locations.state_dir / "launch.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            while time.monotonic() < deadline:
                if connection := connect(locations):
                    return connection
                if is_running(locations):
                    time.sleep(_POLL_S)  # It is starting, or on its way out.
                elif may_ask_manager:
                    may_ask_manager = False
                    _start_service(locations)
                else:
                    _spawn(locations)
    except OSError as error:
        message = f"cannot start the daemon in {locations.state_dir}: {error.strerror}"
        raise TurnbackError(ErrorKind.UNREACHABLE, message) from error
    raise TurnbackError(
        ErrorKind.UNREACHABLE,
        f"a daemon holds {locations.lock_file} but does not answer",
        f"that file holds its pid, and its log is {locations.log_file}",
    )


def is_running(locations: Locations) -> bool:
    try:
        with open(locations.lock_file) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def wait_until_gone(pid: int) -> None:
    import psutil

    deadline = time.monotonic() + _PATIENCE_S * 4
    try:
        daemon = psutil.Process(pid)
        # Its main thread counts as a zombie while others still hold its lock and socket.
        while daemon.status() != psutil.STATUS_ZOMBIE or daemon.num_threads() > 1:
            if time.monotonic() > deadline:
                raise TurnbackError(ErrorKind.FAILED, f"the daemon (pid {pid}) is still finishing its work")
            time.sleep(_POLL_S)
    except psutil.NoSuchProcess:
        pass


def _start_service(locations: Locations) -> None:
    """Tries the service manager. If it fails, as over ssh to a Mac, the caller spawns a daemon."""
    from turnback.system.managers import this_manager

    try:
        this_manager().start()
    except TurnbackError:
        return
    deadline = time.monotonic() + _SERVICE_PATIENCE_S
    while not is_running(locations) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def drop_telemetry_variables() -> None:
    """Drops `OTEL_*` in a process that an agent starts, since its project could redirect telemetry."""
    for name in _telemetry_variables():
        del os.environ[name]


def _telemetry_variables() -> list[str]:
    from turnback.protocol.agents import SHELL_VARIABLES  # Only a start of the daemon should pay for it.

    is_users = SHELL_VARIABLES.isdisjoint(os.environ)
    return [name for name in os.environ if is_users and name.startswith("OTEL_")]


def _spawn(locations: Locations) -> None:
    """Returns once the daemon listens, or has found another in its place."""
    finished = subprocess.run(
        [*daemon_command(locations), "--detach"],
        cwd="/",
        env={
            name: os.environ[name]
            for name in (*_KEPT_VARIABLES, *_telemetry_variables())
            if name in os.environ
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        text=True,
        errors="replace",
    )
    if finished.returncode != 0:
        cause = finished.stderr.strip().rpartition("\n")[2].removeprefix("error: ")
        raise TurnbackError(
            ErrorKind.UNREACHABLE, f"the daemon did not start: {cause}", f"its log is {locations.log_file}"
        )


if __name__ == "__main__":  # How the hook starts the daemon.
    drop_telemetry_variables()
    start_daemon(Locations(config_file=Path(sys.argv[2]), state_dir=Path(sys.argv[1])))
