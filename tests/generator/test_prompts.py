"""Seeded prompts that mix all features, really run in a throwaway home, and are then undone.

Exit 0 must mean that all is back, and exit 5 must name all that is not. Nothing of the user's may be gone.
A new feature adds its moves to `moves.py`.
"""

import itertools
import json
import os
import random
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.conftest import MAC_SETTINGS, WATCHERS
from tests.generator import moves
from tests.generator.oracle import contents, differences, digest_of, facts_of, hard_linked, rows_of
from tests.support.hooked import HookedAgent
from tests.support.programs import hiding_launcher
from tests.support.sandbox import AS_AN_ORDINARY_USER

PROMPTS = 6
# More seeds for a longer hunt: TURNBACK_TEST_SEEDS=100-200.
_FIRST, _LAST = map(int, os.environ.get("TURNBACK_TEST_SEEDS", "1-6").split("-"))


class Game:
    def __init__(self, box, seed, is_compiled):
        """`is_compiled` hides each move in a program, so that only the observer can tell what it does."""
        self.launcher = hiding_launcher(box.out / "tool") if is_compiled else None
        self.box, self.chance = box, random.Random(seed)
        self.home = box.user.home.resolve()
        self.project = self.home / "project"
        self.numbers, self.calls = itertools.count(1), itertools.count(1)
        self.exits = Counter()
        self.story = []
        assert box.env["HOME"] == str(box.user.home) != os.environ["HOME"]
        box.bash(moves.SETUP, cwd=self.home)
        for name in ("project", "api"):
            box.turnback("watch", cwd=self.home / name)

    def facts(self):
        facts = facts_of(self.home, self.box.env, leave_out=[f"{self.project}/busy.db"])
        assert not hard_linked(facts), "a link of ours can be seen"
        return facts

    def play_prompt(self):
        worktree = self.project / ".claude/worktrees/try"
        workspace = worktree if worktree.is_dir() and self.chance.random() < 0.2 else self.project
        self.edit_as_the_user(self.facts())
        with HookedAgent(self.box, cwd=workspace) as agent:
            agent.start_session()
            agent.prompt()
            if self.chance.random() < 0.25:
                self.claim_a_file(agent, workspace)
            before = now = self.facts()
            for _ in range(self.chance.randint(1, 4)):
                command = moves.next_move(self.chance, self.home, workspace, now, next(self.numbers))
                call, earlier = self.play_move(agent, command), now
                now = self.facts()
                if differences(earlier, now) and self.chance.random() < 0.2:
                    now = self.undo_call(call, earlier, workspace)
            agent.stop()
        if changed := differences(before, now):
            self.take_back(before, now, changed, workspace)

    def play_move(self, agent, move):
        command = move
        if self.launcher:
            (self.box.out / "move").write_text(move)
            command = shlex.join([str(self.launcher), str(self.box.out / "move")])
        call = agent.begin("Bash", {"command": command}, tool_use_id=f"move{next(self.calls)}")
        is_asked = "permissionDecision" in json.dumps(call.reply)
        self.story.append(f"{'asked' if is_asked else 'agent'} in {agent.cwd.name}: {move}")
        if not is_asked:
            self.story += filter(None, [agent.execute_as_claude(command).stderr.strip()])
        agent.end(call, tool_response={"stdout": ""})
        return call

    def undo_call(self, call, before, workspace):
        """Takes back one call while the prompt goes on. Returns the facts afterwards."""
        status, report = self.undo("--call", call.fields["tool_use_id"], "--git", cwd=workspace)
        if status != 3:
            assert status in (0, 5), report
            self.check(report, status, before, workspace)
        return self.facts()

    def claim_a_file(self, agent, workspace):
        """The user writes during an unknown program, and says so."""
        path = workspace / f"mine{next(self.numbers)}.md"
        call = agent.begin("Bash", {"command": "./unknown"})
        path.write_text(f"{path.name} is the user's\n")
        agent.end(call)
        (turn, *_) = [
            each for each in self.box.json("log", cwd=workspace)["turns"] if each["kind"] == "agent"
        ]
        self.box.turnback("mine", turn["id"], path, cwd=workspace)
        self.story.append(f"user: mine {turn['id']} {path}")

    def edit_as_the_user(self, facts):
        """Appends a line to some file, and returns that line."""
        path = self.chance.choice(
            sorted(each for each in facts if str(each).endswith(".txt") and os.path.isfile(each))
        )
        line = f"the user's line {next(self.numbers)}\n"
        with open(path, "a") as file:
            file.write(line)
        self.story.append(f"user: {line.strip()} in {path}")
        return line

    def take_back(self, before, after, changed, workspace):
        line = self.edit_as_the_user(after) if self.chance.random() < 0.4 else ""
        start, turn = self.facts(), []
        here = [
            path
            for path in changed
            if str(path).startswith(f"{workspace}/") and ".claude" not in os.path.relpath(path, workspace)
        ]
        if here and self.chance.random() < 0.3:
            turn = self.undo_one_path(self.chance.choice(here), before, start, workspace)
        status, report = self.undo(*turn, "--git", cwd=workspace if turn else self.project)
        if status == 3:
            assert turn or self.facts() == start, "it stopped, and yet it wrote"
            status, report = self.undo(
                *turn,
                "--git",
                "--conflicts",
                "skip",
                "--unsure",
                "include",
                cwd=workspace if turn else self.project,
            )
        assert status in (0, 5) or (turn and report["error"]["kind"] == "nothing_to_do"), report
        self.check(report, status, before, workspace, line)
        if report.get("turn") and not turn and self.chance.random() < 0.3:
            redone = self.box.json("redo", "--yes", cwd=self.project, status=None)
            self.story.append(f"redo: {json.dumps(redone)}")
            self.check(redone, 0 if redone["complete"] else 5, start, workspace)

    def undo_one_path(self, path, before, start, workspace):
        """Returns the turn."""
        (turn,) = [
            each["id"] for each in self.box.json("log", cwd=workspace)["turns"] if each["kind"] == "agent"
        ][:1]
        self.undo(turn, "--path", path, cwd=workspace)
        was_only_moved = (contents(before) & contents(start)) - contents(self.facts())
        assert not was_only_moved, "a file is under neither of its names"
        return [turn]

    def undo(self, *arguments, cwd):
        done = self.box.turnback("--json", "undo", "--yes", *arguments, cwd=cwd, status=None)
        self.story.append(f"undo {' '.join(arguments)} exited {done.returncode}: {done.stdout}")
        self.exits[done.returncode] += 1
        return done.returncode, json.loads(done.stdout)

    def check(self, report, status, wanted, workspace, line=""):
        now, root = self.facts(), report.get("worktree") or workspace
        assert report.get("complete", True) == (status != 5)
        left = [each for each in report.get("details", []) if each["outcome"] in ("not_back", "left")]
        named = [Path(root, each["path"]) for each in left]
        with_line = [
            Path(path)
            for path in now
            if line and os.path.isfile(str(path)) and line.encode() in Path(path).read_bytes()
        ]
        assert with_line or not line, "the user's edit is gone"
        for key in differences(wanted, now):
            if isinstance(key, tuple):
                is_named = any(each["outcome"] in ("not_back", "left") for each in report.get("git", []))
                assert is_named, f"not back, and not named: {key}: {wanted.get(key)} is {now.get(key)}"
            elif Path(key) in with_line and not any(map(Path(key).is_relative_to, named)):
                without_line = digest_of(Path(key).read_bytes().replace(line.encode(), b""))
                assert without_line == wanted.get(key, "no")[1], f"more than the user's edit stayed in {key}"
            else:
                # A folder stays for the sake of what it holds.
                is_named = any(Path(key).is_relative_to(each) or each.is_relative_to(key) for each in named)
                assert is_named or any(each.is_relative_to(key) for each in with_line), (
                    f"not back, and not named: {key}"
                )


