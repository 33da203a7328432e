"""Follows a shell's statements down to simple commands. What those do and start is left to a subclass.

A branch is passed over only where the words alone decide its condition. A loop's body is followed once for
each value. Functions, quoted text and heredocs count only if something runs them.
"""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from turnbackd.shell import conditions
from turnbackd.shell.budget import MAX_ARGUMENTS, Budget
from turnbackd.shell.model import UNKNOWN, Command, ProjectScript, Script, Word, is_credential
from turnbackd.shell.options import names
from turnbackd.shell.outputs import WrittenFiles, output_of
from turnbackd.shell.scope import Scope
from turnbackd.shell.syntax import HEREDOC, Syntax
from turnbackd.shell.words import Expander, abridged, appended

# Deeper statements wait their turn in a queue, so Python's own stack stays shallow.
MAX_DEPTH = 24
_MAX_ROUNDS = 16
_REDIRECTS = names("file_redirect herestring_redirect")
_BRANCHES = names(
    "for_statement c_style_for_statement while_statement if_statement case_statement function_definition"
)
_LEAVES = names("word number comment raw_string variable_name string_content")
_USED_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_COUNTED = re.compile(r"(\w+)\s*(?:\+\+|--|[-+*/]?=(?!=))|(?:\+\+|--)(\w+)")


@dataclass(frozen=True)
class Context:
    syntax: Syntax
    scope: Scope
    budget: Budget
    stdin: Word | None = None
    depth: int = 0
    # The functions that are being run, and whether the innermost has started a pipeline.
    calling: frozenset[str] = frozenset()
    forked: bool = False
    # What the innermost function's local variables hide.
    hidden: dict[str, list[Word]] = field(default_factory=dict)
    inside: ProjectScript | None = None

    def subshell(self) -> "Context":
        return replace(self, scope=self.scope.child())


