"""Each page's shell blocks, run as a reader would paste them."""

import json
import re
import shutil

import pytest

from tests.support import debian
from tests.support.manual import PAGES, SHELLS, blocks, paste, text_of
from tests.support.tasks import AGENT_SETTINGS, FIX, Project

RUN_ELSEWHERE = {
    "README.md",  # test_readme.py
    "docs/recipes.md",  # test_recipes.py
    "docs/teams.md",  # evidence/test_commits.py
}
# These take too long, or need Docker. test_docs.py parses them, and checks their commands and options.
ONLY_PARSED = {"docs/performance.md", "docs/containers.md"}
# On a terminal these ask before they go ahead.
ASKS = re.compile(r"(?m)^turnback (hooks install|trust|forget|task apply|task discard|uninstall)\b.*")
SCENES = {}


def scene(page):
    """Registers a function that sets up a project, calls `run`, and checks what the page promises."""
    return lambda function: SCENES.setdefault(page, function)


def test_no_page_with_a_shell_block_is_left_out():
    assert {page for page in PAGES if blocks(text_of(page))} - RUN_ELSEWHERE - ONLY_PARSED == SCENES.keys()


def install_jq():
    debian.install_unless(lambda: shutil.which("jq"), "jq")


def write_twice(box, name):
    box.watch()
    for content in ("first", "second"):
        with box.turn():
            box.write({name: content})


@scene("docs/undo.md")
def a_script_applies_the_plan_that_it_saw(box, run):
    install_jq()
    write_twice(box, "a")
    run()
    assert box.read("a") == "first"


@scene("docs/journal.md")
def the_changes_are_listed(box, run):
    install_jq()
    write_twice(box, "a")
    assert re.fullmatch(r"(\d{4}-\S+\ta\n){2}", run())


@scene("docs/storage.md")
def a_secret_is_forgotten(box, run):
    write_twice(box, ".env")
    assert box.turnback("cat", ".env", "--after", "T1").stdout == "first"
    run()
    assert box.turnback("cat", ".env", "--after", "T1", status=1).stdout == ""


@scene("docs/audit.md")
def findings_are_listed_and_a_command_is_explained(box, run):
    box.watch({f"notes/{number}": "text" for number in range(5)})
    with box.turn():
        box.write({"notes": None})
    assert re.search("(?s)delete-whole-dir.*dangerous-shell", run())


@scene("docs/checks.md")
def a_check_is_proposed_trusted_and_run(box, run):
    box.watch({"tests/test_a.py": "def test_a():\n    assert 1\n", "pytest.ini": "[pytest]\n"})
    run()
    assert {check["state"] for check in box.call("verify", status=True)["checks"]} == {"passed"}


@scene("docs/evidence.md")
def a_pack_is_exported_and_verified(box, run):
    Project(box)
    box.bash("git switch -qc work")
    with box.turn():
        box.bash(FIX)
    box.bash("git commit -qam fix; turnback verify")
    run()
    assert json.loads(box.read("../pack/lineage.json"))["final_status"] == "accepted"


@scene("docs/tasks.md")
def a_task_is_run_applied_and_exported(box, run):
    box.user.configure(f'{AGENT_SETTINGS}[[tasks.routes]]\nagent = "script"\nkeywords = ["login"]\n')
    Project(box).script(FIX)
    run()
    assert box.read("answer") == "right\n"
    assert len(list(box.root.glob(".turnback/evidence-packs/*/EVIDENCE.md"))) == 1


@scene("docs/agents/README.md")
def hooks_are_installed(box, run):
    (box.user.home / ".claude").mkdir()
    run()
    assert "turnback-hook" in (box.user.home / ".claude/settings.json").read_text()


@scene("docs/service.md")
def the_self_test_passes_and_the_hooks_are_removed(box, run):
    box.turnback("hooks", "install", "claude", "--yes")
    run()
    assert not (box.user.home / ".claude/settings.json").exists()
    assert box.user.daemon_pid is None


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("page", SCENES)
def test_the_blocks_do_what_the_page_says(own_sandbox, page, shell):
    script = ASKS.sub(r"\g<0> --yes", "".join(blocks(text_of(page))))
    SCENES[page](own_sandbox, lambda: paste(own_sandbox, shell, script).stdout)
