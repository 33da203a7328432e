"""Follows a command line as a shell would, noting each command instead of running it.

It goes on into what those commands run: wrapped commands, code in arguments, script files, and the
project's package scripts and recipes.
"""

import logging
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from turnbackd.shell.budget import MAX_SCRIPT_DEPTH, TOO_LONG, Budget
from turnbackd.shell.builtins import apply_builtin
from turnbackd.shell.database_clients import DATABASE_CLIENTS, statement_files
from turnbackd.shell.description import DESCRIBERS
from turnbackd.shell.interpreters import PYTHON_TOOLS, SHELLS, interpreter_of, read_source
from turnbackd.shell.model import UNKNOWN, Command, Location, ProjectScript, Script, Word
from turnbackd.shell.one_liners import as_shell
from turnbackd.shell.options import Options, names
from turnbackd.shell.outputs import output_of, predict_output
from turnbackd.shell.places import Places
from turnbackd.shell.programs import describe
from turnbackd.shell.programs.wrappers import launches
from turnbackd.shell.python_code import Invocation
from turnbackd.shell.runners import READERS
from turnbackd.shell.runners.project import Project, ReadText, Recipe, UnreadableError, read_text
from turnbackd.shell.scope import Environment, Scope
from turnbackd.shell.statements import MAX_DEPTH, Context, Statements

log = logging.getLogger(__name__)

_USUAL_VARIABLES = {"TMPDIR": "/tmp", "SHELL": "/bin/sh", "BASH": "/bin/bash"}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VERSIONED = re.compile(
    r"(python|pypy|pip|perl|ruby|php|lua)[\d.]+|(.+)@[\w.^~]+"
    # Homebrew puts a `g` before the names of GNU's programs.
    r"|g(rm|rmdir|find|sed|tar|xargs|timeout|cp|mv|ln|dd|install|shred|truncate|tee|sort|uniq|unlink|chmod"
    r"|chown|touch|mkdir|make|env|nice|nohup|stdbuf|readlink|realpath|dirname|basename|mktemp|cat|ls|grep"
    r"|head|tail|echo|printf|patch|split|shuf)"
)
_MAX_STATEMENT_FILES = 8
_IN_SAME_SHELL = names("eval command builtin time noglob nocorrect")
# What is installed is known by its name, if at all. It is no script of the project's.
_INSTALLED = re.compile(
    r"^/(?:usr|bin|sbin|opt/homebrew|nix|dev)/|(?:^|/)(?:node_modules|site-packages|\.?venv)/|bin/activate$"
)


def analyse(
    text: str,
    cwd: str,
    places: Places,
    environment: Environment = lambda name: None,
    *,
    shell: str = "bash",
    read: ReadText = read_text,
) -> Script:
    """`shell` is the program that will run the text, and `read` gives the files that it leads to."""
    return _Walk(places, environment, read).whole(text, cwd, shell)


def scripts_run_by(text: str, cwd: str, places: Places, read: ReadText = read_text) -> list[ProjectScript]:
    """The script files, package scripts and recipes that a command leads to, in the order that they start."""
    return analyse(text, cwd, places, read=read).followed


