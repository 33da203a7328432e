"""A pull request, as its author and its reviewer go through it."""

import json
import re
import shutil
import textwrap

import jsonschema
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.checks import MANIFEST, manifest, trusted
from tests.support.conda import conda_install
from tests.support.hooked import HookedAgent
from tests.support.manual import SHELLS, blocks, paste, text_of
from tests.support.npm import npm_install
from tests.support.packs import exported
from tests.support.sandbox import Sandbox
from turnback import TurnbackError
from turnbackd.evidence.commit_lineage import names_commits
from turnbackd.evidence.keys import public_pem

UNIT = {"command": "grep -q good src/a.py", "files": ["src/**"]}
FILES = {"src/a.py": "first\nbad\n", "src/old.py": "old\n", "README": "read me\n"}
COMMIT = "git add -A && git commit -qm"


@pytest.fixture
def box(sandbox):
    sandbox.write({**FILES, MANIFEST: manifest(unit=UNIT)})
    sandbox.bash(f"git init -q && {COMMIT} start && git switch -qc work")
    return trusted(sandbox, unit=UNIT)


def prompt(box, name, files, *commands, cwd=None):
    with HookedAgent(box, name, cwd=cwd) as agent:
        agent.prompt("do it")
        for path, content in files.items():
            agent.write(path, content)
        for command in commands:
            assert agent.shell(command).returncode == 0
        agent.stop()


def as_user(box, script):
    box.bash(script)
    box.call("verify", status=True)


def three_commits(box):
    prompt(box, "claude", {"src/a.py": "first\ngood\n"}, f"{COMMIT} 'Mend a'")
    prompt(box, "codex", {"src/b.py": "one\ntwo\nthree\n"})
    as_user(box, f"{COMMIT} second && echo mine >> src/b.py && {COMMIT} third")
    box.call("verify")


def shares(pack):
    found = pack["lineage"]["shares"]
    return {each["name"]: (each["additions"], each["deletions"]) for each in found if each["files"]}


def review(box, script="true", *, status=0, clone="", keys=None):
    """In a fresh clone, with no daemon."""
    folder, home = box.out / "clone", box.out / "reviewer"
    shutil.rmtree(folder, ignore_errors=True)
    box.bash(f"git clone -q {clone} 'file://{box.root}' '{folder}' && cd '{folder}' && {script}")
    stranger = public_pem(Ed25519PrivateKey.generate())
    team = f"# one\n{stranger}another:\n{keys or box.turnback('public-key').stdout}"
    (box.out / "keys.pem").write_text(team, newline="\r\n")
    flags = ["--key", box.out / "keys.pem", "--against", "HEAD", "--require", "accepted"]
    result = box.json(
        "verify-pack", "pack", *flags, cwd=folder, env={"TURNBACK_HOME": str(home)}, status=status
    )
    assert not home.exists()
    return result


def committed_pack(box, **params):
    pack = exported(box, out=box.root / "pack", **{"target": "main..HEAD"} | params)
    as_user(box, f"{COMMIT} evidence")
    return pack


def test_ranges_of_commits_and_of_turns_are_told_apart():
    commits = ["main..HEAD", "main..", "a...b", "T1..HEAD", "1234567..7654321", "heads/T1..heads/T2"]
    assert list(filter(names_commits, [*commits, "T3..T7", "3..7", "t1..2", "T4", "task-1"])) == commits


def test_a_pack_names_the_commit_and_who_wrote_how_much_and_holds_in_a_clone(box):
    prompt(box, "cursor", {}, "echo dropped > src/c.py", "rm src/c.py")
    three_commits(box)
    commit = box.bash("git rev-parse HEAD").stdout.strip()
    pack = committed_pack(box, title="Fix @all")
    assert pack.verdict == ("accepted", "success", "passed")
    assert shares(pack) == {"claude": (1, 1), "codex": (3, 0), "user": (1, 0)}
    lead = pack.texts["EVIDENCE.md"].partition("## Checks")[0]
    assert lead.startswith("# Evidence: `Fix @all`")
    assert all(text in lead for text in (commit, "`claude`, `codex`", "`codex`: 50%", "Turnback: none"))
    assert review(box)["agents"] == ["claude", "codex"]
    assert review(box, f"echo x > src/new.py && {COMMIT} more", status=4)["differing"] == ["src/new.py"]
    assert exported(box, target="main..HEAD").verdict[0] == "accepted"


