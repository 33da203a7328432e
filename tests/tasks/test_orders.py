"""Seeded orders of all that can be done with a task. No view contradicts another, or the disk."""

import os
import random
import re
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.packs import exported
from tests.support.tasks import FIX, ending
from turnback import TurnbackError

pytestmark = pytest.mark.full

_WORK = "echo new > extra"
STARTS = {
    "accepted": f"{FIX}; {_WORK}",
    "blocked": f"{FIX}; {_WORK}; echo mine > vendor/lib",
    "needs_fix": f"echo close > answer; {_WORK}",
}
STEPS = ("dismiss", "mend", "verify", "apply", "undo", "undo_one_file", "discard", "export", "edit")
_MAY_BE_REFUSED = ("dismiss", "verify", "undo_one_file", "discard")
_MOST_ADVICE = 5
# More seeds for a longer hunt: TURNBACK_TEST_SEEDS=100-200.
_FIRST, _LAST = map(int, os.environ.get("TURNBACK_TEST_SEEDS", "0-11").split("-"))


class Life:
    """Each step is tried whether or not it makes sense, since a refusal must leave the views true as well."""

    def __init__(self, project, start, worktree):
        self.box, self.start = project.box, start
        self.task = project.run(STARTS[start], worktree=worktree, max_iterations=1)
        self.site = Path(self.task["root"])

    def dismiss(self):
        ids = [each["id"] for each in self.task["findings"] if each["severity"] == "high"]
        self.box.call("decide", workspace=str(self.site), decision="reject", ids=ids or ["F0"])

    def mend(self):
        if (self.site / "extra").exists():
            (self.site / "answer").write_text("right\n")
            (self.site / "vendor/lib").write_text("theirs\n")

    def verify(self):
        self.box.call("verify", workspace=str(self.site))

    def apply(self):
        try:
            self.box.call("task.apply")
        except TurnbackError:
            assert "apply" not in self.task["actions"]
        else:
            assert "apply" in self.task["actions"] or self.task["undo_turns"]

    def undo(self, **params):
        if turns := self.task["undo_turns"]:
            self.box.call("undo", turns=turns, conflicts="overwrite", **params)

    def undo_one_file(self):
        self.undo(paths=[str(self.box.root / "answer")])

    def discard(self):
        self.box.call("task.discard")

    def export(self):
        assert exported(self.box, target=self.task["id"]).verdict[:2] == ending(self.task)

    def edit(self):
        self.box.write({"README": os.urandom(4).hex()})
        if self.task["state"] == "in_workspace" and self.task["final_status"] == "accepted":
            assert self.box.call("task.show")["final_status"] == "accepted"

    def follow_the_advice(self):
        """Runs the very command that is shown. False if the next step is no command's."""
        if self.task["advised"] in (None, "run_again"):
            return False
        commands = re.findall(r"`(turnback [^`]*)`", self.task["next_action"])
        words = shlex.split(next(each for each in commands if f" {self.task['advised']}" in each))[1:]
        words += {"apply": ["--yes"], "undo": ["--yes", "--conflicts", "overwrite"]}.get(
            self.task["advised"], []
        )
        self.box.turnback(*words, status=None if self.task["advised"] == "verify" else 0)
        return True

    def look(self):
        box = self.box
        task = self.task = box.call("task.show")
        (listed,), (card,) = box.call("task.list")["tasks"], box.call("export.list")["lineages"]
        assert listed == {name: task[name] for name in listed}
        assert (ending(card), card["task_state"]) == (ending(task), task["state"])
        assert task["result"]["final_status"] == self.start
        is_here, has_worktree = (box.root / "extra").exists(), bool(task["worktree"]) and self.site.exists()
        assert is_here == (task["state"] in ("in_workspace", "partly_undone")) == ("undo" in task["actions"])
        assert has_worktree == ("discard" in task["actions"])
        assert (task["state"] == "in_worktree") == (has_worktree and not is_here)
        assert "extra" in [file["path"] for file in task["files"]]
        assert card["verification"]["latest_status"] != "absent"
        if is_here or has_worktree:
            assert "extra" in [file["path"] for file in box.call("task.diff")["files"]]
        if task["final_status"] == "accepted":
            assert ((box.root if is_here else self.site) / "answer").read_text() == "right\n"
            assert card["verification"]["latest_status"] == "passed"
        elif task["state"] == "in_worktree":
            assert "apply" not in task["actions"]
        return task["state"], *ending(task), task["next_action"]


@pytest.mark.parametrize("seed", range(_FIRST, _LAST + 1))
def test_every_view_is_true_and_the_advice_gets_further(project, seed):
    life = Life(project, list(STARTS)[seed % 3], worktree=seed % 4 != 3)
    chance = random.Random(seed)
    steps = chance.sample(STEPS, len(STEPS))
    # Most steps have an effect only once the advice has been followed, so that comes in between.
    for at in sorted(chance.sample(range(6), 3), reverse=True):
        steps.insert(at, "follow_the_advice")
    before = life.look()
    for step in [*steps, *["follow_the_advice"] * _MOST_ADVICE]:
        print(before, step)
        was_advice = False
        with suppress(*[TurnbackError] * (step in _MAY_BE_REFUSED)):
            was_advice = getattr(life, step)()
        if was_advice is False and step == "follow_the_advice":
            continue
        after = life.look()
        assert not (was_advice and after == before)
        before = after
    assert life.task["advised"] in (None, "run_again")
