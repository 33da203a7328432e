"""Eight sessions and a user in one workspace at once."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.hooked import HookedAgent
from tests.support.trees import read_tree

SESSIONS = [f"s{number}" for number in range(8)]
SHARED = ["shared/a.txt", "shared/b.txt"]
ROUNDS = 3


def marks_in(root):
    """Each edit leaves a word such as `s3#1`, which says who made it."""
    texts = [path.read_text() for path in root.rglob("*") if path.is_file()]
    return {word for text in texts for word in text.split() if "#" in word}


@pytest.mark.full
@pytest.mark.parametrize(
    ("each_watcher", "seed"), [("inotify", 1), ("inotify", 2), ("scan", 3)], indirect=["each_watcher"]
)
def test_undoing_any_one_session_never_silently_drops_anothers_work(each_watcher, seed):
    box = each_watcher.watch({path: "".join(f"line {n}\n" for n in range(240)) for path in SHARED})
    # Only so that the writers do not overwrite one another. Their calls overlap freely.
    writing = threading.Lock()

    def mark_line(path, chance, mark):
        with writing:
            lines = box.read(path).splitlines()
            lines[chance.randrange(len(lines))] += f" {mark}"
            (box.out / "next").write_text("\n".join(lines) + "\n")
            (box.out / "next").replace(box.root / path)

    def work(session):
        chance = random.Random(f"{seed}{session}")
        with HookedAgent(box, chance.choice(["claude", "cursor"]), session=session) as agent:
            for number in range(ROUNDS):
                agent.prompt()
                agent.write(f"{session}-{number}.txt", f"{session}#w{number}")
                with agent.call("Edit", {"file_path": (path := chance.choice(SHARED))}):
                    mark_line(path, chance, f"{session}#e{number}")
                if chance.random() < 0.2:
                    agent.shell(f"echo '{session}#s{number}' >> shell.log")
                agent.stop()

    def type_along():
        chance = random.Random(seed)
        for number in range(ROUNDS * 2):
            box.call("editor.saving", path=f"notes-{number}.txt")
            box.write({f"notes-{number}.txt": f"user#n{number}"})
            box.call("editor.saving", path=SHARED[0])
            mark_line(SHARED[0], chance, f"user#e{number}")

    with ThreadPoolExecutor(9) as pool:
        for job in [*(pool.submit(work, session) for session in SESSIONS), pool.submit(type_along)]:
            job.result()

    tree, marks = read_tree(box.root), marks_in(box.root)
    assert len(marks) >= 9 * ROUNDS * 2
    for session in SESSIONS:
        turns = [turn["id"] for turn in box.call("log", session=session)["turns"]]
        assert len(turns) == ROUNDS
        own = {mark for mark in marks if mark.startswith(f"{session}#")}
        plan = box.call("undo", turns=turns, dry_run=True)
        report = box.call("undo", turns=turns, conflicts="skip", unsure="skip")
        left = marks_in(box.root)
        assert marks - own <= left, f"undoing {session} dropped the work of others"
        assert not any("#w" in mark for mark in left & own), report["details"]
        # An edit at the very moment of the user's save counts as the user's.
        stayed = (left & own) - set(box.read(SHARED[0]).split())
        assert plan["stops"] or not stayed, f"{session}'s own work stayed, and nothing said so"
        box.call("undo", turns=[report["turn"]])
        assert read_tree(box.root) == tree
