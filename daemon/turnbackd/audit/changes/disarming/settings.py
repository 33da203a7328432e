"""Reads the settings of test runners and linters, whichever file and format holds them. Pure."""

import ast
import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

# Each setting's values, by a key such as `pytest.addopts` or `jest.coverageThreshold.global.lines`.
Settings = dict[str, list[str]]
_Pairs = Iterator[tuple[str, str]]

# For each file's name, what stands before its keys. Those of a shared file name their tools themselves.
_FILES = {
    r"pyproject\.toml|setup\.cfg|tox\.ini|\.?pytest\.(?:ini|toml)|\.?mypy\.ini|\.flake8|package\.json": "",
    r"\.coveragerc": "coverage.",
    r"\.?pylintrc": "pylint.",
    r"\.?ruff\.toml": "ruff.",
    r"pyrightconfig\.json": "pyright.",
    r"jest\.config\.\w+": "jest.",
    r"vite(?:st)?\.config\.\w+": "vitest.",
    r"\.mocharc(?:\.\w+)?": "mocha.",
    r"\.(?:nyc|c8)rc(?:\.\w+)?": "nyc.",
    r"eslint\.config\.\w+|\.eslintrc(?:\.\w+)?": "eslint.",
    r"biome\.jsonc?": "biome.",
    r"tsconfig\.json": "typescript.",
    r"\.golangci\.\w+": "golangci.",
    r"Cargo\.toml": "cargo.",
    r"\.npmrc": "npm.",
}
# Spellings of the same setting.
_ALIASES = {
    r"^tool[.:]": "",
    r"^pytest\.ini_options\.": "pytest.",
    r"^coverage:": "coverage.",
    r"^ruff\.lint\.": "ruff.",
    r"^mypy-\*\.": "mypy.",
    r"^eslintConfig\.": "eslint.",
    r"^c8\.": "nyc.",
    r"^vitest\.(?:.*\.)?test\.": "vitest.",
}
_JS_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`"""
    r"""|(?<=[:\[,] )/(?:\\.|[^/\\\n])+/|=>|-?\w[\w.]*|\S""",
    re.DOTALL,
)
_JS_LITERAL = re.compile(r"true|false|-?[\d.]+")
_NAMES_A_PLATFORM = re.compile(r"(?i)version|win|darwin|pypy|'nt'|\bPY_?\d")
# What a configuration is assigned to, which is no part of a key.
_JS_HOLDER = re.compile(r"^(?:module\.exports|exports|\w*[cC]onfig)(?:\.|$)")


def settings_in(path: str, text: str) -> Settings:
    """Empty for any other file, and for one that does not parse, on which the check itself will fail."""
    settings: Settings = {}
    with suppress(ValueError, SyntaxError, RecursionError, configparser.Error):
        for key, value in _pairs(path, text):
            for spelling, usual in _ALIASES.items():
                key = re.sub(spelling, usual, key)
            settings.setdefault(key, []).append(value)
    return settings


def _pairs(path: str, text: str) -> _Pairs:
    name = posixpath.basename(path)
    if name == "conftest.py":
        return _in_conftest(text)
    if name == "go.mod":
        ignored = re.findall(r"(?m)^ignore\b\s*(\([^)]*|.*)", re.sub(r"//.*", "", text))
        return (("go.ignore", folder) for folder in re.findall(r'[^\s("]+', " ".join(ignored)))
    if name == ".eslintignore":
        return (("eslint.ignores", line) for line in text.split())
    if re.search(r"(?:^|/)\.cargo/config(?:\.toml)?$", path):
        return _flattened("cargo", tomllib.loads(text))
    prefix = next((prefix for files, prefix in _FILES.items() if re.fullmatch(files, name)), None)
    if prefix is None or not text:
        return iter(())
    return ((prefix + key, value) for key, value in _in_format(name, text))


def _in_format(name: str, text: str) -> _Pairs:
    suffix = posixpath.splitext(name)[1]
    if suffix == ".toml":
        return _flattened("", tomllib.loads(text))
    if suffix in (".yml", ".yaml"):
        return _flattened("", _from_yaml(text))
    if name == "package.json":
        return _flattened("", json.loads(text))
    if re.fullmatch(r"\.(?:[cm]?[jt]s|jsonc?)", suffix) or text.lstrip().startswith("{"):
        return _in_javascript(text)
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(f"[settings]\n{text}")
    return ((f"{part}.{key}", value or "") for part in parser.sections() for key, value in parser.items(part))


def _from_yaml(text: str) -> object:
    import yaml  # Few turns change such a file, and start-up should not pay for it.

    with suppress(yaml.YAMLError):
        # Aliases can make a small file endless.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return yaml.safe_load(text)
    return {}


def _flattened(key: str, value: object) -> _Pairs:
    if isinstance(value, dict):
        # mypy's settings for every module are its settings.
        key = key.removesuffix(".overrides") if value.get("module") in ("*", ["*"]) else key
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}".lstrip("."), inner)
    elif isinstance(value, list):
        for item in value or [""]:
            yield from _flattened(key, item)
    else:
        yield key, str(value).lower() if isinstance(value, bool) else str(value)


def _in_javascript(text: str) -> _Pairs:
    """The literals of a configuration in JavaScript, or in JSON with comments, each under its keys."""
    tokens = [token for token in _JS_TOKEN.findall(text) if not token.startswith(("//", "/*"))]
    # For each open bracket, the key that is being given a value in it.
    keys = [""]
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        is_string = len(token) > 1 and token[0] in "\"'`/"
        word = token[1:-1].replace("\\\\", "\\") if is_string else token
        key = ".".join(filter(None, keys))
        if token in ("{", "[", "("):
            keys.append("")
            if (token, following) == ("[", "]"):
                yield key, ""
        elif token in ("}", "]", ")"):
            keys = keys[:-1] or [""]
        elif token in (",", ";", "export"):
            keys[-1] = ""
        elif following in (":", "="):
            keys[-1] = word if following == ":" else _JS_HOLDER.sub("", word) if "." in word else ""
        elif is_string or _JS_LITERAL.fullmatch(token):
            yield key, word


def _in_conftest(text: str) -> _Pairs:
    """What `collect_ignore` is given on every platform. A list that is computed may hold anything."""
    statements = ast.parse(text).body
    for statement in statements:
        if isinstance(statement, ast.If) and not _NAMES_A_PLATFORM.search(ast.unparse(statement.test)):
            statements += statement.body
        is_plain = isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr)
        source = ast.unparse(statement)
        if source.startswith("collect_ignore") and is_plain:
            is_computed = " for " in source or re.search(r"= *[\w.]+\(", source)
            constants = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
            for value in ["*"] if is_computed else constants:
                yield "pytest.collect_ignore", str(value)
