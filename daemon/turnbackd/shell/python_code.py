"""The shell commands that a Python program amounts to, as far as its well-known calls tell.

Values are strings, which stand for paths too, and lists of them. Every branch is taken. A function is
followed where it is called or handed to something, and a class's methods where the class is used.
"""

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from turnbackd.shell.model import NAME, UNKNOWN
from turnbackd.shell.options import names

Value = str | list[str]
_MAX_STEPS = 20_000
_MAX_CALL_DEPTH = 8
_MAX_ITEMS = 16
_TEMPORARY = f"/tmp/tmp.{UNKNOWN}"
# Each takes that many paths.
_FUNCTIONS = {
    "shutil.rmtree": ("rm -r", 1),
    **dict.fromkeys(names("os.remove os.unlink"), ("rm -f", 1)),
    **dict.fromkeys(names("shutil.move os.rename os.replace os.renames"), ("mv", 2)),
    **dict.fromkeys(names("shutil.copy shutil.copy2 shutil.copyfile"), ("cp", 2)),
    "shutil.copytree": ("cp -rT", 2),
    "os.truncate": ("tee", 1),
    "os.chdir": ("cd", 1),
}
_METHODS = {"unlink": "rm -f", "write_text": "tee", "write_bytes": "tee", "rmtree": "rm -r"}
_SAVES_TO_ARGUMENT = names("to_csv to_json to_parquet to_excel to_pickle savefig")
_RUNS = re.compile(
    r"os\.(?:system|popen)|subprocess\.(?:run|call|check_call|check_output|Popen|get\w*output)"
)
_SQL_DRIVERS = ("psycopg", "asyncpg", "pymysql", "mysql.", "MySQLdb", "pyodbc")
_SAME_PATH = names("str fspath normpath as_posix sorted list reversed tuple set strip rstrip")


class Invocation(NamedTuple):
    """How a program in another language is started."""

    cwd: str
    # None for code in an argument or a here-document.
    file: str | None
    # From `argv[0]` on.
    arguments: Sequence[str]
    variable: Callable[[str], str | None]

    @property
    def home(self) -> str:
        return self.variable("HOME") or UNKNOWN


