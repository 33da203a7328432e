"""The verdict on a call that is about to be made."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from turnback.protocol.audit import Action, CallDecision, Judgement
from turnback.protocol.history import CallKind
from turnbackd.audit import unsaved
from turnbackd.audit.calls import (
    destroying_files,
    destroying_resources,
    discarding_git,
    dropping_data,
    non_compensable,
    sensitive_paths,
    tools,
    untold,
)
from turnbackd.audit.calls.commands import CHECKS, UNPARSED, hits_in_script
from turnbackd.audit.changes.special_paths import GUARD, guard_kind
from turnbackd.audit.findings import judgement_of
from turnbackd.audit.own_rules import allowance_for
from turnbackd.audit.policy import Policy
from turnbackd.audit.rule import Hit, guarded
from turnbackd.audit.sensitive import control_kind, secret_kind
from turnbackd.paths import ancestors
from turnbackd.settings.model import Allowance
from turnbackd.shell.model import Command, Script
from turnbackd.shell.places import Zone, real_spellings

MAX_HITS_PER_CALL = 20
_ACTIONS: tuple[Action, ...] = ("record", "ask", "deny")
_WRITING_METHOD = re.compile(r"(?i)(?:^|[\W_])(?:post|put|patch|delete)(?:$|[\W_])")
_READING = re.compile(r"(?i)^(?:get|head|options)\b|fetch|search|read|brows|get")


class ProposedCall(NamedTuple):
    tool: str
    kind: CallKind
    # Absolute.
    paths: Sequence[str]
    # The shell command that it runs.
    script: Script | None = None
    # For an `http` call: its URL, which a method may precede.
    request: str = ""
    # For an unknown tool: its argument that may be SQL.
    statement: str = ""


class Verdict(NamedTuple):
    # The strictest first.
    hits: Sequence[tuple[Hit, Action]] = ()

    @property
    def decision(self) -> CallDecision:
        action = self.hits[0][1] if self.hits else "record"
        return "pass" if action == "record" else action

    @property
    def judgements(self) -> list[Judgement]:
        return [judgement_of(hit, action) for hit, action in self.hits]

    @property
    def causes(self) -> str:
        return "; ".join(f"{_with_path(each)} ({each.rule})" for each in self._stopping)

    @property
    def _stopping(self) -> list[Judgement]:
        return [each for each in self.judgements if each.action == self.decision][:3]

    @property
    def reason(self) -> str:
        """Why the call is stopped, and what to do instead."""
        if not (stopping := self._stopping):
            return ""
        opening = "Turnback denied this call" if self.decision == "deny" else "Turnback asks before this call"
        advice = " ".join(dict.fromkeys(each.advice for each in stopping))
        closing = " Do not try another way to the same end." if self.decision == "deny" else ""
        if any(hit.rule is unsaved.RULE and hit.path is None for hit, _ in self.hits):
            closing += " The user can allow it for this project with `turnback allow COMMAND`."
        return f"{opening}: {self.causes}. {advice}{closing}"


def hits_on(call: ProposedCall, policy: Policy) -> list[Hit]:
    """What the rules that are in force see in a call."""
    if not policy.settings.enabled:
        return []
    hits = guarded(sensitive_paths.WRITE, _by_kind, call, policy)
    unsavable: list[Hit] = []

    def wanted(hit: Hit, command: Command) -> bool:
        if not policy.wants(hit, command):
            return False
        # If the user has set an action for that rule, do not also ask about the loss.
        if _is_beyond_files(hit, command) and not policy.has_action_for(hit):
            unsavable.extend(each for each in [unsaved.of_resources(hit)] if policy.wants(each, command))
        return True

    if call.kind == "other":
        tool = tools.as_command(call.tool)
        by_name = guarded(destroying_resources.RULE, tools.check, call.tool, call.paths, call.statement)
        hits += [hit for hit in by_name if wanted(hit, tool)]
    if call.script:
        hits += untold.in_garbled_lines(call.script)
        checks = [
            *CHECKS,
            (unsaved.RULE, untold.check),
            *((own.rule, own.check_command) for own in policy.own_rules),
        ]
        hits += guarded(UNPARSED, hits_in_script, call.script, policy.places, checks, wanted)
    # With the action in the key, a project's rule cannot take the place of the user's by copying its id.
    distinct = {
        (hit.rule.id, hit.rule.action, hit.message, hit.path): hit
        for hit in hits + unsavable
        if policy.wants(hit)
    }
    return list(distinct.values())


def decide(
    hits: Sequence[Hit],
    policy: Policy,
    losses: Sequence[unsaved.Loss] = (),
    saved: Set[str] = frozenset(),
    *,
    can_ask: bool = True,
) -> Verdict:
    """The one verdict on a call: ask about the `losses`, and not about the absolute paths that are `saved`.

    Where the agent cannot put a question to the user, a question becomes a denial.
    """
    places = policy.places
    lost = [hit for loss in losses if policy.wants(hit := unsaved.of_files(loss, places))]
    acted: list[tuple[Hit, Action]] = []
    for hit in (*lost, *hits):
        action = policy.action_before_call(hit)
        path = os.path.normpath(os.path.join(places.workspace, hit.path or ""))
        is_saved = (
            not (losses or saved.isdisjoint([path, *ancestors(path)])) and places.zone(path) is Zone.OUTSIDE
        )
        if is_saved and not policy.has_action_for(hit):
            if hit.rule is non_compensable.RULE:
                continue
            # Credentials and start-up files are worth asking about even if undo can restore them.
            if (
                hit.rule is destroying_files.RULE
                and os.path.lexists(path)
                and not (secret_kind(path) or control_kind(path))
            ):
                action = "record"
        acted.append((hit, "deny" if action == "ask" and not can_ask else action))
    acted.sort(key=lambda pair: (-_ACTIONS.index(pair[1]), -pair[0].rank))
    return Verdict(acted[:MAX_HITS_PER_CALL])


def allowances_for(script: Script, policy: Policy) -> list[Allowance]:
    """What would let a command line go ahead where the rules stop it."""
    found = []
    for command in script.commands:
        # A tool's name may stand in place of a command line.
        is_tool = len(script.commands) == 1 and not command.args
        call = ProposedCall(command.name, "other" if is_tool else "shell", (), Script([command]))
        stopping = [hit for hit, action in decide(hits_on(call, policy), policy).hits if action != "record"]
        found += [allowance_for(hit.rule.id, command) for hit in stopping if command.program]
    return list(dict.fromkeys(found))


def _is_beyond_files(hit: Hit, command: Command) -> bool:
    if hit.rule is dropping_data.RULE:
        return not dropping_data.is_in_a_file(command)
    is_remote = command.location.machine == "remote"
    return hit.rule is destroying_resources.RULE or (
        is_remote and hit.rule in (destroying_files.RULE, discarding_git.RULE)
    )


def _by_kind(call: ProposedCall, policy: Policy) -> Iterator[Hit]:
    places = policy.places
    # A link is judged by its own name, and by that of the file which it leads to.
    spellings = (
        spelling for path in call.paths[:1000] if "\0" not in path for spelling in real_spellings(path)
    )
    for path in dict.fromkeys(spellings):
        if call.kind == "read":
            yield from sensitive_paths.check_read(path, places)
        elif call.kind in ("write", "delete"):
            relative = places.relative(path)
            yield from sensitive_paths.check_write(path, places)
            if kind := guard_kind(path):
                yield GUARD.hit(f"writes {kind}", path=relative)
            for own in policy.own_rules:
                yield from own.check_named(relative, deletes=call.kind == "delete")
    if call.kind == "http":
        method = call.request.partition("://")[0].rpartition(" ")[0]
        if _WRITING_METHOD.search(f"{call.tool} {method}") or not _READING.search(method or call.tool):
            yield non_compensable.RULE.hit("an HTTP request may have changed something on its host")


def _with_path(judgement: Judgement) -> str:
    path = judgement.path
    return (
        judgement.message
        if path in (None, ".") or str(path) in judgement.message
        else f"{judgement.message} ({path})"
    )
