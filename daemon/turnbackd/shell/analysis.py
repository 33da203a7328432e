"""Follows a script as a shell would, noting each command instead of running it.

Every branch is taken, and a loop's body once for each value. Functions, quoted text, heredocs and files
written on the way count only if something runs them.
"""

import logging
import posixpath
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tree_sitter import Node

from turnbackd.shell.budget import MAX_ARGUMENTS, TOO_LONG, Budget
from turnbackd.shell.interpreters import SHELLS, read_source
from turnbackd.shell.model import UNKNOWN, Command, Location, Script, Word
from turnbackd.shell.one_liners import as_shell
from turnbackd.shell.options import Options, names
from turnbackd.shell.outputs import WrittenFiles, output_of, predict_output
from turnbackd.shell.places import Places
from turnbackd.shell.programs import describe
from turnbackd.shell.syntax import HEREDOC, Syntax
from turnbackd.shell.words import Expander, Scope, abridged
from turnbackd.shell.wrappers import launches

log = logging.getLogger(__name__)

# Deeper statements wait their turn in a queue, so Python's own stack stays shallow.
_MAX_DEPTH = 24
_MAX_LOOP_VALUES = 16
_USUAL_VARIABLES = {"TMPDIR": "/tmp", "SHELL": "/bin/sh", "BASH": "/bin/bash"}
_REDIRECTS = names("file_redirect herestring_redirect")
_BRANCHES = names(
    "for_statement c_style_for_statement while_statement if_statement case_statement function_definition"
)
_LEAVES = names("word number comment raw_string variable_name string_content")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VERSIONED = re.compile(
    r"(python|pypy|pip|perl|ruby|php|lua)[\d.]+|g(rm|find|sed|tar|xargs|timeout)|(.+)@[\w.^~]+"
)


def analyse(text: str, cwd: str, places: Places, environment: Mapping[str, str] | None = None) -> Script:
    """`environment` has the variables that are known to be set when the script starts."""
    return _Walk(places).whole(text, cwd, environment or {})


@dataclass(frozen=True)
class _Context:
    syntax: Syntax
    scope: Scope
    stdin: Word | None = None
    depth: int = 0
    # The functions that are being run, and whether the innermost has started a pipeline.
    calling: frozenset[str] = frozenset()
    forked: bool = False

    def subshell(self) -> "_Context":
        return replace(self, scope=self.scope.child())


