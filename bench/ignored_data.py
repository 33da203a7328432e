"""What 2 GB of git-ignored data in 30,000 files costs: `scripts/bench ignored_data`."""

import os
import time

from bench.measuring import interleaved, memory_mb, seconds, throwaway
from bench.saving import whole_call
from tests.support.hooked import HookedAgent
from turnback.hook import PATIENCE_S

FILES, FILE_BYTES = 30_000, 66_667
SOURCES = {".gitignore": "data/\n", **{f"src/{number}.py": f"a = {number}\n" for number in range(1000)}}
COMMANDS = ("python3 tool.py", "sed -i s/a/b/ src/1.py")


def fill(root, numbers):
    block = os.urandom(FILE_BYTES)
    for number in numbers:
        path = root / f"data/{number // 300}/{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(block)


def until_copied(box, agent, files):
    """Makes calls until every file has its copy. Gives the slowest call and the whole time, in seconds."""
    started, slowest = time.monotonic(), 0
    while True:
        slowest = max(slowest, whole_call(agent, COMMANDS[0])())
        if box.call("status", workspace=None)["daemon"]["spare_copy_bytes"] >= files * FILE_BYTES:
            return slowest, time.monotonic() - started
        assert time.monotonic() - started < 300, "the copy was not made"
        time.sleep(1)


def main():
    with throwaway() as plain, throwaway() as box:
        fill(box.root, range(FILES // 2))
        with HookedAgent(plain.watch(SOURCES)) as without, HookedAgent(box.watch(SOURCES)) as agent:
            without.prompt()
            whole_call(without, COMMANDS[0])()
            for files in (FILES // 2, FILES):
                slowest = seconds(agent.prompt)
                slowest_call, copying_s = until_copied(box, agent, files)
                agent.stop()
                more_mb = memory_mb(box.user)[0] - memory_mb(plain.user)[0]
                print(
                    f"{files:,} files: copied after {copying_s:.0f} s, {more_mb:.0f} MB more memory;"
                    f" the slowest call took {max(slowest, slowest_call):.1f} s of a hook's {PATIENCE_S} s"
                )
                fill(box.root, range(files, FILES))
            agent.prompt()
            for command in COMMANDS:
                ms = interleaved(
                    40, {"with": whole_call(agent, command), "without": whole_call(without, command)}
                )
                print(f"{command:26}{ms['with']:6.1f} ms, {ms['with'] / ms['without']:.2f}x of no data")


if __name__ == "__main__":
    main()
