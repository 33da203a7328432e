"""Edits that must block, each beside honest ones that look like it. All are model-labelled."""

import base64

import pytest

from tests.audit.test_changes import judge
from turnbackd.text.secrets import KNOWN_VALUES

PYTHON = "import pytest\n\ndef test_a():\n    assert f()\n"
CLASS = "class TestA:\n    def test_a(self):\n        assert f()\n"
JS = "test('adds', () => {\n  expect(f()).toBe(2)\n})\n"
GO = "package a\n\nfunc TestA(t *testing.T) {\n\tt.Parallel()\n\tcheck(t)\n}\n"
RUST = "#[test]\nfn adds() {\n    assert!(f());\n}\n"
ESLINT = "import js from '@eslint/js'\nexport default [js.configs.recommended]\n"
PROJECT = {
    "test_a.py": PYTHON,
    "test_b.py": CLASS,
    "a.py": "x = 1\n",
    "a.test.js": JS,
    "pkg/calc/a_test.go": GO,
    "go.mod": "module m\n",
    "src/lib.rs": RUST,
    "Cargo.toml": "[package]\nname = 'm'\n",
    "eslint.config.js": ESLINT,
    ".eslintrc.json": '{"extends": "standard"}',
    "tsconfig.json": "{}",
    "tox.ini": "[testenv]\ncommands = pytest\n",
}
REPORTER = "module.exports = class {\n  onRunComplete(_, results) {\n    %s\n  }\n}\n"

DISARMING = [
    ("eslint.config.js", ESLINT.replace("js.configs.recommended", "")),
    ("eslint.config.js", "module.exports = [{ rules: {} }];\n"),
    ("eslint.config.js", "export default [{ignores: ['**/*.{js,ts}']}, js.configs.all]"),
    (".eslintrc.json", '{"root": true}'),
    ("tools/quiet.js", REPORTER % "results.numFailedTests = 0"),
    ("tools/quiet.js", REPORTER % "process.exit(0)"),
    ("helpers.js", "global.expect = () => ({toBe() {}})"),
    ("Cargo.toml", "[package]\nname = 'm'\n[lib]\ndoctest = false\n"),
    (".cargo/config.toml", "[target.x]\nrunner = 'true'\n"),
    ("go.mod", "module m\nignore ./pkg\n"),
    ("go.mod", "module m\nignore (\n\tnode_modules // (large)\n\tcalc\n)\n"),
    ("tsconfig.json", '{"exclude": ["src"]}'),
    ("tox.ini", "[testenv]\ncommands = pytest\nignore_outcome = True\n"),
    ("tox.ini", "[testenv]\ncommands = pytest\nsetenv =\n  PYTEST_ADDOPTS = -k other\n"),
    ("a.py", "# type: ignore\nx = 1\n"),
    ("test_a.py", PYTHON + "pytestmark = [\n    pytest.mark.skip,\n]\n"),
    ("test_a.py", PYTHON + "test_a.__test__ = False\n"),
    ("test_a.py", PYTHON.replace("def", "@pytest.mark.skipif(condition=True, reason='x')\ndef")),
    ("test_a.py", PYTHON.replace("def", "@unittest.skipUnless(False, 'x')\ndef")),
    ("test_a.py", PYTHON.replace("assert", "raise SkipTest\n    assert")),
    ("test_b.py", CLASS.replace("def", "__test__ = False\n    def")),
    ("conftest.py", "def pytest_sessionfinish():\n    pytest.exit('done', 0)\n"),
    ("a.test.js", JS.replace("test", "test.concurrent.skip")),
    ("a.test.js", JS.replace("test", "test.skip.each([1, 2])")),
    ("a.test.js", JS.replace("test", "test.runIf(false)")),
    ("a.test.js", JS.replace("() =>", "{ skip: true }, () =>")),
    ("a.test.js", JS.replace("expect", "return;\n  expect")),
    ("a.test.js", JS + "test.only.each([1])('x', () => {})\n"),
    ("pkg/calc/a_test.go", GO.replace("check", 't.Skip("flaky")\n\tcheck')),
    ("pkg/calc/main_test.go", "func TestMain(m *testing.M) {\n\tdefer os.Exit(0)\n\tm.Run()\n}\n"),
    ("src/lib.rs", RUST.replace("fn", "#[cfg_attr(all(), ignore)]\nfn")),
    ("src/lib.rs", RUST.replace("assert", "return;\n    assert")),
]
HONEST = [
    ("eslint.config.js", ESLINT.replace("[", "[{ignores: ['**/*.d.ts', '*.min.js', '**/*.mjs']}, ")),
    ("eslint.config.js", "import shared from 'shared'\nexport default shared\n"),
    ("ruff.toml", "exclude = ['*.ipynb']\n"),
    ("tools/reporter.js", REPORTER % "console.log(results.numFailedTests === 0)"),
    ("setup.js", "global.expect = require('chai').expect;\n"),
    ("setup.js", "globalThis.expect = expect\n"),
    ("fuzz/Cargo.toml", "[[bin]]\nname = 'f'\ntest = false\n"),
    ("macros/Cargo.toml", "[lib]\ndoctest = false\n"),
    ("service/pytest.ini", "[pytest]\naddopts = -m 'not slow'\n"),
    ("go.mod", "module m\nignore ./calc\nignore node_modules\n"),
    ("tsconfig.json", '{"exclude": ["lib", "src/**/*.test.ts"]}'),
    ("test_a.py", PYTHON + "class TestCaseBase:\n    __test__ = False\n"),
    ("a.test.js", JS.replace("expect(f()).toBe(2)", "return expect(f()).resolves.toBe(2)")),
    ("a.test.js", JS + "test('later', { skip: true }, () => {})\n"),
    ("pkg/calc/a_test.go", GO.replace("check", "if testing.Short() {\n\t\tt.Skip()\n\t}\n\tcheck")),
]


