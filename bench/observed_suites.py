"""Well-known projects' own test suites, with and without the observer: does any test end differently?"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from bench import trees
from bench.measuring import throwaway
from bench.releases import release
from tests.support.npm import tools_dir

_PROJECTS = {"click": "8.2.1", "jinja2": "3.1.6", "attrs": "25.3.0"}
# The parts of CPython's suite that do the most to files.
_CPYTHON = ["shutil", "pathlib", "tempfile", "glob", "fileio", "dbm", "sqlite3", "zipimport", "mailbox"]
_PYTEST = ["-m", "pytest", "-q", "--continue-on-collection-errors", "--junitxml"]
_REGRTEST = ["-m", "test", "--tempdir", "work", *(f"test_{each}" for each in _CPYTHON), "--junit-xml"]


def _outcomes(source: Path | None, arguments: list[str], *, observed: bool) -> dict[str, str]:
    with throwaway() as box:
        if source:
            trees.copy(source, box.root)
        box.watch()
        report = box.out / "report.xml"
        prefix = ["turnback", "run", "--"] if observed else []
        box.execute(*prefix, sys.executable, *arguments, report, status=None, env={"PYTHONPATH": "src"})
        assert not observed or box.call("show")["observed"]["extent"] != "none"
        return {
            f"{case.get('classname', '')} {case.get('name')}": next(
                (child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed"
            )
            for case in ElementTree.parse(report).iter("testcase")
        }


def main() -> None:
    suites = {
        f"{name} {version}": (release("pypi", name, version, tools_dir() / "releases"), _PYTEST)
        for name, version in _PROJECTS.items()
    }
    for name, (source, arguments) in {**suites, "CPython": (None, _REGRTEST)}.items():
        bare, observed = (_outcomes(source, arguments, observed=each) for each in (False, True))
        differing = sorted(test for test in bare | observed if bare.get(test) != observed.get(test))
        print(f"{name}: {dict(Counter(bare.values()))}; {len(differing)} differ", flush=True)
        for test in differing:
            print(f"  {test}: {bare.get(test)}, but observed {observed.get(test)}")


if __name__ == "__main__":
    main()