@pytest.mark.full
def test_it_survives_what_keeps_the_content_and_nothing_else(box):
    three_commits(box)
    committed_pack(box)
    squash = "git reset -q --soft origin/main && git commit -qm all"
    rebase = "git switch -q main && echo x >> {} && git commit -qam moved && git rebase -q main work"
    review(box, squash)
    review(box, "grep -q $'\\r' pack/risk.json", clone="-c core.autocrlf=true")
    assert review(box, rebase.format("README"))["unrelated"] == ["README"]
    for script, clone, paths in [
        (rebase.format("src/old.py"), "", ["src/old.py"]),
        (f"{squash} && printf ' ' >> src/b.py && git commit -qa --amend -m all", "", ["src/b.py"]),
        (f"echo x >> README && {COMMIT} more", "", ["README"]),
        (
            f"chmod +x src/a.py && git rm -q src/old.py && {COMMIT} more",
            "--depth 1",
            ["src/a.py", "src/old.py"],
        ),
        (f"echo '#' >> {MANIFEST} && {COMMIT} more", "", [MANIFEST]),
    ]:
        assert review(box, script, clone=clone, status=4)["differing"] == paths
    assert "is signed with the key" in review(box, keys="nobody", status=4)["faults"][0]


@pytest.mark.full
def test_a_pack_is_not_outdated_by_its_own_commit(box):
    def status():
        return box.call("export.list", lineage=pack["lineage"]["lineage_id"])["lineages"][0]["export_status"]

    three_commits(box)
    pack = committed_pack(box)
    assert status() == "exported"
    as_user(box, f"echo x >> README && {COMMIT} more")
    assert status() == "pending"


@pytest.mark.full
def test_the_pack_of_a_subfolder_names_what_it_leaves_out(sandbox):
    box = Sandbox(sandbox.user, sandbox.out, root=sandbox.root / "app")
    box.write({**FILES, MANIFEST: manifest(unit=UNIT)})
    sandbox.bash(f"git init -q && {COMMIT} start && git switch -qc work && echo x > app.sh")
    box.turnback("watch", ".")
    three_commits(trusted(box, unit=UNIT))
    pack = committed_pack(box)
    assert shares(pack) == {"claude": (1, 1), "codex": (3, 0), "user": (1, 0)}
    assert "covers only app/, and the commits also change app.sh" in pack.texts["EVIDENCE.md"]
    trace = box.json("export", "main..HEAD", "--format", "agent-trace")
    assert [file["path"] for file in trace["files"]] == ["app/src/a.py", "app/src/b.py"]
    verify = ("verify-pack", box.root / "pack", "--against", "HEAD", "--require", "accepted")
    sandbox.json(*verify)
    as_user(box, f"echo x >> README && {COMMIT} more")
    assert sandbox.json(*verify, status=4)["differing"] == ["README"]


@pytest.mark.full
def test_a_repository_with_a_reftable(own_sandbox):
    box = own_sandbox
    for env in (box.env, box.user.env):
        env["PATH"] = f"{conda_install('git=2.56.0')}:{env['PATH']}"
    box.write({**FILES, MANIFEST: manifest(unit=UNIT)})
    box.bash(f"git init -q --ref-format=reftable && {COMMIT} start && git tag -am v1 v1")
    box.bash("git switch -qc work")
    three_commits(trusted(box, unit=UNIT))
    pack = committed_pack(box, target="v1..work")
    assert shares(pack) == {"claude": (1, 1), "codex": (3, 0), "user": (1, 0)}
    review(box, clone="--ref-format=reftable")


