"""A real full disk under the store. It mounts a tmpfs of 40 MiB, so it needs root, on Linux.

scripts/bench full_disk
"""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from bench.measuring import throwaway
from tests.support.hooked import HookedAgent
from tests.support.sandbox import Sandbox
from tests.support.stores import noise
from tests.support.trees import read_tree
from turnback.system.hook_program import write_program

MIB = 1024**2


def fill(path: Path) -> None:
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def alarm(box: Sandbox) -> str:
    (message,) = {each["message"] for each in box.json("status")["problems"] if each["kind"] == "disk_full"}
    return message


def trial(box: Sandbox, disk: Path) -> None:
    box.watch({"a": noise(1, 50_000), "b": "1"})
    first = read_tree(box.root)
    box.turnback("run", "--", "sh", "-c", "rm a; echo 2 > b")
    pid = box.user.daemon_pid

    box.write({"huge": noise(2, 60 * MIB)})
    print(f"A file larger than the disk: {alarm(box)}")
    print(f"  {shutil.disk_usage(disk).free / MIB:.1f} MiB stay free")
    box.write({"huge": None})
    print(f"  {box.turnback('gc').stdout.splitlines()[0]}")

    fill(disk / "someone else's")
    assert shutil.disk_usage(disk).free == 0
    box.write({"b": "3", "c": noise(3, 50_000)})
    meanwhile = read_tree(box.root)
    print(f"Filled to the last byte by another program: {alarm(box)}")
    with HookedAgent(box) as agent:
        print(f"  The hook: {agent.prompt()['systemMessage'].splitlines()[0]}")
    assert "T1" in box.turnback("log").stdout
    print(f"  undo: {box.turnback('undo', 'T1', '--yes', status=1).stderr.splitlines()[0]}")
    assert read_tree(box.root) == meanwhile
    assert box.user.daemon_pid == pid
    box.turnback("stop")
    restarted = box.turnback("log", status=None)
    print(f"  After a restart, `log` exits {restarted.returncode}. {restarted.stderr.strip()}")

    (disk / "someone else's").unlink()
    box.turnback("checkpoint")
    box.turnback("rewind", "--all", "--scope", "everyone", "--yes")
    assert read_tree(box.root) == first
    box.turnback("redo", "--yes")
    assert read_tree(box.root) == meanwhile
    assert "Traceback" not in box.user.log()
    print(f"With space again, the earlier and the later state both return. {box.turnback('fsck').stdout}")


def main() -> None:
    with throwaway() as box:
        disk = box.user.locations.state_dir
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], check=True)
        try:
            write_program(box.user.locations)
            trial(box, disk)
        finally:
            box.user.stop()
            subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    main()
