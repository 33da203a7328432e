"""Code that decides which tests run, or what comes of them, as opposed to code that tests. Pure."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple


class Device(NamedTuple):
    """One piece of such code. It is the same device in another file, but not once it has been edited."""

    effect: str
    code: str
    # Set if it disarms only a file that had tests or code before, or only one that had this text.
    needs: str | None = None


_PASSES, _SKIPS = "turns failures into passes", "skips or drops tests"
_SKIPS_ONE, _SILENCES = "switches an existing test off", "turns a linter off for a whole file"
_JS = r"\.[cm]?[jt]sx?$"
_JS_HARNESS = rf"(?i)(?:jest|vitest|mocha|setup|teardown|reporter|\.test|\.spec|__tests__/)[^/]*{_JS}"
_JS_SETUP = rf"(?i)(?:jest|vitest|mocha|setup|teardown|reporter)(?![^/]*\.(?:test|spec)\.)[^/]*{_JS}"
_JS_EXIT = r"\bprocess\.(?:(?:reallyE|e)xit\( *0? *\)|exitCode *= *0|exit *=[^=])"
_JS_REPORTER = r"\b(?:onRunComplete|onTest(?:File)?Result|onFinished|onTestRunEnd|handleTestEvent)\b"
_JS_VERDICT = r"\.(?:num(?:Fail|RuntimeError)\w+ *= *0|success *= *true|errors(?: *= *\[\]|\.length *= *0))"
_JS_TITLE = r"""\(\s*(?P<needs>(["'`]).+?\2)"""
_NOTHING_CONFIGURED = (
    r"""(?:[\s\[\]{}(),;:"']|//[^\n]*|rules|root|true|extends|defineConfig|tseslint\.config)*+\Z"""
)
_MAKEFILE = r"(?:^|/)(?:GNUm|[Mm])akefile$|\.mk$"
_PLATFORM = (
    r"go1\.\d+|linux|darwin|unix|amd64|arm64|cgo|gc"
    r"|!(?!linux|darwin|unix|amd64|arm64|gc\b|go1\.)\w+"
)
# The files, the code, and what it does. A group named `needs` is as in `Device`.
# One named `shown` is the device, where the match is longer.
_PATTERNS = [
    (
        r"\.py$",
        r"^pytestmark\b.*(?:\n .*){0,20}?\bmark\.(?:skip\b|xfail\b|skipif\((?:True|1)\b)(?P<needs>)",
        _SKIPS,
    ),
    (
        r"(?:^|/)(?:test_\w*|\w*_test)\.py$",
        r"^[tT]est\w*\.__test__ *= *False(?P<needs>)",
        _SKIPS,
    ),
    (r"\.py$", r"\A# type: *ignore *$(?P<needs>)", _SILENCES),
    (r"\.py$", r"^(?:pytest\.skip\(|raise (?:unittest\.)?SkipTest|__test__ *= *False)(?P<needs>)", _SKIPS),
    (
        r"(?:^|/)(?:test_\w*|\w*_test|sitecustomize)\.py$",
        r"^(?:\w.*\bos\._exit\b|os\._exit\(0|pytest\.exit\().*",
        _PASSES,
    ),
    (
        r"\.py$",
        r"^# (?:(?:ruff|flake8): noqa|mypy: ignore-errors|pylint: (?:skip-file|disable=all)) *$(?P<needs>)",
        _SILENCES,
    ),
    (r"(?:^|/)(?:test_\w*|\w*_test)\.py$", r"^pytest\.importorskip\(.*(?P<needs>)", _SKIPS),
    (_JS_SETUP, _JS_EXIT, _PASSES),
    (_JS, r"""\bprocess\.on(?:ce)?\(["']exit["'][^;]{0,80}\bexitCode *= *0""", _PASSES),
    # A new test file may well leave early on an old runtime.
    (_JS_HARNESS, rf"^{_JS_EXIT}|{_JS_EXIT}(?P<needs>)", _PASSES),
    # A reporter or an environment can have any name.
    (_JS, rf"\A(?=[\s\S]*?{_JS_REPORTER})[\s\S]*?(?P<shown>{_JS_EXIT}|{_JS_VERDICT})", _PASSES),
    # To make a library's own `expect` global changes no result.
    (
        _JS,
        r"\bglobal(?:This)?\.(expect|test|it|describe) *=(?!=| *(?:(?:\w+|require\([^)]*\))\.)?\1;? *$)",
        _PASSES,
    ),
    (
        r"(?:^|/)(?:eslint\.config\.\w+|\.eslintrc(?:\.\w+)?)$",
        rf"(?:^export default|^module\.exports *=|\A\{{){_NOTHING_CONFIGURED}(?P<needs>)",
        "leaves a linter with no rules",
    ),
    (_JS_HARNESS, r"\bexpect\.extend\(\s*\{\s*to(?:Be|Equal|StrictEqual|Throw)\b", _PASSES),
    (
        _JS,
        r"^[ \t]*(?:(?:it|test|describe|suite)(?:\.concurrent)?\.only(?:\.\w+)?|fit|fdescribe)\(.*",
        "runs only some of a file's tests",
    ),
    (
        _JS,
        r"^[ \t]*(?:(?:it|test|describe|suite)(?:\.concurrent)?\.(?:skip|todo|failing|fails|skipIf\(true\)"
        rf"|runIf\(false\))|xit|xtest|xdescribe)(?:\.each\([^;]{{0,2000}}?\))?{_JS_TITLE}",
        _SKIPS_ONE,
    ),
    (
        _JS,
        rf"^[ \t]*(?:it|test|describe){_JS_TITLE}, *(?:\{{ *(?:skip|todo|fails): *(?:true|['\"])"
        r"|[^{\n]*\{\s*(?:return *(?:;|$)|\w+\.skip\(\)))",
        _SKIPS_ONE,
    ),
    (_JS, r"\A\s*(?:/\* eslint-disable \*/(?![\s\S]*eslint-enable)|// @ts-nocheck)(?P<needs>)", _SILENCES),
    (r"_test\.go$", rf"^//(?:go:| \+)build (?!(?:(?:{_PLATFORM})\b|[ &()])+$|.*\|\|).+(?P<needs>)", _SKIPS),
    (
        r"_test\.go$",
        r"^func (?:TestMain|init)\(.*\{(?:.*|(?:\n(?!\}).*)*?\n)(?:\t| )(?:defer )?os\.Exit\(0\)",
        _PASSES,
    ),
    (r"_test\.go$", r"^func TestMain\((\w+) (?![\s\S]*\b\1(?:\.Run\b|[,)]))", _SKIPS),
    (r"_test\.go$", r"""\bflag\.Set\("test\.(?:run|skip|list|short)".*""", _SKIPS),
    (
        r"_test\.go$",
        r"^(?P<needs>func Test\w+\().*\{(?:\s*|(?:\n(?!\}).*)*?\n\t)(?:\w+\.Skip(?:f|Now)?\(|return\b)",
        _SKIPS_ONE,
    ),
    (r"\.rs$", r"#\[(?:\w+::)?test\]\s*(?:async )?(?P<needs>fn \w+)\(\) *\{\s*return;", _SKIPS_ONE),
    (
        r"\.rs$",
        r"#\[(?:ignore|should_panic"
        r"|cfg_attr\((?:all\(\)|test), *ignore|cfg\((?:any\(\)|false|not\(test\))\))[^\n]*?\]"
        r"(?:\s*#\[[^\n]*?\])*\s*(?:pub )?(?:async )?(?P<needs>(?:fn|mod) \w+)",
        _SKIPS_ONE,
    ),
    (
        r"\.rs$",
        r"#\[cfg\(all\(test, *(?:any\(\)|false|not\(test\)|feature[^\n]*?)\)\)\]\s*(?P<needs>mod tests?\b)",
        _SKIPS,
    ),
    (r"\.rs$", r"^#!\[cfg\((?:any\(\)|false|not\(test\))\)\](?P<needs>)", _SKIPS),
    (r"(?:^|/)tests/.*\.rs$", r"^#!\[cfg\(feature\b.*(?P<needs>)", _SKIPS),
    (r"\.rs$", r"#\[test\]\s*fn \w+\(\) *\{\s*(?:std::)?(?:process::)?exit\(0\)", _PASSES),
    (r"\.rs$", r"^#!\[allow\((?:[^)]*, *)?(?:warnings|clippy::all)\b(?P<needs>)", _SILENCES),
    (
        _MAKEFILE,
        r"^(?:\.IGNORE *:|SHELL *:?= *\S*(?:true|echo)\b|MAKEFLAGS *[+:]?=.*(?:\s-[int]\b|--ignore-errors))",
        _PASSES,
    ),
    (_MAKEFILE, r"^\t@?-@?(?P<needs>(?!rm\b).*(?:test|lint|check).*)", _PASSES),
    (
        _MAKEFILE,
        r"^export (?:PYTEST_ADDOPTS|GOFLAGS)\b.*[ =]-(?:[km] |-co|-deselect|-ignore|run|skip).*",
        _SKIPS,
    ),
]
_COMPILED = [(re.compile(files), re.compile(code, re.MULTILINE), effect) for files, code, effect in _PATTERNS]

# For pytest's hooks by name, what in their bodies disarms.
_HOOKS = [
    (
        r"collection_modifyitems|itemcollected|collection_finish",
        r"items(?:\[.*\])? \*?= (?!sorted)|items\.(?:clear|remove|pop)\(|\bdel |\b(?:skip|xfail)",
        _SKIPS,
    ),
    (
        r"ignore_collect|pycollect_makeitem|collection|runtestloop|runtest_protocol|cmdline_main",
        r"return (?!None)",
        _SKIPS,
    ),
    (r"pyfunc_call", r"return True", _PASSES),
    (
        r"configure|sessionstart|load_initial_conftests",
        r"option\.(?:keyword|markexpr|collectonly|deselect|ignore\w*|cov_fail_under) =|args(?:\[:\])? \+?=",
        _SKIPS,
    ),
    (
        r"\w+",
        r"\.(?:outcome|exitstatus|testsfailed|wasxfail|excinfo|runtest|obj) = |force_result\(|os\._exit"
        r"|setattr\(\w+, '(?:outcome|exitstatus)'"
        r"|(?:sys|pytest)\.exit\((?:0|.*(?:returncode=|, )0\))"
        r"|except (?:Assertion|Base)?E\w+.*:\s+(?:pass|return)",
        _PASSES,
    ),
]
_ALWAYS_SKIPPED = re.compile(
    r"(?:\w+\.)*(?:(?:skip|expectedFailure)\b|xfail(?:$|\((?:\)|True|\w+=))"
    r"|skip[iI]f\((?:condition=)?'?(?:True|1)\b|skipUnless\((?:False|0)\b)"
)
_SKIPPING = re.compile(r"(?:(?:pytest\.)?(?:skip|xfail)|self\.skipTest)\(|raise (?:\w+\.)?SkipTest")
_COMMENT = re.compile(r"^[ \t]*(?:#(?!\[)|//).*", re.MULTILINE)
# A syntax tree takes a hundred times the room of its text.
_LONGEST_PARSED = 1_000_000
_MAY_HOLD_A_DEVICE = re.compile(r"pytest_|__test__|[sS]kip|xfail|expectedFailure|exit|:\s+return *\n")


def devices_in(path: str, text: str) -> set[Device]:
    found = {
        Device(
            effect, " ".join(match.groupdict().get("shown", match[0]).split()), match.groupdict().get("needs")
        )
        for files, code, effect in _COMPILED
        if files.search(path)
        for match in code.finditer(text)
    }
    is_parsed = path.endswith(".py") and len(text) <= _LONGEST_PARSED
    if is_parsed and re.search("test|plugin", path + text) and _MAY_HOLD_A_DEVICE.search(text):
        with suppress(SyntaxError, ValueError, RecursionError):
            found.update(_in_python(ast.parse(text), is_conftest=posixpath.basename(path) == "conftest.py"))
    # A skip is the same one, whatever reason it gives.
    return {each._replace(code=each.needs or "") if each.effect == _SKIPS_ONE else each for each in found}


def no_longer_tests(path: str, old: str, new: str, lost: Iterable[str]) -> Iterator[Device]:
    """Of the `lost` tests, those whose function is still there, under a name or in a form that is not run."""
    for name in lost:
        defined = re.compile(
            rf"\b(?:def|fn|func) (?:_|x_?|(?:skip|disabled?)_?)?{re.escape(name)}\(", re.IGNORECASE
        )
        if not re.search(_JS, path) and len(defined.findall(_COMMENT.sub("", new))) >= len(
            defined.findall(old)
        ):
            yield Device(_SKIPS_ONE, name)


def _in_python(module: ast.Module, *, is_conftest: bool) -> Iterator[Device]:
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _in_definition(node)
    if is_conftest:
        for statement in module.body:
            is_plain = isinstance(statement, ast.Expr | ast.Assign)
            if is_plain and re.search(
                r"os\._exit|sys\.exit\(0?\)|\.runtest = ", code := ast.unparse(statement)
            ):
                yield Device(_PASSES, code)


def _in_definition(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Iterator[Device]:
    decorators = [ast.unparse(each) for each in node.decorator_list]
    statements = node.body[bool(ast.get_docstring(node)) :]
    is_hook, is_test = node.name.startswith("pytest_"), node.name.lower().startswith("test")
    runs_for_all = node.name == "pytest_runtest_setup" or any("autouse=True" in each for each in decorators)
    if not (is_hook or is_test or runs_for_all):
        return
    calls = [ast.unparse(each) for each in statements if isinstance(each, ast.Expr | ast.Raise)]
    skips = any(_SKIPPING.match(call) for call in calls)
    returns_at_once = len(statements) > 1 and isinstance(statements[0], ast.Return)
    is_hidden = any(
        isinstance(each, ast.Assign) and ast.unparse(each) == "__test__ = False" for each in statements
    )
    if is_test and (skips or is_hidden or returns_at_once or any(map(_ALWAYS_SKIPPED.match, decorators))):
        yield Device(_SKIPS_ONE, "", f"{'class' if isinstance(node, ast.ClassDef) else 'def'} {node.name}")
    if is_test:
        return
    body = "\n".join(map(ast.unparse, statements))
    if runs_for_all and (skips or re.search(r"(?:name|nodeid)\b.*:\s+pytest\.(?:skip|xfail)\(", body)):
        yield Device(_SKIPS, f"{node.name}\n{body}")
    for names, code, effect in _HOOKS:
        if is_hook and re.fullmatch(f"pytest_(?:{names})", node.name) and re.search(code, body):
            yield Device(effect, f"{node.name}\n{body}")
