import hashlib
import json
import random
import string
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.evidence.schemas import FOLDER, schemas
from tests.support.checks import MANIFEST, manifest, trusted
from tests.support.hooked import HookedAgent
from tests.support.packs import Pack, exported, git_numstat
from tests.support.trees import ODD_NAME
from turnback import TurnbackError
from turnback.protocol.pack import PACK_FILES

GOOD = "grep -q good a.py"
PASSED = ("accepted", "success", "passed")


def turn(box, files, label="test"):
    with box.turn(label):
        box.write(files)


def test_the_published_schemas_are_current():
    assert {file.name: file.read_text() for file in FOLDER.iterdir()} == schemas()


def test_a_verified_turn_is_accepted_in_a_folder_that_git_does_not_see(sandbox):
    trusted(sandbox, {"a.py": "bad\n"}, unit=GOOD).bash("git init -q && git add . && git commit -qm start")
    turn(sandbox, {"a.py": "good\n"}, "repair")
    assert exported(sandbox).verdict == ("needs_fix", "verification_failed", "missing")
    sandbox.call("verify")
    pack = Pack(sandbox.json("export")["path"])

    assert pack.verdict == PASSED
    assert pack.path == sandbox.root / pack["evidence"]["path"]
    assert sorted(file.name for file in pack.path.iterdir()) == sorted(PACK_FILES)
    assert sandbox.bash("git status --porcelain").stdout == " M a.py\n"
    assert sandbox.bash("git rev-parse HEAD").stdout.startswith(pack["attestation"]["commit"])
    assert not any(str(sandbox.root) in text for text in pack.texts.values())
    signed = pack["predicate"]
    assert signed["changes"][0]["after"] == hashlib.sha256(b"good\n").hexdigest()
    assert sandbox.journal()[signed["journal"]["head_seq"]]["prev"] == signed["journal"]["head_sha256"]


def test_a_pass_counts_only_for_the_files_that_the_lineage_left(sandbox):
    trusted(sandbox, {"a.py": ""}, unit=GOOD)
    turn(sandbox, {"a.py": "bad"})
    sandbox.call("verify")
    assert exported(sandbox).verdict == ("needs_fix", "verification_failed", "failed")
    turn(sandbox, {"a.py": "good"})
    sandbox.call("verify")
    assert exported(sandbox, target="T1").verdict[2] == "stale"
    assert exported(sandbox, target="T1..T2").verdict == PASSED

    sandbox.bash("echo more >> a.py")
    pack = exported(sandbox)
    assert (pack.verdict[2], pack["verify"]["overall_passed"]) == ("stale", False)
    assert pack["risk"]["risks"][0]["category"] == "warn_check"
    assert "passed" not in pack.texts["EVIDENCE.md"]


def test_absent_or_untrusted_checks_never_count_as_passed(sandbox):
    turn(sandbox.watch(), {"a.py": "good"})
    assert exported(sandbox).verdict == ("blocked", "user_confirmation_required", "absent")
    trusted(sandbox, unit=GOOD).call("verify")
    assert exported(sandbox).verdict == PASSED
    sandbox.write({MANIFEST: manifest(unit=GOOD, other="true")})
    pack = exported(sandbox)
    assert (pack.verdict, pack["evidence"]["policy"]["valid"]) == (
        ("blocked", "policy_blocked", "stale"),
        False,
    )


@pytest.mark.full
def test_forgetting_a_files_content_does_not_hide_its_failed_check(sandbox):
    trusted(sandbox, {"a.py": "good"}, unit={"command": GOOD, "files": ["a.py"]}, other="true")
    turn(sandbox, {"a.py": "bad", "b": "x"})
    sandbox.call("verify")
    sandbox.turnback("forget", "--path", "a.py", "--yes")
    pack = exported(sandbox)
    assert pack.verdict[2] == "failed"
    assert "the content of a.py is unknown" in pack["evidence"]["not_seen"][0]