@pytest.mark.full
def test_a_pass_on_files_that_were_not_committed_does_not_count(box):
    prompt(box, "claude", {"src/a.py": "good\n", "src/b.py": "b\n"}, "git commit -qam part")
    box.call("verify")
    pack = exported(box, target="main..HEAD", out=box.root / "pack")
    assert pack.verdict == ("needs_fix", "verification_failed", "stale")
    assert "src/b.py" in pack["evidence"]["next_action"]
    as_user(box, "git add pack && git commit -qm evidence")
    assert review(box, status=4)["faults"][0] == "its verdict is needs_fix, not accepted"

    as_user(box, f"{COMMIT} rest")
    (listed,) = (each for each in box.call("export.list")["lineages"] if each["target"] == "main..work")
    assert (listed["final_status"], listed["export_status"]) == ("accepted", "pending")
    as_user(box, "git switch -q main")
    assert exported(box, target="main..work").verdict[0] == "accepted"
    for target, message in [
        ("work..main", "there is no commit in"),
        ("mian..work", "no branch, tag or commit"),
    ]:
        with pytest.raises(TurnbackError, match=message):
            box.call("export", target=target)


@pytest.mark.full
@pytest.mark.parametrize("is_removed", [False, True])
def test_lines_keep_their_author_through_worktrees_merges_and_rebases(box, is_removed):
    side, colleague = box.out / "side", box.out / "colleague"
    box.bash(f"git worktree add -q -b side '{side}' && git clone -q . '{colleague}'")
    box.bash(f"cd '{colleague}' && echo 'from afar' > src/far.py && {COMMIT} far")
    prompt(box, "codex", {"src/a.py": "by codex\nfirst\nbad\n"}, f"{COMMIT} side", cwd=side)
    prompt(box, "claude", {"src/a.py": "first\nbad\ngood\n", "src/new.py": "x\ny\n"}, "git stash -qu")
    as_user(box, "git stash pop -q")
    as_user(box, f"mv src/new.py src/moved.py && {COMMIT} own")
    prompt(box, "cursor", {}, "git rebase -q side")
    as_user(box, f"git pull -q --no-rebase --no-edit '{colleague}' work")
    as_user(box, "git switch -q main")
    as_user(box, "git switch -q work")
    if is_removed:
        as_user(box, f"git worktree remove '{side}'")
    box.call("verify")
    pack = exported(box, target="main..HEAD")
    assert shares(pack) == {"codex": (1, 0), "claude": (3, 0), "unseen": (1, 0)}
    assert (pack["lineage"]["agents"], pack.verdict[0]) == (["claude", "codex"], "accepted")


@pytest.mark.full
def test_an_author_with_crlf_links_large_files_and_a_large_tree(sandbox):
    box = sandbox
    box.write(
        {f"many/{number}": "x" for number in range(1100)} | {"a.txt": "one\r\n", ".gitignore": "*.log\n"}
    )
    box.bash(
        "git init -q && git config core.autocrlf true && ln -s a.txt link && seq 9000 > big && touch x.log"
        " && ln -s https://me:Sw0rdfish71@host/x masked"
    )
    trusted(box, config='max_file_size = "10kB"', unit="true")
    as_user(box, f"git add -f x.log && {COMMIT} start && git switch -qc work")
    prompt(box, "claude", {"a.txt": "one\r\ntwo\r\n", 'é "b".txt': "b\n"}, f"{COMMIT} work")
    box.call("verify")
    pack = committed_pack(box)
    assert (pack.verdict[0], shares(pack)) == ("accepted", {"claude": (2, 0)})
    assert len(pack["predicate"]["content"]["marks"]) == 2
    review(box, clone="--depth 1")
    amend = "git reset -q --soft origin/main && echo y > many/7 && git commit -qam all"
    assert review(box, amend, status=4)["differing"] == ["many/7"]


