"""What the user chose holds, and what is offered works."""

import html
import json
import re
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.steps import numbered, press, prompt, says, turn
from tests.support.hooked import HookedAgent

pytestmark = pytest.mark.full

SECRET = "AKIA" + "QWERTYUIOPASDFGH"


@pytest.fixture
def committed(sandbox, console):
    """The latest turn made a commit. Returns its id."""
    sandbox.bash("git init -q -b main; git add -A; git commit -qm first")
    sandbox.call("checkpoint")
    with sandbox.turn("commit it"):
        sandbox.bash("echo agent > a.py; git commit -qam agent")
        sandbox.bash("git branch a-branch-with-a-name-that-is-very-long-indeed-and-longer")
    return sandbox.turns()[-1]["id"]


def test_what_is_unticked_stays_so_in_every_new_plan(sandbox, console, page):
    sandbox.bash("git init -q -b main")
    turn(sandbox, {"f": numbered()})
    with sandbox.turn():
        sandbox.write({"f": numbered(at3="x", at20="y"), "a.py": "", "b.py": "", ".env": f"KEY={SECRET}\n"})
        sandbox.bash("git add b.py")
    console.open(page, f"/plan/undo?turn={sandbox.turns()[-1]['id']}")
    page.get_by_label("a.py").uncheck()
    page.get_by_label("Line 20 of f").uncheck()
    press(page, "Take it back too")
    press(page, "Show content")
    says(page, SECRET)
    sandbox.write({"f": "mine\n" + sandbox.read("f")})
    press(page, "Undo 3 files")
    says(page, "This is the new plan")
    expect(page.get_by_label("Line 21 of f")).not_to_be_checked()

    press(page, "Undo 3 files")

    says(page, "Undid part of")
    assert [sandbox.read(name) for name in ("a.py", "b.py", "f")] == [
        "",
        "two = 2\n",
        "mine\n" + numbered(at20="y"),
    ]


def test_overwriting_a_branch_names_the_commit_that_leaves_it(sandbox, console, page, committed):
    sandbox.bash("git commit -q --allow-empty -m mine")
    mine = sandbox.bash("git rev-parse HEAD").stdout[:7]
    console.open(page, f"/plan/undo?turn={committed}&git=1&ignore_head=1")
    press(page, "Overwrite the later edits")
    expect(page.locator("#git")).to_contain_text(f"later commits leave it: {mine}")


def test_a_commit_that_a_plain_undo_left_can_be_taken_back(sandbox, console, page, committed):
    sandbox.call("undo")
    console.open(page, "/")
    says(page, "undone, but not in git")
    press(page, f"Undo {committed} in git")
    press(page, "Undo")
    says(page, "Undid")
    assert sandbox.bash("git log --format=%s").stdout == "first\n"


def test_a_sessions_clash_names_the_two_turns_that_clash(sandbox, console, page):
    turn(sandbox, {"f": numbered()})
    with HookedAgent(sandbox) as one, HookedAgent(sandbox) as other:
        prompt(one, "first", {"f": numbered(at1="one")})
        prompt(other, "harmless", {"f": numbered(at1="one", at10="other")})
        prompt(one, "second", {"f": numbered(at1="one", at10="other", at20="one")})
        prompt(other, "clashing", {"f": numbered(at1="one", at10="other", at20="other")})
        prompt(one, "third", {"f": numbered(at1="one", at10="other", at20="other", at30="one")})
    console.open(page, "/plan/rewind?turn=T2")
    expect(page.get_by_role("alert")).to_contain_text("(T5, claude): line 20")
    says(page, "as T4 left them")
    assert (
        "`turnback diff T4` and `turnback diff T5`" in sandbox.turnback("rewind", "T2", "-y", status=3).stderr
    )


def test_blame_and_history_follow_a_rename(sandbox, console, page):
    turn(sandbox, {"old": numbered()})
    turn(sandbox, {"old": numbered(at3="written before")})
    turn(sandbox, {"old": None, "new": numbered(at3="written before")})
    console.open(page, "/files?path=new")
    expect(page.locator("section.file .id")).to_have_text(["T3", "T2", "T1"])
    press(page, "Blame")
    page.get_by_role("link", name="T2").click()
    expect(page.locator(".added")).to_contain_text("written before")


def test_a_long_prompt_is_read_whole_and_a_turn_is_found_by_its_id(sandbox, console, page):
    with HookedAgent(sandbox) as agent:
        prompt(agent, "word " * 300 + "\nthe very end", {"a.py": "1"})
    turn(sandbox, {"b.py": "1"})
    console.open(page, "/?q=t1")
    expect(page.locator(".turns .id")).to_have_text(["T1"])
    page.locator(".whole").click()
    says(page, "the very end")


def test_turns_that_arrive_under_a_resting_pointer_are_announced(sandbox, console, page):
    for number in range(3):
        turn(sandbox, {"a.py": str(number)})
    page.set_viewport_size({"width": 1280, "height": 400})
    console.open(page, "/")
    page.locator("#T3").hover()
    for number in range(12):
        turn(sandbox, {"b.py": str(number)})
    expect(page.locator("#T15")).to_be_attached(timeout=30_000)
    page.get_by_role("button", name=re.compile(r"\d+ new")).click()
    expect(page.locator("#T15")).to_be_in_viewport()
    expect(page.locator("#arrived")).to_be_hidden()


def test_a_narrow_window_has_room_for_prompts_and_git(sandbox, console, page, committed):
    with sandbox.turn("a prompt that is long enough to need the whole line"):
        sandbox.write({"b.py": ""})
    page.set_viewport_size({"width": 380, "height": 700})
    for target in (f"/turns/{committed}", f"/plan/undo?turn={committed}", "/review", "/"):
        console.open(page, target)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, target
    assert page.locator(".whole").first.bounding_box()["width"] > 280


