"""Hundreds of worktrees, the scan watcher's hooks, and turns of tens of thousands of files."""

import os
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from bench import figures, trees
from bench.measuring import editor, interleaved, seconds, throwaway
from bench.peers import ShadowGit, Turnback
from bench.scale import generate_tree
from tests.support.sandbox import Sandbox

_ROUNDS = 15


def worktrees() -> None:
    with throwaway() as box:
        box.write({"a": "1"})
        box.bash("git init -q && git add . && git commit -qm start")
        box.user.start()
        daemon, ours = psutil.Process(box.user.daemon_pid), Turnback(box)
        most = 0
        for number in range(300):
            ours.root = box.out / str(number)
            box.bash(f"git worktree add -q --detach {ours.root}")
            ours.hook("UserPromptSubmit", prompt="work")
            ours.timed_hooks(editor(ours.root, ["a"]))
            ours.hook("Stop")
            box.bash(f"git worktree remove --force {ours.root}")
            most = max(most, daemon.num_threads())
        time.sleep(10)
        figures.amount(
            "Threads 10 s after 300 worktrees made, used and removed", daemon.num_threads(), "", 50
        )
        figures.amount("Threads meanwhile, at most", most, "")
        assert box.call("watch")["files"] == 1


def scan_watcher() -> None:
    with throwaway('watcher = "scan"') as box:
        for root in (box.root, box.out / "git"):
            trees.copy(trees.linux(), root)
        ours, git = Turnback(box), ShadowGit(box.out / "git", box.env)
        ours.first_snapshot()
        git.first_snapshot()
        ours.hook("UserPromptSubmit", prompt="work")
        edit = editor(box.root, ["README"])

        def both_hooks(tool: str, change: Callable[[], None], **arguments: str) -> Callable[[], float]:
            return lambda: sum(ours.timed_hooks(change, tool, arguments))

        calls = {
            "`Edit`": (both_hooks("Edit", edit, file_path=str(box.root / "README")), 0.2),
            "a command that only reads": (both_hooks("Bash", lambda: None, command="grep -rn x ."), 0.15),
            "`sed -i`": (both_hooks("Bash", edit, command="sed -i s/a/b/ README"), None),
            "an unknown script": (both_hooks("Bash", edit, command="sh generate.sh"), 2),
        }
        measures = {name: measure for name, (measure, _) in calls.items()}
        measures["git"] = lambda: git.timed_checkpoint(editor(git.root, ["README"]))
        times = interleaved(_ROUNDS, measures)
    for name, (_, target) in calls.items():
        measure = f"Scan watcher, Linux 6.1, both hooks of {name}"
        figures.ratio(measure, times[name], "shadow git", times["git"], "ms", target)


def prompt_after_undo() -> None:
    with throwaway() as box:
        paths, ours = generate_tree(box.root, 20_000), Turnback(box)
        ours.first_snapshot()
        before, after = [], []
        for _ in range(3):
            before.append(seconds(lambda: ours.hook("UserPromptSubmit", prompt="work")))
            ours.timed_hooks(editor(box.root, paths))
            ours.hook("Stop")
            box.call("audit")
            box.turnback("undo", "--yes")
            after.append(seconds(lambda: ours.hook("UserPromptSubmit", prompt="again")))
            ours.hook("Stop")
            box.call("audit")
        _require_no_drops(box)
    measure = "The prompt after an undo of 20,000 files"
    figures.ratio(measure, sorted(after)[1] * 1000, "one before", sorted(before)[1] * 1000, "ms", 2)


def large_undo() -> None:
    with throwaway() as box:
        paths = generate_tree(box.root, 50_000)
        shutil.copytree(box.root, box.out / "git")
        ours, git = Turnback(box), ShadowGit(box.out / "git", box.env)
        ours.first_snapshot()
        git.first_snapshot()
        hook_s: list[float] = []

        def our_undo() -> float:
            ours.hook("UserPromptSubmit", prompt="work")
            hook_s.append(ours.timed_checkpoint(editor(box.root, paths)))
            ours.hook("Stop")
            box.call("audit")
            os.sync()
            return seconds(lambda: box.turnback("undo", "--yes"))

        undos = {"ours": our_undo, "git": lambda: git.timed_undo(editor(git.root, paths), paths)}
        times = interleaved(3, undos, warm_up=False)
        assert all(Path(box.root, path).read_bytes() == Path(git.root, path).read_bytes() for path in paths)
        problems = [problem["message"] for problem in box.call("status")["problems"]]
    figures.amount("The hook after a command that wrote 50,000 files", statistics.median(hook_s), "s")
    figures.ratio("Undo of 50,000 files", times["ours"] / 1000, "shadow git", times["git"] / 1000, "s", 1.5)
    print(f"Problems that `status` reported: {'; '.join(problems) or 'none'}")


def _require_no_drops(box: Sandbox) -> None:
    problems = box.call("status")["problems"]
    assert not problems, problems


if __name__ == "__main__":
    figures.print_parts(__doc__, worktrees, scan_watcher, prompt_after_undo, large_undo)
