"""Writes a store of overlapping and background work, with the turns and attributions that it gave.

Later releases judge such work differently as they record it, and must still read this as it was judged then.
Run it with a release's code: `python -m tests.formats.record_attributions ARCHIVE`.
"""

import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.hooked import HookedAgent
from tests.support.sandbox import Sandbox, User


def history(box):
    box.watch({"code.py": "1\n"})
    with HookedAgent(box, session="one") as one, HookedAgent(box, session="two") as two:
        one.prompt("test it")
        for command in ("pytest -q", "grep -r x ."):
            with one.call("Bash", {"command": command}):
                box.write({f"during-{command.split()[0]}": "x"})
        two.prompt("edit it")
        with one.call("Bash", {"command": "make"}):
            two.shell("sed -i s/1/2/ code.py")
            two.write("named", "x")
        two.stop()
        job = one.begin("Bash", {"command": "touch late"})
        one.end(job, tool_response={"backgroundTaskId": "j"})
        one.stop(background_tasks=[{"id": "j", "status": "running"}])
        box.write({"late": ""})
        one.prompt("<task-notification><task-id>j</task-id></task-notification>")
        one.begin("Bash", {"command": "./never-ends"})
        box.write({"unreported": "x"})
        one.stop()


def attributions(box):
    def of(turn):
        return {each["path"]: each["attribution"] for each in box.call("show", turn=turn["id"])["changes"]}

    return [[turn["id"], turn["kind"], turn["session"], turn["label"], of(turn)] for turn in box.turns()]


def write_store(path):
    with tempfile.TemporaryDirectory(prefix="store-") as base:
        user = User(Path(base, "user"), "")
        box = Sandbox(user, Path(base))
        try:
            history(box)
            text = json.dumps(attributions(box), indent=1).encode()
        finally:
            user.stop()
        with tarfile.open(path, "x:xz") as archive:
            for name in ("objects.db", "workspaces"):
                archive.add(user.locations.state_dir / name, f"state/{name}")
            archive.add(box.root, "project")
            member = tarfile.TarInfo("expected.json")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))


if __name__ == "__main__":
    write_store(sys.argv[1])
