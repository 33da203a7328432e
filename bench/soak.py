"""Half a year of turns in minutes, under a small cap: do disk, memory, descriptors and latency stay flat?

The daemon is the real one, and retention runs by its own schedule. Only its clock is ours, and it looks
whether anything is due every second rather than every 30.

    scripts/bench soak [TURNS]
"""

import random
import statistics
import struct
import subprocess
import sys
import threading

import psutil

from bench.measuring import median_ms, memory_mb, seconds, throwaway
from tests.support.sandbox import Sandbox
from turnback import Client
from turnback.launch import daemon_command
from turnback.paths import Locations
from turnbackd.maintenance.size_limit import disk_bytes

CAP_MIB = 64
FILES = 300
TURNS_A_DAY = 550
ROWS = 10
_WITH_OUR_CLOCK = """
import mmap, struct, sys, time
with open(sys.argv.pop(1), "rb") as file:
    ahead, real = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ), time.time
time.time = lambda: real() + struct.unpack("d", ahead)[0]
from turnbackd import __main__
from turnbackd.server import upkeep
upkeep._CHECK_S = 1
sys.exit(__main__.main())
"""


class DiskGauge(threading.Thread):
    """Looks ten times a second, so that it sees the middle of a collection too."""

    def __init__(self, locations: Locations) -> None:
        super().__init__(daemon=True)
        self.locations, self.peak, self.over = locations, 0, threading.Event()

    def run(self) -> None:
        while not self.over.wait(0.1):
            self.peak = max(self.peak, disk_bytes(self.locations))


def soak(box: Sandbox, client: Client, turns: int) -> None:
    chance, gauge = random.Random(1), DiskGauge(box.user.locations)

    def call(method: str, **params: object) -> dict:
        return client.call(method, workspace=box.root, **params)

    def turn() -> str:
        (box.root / f"file{chance.randrange(FILES)}").write_text(chance.randbytes(2000).hex())
        return call("checkpoint")["turn"]

    def undo_ms() -> float:
        latest = turn()
        return seconds(lambda: call("undo", turns=[latest])) * 1000

    box.watch({f"file{number}": f"{number}\n" for number in range(FILES)})
    (box.root / "pinned").write_text("made in the first turn\n")
    call("pin", turn=call("checkpoint")["turn"])
    gauge.start()
    print("| Turns | Day | Peak disk, MiB | Memory, MB | Descriptors | `log`, ms | `undo`, ms |")
    with open(box.out / "clock", "r+b", buffering=0) as clock:
        for number in range(1, turns + 1):
            turn()
            clock.seek(0)
            clock.write(struct.pack("d", number / TURNS_A_DAY * 86_400))
            if number % TURNS_A_DAY == 0 or number % (turns // ROWS) == 0:
                call("audit")  # Its scans run in the pauses between turns, and there are none here.
            if number % (turns // ROWS) == 0:
                log, undo = (
                    median_ms(lambda: call("log"), 21),
                    statistics.median(undo_ms() for _ in range(21)),
                )
                memory, descriptors = memory_mb(box.user)[0], psutil.Process(box.user.daemon_pid).num_fds()
                peak, gauge.peak = gauge.peak / 2**20, 0
                row = f"{peak:.1f} | {memory:.0f} | {descriptors} | {log:.1f} | {undo:.1f}"
                print(f"| {number:,} | {number // TURNS_A_DAY} | {row} |", flush=True)
                assert peak < CAP_MIB, "the store went over its cap"
    gauge.over.set()
    assert call("status")["problems"] == call("fsck")["problems"] == []
    assert call("undo", turns=["T1"])["rewound"] == 1
    print(f"{box.user.log().count('retention dropped')} collections; fsck passes, and pinned T1 still undoes")


def main(turns: int = 100_000) -> None:
    with throwaway(f'[retention]\nmax_size = "{CAP_MIB}MiB"\n') as box:
        (box.out / "clock").write_bytes(struct.pack("d", 0))
        locations = box.user.locations
        arguments = daemon_command(locations)[-4:]
        command = [sys.executable, "-c", _WITH_OUR_CLOCK, box.out / "clock", *arguments, "--detach"]
        subprocess.run(command, env=box.env, check=True)
        with box.user.client() as client:
            soak(box, client, turns)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