class _Walk:
    """Methods that follow statements return the commands whose output is the statement's."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._script = Script()
        self._files = WrittenFiles()
        self._postponed: deque[tuple[Node, _Context]] = deque()
        self._budget = Budget(self._script)

    def whole(self, text: str, cwd: str, environment: Mapping[str, str]) -> Script:
        home = self._places.home
        known = {"HOME": home, "USER": posixpath.basename(home), **_USUAL_VARIABLES}
        self._script.uses_environment = bool(environment.keys() - known.keys())
        known |= environment
        scope = Scope(Location(cwd), {name: Word(value) for name, value in known.items()})
        syntax = self._budget.parse(text)
        self._postponed.append((syntax.root, _Context(syntax, scope)))
        while self._postponed:
            self._statement(*self._postponed.popleft())
        return self._script

    def _code(self, text: str, context: _Context) -> list[Command]:
        if self._budget.is_spent() or not text.strip(UNKNOWN):
            return []
        syntax = self._budget.parse(text)
        return self._statement(syntax.root, replace(context, syntax=syntax))

    def _statement(self, node: Node, context: _Context, redirects: tuple[Node, ...] = ()) -> list[Command]:
        """`redirects` are written after the statement. The parser hangs them on a whole list or pipeline."""
        if node.type in _LEAVES or self._budget.is_spent():
            return []
        if context.depth > _MAX_DEPTH:
            self._postponed.append((node, replace(context, depth=0)))
            return []
        context = replace(context, depth=context.depth + 1)
        self._script.has_branches |= node.type in _BRANCHES
        self._script.detaches |= node.next_sibling is not None and node.next_sibling.type == "&"
        match node.type:
            case "command":
                return self._simple(node, context, redirects)
            case "redirected_statement":
                body = node.child_by_field_name("body")
                redirects = (*(child for child in node.named_children if child != body), *redirects)
                return (
                    self._statement(body, context, redirects)
                    if body
                    else self._simple(None, context, redirects)
                )
            case "list":
                *earlier, last = self._operands(node)
                outputs = [command for part in earlier for command in self._statement(part, context)]
                return outputs + self._statement(last, context, redirects)
            case "pipeline":
                return self._pipeline(self._operands(node), context, redirects)
            case "function_definition":
                name, body = node.named_children[0], node.child_by_field_name("body")
                context.scope.functions[context.syntax.text(name)] = (context.syntax, body or name)
                return []
            case "declaration_command" if all(word.type == "word" for word in node.named_children):
                # With nothing to assign, `export` and `declare` print.
                words = list(map(Word, context.syntax.text(node).split()[:MAX_ARGUMENTS]))
                command = Command("", Word(""), words, context.scope.location)
                self._redirect(command, redirects, context)
                return self._run(command, context)
            case "variable_assignment":
                context.scope.variables |= self._assignment(node, context)
                return []
        if not redirects:
            return self._compound(node, context)
        # Model a group's redirections as a nameless command that feeds the group and takes its output.
        outer = Command("", Word(""), [], context.scope.location)
        self._redirect(outer, redirects, context)
        outputs = self._compound(node, replace(context, stdin=outer.stdin or context.stdin))
        outer.stdin = output_of(outputs)
        return self._run(outer, context)

    def _compound(self, node: Node, context: _Context) -> list[Command]:
        if node.type in ("subshell", "command_substitution", "process_substitution"):
            context = context.subshell()
        elif node.type == "file_redirect":  # $(< file)
            return self._simple(None, context, (node,))
        elif node.type == "for_statement":
            return self._loop(node, context)
        parts = self._budget.trim(node.named_children)
        return [command for part in parts for command in self._statement(part, context)]

    def _operands(self, node: Node) -> list[Node]:
        """The parts of a list or pipeline. No recursion, since a chain is nested as deep as it is long."""
        operands, pending = [], [node]
        while pending:
            part = pending.pop()
            if part.type == node.type:
                pending += reversed(part.named_children)
            elif part.type != "comment":
                operands.append(part)
        return self._budget.trim(operands)

    def _pipeline(self, stages: list[Node], context: _Context, redirects: tuple[Node, ...]) -> list[Command]:
        outputs: list[Command] = []
        stdin = context.stdin
        for stage in stages:
            inner = replace(context, scope=context.scope.child(), stdin=stdin, forked=True)
            outputs = self._statement(stage, inner, redirects if stage is stages[-1] else ())
            stdin = output_of(outputs)
        return outputs

    def _loop(self, node: Node, context: _Context) -> list[Command]:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if variable is None or body is None:
            return []
        expander = self._expander(context)
        listed = self._budget.trim(node.children_by_field_name("value"), MAX_ARGUMENTS)
        outputs = []
        for value in abridged([word for item in listed for word in expander.words(item)]) or [Word(UNKNOWN)]:
            context.scope.variables[context.syntax.text(variable)] = value
            outputs += self._statement(body, context)
        return outputs

    def _expander(self, context: _Context) -> Expander:
        def substitute(what: Node | str) -> Word:
            if isinstance(what, str):
                return output_of(self._code(what, context.subshell()))
            output = output_of(self._statement(what, context))
            if what.type != "process_substitution":
                return output
            name = f"/dev/fd/{len(self._script.commands) + 63}"
            self._files[name] = output
            return output.reworded(name)

        return Expander(context.syntax, context.scope, substitute)

    def _assignment(self, node: Node, context: _Context) -> dict[str, Word]:
        value = node.child_by_field_name("value")
        name = context.syntax.text(node.children[0])
        self._script.assigned.add(name)
        return {name: self._expander(context).value(value) if value else Word("")}

    def _simple(self, node: Node | None, context: _Context, redirects: tuple[Node, ...]) -> list[Command]:
        command = Command("", Word(""), [], context.scope.location, stdin=context.stdin)
        expander = self._expander(context)
        children = node.named_children if node else []
        for child in self._budget.trim(children, MAX_ARGUMENTS):
            if child.type == "variable_assignment":
                command.environment |= self._assignment(child, context)
            elif child.type in _REDIRECTS:
                redirects = (*redirects, child)
            elif child.type in ("subshell", "ERROR"):
                self._statement(child, context)
            elif len(command.args) < MAX_ARGUMENTS:
                command.args += expander.words(child)
        self._redirect(command, redirects, context)
        return self._run(command, context)

    def _redirect(self, command: Command, redirects: tuple[Node, ...], context: _Context) -> None:
        expander = self._expander(context)
        for node in redirects[:_MAX_LOOP_VALUES]:
            operator = next((child.type for child in node.children if not child.is_named), "")
            parts = [child for child in node.named_children if child.type != "file_descriptor"]
            if not parts:
                continue
            target = expander.value(parts[0])
            # The parser takes the arguments that follow a redirection for more of its target.
            command.args += [word for part in parts[1:MAX_ARGUMENTS] for word in expander.words(part)]
            if operator == "<<<":
                command.stdin = target
            elif target[:1] == HEREDOC and target[1:] in map(str, range(len(context.syntax.heredocs))):
                command.stdin = expander.heredoc(context.syntax.heredocs[int(target[1:])])
            elif operator == "<":
                command.reads.append(target)
                command.stdin = self._files.get(command.path(target), Word(UNKNOWN))
            elif not (operator.endswith("&") and target.isdigit()):
                (command.appends if ">>" in operator else command.overwrites).append(target)

    def _run(self, command: Command, context: _Context) -> list[Command]:
        """Takes a command whose `args` still start with its name."""
        if context.depth > _MAX_DEPTH * 3 or self._budget.is_spent():
            self._script.gap = TOO_LONG
            return []
        _take_name(command)
        self._script.commands.append(command)
        inner = replace(context, stdin=command.stdin, depth=context.depth + 1)
        known = len(self._script.commands)
        outputs = self._follow(command, inner)
        # Of another language, only the calls that are plain to see are followed.
        is_all_followed = command.code is None or command.program in (*SHELLS, "eval", "watch")
        command.runs_others = len(self._script.commands) > known and is_all_followed
        command.stdout = (
            output_of(outputs) if outputs else predict_output(command, self._files, self._places.workspace)
        )
        try:
            describe(command, self._places)
        except Exception:
            log.exception("a describer failed, so its command may change anything")
            self._script.gap = "Turnback failed on it"
        writers = [self._files.get(each.path) for each in command.effects if each.verb == "read"]
        command.fed_by = tuple(c for word in (command.stdin, *writers) if word for c in word.sources)
        self._files.note(command, command.stdout)
        if self._files:
            command.args = [self._files.with_writer(command, word) for word in command.args]
        return [command]

    def _follow(self, command: Command, context: _Context) -> list[Command]:
        """Does what the command would do to the shell, and follows whatever it would start."""
        scope, name = context.scope, command.name
        if name in context.calling:
            command.forks_itself = context.forked
        elif name in scope.functions:
            syntax, body = scope.functions[name]
            scope.set_arguments([name, *command.args])
            return self._statement(
                body, replace(context, syntax=syntax, calling=context.calling | {name}, forked=False)
            )
        _apply_builtin(command, scope)
        outputs = self._interpret(command, context)
        for what, location, keeps_stdin in launches(command):
            inner = (
                context if command.program in ("eval", "command", "builtin", "time") else context.subshell()
            )
            inner.scope.location = location
            inner = inner if keeps_stdin else replace(inner, stdin=None)
            if isinstance(what, Word):
                command.code = what if location.machine == "local" else None
                outputs += self._code(what, inner)
            else:
                outputs += self._launch(command, what, inner)
        return outputs

    def _launch(self, parent: Command, words: list[Word], context: _Context) -> list[Command]:
        command = Command("", Word(""), list(words), context.scope.location, dict(parent.environment))
        command.stdin, command.reads = context.stdin, parent.reads
        return self._run(command, context)

    def _interpret(self, command: Command, context: _Context) -> list[Command]:
        source = read_source(command)
        if source is None:
            # A file that was written on the way, or a substitution's output, used as the command.
            written = self._files.get(command.path(command.name)) if "/" in command.name else None
            command.code = written or (command.name if command.name.sources else None)
            is_shell = written and re.match(r"\s*(?:#!.*sh\b|(?!\s|#!))", written)
            return self._code(written, context.subshell()) if written and is_shell else []
        if source.module:
            return self._launch(command, [source.module, *source.arguments], context)
        from_file = self._files.get(command.path(source.file)) if source.file else command.stdin
        command.code = source.code or from_file
        if command.code is None:
            return []
        if command.program not in ("source", "."):
            context = context.subshell()
            context.scope.variables |= command.environment
        if command.code is command.stdin:
            context = replace(context, stdin=None)
        if command.program in SHELLS:
            context.scope.set_arguments(source.arguments)
            return self._code(command.code, context)
        gap = self._script.gap
        for line in as_shell(command.code, command.program, self._places.home):
            self._code(line, context)
        # The shell that `as_shell` made may not parse, which says nothing about the original command.
        self._script.gap = TOO_LONG if self._budget.is_spent() else gap
        return []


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


def _apply_builtin(command: Command, scope: Scope) -> None:
    if command.program in ("cd", "pushd", "popd"):
        target = next(iter(Options(command.args).operands), scope.lookup("HOME") or UNKNOWN)
        goes_back = command.program == "popd" or target == "-"
        scope.change_directory((scope.lookup("OLDPWD") or UNKNOWN) if goes_back else target)
    elif command.program == "read":
        line = command.stdin or Word(UNKNOWN)
        for name in Options(command.args, "-d -p -n -t -u").operands[-1:]:
            scope.variables[name] = line.reworded(line.strip().partition("\n")[0])
