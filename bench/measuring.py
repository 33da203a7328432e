"""A throwaway user to measure, and the instruments."""

import random
import re
import secrets
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.sandbox import Sandbox, User


@contextmanager
def throwaway(config: str = "") -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory(prefix="turnback-bench-") as base:
        user = User(Path(base, "user"), config)
        try:
            yield Sandbox(user, Path(base))
        finally:
            user.stop()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def memory_mb(user: User) -> tuple[float, float]:
    """The daemon's resident memory now, and its peak. Linux only."""
    status = Path(f"/proc/{user.daemon_pid}/status").read_text()
    kib = dict(re.findall(r"(Vm\w+):\s+(\d+)", status))
    return int(kib["VmRSS"]) * 1024 / 1e6, int(kib["VmHWM"]) * 1024 / 1e6


def disk_mb(directory: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", directory]).split()[0]) * 1024 / 1e6


def median_ms(action: Callable[[], object], rounds: int) -> float:
    return statistics.median(seconds(action) for _ in range(rounds)) * 1000


def interleaved(
    rounds: int, measures: dict[str, Callable[[], float]], *, warm_up: bool = True
) -> dict[str, float]:
    """The median of each in milliseconds. A round to warm up does not count.

    Each round has its own order, so that no tool always meets what another leaves running in the background.
    """
    chance = random.Random(0)
    orders = [chance.sample(list(measures), len(measures)) for _ in range(rounds + warm_up)]
    samples = [{name: measures[name]() for name in order} for order in orders][-rounds:]
    return {name: statistics.median(sample[name] for sample in samples) * 1000 for name in measures}


def cpu_percent(user: User, during: Callable[[], object]) -> float:
    """The daemon's share of one core."""
    daemon = psutil.Process(user.daemon_pid)
    before = sum(daemon.cpu_times()[:2])
    elapsed = seconds(during)
    return (sum(daemon.cpu_times()[:2]) - before) / elapsed * 100


def editor(root: Path, paths: Sequence[str]) -> Callable[[], None]:
    """Gives those files content that no store has seen."""

    def edit() -> None:
        for path in paths:
            with open(root / path, "a") as file:
                file.write(f"# {secrets.token_hex(8)}\n")

    return edit


def socket_checkpoint_ms(box: Sandbox, path: str, rounds: int, root: Path | None = None) -> float:
    root = root or box.root
    edit, times = editor(root, [path]), []
    with box.user.client() as client:
        for _ in range(rounds):
            edit()
            started = time.perf_counter()
            changes = client.call("checkpoint", workspace=root)["changes"]
            times.append(time.perf_counter() - started)
            assert changes == 1
    return statistics.median(times) * 1000
