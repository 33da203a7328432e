"""A program that follows a release's docs keeps working: their examples run as they were written."""

import json
import shlex
import sys
import tomllib

import pytest

from tests.formats.record_release import RELEASES
from tests.support.tasks import AGENT_SETTINGS, FIX, Project
from tests.test_readme import check_tour
from tests.test_recipes import check_recipes
from turnbackd.checks.manifest import checks_in
from turnbackd.settings.document import values_in
from turnbackd.settings.warnings import warnings_about

pytestmark = pytest.mark.full


@pytest.fixture(params=sorted(RELEASES.glob("*/examples.json")), ids=lambda file: file.parent.name)
def examples(request):
    """By language, and then by page."""
    return json.loads(request.param.read_text())


def test_no_script_is_left_untried(examples):
    pages = {"README.md", "docs/recipes.md", "docs/commands.md", "docs/tasks.md", "docs/teams.md"}
    assert examples["sh"].keys() == pages
    assert examples["python"].keys() == {"docs/agents/other.md", "docs/protocol.md"}


def test_the_tour(sandbox, examples):
    check_tour(sandbox, examples["sh"]["README.md"])


def test_the_recipes(sandbox, examples):
    check_recipes(sandbox, examples["sh"]["docs/recipes.md"], without=["two attempts"])


def test_a_script_applies_the_plan_that_it_saw(sandbox, examples):
    sandbox.watch({"a": "0"})
    for number in range(1, 8):
        with sandbox.turn():
            sandbox.write({"a": str(number)})
    # In place of `jq -r .FIELD`, which need not be installed.
    jq = """jq() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1][1:]])' "$2"; }\n"""
    sandbox.bash(jq + "".join(examples["sh"]["docs/commands.md"]))
    assert sandbox.read("a") == "6"


def test_a_task_is_run_applied_and_exported(own_sandbox, examples):
    box = own_sandbox
    box.user.configure(f'{AGENT_SETTINGS}[[tasks.routes]]\nagent = "script"\nkeywords = ["login"]\n')
    Project(box).script(FIX)
    # The example is for a terminal, where two of its commands ask before they go ahead.
    [script] = examples["sh"]["docs/tasks.md"]
    box.bash(script.replace("task apply", "task apply --yes").replace("task discard", "task discard --yes"))
    [task] = box.call("task.list")["tasks"]
    assert task["worktree"]["applied_turn"]
    box.turnback("verify")


def test_a_colleague_joins_and_adds_evidence_to_a_pull_request(sandbox, examples):
    joining, exporting = examples["sh"]["docs/teams.md"]
    Project(sandbox)
    sandbox.bash(f"{joining}git add -A; git commit -qm key; git update-ref refs/remotes/origin/main HEAD")
    with sandbox.turn():
        sandbox.bash(FIX)
    sandbox.bash(f"git commit -qam fix\n{exporting}")
    key = "--key .turnback/keys.pem"
    sandbox.bash(f"turnback verify-pack .turnback/evidence {key} --against HEAD --require accepted")


def test_an_agent_of_ones_own_is_recorded_and_undone_from_python(sandbox, examples):
    [agent], [undo] = (examples["python"][page] for page in ("docs/agents/other.md", "docs/protocol.md"))
    sandbox.watch({"a": "1"}).execute(sys.executable, "-c", agent)
    assert (sandbox.read("hello.txt"), sandbox.turns()[0]["label"]) == ("hello\n", "Greet the world")
    assert sandbox.execute(sys.executable, "-c", undo.replace("/home/me/app", str(sandbox.root))).stdout == ""
    assert not (sandbox.root / "hello.txt").exists()


def test_the_settings_and_checks_are_understood(tmp_path, examples):

    for page, texts in examples["toml"].items():
        for document in map(tomllib.loads, texts):
            if page == "docs/checks.md":
                assert [check.command for check in checks_in(document, is_foreign=False)] == ["pytest -q"]
            else:
                values = values_in(document, tmp_path / page)
                assert values, page
                assert list(warnings_about(values)) == [], page


def test_each_command_still_takes_its_options(sandbox, examples):
    """With `--help` at its end a command does nothing, but an unknown option is still refused."""
    for line in {line for lines in examples["command"].values() for line in lines}:
        assert sandbox.turnback(*shlex.split(line)[1:], "--help").stdout.startswith("Usage:"), line