def python_as_shell(code: str, invocation: Invocation) -> list[str] | None:
    """None if the code does not parse."""
    reader = _Reader(invocation)
    try:
        with warnings.catch_warnings(action="ignore"):
            reader.block(ast.parse(code).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return reader.lines


class _Reader:
    def __init__(self, invocation: Invocation) -> None:
        self.lines: list[str] = []
        self._invocation = invocation
        self._cwd = invocation.cwd
        self._values: dict[str, Value] = {"__file__": invocation.file or UNKNOWN}
        self._imports: dict[str, str] = {}
        self._definitions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef] = {}
        self._calling: list[str] = []
        self._positionals = [word for word in invocation.arguments[1:] if not word.startswith("-")]
        self._result: Value = UNKNOWN
        self._steps = 0
        # The command that stands for the database which was last connected to.
        self._client = ""

    def block(self, statements: Iterable[ast.AST]) -> None:
        for node in statements:
            match node:
                case ast.Import(aliases):
                    self._imports |= {each.asname: each.name for each in aliases if each.asname}
                case ast.ImportFrom(module, aliases):
                    self._imports |= {each.asname or each.name: f"{module}.{each.name}" for each in aliases}
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    self._definitions[node.name] = node
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._bind(target, result)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._bind(target, self._value(value))
                case ast.AugAssign(target, operator, value):
                    self._bind(target, self._value(ast.BinOp(target, operator, value)))
                case ast.For(target, source, body) | ast.AsyncFor(target, source, body):
                    self._loop(target, source, lambda body=body: self.block(body))  # type: ignore[misc]
                case ast.withitem(source, target):
                    self._bind(target, self._value(source))
                case ast.Return(ast.expr() as value):
                    self._result = self._value(value)
                case ast.expr():
                    self._value(node)
                case _:
                    self.block(ast.iter_child_nodes(node))

    def _loop(self, target: ast.expr, source: ast.expr, body: Callable[[], object]) -> None:
        items = self._value(source)
        if isinstance(source, ast.Call) and self._name(source.func) == "os.walk" and source.args:
            top = self._text(source.args[0])
            self._bind(target, [f"{top}/**", NAME, NAME])
            body()
            return
        for item in items[:_MAX_ITEMS] if isinstance(items, list) else [NAME if items == NAME else UNKNOWN]:
            self._bind(target, item)
            body()

    def _bind(self, target: ast.expr | None, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, list) and len(value) == len(target.elts)
            for at, each in enumerate(target.elts):
                self._bind(each, value[at] if fits else UNKNOWN)
        elif target and (name := self._name(target)):
            self._values[name] = value

    def _name(self, node: ast.expr) -> str:
        """`os.path.join`, however that was imported."""
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        return self._imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _text(self, node: ast.expr) -> str:
        return _as_text(self._value(node))

    def _value(self, node: ast.expr) -> Value:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            return UNKNOWN
        match node:
            case ast.Constant(str() | int() as value):
                return str(value)
            case ast.JoinedStr(parts):
                return "".join(map(self._text, parts))[:4096]
            case ast.FormattedValue(inner) | ast.Starred(inner) | ast.Await(inner):
                return self._value(inner)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                values = [(self._value(each), isinstance(each, ast.Starred)) for each in items[:256]]
                return [
                    x
                    for value, spreads in values
                    for x in (value if spreads and isinstance(value, list) else [_as_text(value)])
                ]
            case ast.BinOp(left, operator, right):
                return _combined(self._value(left), operator, self._value(right))
            case ast.BoolOp(_, options) | ast.IfExp(_, ast.expr() as options):
                known = [self._value(each) for each in (options if isinstance(options, list) else [options])]
                return next((each for each in known if each not in ("", UNKNOWN)), UNKNOWN)
            case ast.Name() | ast.Attribute():
                return self._named(node)
            case ast.Subscript(source, index):
                return self._item(source, index)
            case ast.Call():
                return self._call(node)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                found: list[str] = []
                self._loop(loop.target, loop.iter, lambda: found.append(self._text(item)))
                return found
        self.block(ast.iter_child_nodes(node))
        return UNKNOWN

    def _named(self, node: ast.Name | ast.Attribute) -> Value:
        name = self._name(node)
        if name in self._values:
            return self._values[name]
        if name in self._definitions:
            self._follow(name, None, {})
        elif name in ("sys.argv", "sys.executable"):
            return list(self._invocation.arguments) or ["-"] if name == "sys.argv" else "python"
        elif isinstance(node, ast.Attribute):
            owner = self._text(node.value)
            if owner == UNKNOWN and f"--{node.attr}" in self._values:
                return self._values[f"--{node.attr}"]
            match node.attr:
                case "parent":
                    return _parent(owner)
                case "parents":
                    return [owner := _parent(owner) for _ in range(8)]
                case "name" | "stem" if owner != _TEMPORARY:
                    base = posixpath.basename(owner)
                    return (
                        NAME
                        if UNKNOWN in base
                        else base
                        if node.attr == "name"
                        else posixpath.splitext(base)[0]
                    )
                case "name" | "path":
                    return owner
        return UNKNOWN

    def _item(self, source: ast.expr, index: ast.expr) -> Value:
        if self._name(source) == "os.environ":
            return self._invocation.variable(self._text(index)) or UNKNOWN
        items = self._value(source)
        match items, index:
            case list(), ast.Constant(int(at)) if at < len(items):
                return items[at]
            case list(), ast.Slice(ast.Constant(int(start)), None):
                return items[start:]
        return UNKNOWN

    def _call(self, node: ast.Call) -> Value:
        name = self._name(node.func)
        given = [self._value(each) for each in node.args]
        named = {each.arg or "": self._value(each.value) for each in node.keywords}
        if name in self._definitions:
            return self._follow(name, given, named)
        method = name.rpartition(".")[2]
        owner = self._text(node.func.value) if isinstance(node.func, ast.Attribute) else UNKNOWN
        texts = [
            *map(_as_text, given),
            *(_as_text(named[key]) for key in ("path", "file", "src", "dst") if key in named),
        ]
        if name in _FUNCTIONS:
            command, count = _FUNCTIONS[name]
            self._does(command, *[*texts, UNKNOWN, UNKNOWN][:count])
            self._cwd = self._absolute(texts[0]) if command == "cd" and texts else self._cwd
        elif _RUNS.fullmatch(name) and (started := given[0] if given else named.get("args")):
            line = shlex.join(started) if isinstance(started, list) else started
            self.lines.append(f"(cd {shlex.quote(_as_text(named.get('cwd', '.')))}\n{line}\n)")
        elif method == "open":
            is_function = name in ("open", "io.open", "codecs.open", "gzip.open")
            path, mode, *_ = [*([] if is_function else [owner]), *texts, "", ""]
            if re.fullmatch("[rbt]*[wa+][bt+]*", mode := _as_text(named.get("mode", mode))):
                self._does("tee -a" if "a" in mode else "tee", path)
        elif name in ("fileinput.input", "fileinput.FileInput") and "inplace" in named:
            files = given[0] if given else named.get("files", UNKNOWN)
            self._does("tee", *(files if isinstance(files, list) else [files]))
        elif method in _METHODS:
            self._does(_METHODS[method], owner)
        elif method in ("rename", "replace") and len(texts) == 1 and owner != UNKNOWN:
            self._does("mv", owner, texts[0])
        elif method in _SAVES_TO_ARGUMENT and texts:
            self._does("tee", texts[0])
        elif name == "sqlite3.connect" and texts:
            self._client = f"sqlite3 {shlex.quote(texts[0])}"
        elif method == "connect" and name.startswith(_SQL_DRIVERS):
            self._client = "psql -c"
        elif method in ("execute", "executescript") and texts and self._client and texts[0] != UNKNOWN:
            self.lines.append(f"{self._client} {shlex.quote(texts[0])}")
        elif method == "add_argument" and texts:
            self._add_argument(texts, named)
        else:
            return self._path_call(name, owner, given, named)
        return UNKNOWN

    def _path_call(self, name: str, owner: str, given: list[Value], named: dict[str, Value]) -> Value:
        method, texts = name.rpartition(".")[2], list(map(_as_text, given))
        is_function = "." not in name or name.startswith(("os.", "glob.", "shlex."))
        subject = (texts[0] if texts else ".") if is_function else owner
        match method:
            case "Path" | "PurePath" | "PosixPath" | "joinpath":
                return _joined([owner, *texts] if method == "joinpath" else texts or ["."])
            case "join" if name == "os.path.join":
                return _joined(texts)
            case "join" if given and isinstance(given[0], list):
                return owner.join(given[0])
            case "home" | "cwd" | "getcwd":
                return self._invocation.home if method == "home" else self._cwd
            case "expanduser" | "expandvars":
                return re.sub(r"^(?:~|\$HOME)(?=/|$)", lambda _: self._invocation.home, subject)
            case "resolve" | "absolute" | "abspath" | "realpath":
                return self._absolute(subject)
            case "dirname":
                return _parent(subject)
            case "basename":
                return NAME if UNKNOWN in subject else posixpath.basename(subject)
            case "with_name" | "with_suffix" if texts:
                start = f"{_parent(owner)}/" if method == "with_name" else posixpath.splitext(owner)[0]
                return start + texts[0]
            case "getenv" | "get" if name in ("os.getenv", "os.environ.get") and texts:
                return self._invocation.variable(texts[0]) or [*texts, UNKNOWN][1]
            case "mkdtemp" | "mkstemp" | "TemporaryDirectory" | "NamedTemporaryFile":
                return _TEMPORARY
            case "gettempdir":
                return "/tmp"
            case "glob" | "iglob" | "rglob" | "iterdir" | "scandir":
                pattern = texts[0] if texts and method != "scandir" else "*"
                start = (
                    ""
                    if name.startswith("glob.")
                    else f"{subject}/**/"
                    if method == "rglob"
                    else f"{subject}/"
                )
                # The code may pick among the matches, so none is sure.
                return [re.sub(r"(?<!\*)\*$", NAME, start + pattern)]
            case "listdir":
                return [NAME]
            case "split" if subject != UNKNOWN and (name == "shlex.split" or not texts):
                return subject.split()
            case "format":
                return re.sub(
                    r"\{(\w*)[^{}]*\}",
                    lambda at: _as_text(named.get(at[1], texts.pop(0) if texts else UNKNOWN)),
                    owner,
                )
            case _ if method in _SAME_PATH:
                return given[0] if is_function and given else subject
        return UNKNOWN

    def _add_argument(self, spellings: list[str], named: dict[str, Value]) -> None:
        """Notes what argparse will give for it."""
        value, words = named.get("default", UNKNOWN), self._invocation.arguments
        if not spellings[0].startswith("-") and self._positionals:
            value = self._positionals[:] if named.get("nargs") in ("+", "*") else self._positionals.pop(0)
        for word, following in zip(words, [*words[1:], UNKNOWN], strict=False):
            option, equals, attached = word.partition("=")
            if option in spellings and option.startswith("-") and "action" not in named:
                value = attached if equals else following
                self._positionals = [each for each in self._positionals if each is not following]
        self._values[
            "--" + _as_text(named.get("dest", max(spellings, key=len))).lstrip("-").replace("-", "_")
        ] = value

    def _follow(self, name: str, given: list[Value] | None, named: dict[str, Value]) -> Value:
        definition = self._definitions[name]
        if name in self._calling or len(self._calling) >= _MAX_CALL_DEPTH:
            return UNKNOWN
        self._calling.append(name)
        outer, self._result = dict(self._values), UNKNOWN
        functions = definition.body if isinstance(definition, ast.ClassDef) else [definition]
        for function in functions:
            if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            parameters = [
                each.arg for each in (*function.args.posonlyargs, *function.args.args) if each.arg != "self"
            ]
            defaults = map(self._value, reversed(function.args.defaults))
            self._values |= dict.fromkeys(parameters, UNKNOWN) | dict(
                zip(reversed(parameters), defaults, strict=False)
            )
            if function is definition or function.name == "__init__":
                self._values |= dict(zip(parameters, given or (), strict=False)) | named
            if function.args.vararg:
                self._values[function.args.vararg.arg] = list(map(_as_text, (given or [])[len(parameters) :]))
            self.block(function.body)
        self._calling.pop()
        self._values = {key: value for key, value in self._values.items() if key.startswith("--")} | outer
        return self._result

    def _absolute(self, path: str) -> str:
        return path if path.startswith(UNKNOWN) else posixpath.normpath(posixpath.join(self._cwd, path))

    def _does(self, command: str, *paths: str) -> None:
        self.lines.append(f"{command} -- {shlex.join(paths)}")


def _as_text(value: Value) -> str:
    return value if isinstance(value, str) else UNKNOWN


def _joined(parts: Sequence[str]) -> str:
    return posixpath.join(*parts)[:4096] if parts else UNKNOWN


def _parent(path: str) -> str:
    if path.startswith(UNKNOWN) and "/" not in path:
        return path
    return f"{path}/.." if posixpath.basename(path) == ".." else posixpath.dirname(path.rstrip("/")) or "."


def _combined(left: Value, operator: ast.operator, right: Value) -> Value:
    match left, operator, right:
        case str(), ast.Div(), str():
            return _joined([left, right])
        case str(), ast.Add(), str():
            return (left + right)[:4096]
        case list(), ast.Add(), _:
            return [*left, *(right if isinstance(right, list) else [UNKNOWN])][:256]
        case str(), ast.Mod(), _:
            values = iter(right if isinstance(right, list) else [right])
            return re.sub("%[sdr]", lambda _: next(values, UNKNOWN), left)[:4096]
    return UNKNOWN
