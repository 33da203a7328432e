"""For any edits and any choices, the tree is the user's edits plus the kept hunks, and `redo` reverses it."""

import itertools
import random

import pytest

from tests.support.trees import read_tree

SEEDS = [pytest.param(seed, marks=pytest.mark.full if seed > 1 else ()) for seed in range(1, 9)]


class Story:
    """Each line is new and says who wrote it, unless `words` gives the few to choose from."""

    def __init__(self, box, seed, words=None):
        self.box, self.chance, self.words, self.numbers = box, random.Random(seed), words, itertools.count()
        self.files = {name: [self.line("first") for _ in range(12)] for name in ("a", "b", "src/c")}
        box.watch({name: "".join(lines) for name, lines in self.files.items()})

    def line(self, author):
        return (
            f"{self.chance.choice(self.words)}\n"
            if self.words
            else f"{author} wrote line {next(self.numbers)}\n"
        )

    def lines(self):
        return {line for path in self.box.root.rglob("*") if path.is_file() for line in path.open()}

    def edit(self, author):
        chance, root = self.chance, self.box.root
        names = sorted(path for path in root.rglob("*") if path.is_file())
        path, new = chance.choice(names), root / f"{author}{chance.randrange(3)}" / f"new{next(self.numbers)}"
        move = chance.choice(["lines"] * 8 + ["make", "rename", "chmod"] + ["delete"] * (len(names) > 2))
        if move in ("make", "rename"):
            new.parent.mkdir(exist_ok=True)
        if move == "make":
            new.write_text("".join(self.line(author) for _ in range(3)))
        elif move == "rename":
            path.rename(new)
        elif move == "chmod":
            path.chmod(path.stat().st_mode ^ 0o100)
        elif move == "delete":
            path.unlink()
        else:
            lines = path.read_text().splitlines(keepends=True)
            at = chance.randint(0, len(lines))
            lines[at : at + chance.randint(0, 2)] = [self.line(author) for _ in range(chance.randint(0, 2))]
            path.write_text("".join(lines))

    def play(self, authors):
        """Returns the lines that the user deleted."""
        deleted = set()
        for _ in range(self.chance.randint(4, 10)):
            if self.chance.choice(authors) == "agent":
                with self.box.turn():
                    for _ in range(self.chance.randint(1, 3)):
                        self.edit("agent")
            else:
                before = self.lines()
                self.edit("user")
                self.box.call("checkpoint")
                deleted |= before - self.lines()
        return deleted

    def hunks(self):
        return self.box.call("review", diffs=True)["hunks"]

    def decide(self, kept, taken):
        for hunk in kept:
            self.box.call("review.keep", ids=[hunk["id"]])
        if taken:
            assert self.box.call("review.undo", ids=[hunk["id"] for hunk in taken])["complete"]
        assert self.hunks() == []

    def split(self, hunks):
        is_kept = [self.chance.random() < 0.5 for _ in hunks]
        return [
            [hunk for hunk, each in zip(hunks, is_kept, strict=True) if each == side]
            for side in (True, False)
        ]


def files_of(box):
    """As with git, a folder that is left empty is no change to review."""
    return {path: facts for path, facts in read_tree(box.root).items() if facts[0] != "dir"}


def marked(hunks, sign):
    return {
        f"{line[1:]}\n" for hunk in hunks if hunk["diff"] for line in hunk["diff"]["lines"] if line[0] == sign
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tree_is_the_users_edits_and_the_kept_hunks(sandbox, seed):
    story, reviewed = Story(sandbox, seed), set()
    for _ in range(3):
        deleted_by_user = story.play(["agent", "agent", "user"])
        hunks, before, tree = story.hunks(), story.lines(), read_tree(sandbox.root)
        assert marked(hunks, "+") == {line for line in before if line.startswith("agent")} - reviewed
        assert not marked(hunks, "-") & (deleted_by_user | before)
        kept, taken = story.split(hunks)
        story.decide(kept, taken)
        assert story.lines() == (before - marked(taken, "+")) | marked(taken, "-")
        for path in filter(lambda path: path.is_file(), sandbox.root.rglob("*")):
            first = [int(line.split()[-1]) for line in path.open() if line.startswith("first")]
            assert first == sorted(first)
        if taken and story.chance.random() < 0.7:
            sandbox.call("redo")
            assert read_tree(sandbox.root) == tree
            assert {hunk["id"] for hunk in story.hunks()} == {hunk["id"] for hunk in taken}
            story.decide(taken, [])
        reviewed = story.lines()


@pytest.mark.parametrize("seed", SEEDS)
def test_to_take_all_back_gives_the_start_even_where_lines_repeat(sandbox, seed):
    story = Story(sandbox, seed, words=["}", "", "x = 1", "return"])
    for _ in range(3):
        start = files_of(sandbox)
        story.play(["agent"])
        first, second = story.split(story.hunks())
        if first:
            sandbox.call("review.undo", ids=[hunk["id"] for hunk in first])
        story.decide([], second)
        assert files_of(sandbox) == start
        story.play(["agent", "user"])
        story.decide(*story.split(story.hunks()))
