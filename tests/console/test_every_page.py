"""Every page, empty and full, wide and light, narrow and dark: it fits, and axe-core finds nothing."""

import pytest

from tests.console.steps import numbered, prompt, turn
from tests.support.browser import screenshot, serious_faults
from tests.support.console import serving
from tests.support.hooked import HookedAgent
from tests.support.tasks import AGENT_SETTINGS, FIX, Project

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

ALWAYS = {
    "timeline": "/",
    "files": "/files",
    "history": "/files?path=notes",
    "blame": "/files/version?path=notes",
    "findings": "/findings",
    "review": "/review",
    "tasks": "/tasks",
    "results": "/checks",
    "rules": "/settings?scope=project",
    "checks": "/settings/checks",
    "trust": "/settings/trust",
}
# Controls that are in sight, and that Tab would skip. The timeline's dots repeat its rows.
OUT_OF_REACH = """[...document.querySelectorAll("a[href], button:enabled, input, select, textarea, summary")]
    .filter((each) => each.checkVisibility() && each.tabIndex < 0 && !each.closest("[aria-hidden]")).length"""


def assert_usable(console, page, pages, state):
    faults = []
    for name, target in pages.items():
        console.open(page, target)
        for scheme, width in (("light", 1280), ("dark", 400)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            screenshot(page, f"{state}-{name}-{scheme}")
            found = serious_faults(page)
            found += ["too wide"] * page.evaluate("document.documentElement.scrollWidth > innerWidth")
            found += ["out of reach"] * page.evaluate(OUT_OF_REACH)
            faults += [(name, scheme, each) for each in found]
    assert not faults, "\n".join(map(str, faults))


def test_empty_pages(own_sandbox, page):
    with serving(own_sandbox.watch()) as console:
        assert_usable(console, page, ALWAYS | {"error": "/nowhere"}, "empty")


def test_full_pages(own_sandbox, page):
    box = own_sandbox
    box.user.configure(AGENT_SETTINGS)
    project = Project(box)
    fit = project.run(FIX, worktree=True)["id"]
    blocked = project.run("echo I tried; echo mine > vendor/lib", worktree=True, goal="patch the library")[
        "id"
    ]
    with HookedAgent(box) as agent:
        prompt(
            agent,
            "Number the notes",
            {"notes": numbered(), "cart.py": "def total():\n    return 1  # so far\n"},
        )
        first = box.turns()[-1]["id"]
        agent.prompt("Reword two notes, and tidy up")
        agent.write("notes", numbered(at3="three", at20="twenty"))
        agent.shell("git branch spare; rm cart.py")
        agent.stop()
    second = box.turns()[-1]["id"]
    turn(box, {"answer": "unsure\n"})
    finding = box.call("flag", text="This note is wrong", path="notes", severity="high")["finding"]["id"]
    box.call("verify", checks=["all"])
    session = box.call("export", session=agent.session)["lineage_id"]
    pages = ALWAYS | {
        "search": f"/?q=since:never&session={agent.session}",
        "turn": f"/turns/{second}",
        "version": f"/files/version?path=cart.py&before={second}",
        "forget": "/files/forget?path=notes",
        "finding": f"/findings/{finding}",
        "undo": f"/plan/undo?turn={second}",
        "conflict": f"/plan/undo?turn={first}",
        "rewind": f"/plan/rewind?turn={first}",
        "apply": f"/plan/apply?task={fit}",
        "task": f"/lineages/{blocked}",
        "session": f"/lineages/{session}",
        "pack": f"/lineages/{session}/EVIDENCE.md",
    }
    with serving(box) as console:
        assert {console.request(target).status for target in pages.values()} == {200}
        assert_usable(console, page, pages, "full")
