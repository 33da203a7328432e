"""What observing costs: the same commands with and without the observer, in interleaved rounds."""

import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench import figures
from bench.measuring import interleaved, seconds, throwaway
from tests.support.sandbox import Sandbox

_TEST = "def test_{0}(tmp_path):\n    (tmp_path / 'f').write_text(str(sum(range(200_000))))\n"
_SOURCE = (
    '#include <stdio.h>\n#include <stdlib.h>\n#include <math.h>\nint f{0}(void) {{ return puts("{0}"); }}\n'
)


def _timed(box: Sandbox, command: Sequence[str], *, observed: bool) -> float:
    """Both sides run inside a turn, so the daemon's own recording costs them the same."""
    with box.user.client() as client:
        run = client.call("run.begin", workspace=box.root, command=["an-unknown-program"])["run"]
        prefix = box.user.locations.observer_command(run) if observed else []
        whole = [*prefix, *command]
        taken = seconds(
            lambda: subprocess.run(whole, cwd=box.root, env=box.env, check=True, stdout=subprocess.DEVNULL)
        )
        client.call("run.end", workspace=box.root, run=run, exit_code=0)
    assert not observed or box.call("show")["observed"]["extent"] == "whole"
    return taken


def _both(box: Sandbox, rounds: int, command: Sequence[str]) -> tuple[float, float]:
    sides: dict[str, Callable[[], float]] = {
        "observed": lambda: _timed(box, command, observed=True),
        "bare": lambda: _timed(box, command, observed=False),
    }
    times = interleaved(rounds, sides)
    return times["observed"], times["bare"]


def _fill(top: Path, files: int) -> None:
    for number in range(files):
        folder = top / f"folder{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}").write_text(f"{number}\n" * 20)


def _evict(top: Path) -> None:
    """Otherwise a small tree is read from memory, and a large one in part from the disk."""
    os.sync()
    for path in top.glob("*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def start() -> None:
    with throwaway() as box:
        observed, bare = _both(box.watch({"a": "1"}), 30, ["true"])
    figures.amount("Starting a command, beyond the bare one", observed - bare, "ms")


def work() -> None:
    with throwaway() as box:
        files = {f"test_{n}.py": "".join(_TEST.format(f"{n}_{m}") for m in range(15)) for n in range(20)}
        box.watch(
            files | {f"{n}.c": _SOURCE.format(n) for n in range(60)} | {".gitignore": "*.o\n.pytest_cache\n"}
        )
        commands = {
            "pytest, 300 tests": [sys.executable, "-m", "pytest", "-q"],
            "gcc, 60 files": ["sh", "-c", "for each in *.c; do cc -O2 -c $each; done"],
        }
        for name, command in commands.items():
            observed, bare = _both(box, 5, command)
            figures.ratio(name, observed, "bare", bare, "ms", 1.2)


def many_files() -> None:
    with throwaway() as box:
        _fill(box.root / "tree", 10_000)
        observed, bare = _both(box.watch(), 5, ["sh", "-c", "cp -r tree copy && rm -r copy"])
    figures.ratio("Copying and deleting 10,000 files", observed, "bare", bare, "ms", 3)


def deleting_elsewhere() -> None:
    times = {}
    for files in (10_000, 100_000):
        with throwaway() as box:
            box.watch({"a": "1"})
            rounds, data = [], box.user.home / "data"
            for _ in range(3 if files == 10_000 else 1):
                shutil.rmtree(data, ignore_errors=True)
                _fill(data, files)
                _evict(data)
                rounds.append(_timed(box, ["find", str(data), "-delete"], observed=True))
                assert box.call("show")["turn"]["files"] == files
            times[files] = statistics.median(rounds)
    figures.ratio("Deleting 100,000 files elsewhere", times[100_000], "10,000 files", times[10_000], "s", 11)


if __name__ == "__main__":
    figures.print_parts(__doc__, start, work, many_files, deleting_elsewhere)