class _Walk(Statements):
    def __init__(self, places: Places, environment: Environment, read: ReadText) -> None:
        super().__init__()
        self._places = places
        self._environment = environment
        self._read_from_disk = read
        self._budget = Budget(self._script)
        # Each trap's code, its shell, and that shell's variables when it was set.
        self._traps: list[tuple[Word, Context, dict[str, Word]]] = []

    def whole(self, text: str, cwd: str, shell: str) -> Script:
        scope = Scope(Location(cwd), self._inherited, is_zsh=posixpath.basename(shell) == "zsh")
        syntax = self._budget.parse(text, is_zsh=scope.is_zsh)
        self._postponed.append((syntax.root, Context(syntax, scope, self._budget)))
        while self._postponed or self._traps:
            if self._postponed:
                self._statement(*self._postponed.popleft())
            else:
                self._spring(*self._traps.pop())
        return self._script

    def _inherited(self, name: str) -> str | None:
        if name in ("HOME", "USER"):
            return self._places.home if name == "HOME" else posixpath.basename(self._places.home)
        value = self._environment(name)
        self._script.uses_environment |= value is not None and name not in _USUAL_VARIABLES
        return _USUAL_VARIABLES.get(name) if value is None else value

    def _spring(self, code: Word, context: Context, when_set: dict[str, Word]) -> None:
        """A trap runs when its shell ends, which may be at its last line or soon after the trap was set."""
        scope = context.scope.child()
        scope.has_ended = False
        for name, earlier in when_set.items():
            values = [*scope.values(name), earlier]
            scope.assign(name, values[0], values[1:])
        self._code(code, replace(context, scope=scope, depth=0, calling=frozenset()))

    def _run(self, command: Command, context: Context) -> list[Command]:
        if context.depth > MAX_DEPTH * 3 or context.budget.is_spent():
            context.budget.note(TOO_LONG)
            return []
        _take_name(command)
        command.inside = context.inside
        context.budget.add(command)
        inner = replace(context, stdin=command.stdin, depth=context.depth + 1)
        known = len(self._script.commands)
        outputs = self._follow(command, inner)
        # Of another language, only the calls that are plain to see are followed.
        is_all_followed = command.code is None or command.program in (*SHELLS, "eval", "watch")
        started = self._script.commands[known:]
        self._read_statements(command, started)
        command.runs_others = is_all_followed and any(each.inside is command.inside for each in started)
        command.stdout = output_of(outputs) if outputs else predict_output(command, self._files, self._places)
        try:
            describe(command, self._places)
        except Exception:
            log.exception("a describer failed, so its command may change anything")
            context.budget.note("Turnback failed on it")
        writers = [self._files.get(each.path) for each in command.effects if each.verb == "read"]
        command.fed_by = tuple(c for word in (command.stdin, *writers) if word for c in word.sources)
        self._files.note(command, command.stdout)
        if self._files:
            command.args = [self._files.with_writer(command, word) for word in command.args]
        return [command]

    def _follow(self, command: Command, context: Context) -> list[Command]:
        """Does what the command would do to the shell, and follows whatever it would start."""
        scope, name = context.scope, command.name
        if name in context.calling:
            command.forks_itself = context.forked
        elif name in scope.functions:
            return self._call(command, context)
        apply_builtin(command, scope)
        # What does not parse may have put an `exit` outside its branch.
        scope.has_ended &= not context.syntax.root.has_error
        if command.program == "trap" and len(operands := Options(command.args).operands) > 1:
            self._traps.append((operands[0], context, dict(scope.variables)))
        outputs = self._interpret(command, context)
        for what, location, keeps_stdin in launches(command):
            inner = context if command.program in _IN_SAME_SHELL else context.subshell()
            inner.scope.location = location
            inner = inner if keeps_stdin else replace(inner, stdin=None)
            if isinstance(what, Word):
                command.code = what if location.machine == "local" else None
                inner.scope.is_zsh &= location.machine == "local"
                outputs += self._code(what, inner)
            else:
                outputs += self._launch(command, what, inner)
        if command.program in READERS and command.location.machine != "remote":
            with context.budget.paused():
                self._run_recipes(command, context)
        return outputs

    def _call(self, command: Command, context: Context) -> list[Command]:
        scope, arguments = context.scope, context.scope.arguments
        syntax, body = scope.functions[command.name]
        scope.arguments = (arguments[0] if arguments else command.name, *command.args)
        inner = replace(
            context, syntax=syntax, calling=context.calling | {command.name}, forked=False, hidden={}
        )
        for name, value in command.environment.items():
            inner.hidden[name] = scope.values(name)
            scope.assign(name, value)
        outputs = self._statement(body, inner)
        # Even an `exit` ends only the function here, since a `return` in some branch may have come first.
        scope.arguments, scope.has_ended = arguments, False
        for name, values in inner.hidden.items():
            scope.assign(name, values[0] if values else None, values[1:])
        return outputs

    def _launch(self, parent: Command, words: list[Word], context: Context) -> list[Command]:
        command = Command("", Word(""), list(words), context.scope.location, dict(parent.environment))
        command.stdin, command.reads = context.stdin, parent.reads
        return self._run(command, context)

    def _interpret(self, command: Command, context: Context) -> list[Command]:
        source = read_source(command)
        if source is None:
            if "/" in command.name:
                return self._run_file(command, command.name, "", (command.name, *command.args), context)
            # A substitution's output, used as the command.
            command.code = command.name if command.name.sources else None
            return []
        if source.module:
            module = source.module.replace(".", "/")
            for file in (f"{module}.py", f"{module}/__main__.py"):
                if self._read_from_disk(command.path(file)) is not None:
                    self._run_file(command, Word(file), "python", (Word(file), *source.arguments), context)
            # `python -m test` runs a package of that name, and not the shell's `test`.
            if source.module in DESCRIBERS and source.module not in PYTHON_TOOLS:
                return []
            return self._launch(command, [source.module, *source.arguments], context)
        if source.file:
            return self._run_file(command, source.file, command.program, source.arguments, context)
        command.code = source.code or command.stdin
        if command.code is None:
            return []
        if source.code is None:
            context = replace(context, stdin=None)
            if piped := _file_on_stdin(command):
                return self._run_file(command, piped, command.program, source.arguments, context)
        elif printed := _file_printed_as(source.code):
            return self._run_file(command, printed, command.program, source.arguments, context)
        return self._run_code(command, command.code, command.program, source.arguments, context)

    def _run_file(
        self, command: Command, file: Word, language: str, arguments: Sequence[Word], context: Context
    ) -> list[Command]:
        """With no `language`, the file's first line tells it."""
        path = command.path(file)
        if written := self._files.get(path):
            command.code = written
            if written.strip(f"\n{UNKNOWN}"):
                language = language or interpreter_of(written.lstrip("\n"))
                return (
                    self._run_code(command, written, language, arguments, context, file) if language else []
                )
        if command.location.machine == "remote" or _INSTALLED.search(self._places.relative(path)):
            return []
        try:
            text = self._read(path)
        except UnreadableError as error:
            self._script.unread.append(str(error))
            return []
        if text is None:
            self._script.unread.append(f"{self._places.relative(path)} is not there to be read")
            return []
        language = language or interpreter_of(text)
        script = ProjectScript(self._places.relative(path), path, text, command)
        if not language:
            self._script.unread.append(f"`{script.name}` is in a language that is not read")
        if not (language and (inner := self._enter(script, context))):
            return []
        with context.budget.paused():
            return self._run_code(command, text, language, arguments, inner, file)

    def _run_code(
        self,
        command: Command,
        code: str,
        language: str,
        arguments: Sequence[Word],
        context: Context,
        file: Word | None = None,
    ) -> list[Command]:
        if language in ("source", "."):
            return self._source(code, file, arguments, context)
        scope = context.scope.for_program(command.environment)
        scope.functions = {} if file else dict(context.scope.functions)
        context = replace(context, scope=scope, hidden={})
        if language in SHELLS:
            scope.is_zsh, scope.arguments = language == "zsh", tuple(arguments) or (command.name,)
            scope.assign("BASH_SOURCE", file)
            return self._code(code, context)
        invocation = Invocation(command.location.cwd, file and command.path(file), arguments, scope.lookup)
        # The shell that `as_shell` makes may not parse, which says nothing about the original command.
        with context.budget.forgiving():
            for line in as_shell(code, language, invocation):
                self._code(line, context)
                scope.has_ended = False
        return []

    def _source(
        self, code: str, file: Word | None, arguments: Sequence[Word], context: Context
    ) -> list[Command]:
        scope = context.scope
        outer_file, outer_arguments = scope.variables.get("BASH_SOURCE"), scope.arguments
        scope.assign("BASH_SOURCE", file)
        if file and (arguments[1:] or scope.is_zsh):
            name = outer_arguments[0] if outer_arguments and not scope.is_zsh else file
            scope.arguments = (name, *(arguments[1:] or (outer_arguments or ())[1:]))
        outputs = self._code(code, context)
        scope.assign("BASH_SOURCE", outer_file)
        scope.arguments, scope.has_ended = outer_arguments, False
        return outputs

    def _read_statements(self, command: Command, started: list[Command]) -> None:
        """Redirected input lies here, wherever the client runs, as in `ssh db psql < reset.sql`."""
        clients = [each for each in (command, *started) if each.program in DATABASE_CLIENTS]
        paths = [*map(command.path, command.reads), *statement_files(command)] if clients else []
        for path in paths[:_MAX_STATEMENT_FILES]:
            try:
                clients[0].statements += filter(None, [self._read(path)])
            except UnreadableError as error:
                self._script.unread.append(str(error))

    def _run_recipes(self, command: Command, context: Context) -> None:
        if context.budget.for_scripts.is_spent():
            return

        def variable(name: str) -> str | None:
            return command.environment.get(name, context.scope.lookup(name))

        # A project's container usually starts in a copy or a mount of the project.
        is_elsewhere = command.location.machine == "container" and UNKNOWN in command.path(".")
        asked = replace(command, location=Location(self._places.workspace)) if is_elsewhere else command
        try:
            for recipe in READERS[command.program](
                asked, Project(self._read, variable, self._script.unread.append)
            ):
                self._run_recipe(command, recipe, context)
                if context.budget.for_scripts.is_spent():
                    break
        except UnreadableError as error:
            self._script.unread.append(str(error))
        except Exception:
            log.exception("a file of recipes was not understood, so they may change anything")
            self._script.unread.append(f"Turnback failed on what `{command.program}` runs")

    def _run_recipe(self, command: Command, recipe: Recipe, context: Context) -> None:
        script = ProjectScript(recipe.name, recipe.path, "\n".join(recipe.lines), command)
        if not (inner := self._enter(script, context)):
            return
        environment: Mapping[str, Word] = {name: Word(value) for name, value in recipe.environment.items()}
        start = inner.scope.for_program({**command.environment, **environment})
        is_here = UNKNOWN not in command.path(".") or command.location.machine == "local"
        start.location = Location(recipe.cwd) if is_here else command.location
        arguments = tuple(map(Word, (recipe.name, *recipe.arguments)))
        for line in recipe.lines:
            self._run_code(command, line, recipe.language, arguments, replace(inner, scope=start, stdin=None))

    def _enter(self, script: ProjectScript, context: Context) -> Context | None:
        """The context in which to follow a script, or None if it is not to be followed."""
        outer = script.caller.scripts
        # A script may well call itself for another job, with other arguments.
        is_again = any(
            (each.path, each.name, each.caller.args) == (script.path, script.name, script.caller.args)
            for each in outer
        )
        if is_again or len(outer) >= MAX_SCRIPT_DEPTH:
            why = "runs itself" if is_again else f"lies more than {MAX_SCRIPT_DEPTH} scripts deep"
            self._script.unread.append(f"`{script.name}` {why}")
            return None
        if context.budget.for_scripts.is_spent():
            return None
        self._script.followed.append(script)
        return replace(context, inside=script, budget=context.budget.for_scripts, depth=context.depth // 3)

    def _read(self, path: str) -> str | None:
        written = self._files.get(path)
        return written.lstrip("\n") if written and UNKNOWN not in written else self._read_from_disk(path)


def _file_on_stdin(command: Command) -> Word | None:
    """The script of `sh < file` or `cat file | sh`, if its text is still to be read."""
    if command.stdin is None or command.stdin.strip(f"\n{UNKNOWN}"):
        return None
    return next(iter(command.reads), None) or _file_printed_as(command.stdin)


def _file_printed_as(text: Word) -> Word | None:
    """The file of `$(cat file)`, if its text is still to be read."""
    printed = (each.args[0] for each in text.sources if each.program == "cat" and len(each.args) == 1)
    return None if text.strip(f"\n{UNKNOWN}") else next(printed, None)


def _take_name(command: Command) -> None:
    """Moves the program's name out of `args`, with any assignments before it, as after `env` or `sudo`."""
    while command.args and (found := _ASSIGNMENT.fullmatch(command.args[0])):
        command.environment[found[1]] = command.args.pop(0).reworded(found[2])
    if command.args:
        command.name = command.args.pop(0)
        # A Mac's disk ignores case, so `RM` runs there.
        program = command.name.rpartition("/")[2][:256].lower()
        found = _VERSIONED.fullmatch(program)
        command.program = found[found.lastindex or 0] if found else program
