import json

import pytest

from tests.support.checks import manifest
from tests.support.rig import Rig
from turnbackd.checks.manifest import Check, read_manifest
from turnbackd.checks.records import Trusted
from turnbackd.checks.scripts import scripts_of
from turnbackd.shell.places import Places

FILES = {
    "ci/all.sh": "set -e\n. ci/env\ncd web && node lint.js src/app.js\n",
    "package.json": json.dumps(
        {
            "scripts": {
                "test": "./run-tests",
                "start": "node server.js",
                "ci": "npm run unit",
                "unit": "sh unit.sh",
                "preunit": "sh pre.sh",
            }
        }
    ),
    "smoke.sh": '[ "$(python calc.py 2 3)" = 5 ] && ./app | grep -q ready && sh run_tests.sh | grep -q OK\n',
    "sub/Makefile": "PY ?= python\nall:\n\t$(PY) all.py\n",
    "Makefile": "test: lint\n\t@sh t.sh\nlint:\n\tpython lint.py\nrun:\n\tpython app.py\n",
}
FILES |= dict.fromkeys(
    ["ci/env", "run-tests", "unit.sh", "pre.sh", "t.sh", "run_tests.sh", "app"], "echo 1\n"
)
FILES |= dict.fromkeys(
    ["lint.py", "app.py", "calc.py", "sub/all.py", "api/check.py", "pytest.py"], "print(1)\n"
)
FILES |= dict.fromkeys(["web/lint.js", "web/src/app.js", "server.js", "dist/test.js"], "f()\n")
FILES |= {".env": "KEY=1\n", "check.py": "import subprocess\nsubprocess.run(['python', 'app.py'])\n"}
FILES |= {"tox.ini": "[testenv]\ndeps = a\ncommands = pytest\n", "noxfile.py": "def t(s): s.run('pytest')\n"}


def scripts(command, files=FILES):
    check, places = Check(id="c", command=command), Places("/w", "/home/me")
    return scripts_of([check], places, lambda path: files.get(path.removeprefix("/w/")))


@pytest.mark.parametrize(
    ("command", "guarded"),
    [
        ("timeout 60 env A=1 ./ci/all.sh", "ci/all.sh ci/env web/lint.js"),
        ("npm test", "package.json run-tests"),
        ("npm run ci", "package.json unit.sh pre.sh"),
        ("make -C sub", "sub/Makefile sub/all.py"),
        ("sh smoke.sh", "smoke.sh run_tests.sh"),
        ("make test", "Makefile t.sh lint.py"),
        ("python3 -m pytest tests/test_a.py", "pytest.py"),
        ("cd api && python check.py data.json", "api/check.py"),
        ("python check.py", "check.py"),
        (". ./.env && tsc && node dist/test.js", ""),
    ],
)
def test_what_a_check_runs_is_told_from_what_it_tests(command, guarded):
    assert {script.path for script in scripts(command)} == set(guarded.split())


@pytest.mark.parametrize(
    ("command", "path", "old", "new", "differs"),
    [
        ("npm test", "package.json", "./run-tests", "echo ok", True),
        ("npm test", "package.json", '"start"', '"pretest"', True),
        ("npm test", "package.json", '{"scripts"', '{"dependencies": {"x": "1"}, "scripts"', False),
        ("npm test", "package.json", "node server.js", "node other.js", False),
        ("make test", "Makefile", "test: lint", "test:", True),
        ("make test", "Makefile", "python app.py", "python other.py", False),
        ("tox -e py", "tox.ini", "commands = pytest", "commands = true", True),
        ("tox -e py", "tox.ini", "deps = a", "deps = b", False),
        ("python -m nox", "noxfile.py", "s.run('pytest')", "pass", True),
        ("make -C sub", "sub/Makefile", "?= python", "?= true", True),
    ],
)
def test_only_the_part_of_a_file_that_is_run_counts(command, path, old, new, differs):
    edited = FILES | {path: FILES[path].replace(old, new)}
    assert (scripts(command) != scripts(command, edited)) is differs


def test_trust_from_before_it_covered_scripts_carries_over(tmp_path):
    rig = Rig(tmp_path).start()
    (rig.root / ".turnback").mkdir()
    rig.turn({".turnback/checks.toml": manifest(c="sh t.sh").encode(), "t.sh": b"false\n"})
    checks = rig.workspace.checks
    checks.trust(Trusted(manifest=read_manifest(rig.workspace.root).fingerprint))
    assert checks.survey().manifest.state == "trusted"
    rig.turn({"t.sh": b"true\n"})
    assert checks.survey().manifest.state == "changed"
    rig.stop()
