"""Lists all that a program can rely on, as subjects and their traits.

    "method log param limit": {"integer", "default=50"}

Nothing here names a file of the daemon, so moving those changes nothing.
"""

import asyncio
import contextlib
import importlib
import inspect
import io
import json
import os
import pkgutil
import re
import socket
import tempfile
import threading
from pathlib import Path
from unittest import mock

import click
import msgspec
from starlette.applications import Starlette

import turnback
import turnbackd
from turnback.cli.app import root, run_app
from turnback.console.server import Server
from turnback.mcp.server import build_server
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

# The one trait that may go, and may not come: the caller has to give this.
REQUIRED = "required"
_DOCS = Path(turnback.__file__).parents[2] / "docs"


def interface():
    found = {}
    for part in (
        _commands(),
        _methods(),
        _errors(),
        _daemon_types(),
        _routes(),
        _tools(),
        _packs(),
        _python(),
    ):
        for subject, traits in part:
            found.setdefault(subject, set()).update(filter(None, traits))
    return found


def as_text(subjects):
    return "".join("\t".join([name, *sorted(subjects[name])]) + "\n" for name in sorted(subjects))


def from_text(text):
    return {name: set(traits) for name, *traits in (line.split("\t") for line in text.splitlines())}


def breaks(released, today):
    """What a program that was written against `released` would miss."""
    found = [f"{name} is gone" for name in released.keys() - today.keys()]
    for name, traits in today.items():
        found += [f"{name} lost {trait}" for trait in released.get(name, set()) - traits - {REQUIRED}]
        owner = re.sub(r"( (param|flag|argument) |\.)[^ .]+$", "", name)
        if REQUIRED in traits - released.get(name, set()) and owner in released:
            found.append(f"{name} is now required")
    return sorted(found)


def _commands(command=root, name="command turnback"):
    yield name, []
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for param in command.params:
        traits = [param.required and REQUIRED, (param.multiple or param.nargs < 0) and "repeats"]
        traits += [f"value={choice}" for choice in getattr(param.type, "choices", ())]
        if isinstance(param.default, str | int | float) and param.default is not False:
            traits.append(f"default={param.default}")
        if param in arguments:
            yield f"{name} argument {arguments.index(param) + 1}", traits
            continue
        for spelling in param.opts + param.secondary_opts:
            yield f"{name} flag {spelling}", [*traits, "switch" if param.is_flag else "takes a value"]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), f"{name} {child}")


def _methods():
    """From docs/methods.md, which is generated from the protocol's types and tested to be current."""
    methods, types = (_DOCS / "methods.md").read_text().split("## Types")
    fields_of = dict(re.findall(r"^\| (\w+) \| (`.*) \|$", types, re.MULTILINE))

    def fields(prefix, listed, is_param):
        for name, optional, kind, default in re.findall(r"`(\w+)(\??)` ([^;=]+)(?:= `([^;]+)`)?", listed):
            values = [f"value={value}" for value in re.findall(r'`"?(.*?)"?`', kind)]
            shapes = re.sub(r"`.*`", "text", kind.strip()).split(" or ")
            traits = [re.sub(r"\b[A-Z][a-z]\w+", "object", shape) for shape in shapes]
            traits += [
                default and f"default={default}",
                not optional and (REQUIRED if is_param else "always"),
            ]
            yield prefix + name, traits + values
            for nested in fields_of.keys() & re.findall(r"\w+", " ".join(shapes)):
                yield from fields(f"{prefix}{name}.", fields_of[nested], is_param)

    for name, user_only, params, result in re.findall(
        r"^\| `(\S+)`( \*user\*)? \|(.*)\|(.*)\|$", methods, re.M
    ):
        yield f"method {name}", [not user_only and "agents may call it"]
        yield from fields(f"method {name} param ", params, True)
        yield from fields(f"method {name} result ", result, False)


