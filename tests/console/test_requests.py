"""What the console refuses, and its JSON routes."""

import html
import json
import re
import signal
import subprocess

import pytest

from tests.support.console import Console, serving
from tests.support.hooked import HookedAgent
from tests.support.sandbox import PROGRAMS, wait_for
from tests.support.stores import lose_a_change

ROUTES = ["/", "/turns/T1", "/files", "/settings", "/events", "/static/base.css", "/api/lineages", "/nowhere"]


def edit(box):
    with box.turn():
        box.write({"a.py": "one = 11\n"})


def plan_id(console, target):
    return re.search(r'name="plan_id" value="(.*?)"', console.request(target).text)[1]


def untick(console, target, *labels):
    """Sends a plan's form as a browser would, without the boxes of these labels."""
    text = console.request(target).text
    boxes = {label: value for value, label in re.findall(r'"ticked" value="(.*?)".*?label="(.*?)"', text)}
    left = {boxes[label] for label in labels}
    form = {"offered": [*boxes.values()], "ticked": [*set(boxes.values()) - left]}
    action = html.unescape(re.search(r'id="plan" method="post" action="(.*?)"', text)[1])
    return console.request(action, form | {"plan_id": plan_id(console, target)})


@pytest.mark.full
def test_what_is_unticked_is_never_written(sandbox, console):
    lines = [f"line {number}\n" for number in range(1, 31)]
    with sandbox.turn():
        sandbox.write({"x/inner": "inner\n", "id.pem": "".join(lines)})
    lines[2] = lines[19] = "edited\n"
    with sandbox.turn():
        sandbox.bash("rm x/inner; rmdir x; echo file > x; mv a.py renamed.py")
        sandbox.write({"id.pem": "".join(lines)})
    undo = "/plan/undo?turn=T2&reveal=1"

    assert "cannot be done without changing x" in untick(console, undo, "x").text
    assert (sandbox.read("x"), len(sandbox.turns())) == ("file\n", 2)

    untick(console, undo, "x", "x/inner", "renamed.py", "Line 3 of id.pem")
    lines[19] = "line 20\n"
    now = [sandbox.read(name) for name in ("x", "renamed.py", "id.pem")]
    assert (now, (sandbox.root / "a.py").exists()) == (["file\n", "one = 1\n", "".join(lines)], False)


def test_a_turn_of_no_agent_is_called_so(sandbox, console):
    sandbox.write({"a.py": "mine\n"})
    sandbox.call("checkpoint")

    for target in ("/", "/turns/T1", "/files/version?path=a.py"):
        text = re.sub("<[^>]*>", "", console.request(target).text)
        assert ("not by an agent" in text, "outside" in text) == (True, False), target


def test_only_the_token_from_our_own_address_gets_in(sandbox, console):
    edit(sandbox)
    undo, ours = "/plan/undo?turn=T1", console.origin
    form = {"plan_id": plan_id(console, undo)}
    cookie = console.request(f"/?token={console.token}", token=False).headers["set-cookie"].split(";")[0]
    wrong = [
        {"token": False},
        {"token": False, "Authorization": "Bearer é"},
        {"token": False, "Cookie": cookie + "x"},
        {"token": False, "Cookie": cookie, "Sec_Fetch_Site": "same-site"},
        {"Host": f"example.invalid:{console.port}"},
        {"Origin": "http://example.invalid"},
        {"Origin": ours + "0"},
        {"Origin": "null"},
    ]

    for headers in wrong:
        assert {console.request(target, **headers).status for target in ROUTES} == {403}, headers
        assert console.request(undo, form, **headers).status == 403
    assert (console.request(undo, {}).status, sandbox.read("a.py")) == (400, "one = 11\n")

    answer = console.request(undo, form, token=False, Cookie=cookie, Origin=ours)
    assert (answer.status, sandbox.read("a.py")) == (303, "one = 1\n")
    assert answer.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")


@pytest.mark.full
def test_a_damaged_journal_offers_its_way_on(own_sandbox):
    lose_a_change(own_sandbox)
    with serving(own_sandbox) as console:
        stopped = console.request("/plan/undo?turn=T1").text
        way_on = html.unescape(re.search(r'href="([^"]*)"[^>]*>Skip them', stopped)[1])
        assert console.request(way_on, {"plan_id": plan_id(console, way_on)}).status == 303
    assert (own_sandbox.read("lost"), own_sandbox.read("kept")) == ("new", "old")