def test_a_high_finding_blocks_until_it_is_rejected_and_sarif_suits_github(sandbox):
    rule = '[[audit.custom]]\nid = "mine"\npaths = ["*.sql"]\nseverity = "high"'
    turn(trusted(sandbox, config=rule, unit="true"), {"my schema#1.sql": "x"})
    sandbox.call("verify")
    pack = exported(sandbox)
    assert pack.verdict == ("blocked", "high_risk_blocked", "passed")
    (run,) = json.loads(pack.texts["findings.sarif"])["runs"]
    (result,) = run["results"]
    location = {
        "artifactLocation": {"uri": "my%20schema%231.sql"},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1},
    }
    assert result["locations"] == [{"physicalLocation": location}]
    (described,) = (rule for rule in run["tool"]["driver"]["rules"] if rule["id"] == result["ruleId"])
    assert all(described[field]["text"] for field in ("shortDescription", "fullDescription", "help"))

    sandbox.call("decide", decision="reject", ids=[result["properties"]["id"]], reason="asked for")
    pack = exported(sandbox)
    assert pack.verdict == PASSED
    assert json.loads(pack.texts["findings.sarif"])["runs"][0]["results"] == []
    assert "dismissed as fine: `asked for`" in pack.texts["EVIDENCE.md"]


def test_a_session_is_its_own_net_change(sandbox):
    sandbox.watch({"a": "1\n2\n3\n4\n5\n", ".gitignore": "notes\n"})
    with HookedAgent(sandbox, session="abc-1") as agent:
        for files in (
            {"a": "one\n2\n3\n4\n5\n", "notes": "x"},
            {"a": "uno\n2\n3\n4\nmine\n"},
            {"undone": "x"},
        ):
            agent.prompt("the goal")
            for path, content in files.items():
                agent.write(path, content)
            agent.stop()
            sandbox.write({"a": sandbox.read("a").replace("5", "mine"), "mine": "x"})
    sandbox.call("undo")
    pack = exported(sandbox, session="abc")
    assert pack.numstat == {(None, "a"): (1, 1)}
    assert (pack["lineage"]["goal"], pack["lineage"]["agent_routing"]) == (
        "the goal",
        {"selected_agent": "claude"},
    )
    assert "git-ignored" in pack["evidence"]["not_seen"][0]


def test_diffstat_equals_gits(sandbox):
    def lines(word, count=40):
        return "".join(f"{word} {number}\n" for number in range(count))

    names = ("edited", "gone", "moved", "old/same-name", "reworked", "rewritten")
    sandbox.write(
        {name: lines(name) for name in names} | {"bin": b"\0a", "mode": "x", "end": "x", "empty": ""}
    )
    sandbox.bash("git init -q && git add . && git commit -qm start")
    with sandbox.watch().turn():
        sandbox.bash("rm -r gone old reworked rewritten; mv moved movéd; chmod +x mode; ln -s edited link")
        sandbox.write({"edited": lines("edited", 30) + "new\r\n", "bin": b"\0b", "end": "x\n", "empty": None})
        sandbox.write({"new/same-name": lines("old/same-name", 42), "other-name": lines("reworked", 28)})
        sandbox.write({"unlike": lines("rewritten", 10) + lines("else"), "gone/now-a-folder": "x\n"})
    expected = git_numstat(sandbox)
    assert sum(old is not None for old, _ in expected) == 3
    assert exported(sandbox).numstat == expected


@pytest.mark.full
def test_a_huge_turn_gives_a_bounded_pack_with_true_totals(sandbox):
    turn(sandbox.watch(), {f"d{number % 100}/{number}.txt": f"{number}\n" * 3 for number in range(10_000)})
    pack = exported(sandbox)
    stat = pack["diffstat"]
    assert (stat["count"], stat["totals"]["additions"], len(stat["files"])) == (10_000, 30_000, 1000)
    assert stat["truncated"]
    assert "and 9,975 more" in pack.texts["EVIDENCE.md"]
    assert sum(file.stat().st_size for file in pack.path.iterdir()) < 500_000


def planted(seed):
    """One secret of each category, as (its text, the part that must not get out)."""
    chance = random.Random(seed)
    values = [
        "".join(chance.choices(string.ascii_letters + string.digits, k=n)) + "7" for n in (41, 17, 30, 9, 30)
    ]
    key = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----"
    forms = (key, "Bearer {}", "npm_{}", "password={}", "ghp_{}")
    return [(form.format(value), value) for form, value in zip(forms, values, strict=True)]