class Statements(ABC):
    """Methods that follow statements return the commands whose output is the statement's."""

    def __init__(self) -> None:
        self._script = Script()
        self._files = WrittenFiles()
        self._postponed: deque[tuple[Node, Context]] = deque()

    @abstractmethod
    def _run(self, command: Command, context: Context) -> list[Command]:
        """Takes a command whose `args` still start with its name."""

    def _code(self, text: str, context: Context) -> list[Command]:
        if context.budget.is_spent() or not text.strip(UNKNOWN):
            return []
        syntax = context.budget.parse(text, is_zsh=context.scope.is_zsh)
        return self._statement(syntax.root, replace(context, syntax=syntax))

    def _statement(self, node: Node, context: Context, redirects: tuple[Node, ...] = ()) -> list[Command]:
        """`redirects` are written after the statement. The parser hangs them on a whole list or pipeline."""
        if node.type in _LEAVES or context.scope.has_ended or context.budget.is_spent():
            return []
        if context.depth > MAX_DEPTH:
            self._postponed.append((node, replace(context.subshell(), depth=0)))
            return []
        context = replace(context, depth=context.depth + 1)
        if not context.inside:
            self._script.has_branches |= node.type in _BRANCHES
            self._script.detaches |= _is_in_background(node)
        match node.type:
            case "command":
                for other in self._other_readings(context, node, *redirects):
                    self._simple(node, other, redirects)
                return self._simple(node, context, redirects)
            case "redirected_statement":
                body = node.child_by_field_name("body")
                redirects = (*(child for child in node.named_children if child != body), *redirects)
                if body:
                    return self._statement(body, context, redirects)
                return self._simple(None, context, redirects)
            case "list":
                return self._list(node, context, redirects)
            case "pipeline":
                return self._pipeline(self._operands(node, context), context, redirects)
            case "function_definition":
                name, body = node.named_children[0], node.child_by_field_name("body")
                context.scope.functions[context.syntax.text(name)] = (context.syntax, body or name)
                return []
            case "declaration_command":
                return self._declaration(node, context, redirects)
            case "variable_assignment":
                self._assign(node, context)
                return []
        if not redirects:
            return self._compound(node, context)
        # Model a group's redirections as a nameless command that feeds the group and takes its output.
        outer = Command("", Word(""), [], context.scope.location)
        self._redirect(outer, redirects, context)
        outputs = self._compound(node, replace(context, stdin=outer.stdin or context.stdin))
        outer.stdin = output_of(outputs)
        return self._run(outer, context)

    def _compound(self, node: Node, context: Context) -> list[Command]:
        match node.type:
            case "subshell" | "command_substitution" | "process_substitution":
                context = context.subshell()
            case "file_redirect":  # $(< file)
                return self._simple(None, context, (node,))
            case "for_statement":
                return self._for(node, context)
            case "while_statement" if not node.has_error:
                return self._while(node, context)
            case "if_statement" if not node.has_error:
                return self._choose(self._if_branches(node, context), context)
            case "case_statement" if not node.has_error:
                return self._choose(self._case_branches(node, context), context)
            case "unset_command":
                for name in node.named_children:
                    context.scope.assign(context.syntax.text(name), Word(""))
        if node.type == "c_style_for_statement" or (node.children and node.children[0].type == "(("):
            for found in _COUNTED.finditer(context.syntax.text(node).partition("))")[0]):
                context.scope.assign(found[1] or found[2], Word(UNKNOWN))
        return self._sequence(node.named_children, context)

    def _sequence(self, nodes: list[Node], context: Context) -> list[Command]:
        outputs = []
        for node in context.budget.trim(nodes):
            outputs += self._statement(node, context.subshell() if _is_in_background(node) else context)
        return outputs

    def _operands(self, node: Node, context: Context) -> list[Node]:
        """The parts of a list or pipeline. No recursion, since a chain is nested as deep as it is long."""
        operands, pending = [], [node]
        while pending:
            part = pending.pop()
            if part.type == node.type:
                pending += reversed(part.named_children)
            elif part.type != "comment":
                operands.append(part)
        return context.budget.trim(operands)

    def _list(self, node: Node, context: Context, redirects: tuple[Node, ...]) -> list[Command]:
        outputs: list[Command] = []
        operands, truth, previous = self._operands(node, context), None, None
        for operand in operands:
            its = redirects if operand is operands[-1] else ()
            operator = operand.prev_sibling.type if previous and operand.prev_sibling else ""
            if truth is not None and operator == ("||" if truth else "&&") and not its:
                continue
            is_sure = previous is None or truth is not None
            truth = self._truth(operand, context) if is_sure else None
            if is_sure:
                outputs += self._statement(operand, context, its)
            elif operator == "||" or (previous and previous.type == "test_command"):
                taken = context.subshell()
                printed = self._statement(operand, taken, its)
                outputs += [] if operator == "||" and outputs and not outputs[-1].stdout else printed
                context.scope.merge([context.scope.child(), taken.scope])
            elif not context.scope.has_ended:
                outputs += self._statement(operand, context, its)
                context.scope.has_ended = False
            previous = operand
        return outputs

    def _pipeline(self, stages: list[Node], context: Context, redirects: tuple[Node, ...]) -> list[Command]:
        outputs: list[Command] = []
        stdin = context.stdin
        for stage in stages:
            is_last = stage is stages[-1]
            scope = context.scope if is_last and context.scope.is_zsh else context.scope.child()
            inner = replace(context, scope=scope, stdin=stdin, forked=True)
            outputs = self._statement(stage, inner, redirects if is_last else ())
            stdin = output_of(outputs)
        return outputs

    def _for(self, node: Node, context: Context) -> list[Command]:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if variable is None or body is None:
            return []
        listed = context.budget.trim(node.children_by_field_name("value"), MAX_ARGUMENTS)
        readings = [context, *self._other_readings(context, *listed)]
        values = [word for each in readings for item in listed for word in self._expander(each).words(item)]
        if not listed:
            values = list(context.scope.arguments[1:]) if context.scope.arguments else [Word(UNKNOWN)]
        outputs = []
        for value in abridged(values):
            context.scope.assign(context.syntax.text(variable), value)
            outputs += self._statement(body, context)
            # A `continue` or a `break` may have come first.
            context.scope.has_ended = False
        return outputs

    def _while(self, node: Node, context: Context) -> list[Command]:
        *condition, body = node.named_children
        scope, outputs, rounds = context.scope, list[Command](), 0
        goes_on = node.children[0].type == "while"
        # Once for each line that is known to be read.
        lines = (context.stdin or "").splitlines() if "read" in context.syntax.text(condition[0]) else []
        inputs = abridged([context.stdin.reworded(line) for line in lines if line]) if context.stdin else []
        while rounds < _MAX_ROUNDS and not scope.has_ended:
            truth = self._truth(condition[0], context) if len(condition) == 1 else None
            if truth is (not goes_on):
                return outputs
            if truth is None:
                break
            outputs += self._statement(body, context)
            scope.has_ended, rounds = False, rounds + 1
        for stdin in inputs or (context.stdin,):
            inner = replace(context, stdin=stdin)
            self._sequence(condition, inner)
            before = dict(scope.variables)
            outputs += self._choose([(None, [body])], inner)
            # The next round may take another branch, with what this one has set.
            if not inputs[1:] and any(scope.variables.get(name) != old for name, old in before.items()):
                self._choose([(None, [body])], inner)
        return outputs

    def _if_branches(self, node: Node, context: Context) -> Iterator[tuple[bool | None, list[Node]]]:
        clauses = [child for child in node.named_children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *clauses):
            then = next((child.start_byte for child in clause.children if child.type == "then"), 0)
            parts = [child for child in clause.named_children if child not in clauses]
            condition = [part for part in parts if part.start_byte < then]
            truth = self._truth(condition[0], context) if len(condition) == 1 else None
            self._sequence(condition, context)
            yield truth if then else True, parts[len(condition) :]

    def _case_branches(self, node: Node, context: Context) -> Iterator[tuple[bool | None, list[Node]]]:
        value, expander = node.child_by_field_name("value"), self._expander(context)
        subject = expander.value(value) if value else UNKNOWN
        items = [child for child in node.named_children if child.type == "case_item"]
        falls_through = any(item.children[-1].type in (";&", ";;&") for item in items)
        if value and any(self._other_readings(context, value)):
            subject = UNKNOWN
        for item in items:
            patterns = item.children_by_field_name("value")
            truth = conditions.matches(subject, [expander.value(each) for each in patterns])
            yield None if falls_through else truth, item.named_children[len(patterns) :]

    def _choose(
        self,
        branches: Iterator[tuple[bool | None, list[Node]]] | Sequence[tuple[bool | None, list[Node]]],
        context: Context,
    ) -> list[Command]:
        """Follows each branch that may be taken, up to one that surely is."""
        outputs: list[Command] = []
        scopes: list[Scope] = []
        for truth, body in branches:
            if truth and not scopes:
                return self._sequence(body, context)
            if truth is not False:
                taken = context.subshell()
                outputs += self._sequence(body, taken)
                scopes.append(taken.scope)
            if truth:
                break
        else:
            scopes.insert(0, context.scope.child())
        context.scope.merge(scopes)
        return outputs

    def _truth(self, node: Node, context: Context) -> bool | None:
        """Whether a test succeeds. None for any other statement."""
        text = context.syntax.text(node)
        if node.type == "list" and len(operands := self._operands(node, context)) == 2:
            truths = [self._truth(each, context) for each in operands]
            return conditions.combined(truths, decisive=node.children[1].type == "||")
        is_test = node.type == "test_command" or (node.type == "command" and text.startswith("test "))
        if (
            not is_test
            or node.has_error
            or re.search(r"\$\(|`", text)
            or any(self._other_readings(context, node))
        ):
            return None
        parts, pending = [], (node.children[1:-1] if node.type == "test_command" else node.children[1:])[::-1]
        while pending:
            part = pending.pop()
            if part.type in ("unary_expression", "binary_expression"):
                pending += reversed(part.children)
            else:
                parts.append(self._expander(context).value(part))
        return conditions.holds(parts)

    def _other_readings(self, context: Context, *nodes: Node) -> Iterator[Context]:
        """A copy of the context for each other value of each variable that these nodes use."""
        if not context.scope.alternatives:
            return
        used = dict.fromkeys(_USED_VARIABLE.findall(" ".join(map(context.syntax.text, nodes))))
        for name in used:
            for value in context.scope.alternatives.get(name, ()):
                other = context.subshell()
                other.scope.alternatives.clear()
                other.scope.assign(name, value)
                yield other

    def _expander(self, context: Context) -> Expander:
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

    def _declaration(self, node: Node, context: Context, redirects: tuple[Node, ...]) -> list[Command]:
        keyword, *words = context.syntax.text(node).split()[:MAX_ARGUMENTS]
        scope = context.scope
        if all(word.type == "word" for word in node.named_children):
            # With nothing to assign, `export` and `declare` print.
            command = Command("", Word(""), list(map(Word, [keyword, *words])), scope.location)
            self._redirect(command, redirects, context)
            return self._run(command, context)
        for child in node.named_children:
            name = context.syntax.text(child).partition("=")[0]
            if keyword == "export" or "-x" in words:
                scope.exported |= {name}
            elif keyword != "readonly" and "-g" not in words:
                context.hidden.setdefault(name, scope.values(name))
            self._statement(child, context)
        return []

    def _assign(self, node: Node, context: Context) -> None:
        others = [self._assignment(node, other)[1] for other in self._other_readings(context, node)]
        name, value = self._assignment(node, context)
        # A finding must never quote what a file such as `.env` holds.
        is_secret = context.inside and not value.sources and is_credential(name, value)
        context.scope.assign(name, None if is_secret else value, () if is_secret else others)

    def _assignment(self, node: Node, context: Context) -> tuple[str, Word]:
        target, given = context.syntax.text(node.children[0]), node.child_by_field_name("value")
        name = target.partition("[")[0]
        if not context.inside:
            self._script.assigned.add(name)
        value = self._expander(context).value(given) if given else Word("")
        if name != target or node.children[1].type == "+=":
            is_item = name != target or (given is not None and given.type == "array")
            value = appended(context.scope.lookup(name) or Word(""), value, is_item=is_item)
        return name, value

    def _simple(self, node: Node | None, context: Context, redirects: tuple[Node, ...]) -> list[Command]:
        command = Command("", Word(""), [], context.scope.location, stdin=context.stdin)
        expander = self._expander(context)
        children = node.named_children if node else []
        for child in context.budget.trim(children, MAX_ARGUMENTS):
            if child.type == "variable_assignment":
                command.environment.update([self._assignment(child, context)])
            elif child.type in _REDIRECTS:
                redirects = (*redirects, child)
            elif child.type in ("subshell", "ERROR"):
                self._statement(child, context)
            elif len(command.args) < MAX_ARGUMENTS:
                command.args += expander.words(child)
        self._redirect(command, redirects, context)
        return self._run(command, context)

    def _redirect(self, command: Command, redirects: tuple[Node, ...], context: Context) -> None:
        expander = self._expander(context)
        for node in redirects[:_MAX_ROUNDS]:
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


def _is_in_background(node: Node) -> bool:
    return node.next_sibling is not None and node.next_sibling.type == "&"
