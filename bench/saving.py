"""What saving a command's targets costs: `scripts/bench saving [REVISION]`.

With a git revision, hooks for commands with no outside target are compared with that revision's.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from bench.measuring import interleaved, seconds, throwaway
from tests.support.hooked import HookedAgent
from turnback.hook import PATIENCE_S

ORDINARY = ("git status", "pytest -q", "python3 tool.py", "sed -i s/a/b/ src/1.py", "rm -rf build")
ROUNDS = 60


def whole_call(agent, command):
    """Both hooks of a call that is announced and not run."""
    return lambda: seconds(lambda: agent.end(agent.begin("Bash", {"command": command})))


def ordinary_commands(revision):
    with ExitStack() as stack:
        agents = {}
        for name in ("now", revision):
            box = stack.enter_context(throwaway())
            if name == revision:
                archive = subprocess.check_output(["git", "archive", revision, "daemon", "service"])
                subprocess.run(["tar", "-xC", box.out], input=archive, check=True)
                box.user.env["PYTHONPATH"] = f"{box.out}/daemon:{box.out}/service"
            box.watch({f"src/{number}.py": f"a = {number}\n" for number in range(1000)})
            agents[name] = stack.enter_context(HookedAgent(box))
            agents[name].prompt()
        for command in ORDINARY:
            ms = interleaved(ROUNDS, {name: whole_call(agent, command) for name, agent in agents.items()})
            print(f"{command:26}{ms['now']:6.1f} ms, {ms['now'] / ms[revision]:.2f}x of {revision}")


def one_large_file(folder):
    with open(folder / "video.mp4", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 5 * 10**9)


def many_files(folder):
    for number in range(10_000):
        path = Path(folder, str(number // 100), str(number))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(os.urandom(2048).hex().encode())


def deletion(label, fill):
    with throwaway('retention.max_size = "20GiB"') as box, HookedAgent(box.watch()) as agent:
        folder = box.user.home / "old"
        folder.mkdir()
        fill(folder)
        agent.prompt()
        calls = []
        before = seconds(lambda: calls.append(agent.begin("Bash", {"command": f"rm -r {folder}"})))
        assert calls[0].reply is None, calls[0].reply
        agent.execute(f"rm -r {folder}")
        after = seconds(lambda: agent.end(calls[0]))
        files = box.call("undo", dry_run=True)["rewound"]
        print(
            f"{label}: {before:.2f} s before, {after:.2f} s after, of {PATIENCE_S:.0f} s; undo has {files:,}"
        )


def main():
    if sys.argv[1:]:
        ordinary_commands(sys.argv[1])
    deletion("a file of 5 GB", one_large_file)
    deletion("10,000 files of 4 KiB", many_files)


if __name__ == "__main__":
    main()
