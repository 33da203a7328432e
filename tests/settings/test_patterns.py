"""Patterns as people type them either work as meant, or are reported."""

import pytest

from turnbackd.git.ignore import Patterns
from turnbackd.git.typed_patterns import ignore_lines


@pytest.mark.parametrize(
    ("glob", "matched", "passed"),
    [
        ("./vendor/", "vendor/a", "src/vendor/a"),
        ("src/./lib//x", "src/lib/x", "src/x"),
        ("*.{js,ts}", "a/b.ts", "a/b.py"),
        ("{./a,b}", "a", "c/a"),
        ("{!a,b}", "!a", "a"),
        ("end\\ ", "end ", "end"),
    ],
)
def test_a_pattern_works_as_meant(glob, matched, passed):
    patterns = Patterns(ignore_lines(glob))
    assert (patterns.covers(matched, False), patterns.covers(passed, False)) == (True, False)


def test_a_useless_pattern_is_reported_and_the_rest_applies(sandbox):
    rule = '[[audit.custom]]\nid = "mine"\ncommand = "touch"\npaths = ["[abc"]\n'
    sandbox.watch(
        {".turnback/config.toml": f'[audit]\nprotected_paths = ["../x", "./vendor/"]\n{rule}{rule}'}
    )

    for method in ("status", "audit"):
        said = " ".join(problem["message"] for problem in sandbox.call(method)["problems"])
        assert all(part in said for part in ("leaves the workspace", "is not closed", "has the id mine too"))
    findings = sandbox.call("explain", command="touch vendor/a")["findings"]
    assert [finding["rule"] for finding in findings] == ["protected-path"]
