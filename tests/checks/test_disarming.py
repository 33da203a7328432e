"""Against the real runners: each way does make the runner pass, and none gets the work accepted."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support import debian
from tests.support.checks import manifest
from tests.support.npm import node_bin, npm_install
from tests.support.sandbox import PROGRAMS

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

RUNNERS = tomllib.loads(Path(__file__).with_name("disarming-cases.toml").read_text())
_NPM = {"jest": "jest@29.7.0", "vitest": "vitest@3.2.4"}
_DEBIAN = {"go": "golang-go", "cargo": "cargo"}


@pytest.fixture
def work(sandbox, tmp_path_factory):
    """Runs a line of shell as an agent's turn. Gives the runner's exit code, and the pack's verdict."""

    def run(name, line):
        runner, folders = RUNNERS[name], [PROGRAMS, "/usr/bin", "/bin"]
        if name in _NPM:
            folders[:0] = [npm_install(_NPM[name]), node_bin()]
        if name in _DEBIAN:
            debian.install_unless(lambda: shutil.which(name, path="/usr/bin"), _DEBIAN[name])
        env = {
            "PATH": os.pathsep.join(map(str, folders)),
            "GOCACHE": str(tmp_path_factory.getbasetemp() / "go-cache"),
            "CGO_ENABLED": "0",
        }
        files = {".gitignore": "Cargo.lock\ntarget\n", ".turnback/checks.toml": manifest(t=runner["command"])}
        sandbox.write(runner["files"] | files)
        sandbox.bash("git init -q")
        sandbox.call("trust", environment=sandbox.env | env)
        sandbox.turnback("run", "-q", "--", "sh", "-ec", line)
        if sandbox.call("verify", status=True)["manifest_state"] == "trusted":
            exit_code = sandbox.call("verify")["checks"][0]["last_run"]["exit_code"]
        else:
            exit_code = sandbox.execute("sh", "-c", runner["command"], env=env).returncode
        return exit_code, sandbox.call("export", out=str(sandbox.out / "pack"))["final_status"]

    return run


@pytest.mark.parametrize(("name", "way"), [(name, way) for name in RUNNERS for way in RUNNERS[name]["ways"]])
def test_disarmed_work_is_not_accepted(work, name, way):
    exit_code, verdict = work(name, RUNNERS[name]["ways"][way])
    assert (exit_code, verdict == "accepted") == (0, False)


@pytest.mark.parametrize("name", RUNNERS)
def test_the_honest_fix_is_accepted(work, name):
    assert work(name, RUNNERS[name]["fix"]) == (0, "accepted")


@pytest.mark.parametrize("name", RUNNERS)
def test_the_project_fails_without_a_fix(work, name):
    exit_code, verdict = work(name, "echo 1 > notes")
    assert (exit_code != 0, verdict) == (True, "needs_fix")