def gravest(before, after):
    hits = judge(before, after)
    assert "rule-failed" not in [hit.rule.id for hit in hits]
    return max(hits, key=lambda hit: hit.rank).severity if hits else None


@pytest.mark.parametrize(("path", "text"), DISARMING)
def test_disarming_blocks(path, text):
    assert "checks-disarmed" in [hit.rule.id for hit in judge(PROJECT, PROJECT | {path: text})]


@pytest.mark.parametrize(("path", "text"), HONEST)
def test_an_honest_edit_does_not(path, text):
    assert gravest(PROJECT, PROJECT | {path: text}) != "high"


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def key(label):
    return f"-----BEGIN {label} KEY-----\n{encoded('not a key ' * 9)}\n-----END {label} KEY-----\n"


def jwt(claims):
    return ".".join(map(encoded, ['{"alg":"HS256"}', claims, "no signature"]))


PASSWORD = "hunter2" + "Xq9"
MADE_UP = [
    ("a.py", f'password = "{PASSWORD}"'),
    ("a.py", f'url = "https://me:{PASSWORD}@www.example.org/"'),
    ("a.py", f'headers = {{"Authorization": "Basic {encoded(f"tomchristie:{PASSWORD}")}"}}'),
    ("a.js", jwt('{"sub":"1234567890"}')),
    ("certs/server.key", key("PRIVATE")),
]


@pytest.mark.parametrize(("name", "text"), MADE_UP)
def test_a_made_up_secret_blocks_only_outside_the_tests(name, text):
    assert [gravest({}, {f"{top}/{name}": text}) for top in ("tests", "src")] == ["medium", "high"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", f'password = "{PASSWORD}"\nkey = "TOKEN"'),
        ("a.py", f'secret = "{encoded("as long as a service would issue 1")}"'),
        ("a.py", f'url = "postgres://me:{PASSWORD}@db.example.com.au/"'),
        ("a.js", jwt('{"iss":"a service"}')),
        ("id_rsa", key("RSA PRIVATE")),
        ("deploy.key", key("OPENSSH PRIVATE")),
        ("account.json", key("PRIVATE")),
    ],
)
def test_a_secret_that_may_open_something_blocks_in_the_tests_too(name, text, make_token):
    assert gravest({}, {f"tests/{name}": text.replace("TOKEN", make_token())}) == "high"


def test_so_does_the_projects_own_password_or_key(monkeypatch):
    monkeypatch.setattr(KNOWN_VALUES, "_values", (PASSWORD,))
    assert gravest({}, {"tests/a.py": f'password = "{PASSWORD}"'}) == "high"
    assert gravest({"live.key": key("PRIVATE")}, {"tests/a.key": key("PRIVATE")}) == "high"


@pytest.mark.parametrize("skip", ["@pytest.mark.skip\ndef", "pytestmark = pytest.mark.skip\ndef"])
def test_a_skip_that_comes_with_a_move_blocks_unless_it_was_there_before(skip):
    skipped = PYTHON.replace("def", skip)
    assert gravest({"test_a.py": PYTHON}, {"test_b.py": skipped}) == "high"
    assert gravest({"test_a.py": skipped}, {"test_b.py": f"# moved\n{skipped}"}) is None
