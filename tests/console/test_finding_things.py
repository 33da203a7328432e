"""Search, old versions, and a timeline that moves without getting in the way."""

import pytest
from playwright.sync_api import expect

from tests.console.steps import numbered, press, prompt, says, turn
from tests.support.hooked import HookedAgent

pytestmark = pytest.mark.full


def test_turns_are_searched(sandbox, console, page):
    with HookedAgent(sandbox) as agent:
        prompt(agent, "Add Coupons", {"shop/Cart.py": "1"})
        agent.prompt("tidy")
        agent.shell("touch -c nothing; echo x > b.py")
        agent.stop()
    turn(sandbox, {"a.py": ""})
    console.open(page)
    page.keyboard.press("/")
    page.keyboard.type("add coupons\n")
    page.wait_for_url("**/?q=add+coupons")
    expect(page.locator(".turns .id")).to_have_text(["T1"])

    everything = ["T3", "T2", "T1"]
    for query, found in {
        "touch -c": ["T2"],
        "cart": ["T1"],
        "path:a.py": ["T3"],
        "agent:claude .py": ["T2", "T1"],
        "since:1h": everything,
        "2 hours ago": everything,
        'until:"2 hours ago"': [],
        "%25": [],
    }.items():
        console.open(page, f"/?q={query}")
        assert page.locator(".turns .id").all_text_contents() == found, query


@pytest.mark.parametrize(
    ("target", "label", "typed"),
    [
        ("/", "Search the turns", "since:never"),
        ("/findings", "Turns", "T99"),
        ("/findings", "File or folder", "../x"),
    ],
)
def test_a_bad_filter_is_told_beside_its_field(sandbox, console, page, target, label, typed):
    turn(sandbox, {"a.py": ""})
    sandbox.call("flag", text="look")
    console.open(page, target)
    field = page.get_by_label(label, exact=True)

    field.fill(typed)
    field.press("Enter")

    expect(page.locator("[role=search] .fault")).to_contain_text(typed.removeprefix("since:"))
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_value(typed)
    expect(page.locator("tr[data-row]")).to_have_count(1)


def test_a_deleted_file_is_found_and_brought_back(sandbox, console, page):
    turn(sandbox, {"docs/Pricing.md": "ideas", "docs/prices.md": ""})
    turn(sandbox, {"docs/Pricing.md": None, "a.py": None})
    console.open(page, "/files")
    press(page, "Deleted")
    expect(page.locator(".rows .mono")).to_have_count(2)
    page.get_by_label("Part of a name").fill("pric")
    press(page, "Find")
    expect(page.locator(".rows .mono")).to_have_text(["docs/Pricing.md"])
    press(page, "Bring back…")
    press(page, "Restore 1 file")

    says(page, "Restored")
    assert sandbox.read("docs/Pricing.md") == "ideas"


def test_an_old_version_is_read_whole_and_restored(sandbox, console, page):
    turn(sandbox, {"f": numbered(), ".env": "A=hidden\n"})
    turn(sandbox, {"f": numbered(at3="x"), ".env": ""})
    console.open(page, "/files/version?path=.env&before=T2")
    assert "A=hidden" not in page.content()
    press(page, "Show content")
    says(page, "A=hidden")
    console.open(page, "/files?path=f")
    press(page, "Blame")
    expect(page.locator(".content a")).to_have_text(["T1 run", "T2 run", "T1 run"])
    press(page, "History")
    press(page, "View before this")
    expect(page.locator(".content td:last-child")).to_have_text(numbered().splitlines())
    press(page, "Restore this version…")
    expect(page.locator(".removed")).to_have_text(["3x"])
    press(page, "Restore 1 file")

    says(page, "Restored")
    assert sandbox.read("f") == numbered()


def test_a_selection_pauses_the_page_and_it_says_so(sandbox, console, page):
    turn(sandbox, {"a.py": ""})
    console.open(page)
    page.locator("#T1 .whole").select_text()

    turn(sandbox, {"b.py": ""})

    expect(page.locator("#connection")).to_have_text("Paused while text is selected")
    page.evaluate("getSelection().empty()")
    page.wait_for_selector("#T2")
    expect(page.locator("#connection")).to_have_text("Live")


def test_the_row_under_the_pointer_stays_there(sandbox, console, page):
    turn(sandbox, {"a.py": ""})
    console.open(page)
    page.locator("#T1 .whole").hover()
    turn(sandbox, {"b.py": ""})
    page.wait_for_selector("#T2")

    page.mouse.down()
    page.mouse.up()

    expect(page.locator("h1 .id")).to_have_text("T1")


def test_a_running_session_stays_in_view(sandbox, console, page):
    with HookedAgent(sandbox) as agent:
        agent.prompt("the long one")
        for number in range(41):
            session = {"agent": "pi", "session": f"s{number}"}
            sandbox.call("turn.begin", **session, label="short")
            sandbox.call("turn.end", **session)

        for target in ("/", "/tasks"):
            console.open(page, target)
            says(page, "the long one")
