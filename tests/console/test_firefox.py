"""Playwright drives only its own build of Firefox, so Puppeteer drives Debian's."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.console import serving
from tests.support.debian import install_unless
from tests.support.npm import node_bin, npm_install
from tests.support.tasks import AGENT_SETTINGS, FIX, Project

pytestmark = pytest.mark.full


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


@pytest.mark.timeout(600)
def test_the_main_paths_work_in_firefox(own_sandbox, tmp_path):
    install_unless(find_firefox, "firefox-esr")
    assert find_firefox(), "this test needs Firefox"
    box, modules = own_sandbox, npm_install("puppeteer-core@26.3.0").parent
    box.user.configure(AGENT_SETTINGS)
    Project(box).run(FIX, worktree=True)
    box.call("flag", text="look")
    script = [node_bin() / "node", Path(__file__).with_name("firefox.mjs"), modules, find_firefox()]
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PATH": "/usr/bin:/bin"}

    with (
        serving(box) as console,
        subprocess.Popen([*script, console.url], env=environment, stdout=subprocess.PIPE) as firefox,
    ):
        assert firefox.stdout.readline() == b"watching\n"
        with box.turn("Add coupons"):
            box.write({"a.py": "kept", "b.py": "undone"})

    assert firefox.returncode == 0
    assert (box.read("a.py"), (box.root / "b.py").exists(), box.read("answer")) == ("kept", False, "right\n")
    assert "a.py" not in [hunk["path"] for hunk in box.call("review")["hunks"]]
    assert box.call("audit", rules=["flagged"])["findings"][0]["decision"] == "reject"
    assert box.call("settings.read")["values"]["audit"]["protected_paths"] == ["private/"]
