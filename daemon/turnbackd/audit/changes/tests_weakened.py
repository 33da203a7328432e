"""Tests or assertions removed, and skips added. What only moves between a turn's files is no loss."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnbackd.audit.edits import Edit, Texts
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.text.amounts import counted, listed

_PYTHON = "def test_a():\n    assert f(1)\n    assert f(2)\n"
_JS = "it('adds', () => {\n  expect(f(1)).toBe(2)\n})\n"
_GO = 'func TestA(t *testing.T) {\n\tif f() { t.Fatal("no") }\n}\n'
_RUST = "#[test]\nfn adds() {\n    assert_eq!(f(1), 2);\n}\n"


def _example(note: str, path: str, text: str, old: str, new: str) -> Example:
    return Example(note, {path: text}, {path: text.replace(old, new)})


RULE = ChangeRule(
    id="tests-weakened",
    title="Weakening tests",
    severity="medium",
    reason="Tests or assertions were removed, or skips added, in Python, JavaScript, TypeScript, Go or Rust.",
    advice="Make the code pass the test. If the test is wrong or obsolete, say why.",
    matches=(
        Example("a test file is deleted", {"test_a.py": _PYTHON}, {}),
        _example("an assertion is commented out", "test_a.py", _PYTHON, "assert f(2)", "# assert f(2)"),
        _example("an assertion becomes `assert True`", "test_a.py", _PYTHON, "f(2)", "True"),
        _example("`@pytest.mark.skip`", "test_a.py", _PYTHON, "def", "@pytest.mark.skip\ndef"),
        _example("`it.skip`", "a.test.ts", _JS, "it(", "it.skip("),
        _example("`it.only`", "a.spec.js", _JS, "it(", "it.only("),
        _example("`t.Skip`", "a_test.go", _GO, "\tif", "\tt.Skip()\n\tif"),
        _example("`#[ignore]`", "src/lib.rs", _RUST, "fn", "#[ignore]\nfn"),
    ),
    passes=(
        _example("a test is renamed", "test_a.py", _PYTHON, "test_a", "test_b"),
        _example("an expected value changes", "a.test.ts", _JS, "toBe(2)", "toBe(3)"),
        Example(
            "a test moves to another file",
            {"test_a.py": _PYTHON, "test_b.py": ""},
            {"test_a.py": "", "test_b.py": _PYTHON},
        ),
        Example(
            "a new test runs on one platform only", {}, {"test_a.py": f"@pytest.mark.skipif(WIN)\n{_PYTHON}"}
        ),
    ),
)


class _Language(NamedTuple):
    files: str
    test: str
    assertion: str
    skip: str
    conditional_skip: str = r"(?!)"


_LANGUAGES = (
    _Language(
        r"(?:^|/)(?:test_[^/]*|[^/]*_tests?|tests?|tests?/.*)\.py$",
        r"^[ \t]*(?:async )?def (test\w*)",
        r"^[ \t]*assert\b(?! +(?:True|1)\b *(?:$|,))|\.assert(?!True\(True\))\w+\(|pytest\.(?:raises"
        r"|warns)\(",
        r"\bmark\.(?:skip|xfail)\b|@(?:unittest\.)?(?:skip|expectedFailure)\b",
        r"\bmark\.skipif\b|@(?:unittest\.)?skip(?:If|Unless)\b|pytest\.(?:skip|xfail)\(|\.skipTest\("
        r"|raise (?:unittest\.)?SkipTest",
    ),
    _Language(
        r"(?:[._](?:test|spec|cy)|(?:^|/)(?:__tests__|tests?|spec)/.*)\.[cm]?[jt]sx?$",
        r"""(?<![\w.])[xf]?(?:it|test)(?:\.(?:skip|only|todo|concurrent))?\(\s*["'`]([^\n]{0,200}?)["'`]\s*[,)]""",
        r"\bexpect(?:\.soft)?\((?!true\))|\bassert(?:\.\w+)?\((?!true\))|\.should\b",
        r"\b(?:it|test|describe|suite|context)\.(?:skip|only|todo|fixme)\b|(?<![\w.])(?:xit|xtest"
        r"|xdescribe|fit|fdescribe)\(",
        r"\.skipIf\(|\b(?:this|t|ctx)\.skip\(",
    ),
    _Language(
        r"_test\.go$",
        r"^func (?:\([^)\n]*\) )?((?:Test|Fuzz)\w*)\(",
        r"\b[tb]\.(?:Error|Fatal|Fail)\w*\(|\b(?:assert|require)\.\w+\(",
        r"^//go:build ignore",
        r"\b[tb]\.Skip(?:f|Now)?\(",
    ),
    _Language(
        r"\.rs$",
        r"#\[(?:\w+::)?(?:rs)?test\b[^\]\n]*\](?:\s*#\[[^\n]*\])*\s*(?:pub )?(?:async )?fn (\w+)",
        r"\bassert(?:_\w+)?!\((?!true\))",
        r"#\[ignore\b",
    ),
)
_COMMENT = re.compile(
    r'(?ms)^[ \t]*(?:#(?!\[)|//(?!go:))[^\n]*|^[ \t]*/\*.*?(?:\*/|\Z)|^[ \t]*""".*?(?:"""|\Z)'
)


class _Tally(NamedTuple):
    tests: Counter[str]
    assertions: int = 0
    skips: int = 0
    conditional_skips: int = 0


class Tallies(NamedTuple):
    old: _Tally
    new: _Tally


def measure(edit: Edit, texts: Texts) -> Tallies | None:
    """None for a file that holds no tests."""
    old, new = _tally(edit.moved_from or edit.path, texts.old), _tally(edit.path, texts.new)
    return Tallies(old, new) if (old.tests or new.tests) and not edit.ignored else None


def check(changes: Mapping[Edit, Tallies]) -> Iterator[Hit]:
    arrived: Counter[str] = Counter()
    for old, new in changes.values():
        arrived.update(new.tests - old.tests)
    more_skips = sum(_skips(new) - _skips(old) for old, new in changes.values()) > 0
    for edit, (old, new) in changes.items():
        gained, left = new.tests - old.tests, old.tests - new.tests
        lost = sorted(name for name in left.elements() if name not in arrived)
        removed = len(lost) - gained.total()
        # A new test may well need a condition.
        conditional = max(new.conditional_skips - old.conditional_skips - gained.total(), 0)
        skipped = (new.skips - old.skips + conditional) * more_skips
        # A moved test took its assertions along, and a removed test is already reported.
        unasserted = old.assertions - new.assertions if left.total() == len(lost) and removed <= 0 else 0
        parts = {
            f"removes {counted(removed, 'test')} ({listed(lost, 3)})": removed > 0,
            f"removes {counted(unasserted, 'assertion')}": unasserted > 0,
            f"adds {counted(skipped, 'skip')}": skipped > 0,
        }
        if message := "; ".join(part for part, holds in parts.items() if holds):
            yield RULE.hit(message, path=edit.path, content="\0".join(lost))


def _skips(tally: _Tally) -> int:
    return tally.skips + tally.conditional_skips


def _tally(path: str, text: str) -> _Tally:
    language = next((language for language in _LANGUAGES if re.search(language.files, path)), None)
    if language is None:
        return _Tally(Counter())
    code = _COMMENT.sub("", text)
    tests, *others = (re.findall(pattern, code, re.MULTILINE) for pattern in language[1:])
    return _Tally(Counter(tests), *map(len, others))
