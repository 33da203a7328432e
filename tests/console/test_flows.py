"""Each flow in real Chromium, judged by the files and the daemon afterwards."""

import os
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.steps import press, says, turn
from tests.support.console import serving
from tests.support.hooked import HookedAgent
from tests.support.tasks import AGENT_SETTINGS, FIX, Project

pytestmark = pytest.mark.full

CHECKS = ".turnback/checks.toml"
HTML = "<img src=x onerror=alert(1)><u>"


def test_a_turn_appears_live_and_is_undone_by_keyboard(sandbox, console, page):
    console.open(page)
    says(page, "No turns yet")
    turn(sandbox, {"a.py": "one = 11\n"})
    page.wait_for_selector("#T1")
    page.keyboard.press("j")
    turn(sandbox, {"b.py": "two = 22\n"})
    page.wait_for_selector("#T2")

    page.keyboard.press("Enter")
    expect(page.locator(".diff .added mark")).to_have_text("1")
    page.wait_for_load_state()
    page.keyboard.press("u")
    page.get_by_role("button", name="Undo 1 file").press("Enter")

    says(page, "Undid T1: 1 file changed.")
    assert (sandbox.read("a.py"), sandbox.read("b.py")) == ("one = 1\n", "two = 22\n")


def test_only_the_plan_that_was_shown_is_applied(sandbox, console, page):
    turn(sandbox, {"a.py": "one = 11\n", "b.py": "two = 22\n"})
    turn(sandbox, {"c.py": ""})
    console.open(page, "/turns/T1")
    press(page, "Rewind to before this")
    says(page, "3 files to change")
    sandbox.write({"a.py": "mine\n"})

    press(page, "Rewind 3 files")
    says(page, "nothing was written")
    expect(page.get_by_role("button", name="Rewind 2 files")).to_be_disabled()
    assert sandbox.read("b.py") == "two = 22\n"
    press(page, "Skip them")
    press(page, "Rewind 2 files")

    says(page, "2 files changed, 1 left as you asked")
    assert {file.name: file.read_text() for file in sandbox.root.iterdir()} == {
        "a.py": "mine\n",
        "b.py": "two = 2\n",
    }


def test_each_stop_of_a_plan_has_its_way_on(sandbox, console, page):
    sandbox.bash("git init -q; git add -A; git commit -qm first")
    with sandbox.turn():
        sandbox.write({"a.py": "one = 11\n"})
        with sandbox.turn():
            sandbox.write({"b.py": "two = 22\n"})
    sandbox.bash("echo mine > a.py; git checkout -qb other")
    console.open(page, "/plan/undo?turn=T1")

    for choice in ("Take them back too", "Go ahead anyway", "Overwrite the later edits"):
        expect(page.locator(".bar button")).to_be_disabled()
        press(page, choice)
    press(page, "Undo 2 files")

    says(page, "Undid T1")
    assert (sandbox.read("a.py"), sandbox.read("b.py")) == ("one = 1\n", "two = 2\n")


def test_a_sensitive_files_history(sandbox, console, page):
    turn(sandbox, {".env": "A=first\n"})
    turn(sandbox, {".env": "A=second\n"})
    console.open(page, "/files")
    press(page, ".env")
    says(page, "Hidden")
    assert "A=" not in page.locator("main").text_content()
    press(page, "Show content")
    says(page, "A=second")
    press(page, "Pin")
    says(page, "T2 is pinned")
    press(page, "Restore to before this")
    press(page, "Restore 1 file")
    says(page, "Restored")
    assert (sandbox.read(".env"), sandbox.turns()[1]["pinned"]) == ("A=first\n", True)

    console.open(page, "/files?path=.env")
    press(page, "Delete its history…")
    page.get_by_label("I understand").check()
    press(page, "Delete for good")

    says(page, "Deleted 1 stored version of .env. Some of its content stays in a file as it is now.")
    assert sandbox.read(".env") == "A=first\n"
    assert "second" not in sandbox.turnback("cat", ".env", "--before", "T3", status=None).stdout


