"""The store's size after small edits to a large file, beside packed git: `scripts/bench edits [EDITS]`."""

import base64
import random
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bench.measuring import disk_mb, seconds, throwaway

# Writes a file of about 5 MB, and edits it after each yield.
Editor = Callable[[Path, random.Random], Iterator[None]]


def lock_file(path: Path, chance: random.Random) -> Iterator[None]:
    """Each edit adds five packages, at random places."""

    def package(number: int) -> str:
        version = ".".join(str(chance.randrange(30)) for _ in range(3))
        integrity = base64.b64encode(chance.randbytes(64)).decode()
        return (
            f'    "node_modules/package-{number}": {{\n      "version": "{version}",\n'
            f'      "resolved": "package-{number}-{version}.tgz",\n'
            f'      "integrity": "sha512-{integrity}"\n    }},\n'
        )

    packages = list(map(package, range(21_500)))
    while True:
        path.write_text("".join(packages))
        yield
        for _ in range(5):
            packages.insert(chance.randrange(len(packages)), package(chance.randrange(10**6)))


def database(path: Path, chance: random.Random) -> Iterator[None]:
    """Each edit inserts ten indexed rows, and updates five."""

    def insert(count: int) -> None:
        rows = [(chance.randbytes(8).hex(), f"name {chance.randrange(999)} " * 10) for _ in range(count)]
        connection.executemany("INSERT INTO items (code, name) VALUES (?, ?)", rows)

    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE items (id INTEGER PRIMARY KEY, code, name); CREATE INDEX by_code ON items (code)"
        )
        insert(35_000)
        while True:
            connection.commit()
            yield
            insert(10)
            changed = [(chance.randrange(35_000),) for _ in range(5)]
            connection.executemany("UPDATE items SET name = 'renamed' WHERE id = ?", changed)


def measure(name: str, editor: Editor, edits: int) -> str:
    with throwaway() as box, closing(editor(box.root / name, random.Random(1))) as editing:
        git = ["git", f"--git-dir={box.out / 'git'}", f"--work-tree={box.root}"]

        def commit() -> None:
            box.execute(*git, "add", name)
            box.execute(*git, "commit", "-m", "edit")

        def read_ms(turn: int) -> float:
            with box.user.client() as client:
                pages = client.pages("cat", workspace=box.root, path=name, before=f"T{turn}")
                return seconds(lambda: list(pages)) * 1000

        next(editing)
        box.execute(*git, "init")
        commit()
        box.watch()
        for _ in range(edits):
            with box.turn():
                next(editing)
            commit()
        box.call("audit")  # Waits for the scans.
        reads = [read_ms(turn) for turn in range(1, edits + 1)]
        running = disk_mb(box.user.locations.state_dir)
        box.call("gc")
        collected, packed = disk_mb(box.user.locations.state_dir), []
        for options in ([], ["--aggressive"]):
            box.execute(*git, "gc", *options)
            packed.append(disk_mb(box.out / "git/objects"))
        size = (box.root / name).stat().st_size / 1e6
    pairs = zip((running, collected), packed, strict=True)
    sizes = " | ".join(f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}" for ours, theirs in pairs)
    return f"| `{name}`, {size:.1f} MB | {sizes} | {min(reads):.0f} to {max(reads):.0f} |"


if __name__ == "__main__":
    print("| File | Running | `git gc` | Ratio | After `gc` | `git gc --aggressive` | Ratio | Reading, ms |")
    print("|---" * 8 + "|")
    for name, editor in (("package-lock.json", lock_file), ("app.sqlite", database)):
        print(measure(name, editor, int(sys.argv[1]) if sys.argv[1:] else 60), flush=True)
