"""How soon a review shows its first hunk, beside `git diff`, and how soon the console shows a large plan."""

import random

from bench import figures
from bench.measuring import interleaved, seconds, throwaway
from tests.support.console import serving
from tests.support.terminal import on_terminal

FILES, TURNS, LINES = 300, 500, 200


def first_hunk() -> None:
    chance = random.Random(0)
    texts = {
        f"src/file{n}.py": [f"x = {chance.getrandbits(64)}\n" for _ in range(LINES)] for n in range(FILES)
    }
    with throwaway() as box:
        box.watch({name: "".join(lines) for name, lines in texts.items()})
        box.bash("git init -q; git add -A; git commit -qm first")
        for turn in range(TURNS):
            name, at = f"src/file{turn % FILES}.py", chance.randrange(LINES)
            texts[name][at : at + 2] = [f"y = {chance.getrandbits(64)}\n" for _ in range(3)]
            with box.turn():
                box.write({name: "".join(texts[name])})

        def review() -> float:
            with on_terminal(box, "turnback", "review") as terminal:
                return seconds(lambda: terminal.expect("[k]eep"))

        def replayed_anew() -> float:
            box.call("review", since=f"T{TURNS}")  # The daemon keeps one replay.
            return review()

        def peer() -> float:
            return seconds(lambda: (box.execute("git", "diff"), box.turnback("log", "-n", "1")))

        times = interleaved(7, {"anew": replayed_anew, "peer": peer})
        again = interleaved(7, {"again": review})["again"]
    beside = "`git diff` and `log -n 1`"
    figures.ratio(
        f"First hunk of {TURNS} turns in {FILES} files", times["anew"], beside, times["peer"], "ms", 3
    )
    figures.ratio("The same, asked again", again, beside, times["peer"], "ms", 3)


def large_plan() -> None:
    names = [f"folder{number // 100}/file{number}.py" for number in range(5000)]
    with throwaway() as box:
        box.watch(dict.fromkeys(names, "x = 1\n" * 20))
        with box.turn():
            box.write({name: "x = 1\n" * 20 + f"# {name}\n" for name in names})
        box.call("audit")
        with serving(box) as console:
            sides = {
                "page": lambda: seconds(lambda: console.request("/plan/undo?turn=T1")),
                "terminal": lambda: seconds(lambda: box.turnback("undo", "--dry-run")),
            }
            times = interleaved(5, sides)
    figures.ratio(
        "The console's plan of 5,000 files", times["page"], "`undo --dry-run`", times["terminal"], "ms"
    )


if __name__ == "__main__":
    figures.print_parts(__doc__, first_hunk, large_plan)