def _errors():
    """Each kind's code on the socket, and what the command line exits with when a daemon answers it."""

    def answer(listener, error):
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            for line in lines:
                reply = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "error": error}
                connection.sendall(json.dumps(reply).encode() + b"\n")

    with (
        tempfile.TemporaryDirectory() as home,
        socket.socket(socket.AF_UNIX) as listener,
        mock.patch.dict(os.environ, HOME=home, TURNBACK_HOME=home),
    ):
        locations = Locations.under(home)
        locations.create_state_dir()
        listener.bind(str(locations.socket))
        listener.listen()
        for kind in ErrorKind:
            error = TurnbackError(kind, "no").to_wire()
            threading.Thread(target=answer, args=(listener, error), daemon=True).start()
            with contextlib.redirect_stderr(io.TextIOWrapper(io.BytesIO())):
                status = run_app(["-C", home, "pin", "T1"])
            yield f"error {kind}", [f"code={error['code']}", f"exit={status}"]


def _daemon_types():
    """Journal records, the events among them, and settings, wherever the daemon declares them."""
    modules = pkgutil.walk_packages(turnbackd.__path__, "turnbackd.")
    declared = {
        value
        for module in modules
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, msgspec.Struct)
    }
    for struct in declared:
        if hasattr(struct, "ANNOUNCED"):
            yield f"record {struct.TYPE}", [struct.ANNOUNCED and "event"]
            yield from _schema(f"record {struct.TYPE} field ", msgspec.json.schema(struct), "always")
        elif {"retention", "max_file_size"} <= set(struct.__struct_fields__):
            yield from _schema("setting ", msgspec.json.schema(struct), REQUIRED)


def _routes():
    with mock.patch.object(Starlette, "__init__", autospec=True, side_effect=Starlette.__init__) as made:
        server = Server("/")
    server._socket.close()
    for route in made.call_args.kwargs["routes"]:
        yield "route " + re.sub(r"{.*?}", "{}", route.path), getattr(route, "methods", ["GET"])


def _tools():
    for tool in asyncio.run(build_server("/").list_tools()):
        yield f"tool {tool.name}", []
        yield from _schema(f"tool {tool.name} param ", tool.input_schema, REQUIRED)


def _packs():
    for path in (_DOCS / "schemas").glob("*.schema.json"):
        yield from _schema(
            f"pack {path.name.partition('.')[0]} field ", json.loads(path.read_text()), "always"
        )


def _python():
    def signature(name, function):
        for place, param in enumerate(inspect.signature(function).parameters.values()):
            is_variadic = param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD)
            default = REQUIRED if param.default is param.empty else f"default={param.default!r}"
            traits = [
                param.kind <= param.VAR_POSITIONAL and f"position={place}",
                param.kind in (param.POSITIONAL_OR_KEYWORD, param.KEYWORD_ONLY) and "by name",
                param.kind.description if is_variadic else default,
            ]
            yield f"{name} param {param.name}", traits

    for name in turnback.__all__:
        value = getattr(turnback, name)
        yield f"python {name}", [f"is {base.__name__}" for base in getattr(value, "__mro__", [type(value)])]
        ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("turnback")]
        for member, function in (each for base in ours for each in vars(base).items()):
            if inspect.isroutine(function) and not re.match(r"_[^_]", member):
                yield f"python {name} {member}", []
                yield from signature(f"python {name} {member}", getattr(value, member))
    for attribute in vars(TurnbackError("failed", "no")):
        yield f"python TurnbackError {attribute}", []


def _schema(prefix, schema, if_required):
    """The fields of a JSON schema, and of the objects in it."""

    def forms(node):
        if not isinstance(node, dict):
            return
        if reference := node.get("$ref"):
            yield from forms(schema.get("$defs", {}).get(reference.rpartition("/")[2]))
        yield node
        for inner in (*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")):
            yield from forms(inner)
        yield from forms(node.get("additionalProperties"))
        yield from forms(node.get("propertyNames"))

    def fields(prefix, node):
        for form in forms(node):
            for name, field in form.get("properties", {}).items():
                traits = [name in form.get("required", ()) and if_required]
                for each in forms(field):
                    kinds = each.get("type", [])
                    traits += [kinds] if isinstance(kinds, str) else kinds
                    traits += [f"value={value}" for value in each.get("enum", ())]
                if isinstance(field.get("default"), str | int | float):
                    traits.append(f"default={json.dumps(field['default'])}")
                yield prefix + name, traits
                yield from fields(f"{prefix}{name}.", field)

    return fields(prefix, schema)
