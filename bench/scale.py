"""Ten times the size: 800,000 generated files beside 80,000, and a million journal records beside none."""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from bench import figures, trees
from bench.measuring import (
    editor,
    interleaved,
    median_ms,
    memory_mb,
    seconds,
    socket_checkpoint_ms,
    throwaway,
)
from tests.support.sandbox import Sandbox
from turnbackd.audit.records import TurnScanned
from turnbackd.history.records import TurnBegan, TurnEnded
from turnbackd.storage.disk import Disk
from turnbackd.storage.entries import File
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.objects import ObjectStore
from turnbackd.watching.records import Change
from turnbackd.workspace.writer import TABLES

FILES = 80_000
FILES_PER_FOLDER = 20
TURNS = 100_000
# With its beginning, its end and its audit, a turn is ten records.
CHANGES_PER_TURN = 7


def large_tree(trees_in: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="turnback-bench-", dir=trees_in) as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        edited = generate_tree(small, FILES)[0]
        generate_tree(large, 10 * FILES)
        snapshots = interleaved(
            3, {root.name: partial(_first_snapshot_s, root) for root in (small, large)}, warm_up=False
        )
        with throwaway() as of_small, throwaway() as of_large:
            boxes = {small: of_small, large: of_large}
            for root, box in boxes.items():
                box.call("watch", workspace=root)
            time.sleep(10)
            memory = {root.name: memory_mb(box.user)[0] for root, box in boxes.items()}
            times = interleaved(
                31, {root.name: _checkpoint(box, root, edited) for root, box in boxes.items()}
            )
    for measure, results, unit, target in (
        ("First snapshot", {size: ms / 1000 for size, ms in snapshots.items()}, "s", 11),
        ("Memory, settled", memory, "MB", 10),
        ("Checkpoint", times, "ms", 1.5),
    ):
        name = f"{measure}, {10 * FILES:,} files"
        figures.ratio(name, results["large"], f"{FILES:,} files", results["small"], unit, target)


def long_history() -> None:
    with throwaway() as box:
        paths = generate_tree(box.root, 1000)
        box.watch()
        directory = box.journal_dir().parent
        box.user.stop()
        records = append_turns(box, directory, paths, TURNS)
        box.call("checkpoint")
        box.user.stop()
        os.sync()
        history = f"{TURNS:,} turns"
        figures.amount(f"Restart, {records:,} records", seconds(lambda: box.call("checkpoint")) * 1000, "ms")
        for command in (["log"], ["log", "--path", paths[0]], ["status"]):
            took = median_ms(lambda command=command: box.turnback(*command), 11)
            figures.amount(f"`{' '.join(command[:2])}`, {history}", took, "ms", 150)
        with box.turn():
            editor(box.root, paths[:1])()
        figures.amount(
            f"Undo of one file, {history}", seconds(lambda: box.turnback("undo", "-y")) * 1000, "ms"
        )
        generate_tree(box.out, 1000)
        box.call("watch", workspace=box.out)
        roots = {"old": box.root, "new": box.out}
        old, new = interleaved(
            31, {age: _checkpoint(box, root, paths[-1]) for age, root in roots.items()}
        ).values()
        figures.ratio(f"Checkpoint, {records:,} records", old, "a new workspace", new, "ms", 1.5)
        figures.amount(f"Memory, {records:,} records", memory_mb(box.user)[0], "MB")


def generate_tree(root: Path, files: int) -> list[str]:
    """Each file has its own kilobyte of text."""
    chance, paths = random.Random(0), []
    for number in range(files):
        folder, position = divmod(number, FILES_PER_FOLDER)
        paths.append(f"part{folder // 200}/module{folder}/file{position}.py")
        if not position:
            (root / paths[-1]).parent.mkdir(parents=True)
        (root / paths[-1]).write_text(chance.randbytes(500).hex("\n", 25) + "\n")
    return paths


def _first_snapshot_s(root: Path) -> float:
    with throwaway() as box:
        trees.warm(root)
        box.user.start()
        return seconds(lambda: box.call("watch", workspace=root))


def _checkpoint(box: Sandbox, root: Path, path: str) -> Callable[[], float]:
    return lambda: socket_checkpoint_ms(box, path, 5, root) / 1000


def append_turns(box: Sandbox, directory: Path, paths: list[str], turns: int) -> int:
    """Writes the records itself, since so many real turns would take hours. Returns how many there are.

    Every second turn takes back the one before, so the journal ends as the disk is.
    """
    disk, chance = Disk(), random.Random(0)
    with (
        closing(ObjectStore(box.user.locations.objects_file, disk)) as store,
        closing(Ledger(directory, disk, store, TABLES)) as ledger,
    ):

        def entry(content: bytes) -> File:
            return File(ledger.objects.put(content), len(content), 0o644)

        contents = {path: (box.root / path).read_bytes() for path in paths}
        versions = {path: (entry(content), entry(content + b"#\n")) for path, content in contents.items()}
        for count in range(turns):
            if count % 2 == 0:
                edited = chance.sample(paths, CHANGES_PER_TURN)
            turn = f"T{count + 1}"
            began = ledger.add(TurnBegan(turn=turn, kind="run", label=f"edit {count}", run=str(count)))
            for path in edited:
                before, after = versions[path][:: -1 if count % 2 else 1]
                ledger.add(Change(path=path, open=[began.seq], before=before, after=after))
            ended = ledger.add(TurnEnded(turn=turn, reason="done"))
            ledger.add(TurnScanned(turn=turn, through=ended.seq))
            if count % 1000 == 0:
                ledger.flush()
        ledger.flush()
        return ledger.journal.head.seq


def main() -> None:
    parts = ("tree", "history")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument(
        "--trees-in", type=Path, help="a tmpfs with 4 GB free, if the page cache will not hold the large tree"
    )
    arguments = parser.parse_args()
    chosen = arguments.only or parts
    figures.heading()
    if "tree" in chosen:
        large_tree(arguments.trees_in)
    if "history" in chosen:
        long_history()


if __name__ == "__main__":
    main()