@pytest.mark.timeout(600)
def test_no_link_or_button_of_a_rich_history_leads_to_an_error(sandbox, console, committed):
    with HookedAgent(sandbox) as agent:
        prompt(agent, "make things", {"old": numbered(), "gone": "1", "dir/deep": "1", ".env": f"K={SECRET}"})
        agent.prompt("move them")
        agent.shell(
            f"mv old new; rm gone; ln -s {sandbox.out} leaves; chmod +x b.py; rm -r dir; printf '\\0' > bin"
        )
        agent.stop()
    with HookedAgent(sandbox) as agent:
        prompt(agent, "an undone session", {"extra": "1"})
    sandbox.call("undo")
    sandbox.call("undo", turns=[committed])
    waiting, forms, faults = ["/"], set(), []
    for target in waiting:
        answer = console.request(target)
        faults += [(target, answer.status)] * (answer.status != 200)
        links = {html.unescape(each) for each in re.findall(r'<a [^>]*href="(/[^"]*)"', answer.text)}
        # Choices on a plan and filters multiply without end, so each is followed one step.
        waiting += sorted(each for each in links.difference(waiting) if each.count("&") < 3)
        buttons = re.findall(r'<form method="post" action="(/turns/[^"]*)"', answer.text)
        forms |= {(target, html.unescape(each)) for each in buttons}
    for action in {action for _, action in forms}:
        if (answer := console.request(action, {})).status != 303:
            faults.append((action, answer.status))
    assert (faults, len(waiting) > 80, len(forms) > 5) == ([], True, True)


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ({"Program": "kubectl", "With arguments": "delete "}, "ends with a space"),
        ({"Program": "kubectl", "With arguments": "delete pods"}, "is read as one argument"),
        ({"Paths": "*.sql, *.db"}, "is read as one pattern"),
        ({"Paths": "*.sql,*.db"}, "is read as one pattern"),
        ({"Added lines": "TODO"}, "cannot deny"),
    ],
)
def test_a_rule_that_would_stop_nothing_is_not_saved(sandbox, console, page, typed, why):
    console.open(page, "/settings?scope=project")
    press(page, "Add rule")
    entry = page.get_by_role("group", name="rule")
    entry.get_by_label("Id").fill("mine")
    entry.get_by_label("Action").select_option("deny")
    for label, text in typed.items():
        entry.get_by_label(label).fill(text)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(why)
    assert not (sandbox.root / ".turnback/config.toml").exists()


def test_a_file_typed_by_hand_gets_those_messages_too(sandbox, console, page):
    rules = '[[audit.custom]]\nid = "a"\ncommand = "psql "\n'
    rules += '[[audit.allow]]\nrule = "nothing"\n[[audit.allow]]\nrule = "a"\n'
    sandbox.write({".turnback/config.toml": rules})
    console.open(page, "/")
    expect(page.locator(".banner.warn").filter(has_text="is wrong")).to_have_text(
        [re.compile("ends with a space"), re.compile("no rule 'nothing'")]
    )


def test_checks_are_not_saved_over_an_edit_and_keep_their_comments(sandbox, console, page):
    def foreign(command):
        return {
            ".pi/jev-verification.json": json.dumps(
                {"version": 1, "checks": [{"id": "a", "command": command}]}
            )
        }

    sandbox.write(foreign("true"))
    console.open(page, "/settings/checks")
    sandbox.write(foreign("false"))
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("jev-verification.json has changed")

    checks = "".join(f'[[checks]]\nid = "{name}"\ncommand = "run {name}"  # about {name}\n' for name in "abc")
    sandbox.write({".turnback/checks.toml": checks})
    console.open(page, "/settings/checks")
    press(page, "Remove")
    page.get_by_label("Id").first.fill("renamed")
    press(page, "Save")
    says(page, "Saved")
    saved = sandbox.read(".turnback/checks.toml")
    assert re.findall(r'"run (.)" +# about (.)', saved) == [("b", "b"), ("c", "c")]
    assert tomllib.loads(saved)["checks"][0]["id"] == "renamed"


def test_a_decision_outlasts_other_findings_stays_on_its_page_and_can_be_taken_back(sandbox, console, page):
    turn(sandbox, {"key.py": f"key = '{SECRET}'\n"})
    sandbox.call("audit")
    with sandbox.user.client() as client:
        for number in range(255):
            client.call("flag", workspace=sandbox.root, text=f"note {number}")
    console.open(page, "/findings")
    expect(page.get_by_label("Rule", exact=True)).to_contain_text("secret-added")
    press(page, "Older")
    page.wait_for_load_state()
    # A hidden page does not follow the daemon, so it goes on showing the findings as they were.
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
    sandbox.call("flag", text="unrelated")
    press(page, "Dismiss F1")
    says(page, "Dismissed F1")
    assert "cursor=" in page.url
    console.open(page, "/findings/F1")
    press(page, "Reopen F1")
    says(page, "Reopened F1")
    assert sandbox.call("audit", rules=["secret-added"])["findings"][0]["decision"] is None


def test_the_audit_is_turned_on_where_it_was_turned_off(sandbox, console, page):
    sandbox.write({".turnback/config.toml": "[audit]\nenabled = false\n"})
    sandbox.turnback("trust", "--yes")
    console.open(page, "/findings")
    press(page, "Turn it on")
    page.get_by_label("Audit").select_option("on")
    press(page, "Save")
    says(page, "Saved")
    assert sandbox.call("audit")["enabled"]