@pytest.mark.full
def test_a_sessions_pack_holds_for_the_commit_that_is_made_of_it(box):
    prompt(box, "claude", {"src/a.py": "good\n", "src/b.py": "b\n"}, "rm src/old.py")
    box.call("verify")
    committed_pack(box, target=None)
    review(box)
    assert review(box, f"git rm -q src/b.py && {COMMIT} less", status=4)["differing"] == ["src/b.py"]


@pytest.mark.full
def test_agent_trace_gives_each_added_line_its_conversation(box):
    three_commits(box)
    record = box.json("export", "main..HEAD", "--format", "agent-trace")
    assert record["vcs"] == {"type": "git", "revision": box.bash("git rev-parse HEAD").stdout.strip()}
    lines = [
        (file["path"], each["contributor"]["type"], each.get("url", "")[:18], *span.values())
        for file in record["files"]
        for each in file["conversations"]
        for span in each["ranges"]
    ]
    assert lines == [
        ("src/a.py", "ai", "urn:turnback:claud", 2, 2),
        ("src/b.py", "ai", "urn:turnback:codex", 1, 3),
        ("src/b.py", "human", "", 4, 4),
    ]
    assert box.json("export", "T1", "--format", "agent-trace")["files"] == record["files"][:1]


@pytest.mark.full
def test_sarif_fits_its_published_schema_and_an_alert_keeps_its_identity(box):
    package = npm_install("@microsoft/jest-sarif@1.0.0-beta.0", "--ignore-scripts").parent
    schema = json.loads((package / "@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json").read_text())
    leak = f"token = 'ghp_{'a1B2c3D4e5F6' * 3}'\n"
    for content in (leak, "", f"moved\n{leak}"):
        prompt(box, "claude", {"src/c d.py": content}, f"{COMMIT} work")
    documents = [
        box.call("audit", format="sarif", rules=["secret-added"])["sarif"],
        json.loads(exported(box, target="main..HEAD").texts["findings.sarif"]),
    ]
    for document in documents:
        jsonschema.validate(document, schema)
        results = [each for each in document["runs"][0]["results"] if each["ruleId"] == "secret-added"]
        assert {each["locations"][0]["physicalLocation"]["region"]["startLine"] for each in results} == {1, 2}
        assert len({each["partialFingerprints"]["primaryLocationLineHash"] for each in results}) == 1
    box.call("decide", decision="reject", ids=[each["properties"]["id"] for each in results])
    assert box.call("audit", format="sarif", rules=["secret-added"])["sarif"]["runs"][0]["results"] == []


@pytest.mark.full
@pytest.mark.parametrize("shell", SHELLS)
def test_the_page_for_teams_works_as_written(box, shell):
    page = text_of("docs/teams.md")
    joining, pull_request = blocks(page)
    (job,) = re.findall(r"run: \|\n((?: {10}.*\n)+)", page)
    paste(box, shell, f"git switch -q main\n{joining}{COMMIT} keys && git switch -qC work")
    box.bash("git update-ref refs/remotes/origin/main main")
    three_commits(box)
    paste(box, shell, pull_request)
    runner = {
        "GITHUB_BASE_REF": "main",
        "RUNNER_TEMP": str(box.out),
        "GITHUB_STEP_SUMMARY": str(box.out / "summary"),
        "TURNBACK_HOME": str(box.out / "runner"),
    }
    box.bash(f"git clone -q . '{box.out}/ci'")
    box.bash(textwrap.dedent(job), cwd=box.out / "ci", env=runner)
    assert (box.out / "summary").read_text().startswith("# Evidence: `Fix the login`")
    box.bash(
        f"echo bad > src/a.py && {COMMIT} more\n{textwrap.dedent(job)}",
        cwd=box.out / "ci",
        env=runner,
        status=4,
    )