def test_findings_are_filtered_and_decided(sandbox, console, page):
    ids = [
        sandbox.call("flag", text=each, severity=each)["finding"]["id"]
        for each in ("low", "high", "critical")
    ]
    console.open(page, "/findings")
    page.get_by_label("Severity").select_option("high")
    press(page, "Filter")
    page.get_by_label("All 2").check()
    page.get_by_label("Reason").fill("as asked")
    press(page, "Dismiss selected")
    says(page, "Dismissed 2 findings.")
    page.set_viewport_size({"width": 400, "height": 800})
    press(page, "Clear the filters")
    press(page, f"Confirm {ids[0]}")

    says(page, "Nothing to decide")
    decided = [
        (each["decision"], each["decision_reason"] or "") for each in sandbox.call("audit")["findings"]
    ]
    assert decided == [("approve", ""), ("reject", "as asked"), ("reject", "as asked")]


def test_a_task_is_started_exported_and_applied(own_sandbox, page):
    own_sandbox.user.configure(AGENT_SETTINGS)
    Project(own_sandbox).script("echo nearly > answer", FIX)
    with serving(own_sandbox) as console:
        console.open(page, "/tasks")
        page.get_by_label("Goal").fill("make it right")
        page.locator("[name=agent]").select_option("script")
        page.get_by_label("git worktree").check()
        press(page, "Start")
        says(page, "Stop reason: success")
        expect(page.locator("#rounds b")).to_have_text(["main", "fix tests"])
        press(page, "Copy id")
        says(page, "Copied")
        lineage = page.evaluate("navigator.clipboard.readText()")
        press(page, "Export")
        press(page, "Open EVIDENCE.md")
        says(page, "signed by you")
        press(page, "Back to the lineage")
        press(page, "Apply…")
        press(page, "Apply 1 file")
        says(page, "Applied the task")

    assert own_sandbox.read("answer") == "right\n"
    assert "make it right" in own_sandbox.read(f".turnback/evidence-packs/{lineage}/EVIDENCE.md")


def test_a_task_is_cancelled_and_discarded(own_sandbox, page):
    own_sandbox.user.configure(AGENT_SETTINGS)
    task = Project(own_sandbox).run(f"{FIX}; sleep 60", worktree=True, wait=False)
    with serving(own_sandbox) as console:
        console.open(page, "/tasks")
        press(page, "make it right")
        press(page, "Cancel the task")
        says(page, "Stop reason: cancelled")
        page.get_by_text("Discard its work…").click()
        press(page, "Discard")
        says(page, "Discarded")

    assert (own_sandbox.read("answer"), os.path.exists(task["root"])) == ("wrong\n", False)


def test_a_page_outlives_the_daemon_and_pages_through_a_turn(own_sandbox, page):
    with serving(own_sandbox.watch()) as console:
        console.open(page)
        expect(page.locator("#connection")).to_have_text("Live")
        own_sandbox.user.stop()
        expect(page.locator("#connection")).to_have_text("Disconnected")
        assert own_sandbox.user.daemon_pid is None

        turn(own_sandbox, {f"f{number:02}": "x\n" for number in range(60)})

        page.locator("#T1 .whole").click()
        press(page, "Next files")
        says(page, "51 to 60 of 60 files")
        page.get_by_label("Filter by path").fill("F07")
        page.keyboard.press("Enter")
        expect(page.locator(".file .path")).to_have_text(["f07"])


def test_checks_are_saved_trusted_run_and_go_stale(sandbox, console, page):
    written = '# Ours.\n[[checks]]\nid = "unit"  # quick\ncommand = """\ntrue\n"""\n'
    sandbox.write({CHECKS: written})
    console.open(page, "/settings/checks")
    press(page, "Add check")
    page.keyboard.type("lint")
    press(page, "Save")
    says(page, "“Command” is missing")
    page.locator("[name='checks.command']").last.fill("test -e a.py")
    press(page, "Save")
    says(page, "Saved")
    assert sandbox.read(CHECKS).startswith(written)
    assert tomllib.loads(sandbox.read(CHECKS))["checks"][1] == {"id": "lint", "command": "test -e a.py"}

    press(page, "Review and trust")
    press(page, "Trust this")
    press(page, "Run all")
    says(page, "Ran 2 checks: 2 passed.")
    sandbox.write({"a.py": ""})
    expect(page.locator("#checks .tag")).to_have_text(["stale", "stale"])


