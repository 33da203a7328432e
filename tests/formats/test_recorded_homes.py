"""What a release stored of git, large files, outside paths and a second workspace still comes back."""

import json
import os
import tarfile

import pytest

from tests.formats.record_home import BASE, PROMPTS, fixed_home
from tests.formats.record_release import RELEASES, answer
from tests.formats.test_formats import cut_to

HOMES = sorted(RELEASES.glob("*/home.tar.xz"))
pytestmark = pytest.mark.linux("a /tmp that is no symlink, as the recorded paths need")


@pytest.fixture(params=HOMES, ids=lambda path: path.parent.name)
def box(request):
    with fixed_home() as box, tarfile.open(request.param) as archive:
        archive.extractall(BASE, filter="fully_trusted")
        for file, mtime_ns in json.loads((box.out / "times.json").read_text()).items():
            os.utime(file, ns=(mtime_ns, mtime_ns))
        yield box


@pytest.mark.parametrize("index", ["kept", pytest.param("rebuilt", marks=pytest.mark.full)])
def test_it_gives_the_same_answers_and_every_prompt_is_undone(box, index):
    if index == "rebuilt":
        for file in box.user.locations.workspaces_dir.glob("*/index.db*"):
            file.unlink()

    assert box.call("fsck")["problems"] == []
    for method, params, released in json.loads((box.out / "answers.json").read_text()):
        if method in ("task.list", "task.show"):
            # The release took back an acceptance at any later edit, as the changelog says.
            released.get("tasks", [released])[0].update(final_status="accepted", stop_reason="success")
        assert cut_to(released, answer(box, method, params)) == released, (method, params)

    box.call("gc")
    for prompt, (_, is_back) in reversed(PROMPTS.items()):
        assert box.bash(is_back, status=None).returncode != 0, prompt
        box.turnback("undo", "--yes")
        box.bash(is_back)
    box.turnback("verify", "all")  # The checks are still trusted.
    box.call("gc")
    assert box.call("fsck")["problems"] == []


@pytest.mark.full
def test_it_is_whole_after_another_history_is_put_before_it(box):
    def story():
        turns = box.call("log", limit=1000)["turns"]
        label_of = {turn["id"]: turn["label"] for turn in turns if turn["kind"] != "undo"}
        findings = box.call("audit")["findings"]
        return (
            [(turn["kind"], turn["began_at"], turn["files"], turn["undone"]) for turn in turns],
            [(each["message"], each["decision"], label_of.get(each["turn"])) for each in findings],
            [(task["goal"], task["state"], task["files"]) for task in box.call("task.list")["tasks"]],
        )

    before, old = story(), box.out / "old"
    old.mkdir()
    box.turnback("run", "--", "sh", "-c", "mkdir d; touch d/x", cwd=old)
    box.turnback("run", "--", "rm", "-r", "d", cwd=old)
    box.turnback("watch", "--from", old)

    for was, now in zip(before, story(), strict=True):
        assert was and [each for each in now if each in was] == was
    box.call("gc")
    for _, is_back in reversed(PROMPTS.values()):
        box.turnback("undo", "--yes")
        box.bash(is_back)
    assert box.call("fsck")["problems"] == []


def test_its_evidence_pack_verifies(box):
    box.turnback("verify-pack", box.out / "pack", "--require", "accepted")
