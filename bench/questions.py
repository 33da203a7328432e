"""Search in a long history, and blame beside `git blame`: its speed, and whether the two agree."""

import argparse
import random
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from bench import figures, trees
from bench.django_replay import RELEASES
from bench.measuring import interleaved, seconds, throwaway
from bench.scale import TURNS, append_turns, generate_tree
from tests.support.sandbox import Sandbox
from turnbackd.history.authorship import KEPT_REPLAYS

VERSIONS = 1000
_COMMIT_LINE = re.compile(r"^([0-9a-f]{40}) \d+ \d+", re.MULTILINE)


def search() -> None:
    with throwaway() as box:
        paths = generate_tree(box.root, 1000)
        box.watch()
        directory = box.journal_dir().parent
        box.user.stop()
        append_turns(box, directory, paths, TURNS)
        box.call("checkpoint")
        began_at = box.call("show", turn=f"T{TURNS // 2}")["turn"]["began_at"]
        halfway = f"{datetime.fromisoformat(began_at).astimezone():%Y-%m-%d %H:%M:%S}"
        searches = {
            "`log`": [],
            "`--grep`, in every turn": ["--grep", "EDIT"],
            "`--grep`, in none": ["--grep", "nowhere"],
            "`--since 1h`": ["--since", "1h"],
            "`--until` halfway": ["--until", halfway],
        }
        times = interleaved(
            11,
            {
                name: lambda flags=flags: seconds(lambda: box.turnback("log", *flags))
                for name, flags in searches.items()
            },
        )
        plain = times.pop("`log`")
        for name, took in times.items():
            figures.ratio(f"{name}, {TURNS:,} turns", took, "`log`", plain, "ms", 2)


def blame_speed() -> None:
    chance = random.Random(0)
    lines = [f"line {chance.getrandbits(64)}\n" for _ in range(1000)]
    others = [f"other{number}" for number in range(KEPT_REPLAYS)]
    with throwaway() as box:
        box.watch({"file": "".join(lines), **dict.fromkeys(others, "")})
        _git(box, "init", "-q")
        _commit(box)

        def edit() -> None:
            at = chance.randrange(len(lines))
            new = [f"line {chance.getrandbits(64)}\n" for _ in range(chance.randint(1, 4))]
            lines[at : at + chance.randint(0, 4)] = new
            with box.turn():
                box.write({"file": "".join(lines)})
            _commit(box)

        for _ in range(VERSIONS):
            edit()
        _git(box, "gc", "-q")

        def blame(earlier: Sequence[str], *, edited: bool = False) -> float:
            """Asking about the others makes the daemon forget its replay of the file."""
            for path in earlier:
                box.call("blame", path=path)
            if edited:
                edit()
            return seconds(lambda: box.turnback("blame", "file"))

        commands = {
            "first": lambda: blame(others),
            "edited": lambda: blame(["file"], edited=True),
            "again": lambda: blame(["file"]),
            "git": lambda: seconds(lambda: _git(box, "blame", "file")),
        }
        first, edited, again, theirs = interleaved(11, commands).values()
        measure = f"`blame` of {VERSIONS:,} versions"
        figures.ratio(measure, first, "`git blame`", theirs, "ms", 1)
        figures.ratio(f"{measure}, asked again after an edit", edited, "`git blame`", theirs, "ms", 1)
        figures.ratio(f"{measure}, asked again", again, "`git blame`", theirs, "ms")


def blame_agreement() -> None:
    """On every Python file of Django's last release that any release before it changed."""
    with throwaway() as box:
        trees.copy(trees.django(RELEASES[0]), box.root)
        box.watch()
        _git(box, "init", "-q")
        turns: dict[str, str | None] = {(first := _commit(box)): None}
        for number, version in enumerate(RELEASES[1:], start=1):
            with box.turn(f"Django {version}"):
                trees.replace_content(box.root, trees.django(version))
            turns[_commit(box)] = f"T{number}"
        counts: Counter[str] = Counter()
        changed = _git(box, "diff", "--name-only", "--diff-filter=d", first, "--", "*.py").splitlines()
        for path in changed:
            ours = [line["turn"] for line in box.call("blame", path=path)["lines"]]
            commits = _COMMIT_LINE.findall(_git(box, "blame", "--porcelain", "--", path))
            _compare(box.root / path, ours, [turns[commit] for commit in commits], counts)
        print(f"\n{len(changed):,} files, {counts.total():,} lines:")
        for kind, count in counts.most_common():
            print(f"  {count:,} ({count / counts.total():.2%}) {kind}")


def _compare(file: Path, ours: list[str | None], theirs: list[str | None], counts: Counter[str]) -> None:
    lines = [line.strip() for line in file.read_bytes().split(b"\n")]
    repeated = {line for line, count in Counter(lines).items() if count > 1}
    for line, our_turn, their_turn in zip(lines[: len(ours)], ours, theirs, strict=True):
        if our_turn == their_turn:
            counts["agree"] += 1
        elif not line or line in repeated:
            counts["differ, and are blank or stand in the file more than once"] += 1
        else:
            counts["differ otherwise"] += 1


def _git(box: Sandbox, *arguments: str) -> str:
    """The repository lies outside the workspace, so that Turnback records the same files as git."""
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0")
    places = {"GIT_DIR": str(box.out / "git"), "GIT_WORK_TREE": str(box.root)}
    command = ["git", *identity, *arguments]
    return subprocess.check_output(command, cwd=box.root, env=box.env | places, text=True, errors="replace")


def _commit(box: Sandbox) -> str:
    _git(box, "add", "-A")
    _git(box, "commit", "-qm", "next")
    return _git(box, "rev-parse", "HEAD").strip()


def main() -> None:
    parts = {"search": search, "blame": blame_speed, "agreement": blame_agreement}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    figures.heading()
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
