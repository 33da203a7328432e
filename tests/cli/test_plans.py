import pytest

from tests.support.hooked import HookedAgent
from tests.support.stores import lose_a_change
from tests.support.terminal import on_terminal


@pytest.fixture
def box(sandbox):
    """T1 has edited `a` and deleted `sub/b`."""
    sandbox.watch({"a": "old\n", "sub/b": "b\n"})
    with sandbox.turn("the edit"):
        sandbox.write({"a": "new\n", "sub/b": None})
    return sandbox


def test_a_terminal_shows_the_plan_and_asks(box):
    with on_terminal(box, "turnback", "undo") as terminal:
        terminal.expect("the edit").expect("restore   a").expect("recreate  sub/b").expect("[y/N]")
        assert box.read("a") == "new\n"
        terminal.type("y\n").expect("Undid T1: 2 files changed").finish()
    assert box.read("a") == "old\n"


@pytest.mark.parametrize(("keys", "status"), [("\n", 1), ("no\n", 1), ("\x04", 1), ("\x03", 130)])
def test_anything_but_yes_changes_nothing(box, keys, status):
    with on_terminal(box, "turnback", "undo") as terminal:
        assert "Traceback" not in terminal.expect("[y/N]").type(keys).finish(status).text
    assert box.read("a") == "new\n"


def test_an_edit_made_while_the_question_waits_is_safe(box):
    with on_terminal(box, "turnback", "undo", "--conflicts", "overwrite") as terminal:
        terminal.expect("[y/N]")
        box.write({"a": "mine\n"})
        terminal.type("y\n").finish(3)
    assert box.read("a") == "mine\n"


@pytest.mark.parametrize(("answer", "expected"), [("s", "mine\n"), ("overwrite", "old\n")])
def test_a_terminal_asks_about_a_conflict(box, answer, expected):
    box.write({"a": "mine\n"})
    with on_terminal(box, "turnback", "undo") as terminal:
        terminal.expect("a was edited afterwards").expect("[c]ancel?").type("what\n").expect("[c]ancel?")
        terminal.type(f"{answer}\n").expect("[y/N]").type("y\n").finish()
    assert (box.read("a"), box.read("sub/b")) == (expected, "b\n")


def test_a_terminal_asks_about_an_unsure_change(box):
    with box.turn("one"), box.turn("other"):
        box.write({"shared": "x"})
    with on_terminal(box, "turnback", "undo", "T2") as terminal:
        terminal.expect("unsure who changed shared").expect("[c]ancel?").type("i\n")
        terminal.expect("[y/N]").type("y\n").finish()
    assert not (box.root / "shared").exists()


def test_a_terminal_asks_about_a_damaged_journal(own_sandbox):
    lose_a_change(own_sandbox)
    with on_terminal(own_sandbox, "turnback", "undo", "T1") as terminal:
        terminal.expect("the journal is damaged").expect("[c]ancel?").type("s\n")
        terminal.expect("[y/N]").type("y\n").finish()
    assert (own_sandbox.read("lost"), own_sandbox.read("kept")) == ("new", "old")


def test_without_a_terminal_it_needs_yes(box):
    refusal = box.turnback("undo", input="y\n", status=2)
    assert "recreate  sub/b" in refusal.stderr
    assert "--yes" in refusal.stderr
    assert box.read("a") == "new\n"


@pytest.mark.parametrize("flag", ["--yes", "--dry-run"])
def test_a_conflict_exits_3_with_the_report(box, flag):
    box.write({"a": "mine\n"})
    report = box.json("undo", flag, status=3)
    assert (report["error"]["kind"], report["turn"]) == ("conflict", None)
    assert (report["details"][0]["path"], report["details"][0]["status"]) == ("a", "conflict")
    for_people = box.turnback("undo", flag, status=3)
    assert "conflict  a" in for_people.stdout
    assert "Nothing was changed.\nhint: " in for_people.stderr


def test_a_plan_id_applies_that_plan_or_nothing(box):
    plan_id = box.json("undo", "--dry-run")["plan_id"]
    assert box.json("undo", "-y", "--plan-id", plan_id, "--path", "a", status=3)["error"]["kind"] == "stale"
    assert box.json("undo", "-y", "--plan-id", plan_id)["rewound"] == 2


def test_paths_are_relative_to_where_the_command_runs(box):
    box.turnback("restore", "b", "--before", "T1", "--yes", cwd=box.root / "sub")
    assert (box.read("a"), box.read("sub/b")) == ("new\n", "b\n")
    box.turnback("-C", "sub", "undo", "T1", "--path", "../a", "--yes")
    assert box.read("a") == "old\n"
    box.turnback("redo", "--yes")
    assert box.read("a") == "new\n"


def test_undo_works_from_inside_the_deleted_workspace(box):
    finished = box.bash('turnback run -- rm -r "$PWD"; env -u PWD turnback undo --yes')
    assert box.read("a") == "new\n"
    assert 'cd "$PWD"' in finished.stderr


def test_a_plan_folds_caches_and_names_the_install_command(sandbox):
    sandbox.watch({"web/package.json": "{}\n", "web/pnpm-lock.yaml": "1\n", "a/x.py": "", "b/y.py": ""})
    with sandbox.turn():
        sandbox.write({"web/package.json": '{"a": 1}\n', "web/node_modules/a/index.js": ""})
        sandbox.write({"a/__pycache__/x.pyc": "", "b/__pycache__/y.pyc": ""})
    plan = sandbox.turnback("undo", "--dry-run").stdout
    (caches,) = [line for line in plan.splitlines() if "__pycache__" in line or "node_modules" in line]
    assert caches.endswith("left as they are: __pycache__, node_modules")
    assert "run `pnpm install` in web" in plan


@pytest.mark.full
def test_a_file_that_no_command_named_can_be_unticked(box):
    with HookedAgent(box) as agent:
        agent.prompt()
        with agent.call("Bash", {"command": "./build"}):
            box.write({"made": "1\n", "notes": "mine\n"})
        agent.stop()
    with on_terminal(box, "turnback", "undo") as terminal:
        terminal.expect("No command named these").expect("[k]eep").type("k\n").expect("2  notes")
        terminal.type("7\n").expect("Which are yours?").type("2\n").expect("1 left as you asked")
        terminal.type("y\n").finish()
    assert box.read("notes") == "mine\n" and not (box.root / "made").exists()
