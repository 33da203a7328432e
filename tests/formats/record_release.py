"""Records what this version promises, in `releases/VERSION/`: its docs' examples, and a store that it wrote.

Run `.venv/bin/python -m tests.formats.record_release` once, on the commit that is released. Never change
what it recorded.
"""

import io
import json
import tarfile
import tempfile
from pathlib import Path

from tests.formats.examples import record_examples
from tests.support.hooked import HookedAgent
from tests.support.sandbox import Sandbox, User
from tests.support.trees import read_tree
from turnback import TurnbackError, __version__

RELEASES = Path(__file__).with_name("releases")
_CHECKS = """\
[[checks]]
id = "unit"
description = "Unit tests"
command = "echo fine"

[[checks]]
id = "lint"
description = "Lint"
command = "echo untidy; test -e note"
"""
_AGENT = '[agents.script]\ncommand = ["sh", "-c", "echo noted | tee note"]\n'
_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}
# The rest of the state folder belongs to one run of the daemon.
_STORED = ("objects.db", "workspaces")


def history(box):
    """Between them, these steps write most kinds of record. Returns the tree from before T3."""
    box.watch(
        {".turnback/checks.toml": _CHECKS, "pinned": "first\n", "code.py": "1\n2\n3\n4\n5\n", ".env": "old"}
    )
    box.call("trust", environment=_ENVIRONMENT)
    box.turnback("run", "--", "sh", "-c", "echo to-be-dropped > gone")
    box.turnback("run", "--", "sh", "-c", "echo new > .env")
    box.call("forget", before="T2")
    box.call("forget", path=".env")
    start = read_tree(box.root)
    with box.turn("every kind of entry"):
        box.write({"large": b"\0" + b"0123456789" * 250_000, "caf\udce9/empty": b"", "pinned": None})
        box.bash("ln -s code.py link; chmod 755 code.py; mkdir hollow")
    box.call("pin", turn="T3")
    with HookedAgent(box, session="session-1") as agent:
        agent.prompt("edit the code")
        agent.write("code.py", "one\n2\n3\n4\n5\n")
        box.write({"mine": "the user's, between two calls\n"})
        agent.shell("echo more >> large")
        agent.begin("Bash", {"command": "git push --force origin main"})  # Asked about, and never run.
        agent.stop()
        agent.prompt("tidy up")
        agent.shell("rm large")
        agent.stop()
    box.call("verify", checks=["all"])
    box.call("undo")
    box.call("redo")
    box.write({"code.py": "one\n2\n3\n4\nfive\n"})
    task = box.call("task.run", goal="add a note", agent="script", environment=_ENVIRONMENT)
    box.call("export", target=task["id"], out=box.out / "pack")
    box.call("decide", decision="approve", ids=[box.call("flag", text="look at this")["finding"]["id"]])
    return start


def questions(box):
    yield from [
        ("log", {}),
        ("audit", {}),
        ("task.list", {}),
        ("task.show", {}),
        ("verify", {"status": True}),
    ]
    for turn in (each["id"] for each in box.turns()):
        yield from [("show", {"turn": turn}), ("diff", {"turns": turn, "binary": False})]
        yield "undo", {"turns": [turn], "dry_run": True}
        for path in ("code.py", "pinned", "link", ".env"):
            yield "cat", {"path": path, "before": turn}


def answer(box, method, params):
    try:
        result = box.call(method, **params)
    except TurnbackError as error:
        return {"error": error.kind}
    result.pop("plan_id", None)  # It depends on where the workspace lies.
    return result


def events(box):
    with box.user.client() as client:
        client.call("subscribe", workspace=box.root, since=0)
        return list(client._events)


def write_store(path):
    with tempfile.TemporaryDirectory(prefix="store-") as base:
        user = User(Path(base, "user"), _AGENT)
        box = Sandbox(user, Path(base))
        try:
            expected = {"root": str(box.root), "before_T3": history(box)}
            expected["answers"] = [[*question, answer(box, *question)] for question in questions(box)]
            expected["events"] = events(box)
        finally:
            user.stop()
        with tarfile.open(path, "x:xz") as archive:
            for name in _STORED:
                archive.add(user.locations.state_dir / name, f"state/{name}")
            archive.add(box.root, "project")
            text = json.dumps(expected, indent=1).encode()
            member = tarfile.TarInfo("expected.json")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))


if __name__ == "__main__":
    folder = RELEASES / __version__
    folder.mkdir(parents=True)
    record_examples(Path(__file__).parents[2], folder / "examples.json")
    write_store(folder / "store.tar.xz")
