"""The console's pages in Chromium, with 10,000 turns and a turn of 5,000 files."""

from functools import partial
from statistics import median

from bench import figures, scale
from bench.measuring import editor, median_ms, seconds, throwaway
from tests.support.browser import open_page
from tests.support.console import serving

TURNS = 10_000
FILES = 5000


def main() -> None:
    figures.heading()
    with throwaway() as box:
        paths = scale.generate_tree(box.root, FILES)
        directory = box.watch().journal_dir().parent
        box.user.stop()
        scale.append_turns(box, directory, paths[:1000], TURNS)
        box.call("checkpoint")
        with box.turn():
            editor(box.root, paths)()
        box.call("audit")
        large = f"T{TURNS + 1}"
        pages = {
            "Timeline": "/",
            "A turn of 7 files": "/turns/T5000",
            "A file's history": f"/files?path={paths[0]}",
            "Files": "/files",
            "Tasks": "/tasks",
            f"A turn of {FILES:,} files": f"/turns/{large}",
            "The plan to undo it": f"/plan/undo?turn={large}",
        }
        searches = {"a prompt": "edit+77", "a path": paths[0], "a time": "since:1h", "what is nowhere": "zzz"}
        with serving(box) as console, open_page() as page:
            for name, query in searches.items():
                # Taking turns, so that a busy machine slows both alike.
                pairs = [
                    [seconds(partial(console.open, page, each)) for each in (f"/?q={query}", "/")]
                    for _ in range(5)
                ]
                search, timeline = (1000 * median(times) for times in zip(*pairs, strict=True))
                figures.ratio(f"Search for {name}", search, "timeline", timeline, "ms", 1)
            for name, target in pages.items():
                took = median_ms(lambda target=target: console.open(page, target), 3)
                assert not page.get_by_role("alert").count(), name
                figures.amount(name, took, "ms")
            undo = page.get_by_role("button", name=f"Undo {FILES:,} files")
            took = seconds(lambda: (undo.click(), page.get_by_text(f"Undid {large}").wait_for()))
            figures.amount("Applying that plan", took, "s")


if __name__ == "__main__":
    main()