def test_the_browser_is_started_with_a_token_that_works_once(sandbox):
    browser, opened = sandbox.watch().out / "browser", sandbox.out / "opened"
    browser.write_text('#!/bin/sh\nprintf %s "$1" > $OUT/new; mv $OUT/new $OUT/opened\n')
    browser.chmod(0o755)
    env = {**sandbox.env, "BROWSER": str(browser)}
    with subprocess.Popen([PROGRAMS / "turnback", "ui"], cwd=sandbox.root, env=env) as process:
        try:
            wait_for(opened.exists)
            given = Console(opened.read_text())
            assert [given.request(f"/?token={given.token}", token=False).status for _ in "12"] == [200, 403]
        finally:
            process.send_signal(signal.SIGINT)


def test_a_deleted_workspace_is_brought_back(sandbox, console):
    with sandbox.turn():
        sandbox.write({"": None})
    undo = "/plan/undo?turn=T1"

    assert [console.request(target).status for target in ("/", "/turns/T1", "/files?path=a.py")] == [200] * 3
    console.request(undo, {"plan_id": plan_id(console, undo)})

    assert sandbox.read("a.py") == "one = 1\n"


def test_no_path_leads_out(sandbox, console):
    (sandbox.out / "theirs").write_text("private")
    with sandbox.turn():
        (sandbox.root / "link").symlink_to(sandbox.out)

    for path in ("../out/theirs", "x/%2e%2e/a.py", sandbox.out / "theirs", "link/theirs", "a%00"):
        for page in ("/files?", "/files/forget?", "/turns/T1?", "/findings?", "/plan/restore?turn=T1&"):
            assert console.request(f"{page}path={path}").status == 403, (page, path)
        assert console.request(f"/files/forget?path={path}", {"understood": 1}).status == 403
    assert console.request("/static/../guard.py").status == 404


def test_bad_input_is_told_and_never_a_crash(sandbox, console):
    edit(sandbox)
    targets = ["/turns/x", "/?cursor=x", "/plan/x", "/plan/undo", "/plan/rewind?turn=T1&scope=x", "/nowhere"]
    targets += ["/findings?severity=x", "/findings?turn=%ff", "/settings?scope=x", "/api/lineages?limit=0"]
    targets += ["/lineages/x", "/lineages/x/EVIDENCE.md", "/files/forget", "/plan/restore?turn=T1"]
    targets += ["/api/lineages/evidence_", f"/api/lineages?limit={'9' * 5000}"]

    assert [target for target in targets if console.request(target).status not in (400, 404)] == []


def test_an_agent_gains_nothing(sandbox, console):
    edit(sandbox)
    undo = "/plan/undo?turn=T1"
    request = f"'{console.origin}{undo}&token={console.token}', b'plan_id={plan_id(console, undo)}'"
    with HookedAgent(sandbox) as agent:
        agent.prompt()
        started = agent.shell("perl -e 'alarm 20; exec @ARGV' turnback ui --no-browser")
        sent = agent.shell(f'python -c "import urllib.request as web; web.urlopen({request})"')

    assert "an agent may not open the console" in started.stderr
    assert ("403" in sent.stderr, sandbox.read("a.py")) == (True, "one = 11\n")


def test_a_pack_is_listed_exported_and_read(sandbox, console):
    assert console.json("/api/lineages")["lineages"] == []
    edit(sandbox)
    (lineage,) = console.json("/api/lineages")["lineages"]
    (pack,) = console.json("/api/evidence-packs")["evidence_packs"]
    assert console.json(f"/api/lineages/{lineage['lineage_id']}") == lineage
    assert pack["export_status"] == "pending"

    exported = console.json(f"/api/evidence-packs/{lineage['lineage_id']}/export", {})

    read = console.json(f"/api/evidence-packs/{pack['evidence_pack_id']}")
    assert (exported["export_status"], read["ok"]) == ("exported", True)
    assert read["markdown"] == sandbox.read(f"{exported['path']}/EVIDENCE.md")
    assert console.json("/api/evidence-packs/x")["error"]["kind"] == "not_found"
    for answer, status in (
        (console.request("/api/lineages", {}), 405),
        (console.request("/api/x", token=False), 403),
    ):
        assert (answer.status, list(json.loads(answer.text))) == (status, ["error"])
