"""Records `releases/NAME/home.tar.xz`: a user's home with two workspaces, their store, and an evidence pack.

Its history reaches outside the workspace and into git, so it holds absolute paths, some in hashed content.
That is why it is recorded and opened in one fixed folder.

Run `python -m tests.formats.record_home NAME` once, with the Python of the release. Never change what it
recorded.
"""

import fcntl
import json
import os
import shutil
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

from tests.formats.record_release import RELEASES, answer
from tests.support.hooked import HookedAgent
from tests.support.sandbox import Sandbox, User

BASE = Path("/tmp/turnback-recorded-home")
_CONFIG = """\
max_file_size = "1MiB"
[retention]
days = 36500
[agents.script]
command = ["sh", "-c", "echo noted | tee note"]
"""
_CHECKS = '[[checks]]\nid = "unit"\ndescription = "Unit tests"\ncommand = "echo fine"\n'
_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}
_SETUP = """
git init -q --template=; git config core.compression 0; mkdir .git/hooks; echo true > .git/hooks/pre-push
seq 30000 > long.txt; echo '*.bin' > .gitignore; yes packed | head -c 300000 > packed
git add -A; git commit -qm start; git repack -adq
git switch -qc feature; echo feature > feature; git add -A; git commit -qm feature; git switch -q main
echo stashed >> long.txt; git stash -q; git worktree add -q ~/side -b side; echo unsaved > ~/side/draft
yes large | head -c 2000000 > data.bin
git init -q --template= lib; cd lib; git config core.compression 0; yes lib | head -c 300000 > code
git add -A; git commit -qm lib; git repack -adq
mkdir ~/notes; echo guest > ~/notes/guest; echo target > ~/notes/target; yes film | head -c 2000000 > ~/film
"""
# Each prompt's shell commands, and then what must hold once it has been undone.
PROMPTS = {
    "edit a long file": (
        [f"sed -i 's/^{line}$/edited/' long.txt" for line in (10, 1500, 2900)],
        "seq 30000 | cmp - long.txt",
    ),
    "delete a large file": (["rm data.bin"], "yes large | head -c 2000000 | cmp - data.bin"),
    "reach outside": (
        ["rm ~/notes/target ~/film"],
        "grep target ~/notes/target; grep guest ~/notes/guest; yes film | head -c 2000000 | cmp - ~/film",
    ),
    "tidy git": (
        ["git branch -D feature; git stash drop; rm .git/hooks/pre-push", "git config core.pager ./pager"],
        "git show feature:feature; git stash show -p | grep stashed; grep true .git/hooks/pre-push; git fsck",
    ),
    "delete a repository": (["rm -rf lib"], "git -C lib fsck; git -C lib diff --exit-code HEAD"),
    "remove a worktree": (
        ["git worktree remove --force ~/side"],
        "grep unsaved ~/side/draft; git -C ~/side diff --exit-code side",
    ),
    "work in both": (["echo here > both; rm ~/api/main.py"], "test ! -e both; grep api ~/api/main.py"),
}


@contextmanager
def fixed_home():
    """A sandbox in `BASE`, which is empty at first. Other processes that want it wait."""
    lock = os.open(BASE.parent, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    shutil.rmtree(BASE, ignore_errors=True)
    BASE.mkdir(mode=0o700)
    user = User(BASE, _CONFIG)
    try:
        yield Sandbox(user, BASE, user.home / "project")
    finally:
        user.stop()
        shutil.rmtree(BASE)
        os.close(lock)


def history(box):
    home = box.user.home
    box.write({".turnback/checks.toml": _CHECKS})
    box.bash(_SETUP)
    box.bash("mkdir ~/api; echo api > ~/api/main.py; turnback -C ~/api watch; turnback watch")
    box.call("trust", environment=_ENVIRONMENT)
    task = box.call("task.run", goal="add a note", agent="script", environment=_ENVIRONMENT)
    box.call("export", target=task["id"], out=box.out / "pack")
    with HookedAgent(box, session="session-1") as agent:
        agent.prompt("work in both, to be undone and redone")
        agent.shell("echo here > early; echo there > ~/api/early")
        agent.stop()
        box.call("undo")
        box.call("redo")
        for prompt, (commands, _) in PROMPTS.items():
            agent.prompt(prompt)
            for command in commands:
                assert agent.shell(command).returncode == 0, command
            if prompt == "reach outside":
                agent.write(home / "notes/guest", "overwritten\n")
                agent.begin("Bash", {"command": "git push --force origin main"})  # It is never run.
            agent.stop()
    box.call("verify", checks=["all"])
    box.call("gc")


def questions(box):
    yield from [("log", {}), ("audit", {}), ("task.list", {}), ("task.show", {})]
    yield "log", {"workspace": str(box.user.home / "api")}
    for turn in (each["id"] for each in box.turns()):
        yield from [("show", {"turn": turn}), ("diff", {"turns": turn, "binary": False})]
        yield "cat", {"path": "long.txt", "before": turn}


def record(path):
    with fixed_home() as box:
        history(box)
        answers = [[*question, answer(box, *question)] for question in questions(box)]
        (box.out / "answers.json").write_text(json.dumps(answers, indent=1))
        box.user.stop()
        state = box.user.locations.state_dir
        # A kept link is intact only if its time is exact, and an archive rounds times.
        times = {str(file): file.stat().st_mtime_ns for file in (state / "kept").iterdir()}
        (box.out / "times.json").write_text(json.dumps(times))
        stored = [state / name for name in ("objects.db", "kept", "workspaces")]
        with tarfile.open(path, "x:xz") as archive:
            for each in (box.user.home, box.out, *stored):
                archive.add(each, each.relative_to(BASE))


if __name__ == "__main__":
    (RELEASES / sys.argv[1]).mkdir(exist_ok=True)
    record(RELEASES / sys.argv[1] / "home.tar.xz")
