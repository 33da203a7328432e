"""Findings, rules and checks: nothing is decided, dropped or saved in silence."""

import json
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.steps import press, reach, says, turn

pytestmark = pytest.mark.full

RULES, CHECKS = ".turnback/config.toml", ".turnback/checks.toml"


def check(command, **more):
    return '[[checks]]\nid = "unit"\n' + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in {"command": command, **more}.items()
    )


def test_enter_opens_a_finding_and_a_reason_outlives_a_decision(sandbox, console, page):
    name = sandbox.call("flag", text="look")["finding"]["id"]
    sandbox.call("decide", decision="defer", ids=[name], reason="ask first")
    console.open(page, "/findings?show=all")
    page.get_by_label("Reason").press("Enter")
    page.keyboard.press("Escape")
    reach(page, f"Select {name}")
    page.keyboard.press("x")

    page.keyboard.press("Enter")

    page.wait_for_url(f"**/findings/{name}")
    assert sandbox.call("audit")["findings"][0]["decision"] == "defer"
    press(page, f"Dismiss {name}")
    says(page, f"Dismissed {name}")
    press(page, "Dismissed")
    says(page, "Your reason: ask first")


@pytest.mark.parametrize("also", [{}, {"docs/index": None}])
def test_a_deleted_folders_finding_has_its_path_and_turn(sandbox, console, page, also):
    turn(sandbox, {"docs/index": "", **{f"docs/old/{number}": f"{number}" for number in range(20)}})
    turn(sandbox, {"docs/old": None, **also})
    console.open(page, "/findings?rule=delete-whole-dir")

    page.locator("[data-opens]").click()

    expect(page.locator("h1").filter(has=page.locator(".id"))).to_contain_text("docs/old")
    says(page, "turnback undo T2")
    press(page, "Undo T2…")
    says(page, "files to change")


def test_rules_work_as_meant_or_say_why_not(sandbox, console, page):
    console.open(page, "/settings?scope=project")
    paths = page.get_by_label("Protected paths")
    for pattern, why in (("../x", "leaves the workspace"), ("[abc", "is not closed")):
        paths.fill(pattern)
        press(page, "Save")
        expect(page.locator("#failure")).to_contain_text(why)
        expect(paths).to_be_focused()
    paths.fill("./vendor/\n{a,b}.py")
    for _ in range(2):
        press(page, "Add rule")
        page.keyboard.type("mine")
        page.locator("[name='audit.custom.added']").last.fill("TODO ")
    press(page, "Save")
    says(page, "Rule 2: “Id”: an earlier rule has the id mine too")
    page.get_by_role("button", name="Remove").last.click()

    press(page, "Save")

    says(page, "Saved")
    assert tomllib.loads(sandbox.read(RULES))["audit"]["custom"] == [{"id": "mine", "added": "TODO "}]
    for path in ("vendor/x", "b.py"):
        assert sandbox.call("explain", command=f"touch {path}")["decision"] == "ask"
    sandbox.write({RULES: 'audit.protected_paths = ["../x"]\n'})
    page.reload()
    says(page, "“Protected paths”: the pattern '../x' leaves the workspace")


def test_a_bad_value_is_told_in_the_forms_words(sandbox, console, page):
    sandbox.write({CHECKS: check("true")})
    console.open(page, "/settings/checks")
    limit = page.get_by_label("Time limit")

    for typed in ("inf", "nan", "-1", "9" * 30, "1e999", "soon"):
        limit.fill(typed)
        with page.expect_response("**/settings/checks") as answer:
            press(page, "Save")
        expect(page.locator("#failure")).to_contain_text("Check 1: “Time limit in seconds” must be a number")
        assert (answer.value.status, limit.input_value()) == (400, typed)
    console.open(page, "/tasks")
    page.get_by_label("Goal").fill("mine")
    page.get_by_label("Rounds").fill("inf")
    press(page, "Start")
    says(page, "“Rounds at most” must be a whole number")


@pytest.mark.parametrize("kept", [True, False])
def test_an_edit_of_another_tools_checks_is_kept(sandbox, console, page, kept):
    sandbox.write({".pi/jev-verification.json": '{"checks": [{"id": "unit", "command": "true"}]}'})
    console.open(page, "/settings/checks")
    says(page, "takes its place")
    page.get_by_label("Command").fill("false")
    if not kept:
        press(page, "Remove")

    press(page, "Save")

    says(page, "Saved")
    assert [each["command"] for each in sandbox.call("verify", status=True)["checks"]] == ["false"] * kept


def test_a_check_fails_in_plain_sight_and_says_why_it_is_stale(sandbox, console, page):
    failing = "echo it broke; exit 3"
    sandbox.write({CHECKS: check(failing)})
    sandbox.call("trust")
    console.open(page)
    press(page, "Run all")
    expect(page.locator(".banner.bad")).to_have_text("Ran 1 check: 1 failed.")
    expect(page.locator(".output")).to_be_visible()
    expect(page.locator(".output")).to_contain_text("exit 3\nit broke")

    sandbox.write({CHECKS: f"# Ours.\n{check(failing)}"})
    says(page, "the checks are not trusted as they are now")
    sandbox.write({"a.py": ""})
    sandbox.call("trust")
    says(page, "its files have changed since")
    sandbox.write({CHECKS: check("date +%N > a.py")})
    sandbox.call("trust")
    says(page, "its command or its list of files has been edited since")
    press(page, "Run all")
    says(page, "a.py changed while it ran")