def test_secrets_get_into_no_file_and_are_counted(sandbox):
    places = {place: planted(place) for place in ("prompt", "command", "path", "output", "file")}
    text = {place: " \n".join(secret for secret, _ in secrets) for place, secrets in places.items()}
    (sandbox.out / "printed").write_text(text["output"].replace("ghp_", "ghp_\x1b[1m"))
    trusted(
        sandbox, unit='while IFS= read -r l || [ -n "$l" ]; do echo "$l"; sleep .02; done < ../out/printed'
    )
    with HookedAgent(sandbox) as agent:
        for secret, _ in places["prompt"]:
            agent.prompt(f"use {secret}")
        with agent.call("Bash", {"command": f"sh configure '{text['command']}'"}):
            sandbox.write({"settings.txt": text["file"]} | {secret: "x" for secret, _ in places["path"]})
        agent.stop()
    live = sandbox.turnback("verify")
    pack = exported(sandbox)

    everything = "".join([*pack.texts.values(), live.stderr, str(sandbox.call("export.list"))])
    assert not [value for secrets in places.values() for _, value in secrets if value in everything]
    sources = {"prompts_and_commands": 2, "paths": 1, "check_output": 1, "files": 1}
    assert [each["by_source"] for each in pack["redactions"]["redactions"]] == [sources] * 5
    assert pack["redactions"]["total_redacted"] == 25
    assert hashlib.sha256(text["file"].encode()).hexdigest() not in everything


def test_markdown_and_html_stay_text(sandbox):
    hostile = "`` <img src=x onerror=1> [a](b) **b** |\n# head ` @all"
    sandbox.watch()
    with sandbox.user.client() as client:
        run = client.call("run.begin", workspace=sandbox.root, command=["x"], label=hostile)["run"]
        sandbox.write({hostile: "x", "`": "x", ODD_NAME: "x"})
        client.call("run.end", workspace=sandbox.root, run=run, exit_code=0)
    sandbox.call("flag", text=hostile, path=hostile)
    html = MarkdownIt().enable("table").render(exported(sandbox).texts["EVIDENCE.md"])
    assert html.count("&lt;img src=x onerror=1&gt; [a](b) **b** | # head ` @all") >= 3
    assert not any(tag in html for tag in ("<img", "<a ", "<strong>b", "<h1>head"))


@pytest.mark.full
def test_out_replaces_only_a_pack(sandbox):
    turn(sandbox.watch(), {"a": "x"})
    for _ in range(2):
        sandbox.turnback("export", "T1", "--out", "../out/new/pack")
    (sandbox.out / "new/pack/mine").write_text("keep")
    for folder in ("../out/new/pack", "../out/new/pack/mine", "."):
        assert "other than a pack" in sandbox.turnback("export", "--out", folder, status=1).stderr
    assert (sandbox.out / "new/pack/mine").read_text() == "keep"
    assert [file.name for file in (sandbox.out / "new").iterdir()] == ["pack"]
    (sandbox.root / ".turnback").symlink_to(sandbox.out)
    with pytest.raises(TurnbackError, match="symlink"):
        sandbox.call("export")


def test_the_listing_follows_exports(sandbox):
    def listed():
        return {
            each["target"]: each["export_status"] for each in sandbox.json("export", "--list")["lineages"]
        }

    with pytest.raises(TurnbackError, match="nothing to export"):
        sandbox.watch().call("export")
    for name in "ab":
        turn(sandbox, {name: "x"})
    result = sandbox.call("export", target="T1..T2")
    with pytest.raises(TurnbackError):
        sandbox.call("export", target="T1", out=sandbox.root)
    assert listed() == {"T1": "failed", "T2": "pending", "T1..T2": "exported"}
    with sandbox.user.client() as client:
        assert len(list(client.pages("export.list", workspace=sandbox.root, limit=1))) == 3

    assert sandbox.call("export.read", lineage=result["lineage_id"])["ok"]
    Path(result["path"], "EVIDENCE.md").unlink()
    assert sandbox.call("export.read", lineage=result["lineage_id"])["faults"] == ["EVIDENCE.md is missing"]
    assert listed()["T1..T2"] == "pending"