def test_a_draft_of_rules_warns_and_outlives_a_refusal(sandbox, console, page):
    file, asked = ".turnback/config.toml", []
    console.open(page, "/settings?scope=project")
    page.get_by_label("dangerous-shell").click()
    page.get_by_label("dangerous-shell").select_option("deny")
    page.keyboard.press("Escape")
    page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.get_by_role("link", name="Timeline").click(no_wait_after=True)
    sandbox.write({file: "# Theirs.\n"})
    press(page, "Save")
    says(page, "has changed since it was read")
    expect(page.get_by_label("dangerous-shell")).to_have_value("deny")
    assert (asked, sandbox.read(file)) == (["beforeunload"], "# Theirs.\n")

    page.once("dialog", lambda dialog: dialog.accept())
    page.reload()
    page.get_by_label("dangerous-shell").select_option("deny")
    press(page, "Save")

    says(page, "Saved")
    assert sandbox.read(file).startswith("# Theirs.\n")
    assert tomllib.loads(sandbox.read(file)) == {"audit": {"rules": {"dangerous-shell": "deny"}}}


def test_checks_are_proposed(sandbox, console, page):
    sandbox.write({"package.json": '{"scripts": {"test": "true"}}'})
    console.open(page, "/settings/checks")

    press(page, "Propose checks")

    expect(page.locator("[name='checks.command']")).to_have_value("npm test")
    assert "npm test" in sandbox.read(CHECKS)


def test_a_rule_and_an_exception_are_added(sandbox, console, page):
    file = ".turnback/config.toml"
    sandbox.write({file: "audit.enabled = true  # Ours.\naudit.advice = true\n"})
    console.open(page, "/settings?scope=project")
    press(page, "Add rule")
    page.keyboard.type("no prod")
    page.locator("[name='audit.custom.command']").fill("kubectl")
    press(page, "Add exception")
    page.keyboard.type("dangerous-shell")
    page.locator("[name='audit.allow.command']").fill("rm")
    press(page, "Save")
    says(page, "“Id” is a letter or digit")
    page.locator("[name='audit.custom.id']").fill("no-prod")

    press(page, "Save")

    says(page, "Saved")
    audit = tomllib.loads(sandbox.read(file))["audit"]
    assert audit["custom"] == [{"id": "no-prod", "command": "kubectl"}]
    assert audit["allow"] == [{"rule": "dangerous-shell", "command": "rm"}]


def test_html_and_odd_bytes_stay_text(sandbox, console, page):
    name = os.fsdecode(b"\xff &#?" + HTML.encode() + b".html")
    with HookedAgent(sandbox) as agent:
        agent.prompt(HTML)
        with agent.call("Bash", {"command": f"./save '{HTML}'"}):
            sandbox.write({name: HTML})
        agent.stop()
    sandbox.call("flag", text=HTML)
    lineage = f"/lineages/{sandbox.call('export')['lineage_id']}"

    for target in ("/", "/files", "/findings", "/tasks", lineage, f"{lineage}/EVIDENCE.md", "/turns/T1"):
        console.open(page, target)
        says(page, HTML)
        assert page.locator("main img, main u").count() == 0, target
    press(page, "Undo file")
    press(page, "Undo 1 file")

    says(page, " in T1: 1 file changed")
    assert not (sandbox.root / name).exists()


def test_a_secrets_finding_leads_to_forgetting_it(page, console, sandbox):
    with sandbox.turn():
        sandbox.write({"key.py": 'key = "ghp_' + "aB3dE5fG7h" * 4 + '"\n'})
    (finding,) = [
        each for each in sandbox.json("audit", status=None)["findings"] if each["rule"] == "secret-added"
    ]
    (sandbox.root / "key.py").unlink()

    console.open(page, f"/findings/{finding['id']}")
    says(page, "Replace the secret where it was issued")
    press(page, "Delete the file's history")
    says(page, "Afterwards no version of it is left in the store")


def test_a_loss_is_marked_and_a_change_is_claimed(sandbox, console, page):
    sandbox.write({"thesis.md": "my thesis\n"})
    with sandbox.turn():
        (sandbox.root / "thesis.md").unlink()
    console.open(page, "/")
    says(page, "deleted thesis.md")
    console.open(page, "/turns/T2")
    press(page, "This was me")
    says(page, "is credited to you, as T3")
    assert [turn["files"] for turn in sandbox.turns()] == [1, 0, 1]
    press(page, "Not mine after all")
    says(page, "T2 deleted thesis.md")
