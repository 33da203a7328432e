"""`python -m turnbackd`: becomes the one daemon of a state folder, in the foreground or detached."""

import argparse
import fcntl
import gc
import logging
import os
import resource
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from turnback.paths import Locations
from turnback.protocol import VERSION
from turnback.protocol.errors import TurnbackError

_LOG_BYTES = 2 * 1024 * 1024
_OLD_LOGS = 2
_OPEN_FILES = 10_240
# A hook's answer passes between threads many times, and each time may wait this long for a busy one.
_SWITCH_INTERVAL_S = 0.0005
# By default it is 700, and a large turn then spends much of its time in collections that free nothing.
_ALLOCATIONS_PER_COLLECTION = 20_000
# A client holds the lock for an instant, to see whether a daemon does.
_LOCK_ATTEMPTS = 20
_LOCK_RETRY_S = 0.01
_HAND_OVER_S = 80


def main() -> int:
    parser = argparse.ArgumentParser(prog="turnbackd", description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--state", type=Path, required=True)
    parser.add_argument("--detach", action="store_true", help="return once the daemon listens")
    parser.add_argument("--take-over", action="store_true", help="first ask a running daemon to stop")
    arguments = parser.parse_args()
    locations = Locations(arguments.config.absolute(), arguments.state.resolve())
    os.chdir("/")
    try:
        locations.create_state_dir()
        lock = _take_over(locations) if arguments.take_over else _take_lock(locations)
        if lock is None:
            if not arguments.detach:
                print("error: a daemon is already running; `turnback stop` ends it", file=sys.stderr)
            return 0 if arguments.detach else 1
        on_listening = _detach() if arguments.detach else lambda: None
        with suppress(OSError):  # We work without either, so a full disk need not stop us.
            locations.version_file.write_text(f"{VERSION}\n")
            os.truncate(lock, 0)
            os.write(lock, b"%d\n" % os.getpid())
        _run(locations, on_listening, echo_log=not arguments.detach)
    except (OSError, TurnbackError) as error:
        logging.getLogger(__name__).info("cannot go on: %s", error)
        print("; ".join([f"error: {error}", *getattr(error, "hints", ())]), file=sys.stderr)
        return 1
    return 0


def _take_lock(locations: Locations) -> int | None:
    lock = os.open(locations.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(_LOCK_ATTEMPTS):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(_LOCK_RETRY_S)
    os.close(lock)
    return None


def _take_over(locations: Locations) -> int | None:
    """Through the socket and not by a signal, since the pid in the lock file may not be written yet."""
    deadline = time.monotonic() + _HAND_OVER_S
    while (lock := _take_lock(locations)) is None and time.monotonic() < deadline:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect(os.path.realpath(locations.socket))
            connection.sendall(b'{"jsonrpc":"2.0","id":1,"method":"stop"}\n')
            connection.recv(4096)
    return lock


def _detach() -> Callable[[], None]:
    """Returns in a child. The parent exits when the child calls the result, or dies."""
    told, tell = os.pipe()
    if child := os.fork():
        os.close(tell)
        if os.read(told, 1):
            os._exit(0)
        os.waitpid(child, 0)
        os._exit(1)
    os.close(told)
    os.setsid()

    def release_parent() -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for standard in (0, 1, 2):
            os.dup2(nowhere, standard)
        os.close(nowhere)
        with suppress(BrokenPipeError):  # Whoever started us has given up waiting.
            os.write(tell, b"1")
        os.close(tell)

    return release_parent


def _run(locations: Locations, on_listening: Callable[[], None], *, echo_log: bool) -> None:
    # What imports create lives to the end, so the collector need never look at it.
    gc.disable()
    import asyncio

    from turnbackd.paths.icloud import forbid_fetching
    from turnbackd.server.daemon import serve
    from turnbackd.server.table import load_methods

    forbid_fetching()
    load_methods()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    gc.enable()

    log_file = RotatingFileHandler(
        locations.log_file,
        maxBytes=_LOG_BYTES,
        backupCount=_OLD_LOGS,
        encoding="utf-8",
        errors="backslashreplace",
    )
    handlers: list[logging.Handler] = [log_file, logging.StreamHandler()] if echo_log else [log_file]
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    asyncio.run(serve(locations, on_listening))


if __name__ == "__main__":
    sys.exit(main())
