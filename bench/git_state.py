"""What recording git's state costs: a repository with 1 GB of objects and 5,000 refs, beside its bare tree.

Run as `python -m bench.git_state [MEGABYTES]`.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from bench.measuring import interleaved, seconds, throwaway
from bench.peers import Turnback

FILES, REFS, ROUNDS = 5000, 5000, 30
_BLOB_BYTES = 10_000_000


def git(root: Path, *arguments: str, feed: bytes = b"") -> bytes:
    settings = ("user.name=bench", "user.email=bench@localhost", "core.compression=0", "gc.auto=0")
    command = ["git", *(part for each in settings for part in ("-c", each)), *arguments]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(command, cwd=root, env=env, input=feed, check=True, capture_output=True).stdout


def make_repository(root: Path, megabytes: int) -> None:
    git(root, "init", "-b", "main")
    for _ in range(0, megabytes * 1_000_000, _BLOB_BYTES * 10):
        blobs = (b"blob\ndata %d\n%s\n" % (_BLOB_BYTES, os.urandom(_BLOB_BYTES)) for _ in range(10))
        git(root, "-c", "fastimport.unpackLimit=1", "fast-import", "--depth=0", feed=b"".join(blobs))
    git(root, "add", "-A")
    git(root, "commit", "-m", "start")
    git(root, "repack", "-d")
    git(root, "update-ref", "--stdin", feed=b"".join(b"create refs/tags/t%d HEAD\n" % n for n in range(REFS)))
    git(root, "pack-refs", "--all")


def main(megabytes: int) -> None:
    with ExitStack() as stack:
        plain, with_git = (stack.enter_context(throwaway()) for _ in range(2))
        for number in range(FILES):
            (folder := plain.root / f"d{number % 100}").mkdir(exist_ok=True)
            (folder / f"f{number}").write_text(os.urandom(2000).hex())
        shutil.copytree(plain.root, with_git.root, dirs_exist_ok=True)
        make_repository(with_git.root, megabytes)
        os.sync()
        tools = [Turnback(plain), Turnback(with_git)]
        first = [seconds(tool.first_snapshot) for tool in tools]

        def hook_after(tool: Turnback, root: Path, *, commits: bool = False) -> float:
            def edit() -> None:
                (root / "d0/f0").write_text(os.urandom(2000).hex())
                if commits:
                    git(root, "commit", "-am", "more")

            return tool.timed_checkpoint(edit)

        bare = {"no .git": lambda: hook_after(tools[0], plain.root)}
        quiet = interleaved(ROUNDS, bare | {".git left alone": lambda: hook_after(tools[1], with_git.root)})
        busy = interleaved(
            ROUNDS, bare | {"after a commit": lambda: hook_after(tools[1], with_git.root, commits=True)}
        )
    print(f"first snapshot: {first[1]:.2f} s, {first[1] / first[0]:.2f} times that without .git")
    for medians in (quiet, busy):
        (_, base), (name, cost) = medians.items()
        print(f"hook, {name}: {cost:.1f} ms, {cost / base:.2f} times that without .git")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