def play(box, seed, settings, is_compiled=False):
    box.user.configure(f"{settings}max_file_size = {moves.MAX_FILE_SIZE}")
    game, writer = Game(box, seed, is_compiled), None
    if seed % 3 == 0:
        command = [sys.executable, "-Ic", moves.WRITER]
        writer = subprocess.Popen(command, cwd=game.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        writer.stdout.readline()
    try:
        for _ in range(PROMPTS):
            game.story.append("")
            game.play_prompt()
    finally:
        print(*game.story, f"exit statuses: {dict(game.exits)}", sep="\n")
        if writer:
            writer.communicate()
    assert game.exits
    if writer:
        assert writer.returncode == 0, "the user's program was disturbed"
        _check_stored_databases(game)
    box.turnback("fsck", cwd=game.project)


def _check_stored_databases(game):
    copy, sound = game.box.out / "copy.db", 0
    for turn in game.box.json("log", cwd=game.project)["turns"]:
        stored = game.box.turnback(
            "cat", "busy.db", "--before", turn["id"], cwd=game.project, status=None, text=False
        )
        if stored.returncode == 0:
            copy.write_bytes(stored.stdout)
            soundness, *rows = rows_of(copy)
            amounts = [int(row.split(",")[1]) for row in rows if row.startswith("INSERT")]
            assert (soundness, sum(amounts)) in [("ok", 80_000), ("ok", 0)]
            sound += 1
    assert sound


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[] if seed == 1 else pytest.mark.full) for seed in range(_FIRST, _LAST + 1)],
)
def test_exit_0_means_all_is_back_and_exit_5_names_the_rest(own_sandbox, seed):
    play(own_sandbox, seed, WATCHERS["inotify" if seed % 2 else "scan"])


@pytest.mark.full
@pytest.mark.parametrize("seed", range(_FIRST, _LAST + 1))
def test_no_move_escapes_in_a_compiled_program(own_sandbox, seed):
    play(own_sandbox, seed, WATCHERS["inotify" if seed % 2 else "scan"], is_compiled=True)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(_FIRST, _LAST + 1))
def test_the_same_as_on_a_mac(own_mac_sandbox, seed):
    play(own_mac_sandbox, seed, MAC_SETTINGS)


@pytest.mark.full
@pytest.mark.timeout(300)
def test_the_same_as_an_ordinary_user(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        tmp_path / "inner",
    ]
    done = subprocess.run(
        [*AS_AN_ORDINARY_USER, *command, __file__, "-k", "exit_0"],
        env=os.environ | {"TURNBACK_TEST_SEEDS": "7-9"},
        capture_output=True,
        text=True,
    )
    assert "3 passed" in done.stdout, done.stdout + done.stderr
