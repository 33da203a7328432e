"""A review on the terminal."""

import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

from turnback import api
from turnback.cli.hunks import diff_lines
from turnback.cli.invocation import Invocation
from turnback.cli.plans import apply_plan, request_plan
from turnback.cli.prompts import ask, confirm
from turnback.display.reports import plan_lines, tally
from turnback.display.review import folded_lines, hunk_lines, nothing_to_review
from turnback.display.terminal import note
from turnback.display.turns import shown_path
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_KEYS = {
    "k": "keep this hunk",
    "t": "take it back",
    "s": "skip it, until the next review",
    "K": "keep the rest of this file",
    "T": "take back the rest of this file",
    "S": "skip the rest of this file",
    "e": "open it in $EDITOR",
    "q": "stop here",
}
_UNFOLD = {"u": "unfold: go through this file's hunks"}
# These take `+LINE` before a file's name.
_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx")


class Sitting:
    """What is kept is journalled at once. What is taken back is gathered, and applied at the end."""

    def __init__(
        self, app: Invocation, wanted: dict[str, Any], fetch: Callable[[], api.ReviewResult]
    ) -> None:
        self._app, self._since, self._fetch = app, wanted["since"], fetch
        self._review = fetch()
        self._answers: dict[str, str] = {}
        self._unfolded: set[str] = set()

    def run(self, *, yes: bool) -> None:
        if not self._review.hunks:
            note(nothing_to_review(self._review))
            return
        note(f"{plural(self._review.total, 'hunk')} to review since {self._review.since}.")
        while waiting := [each for each in self._review.hunks if each.id not in self._answers]:
            try:
                if not self._offer([each for each in waiting if each.path == waiting[0].path], len(waiting)):
                    break
            except TurnbackError as error:
                if error.kind != ErrorKind.STALE:
                    raise
                note("That has changed meanwhile, so here it is again.")
                self._review = self._fetch()
        self._finish(yes=yes)

    def _offer(self, in_file: list[api.ReviewHunk], left: int) -> bool:
        """Asks about the first of these. False if the user wants to stop."""
        hunk = in_file[0]
        is_folded = hunk.folded and hunk.path not in self._unfolded
        note(
            "",
            *(folded_lines(in_file) if is_folded else hunk_lines(self._with_diff(hunk), self._review.turns)),
        )
        keys, done = _KEYS | (_UNFOLD if is_folded else {}), len(self._answers)
        question = f"({done + 1}/{done + left}) [k]eep, [t]ake back, [s]kip, [e]dit, [q]uit, or ? for more:"
        while (key := ask(question, at_end="q")) not in keys:
            note(*(f"  {each}  {meaning}" for each, meaning in keys.items()))
        chosen = [each.id for each in (in_file if key.isupper() or is_folded else [hunk])]
        if key == "u":
            self._unfolded.add(hunk.path)
        elif key == "e":
            _edit(os.path.join(self._review.workspace, shown_path(hunk)), hunk.line)
            self._review = self._fetch()
        elif key != "q":
            if key.lower() == "k":
                self._app.call(api.REVIEW_KEEP, ids=chosen, since=self._since)
            self._answers |= dict.fromkeys(chosen, key.lower())
        return key != "q"

    def _with_diff(self, hunk: api.ReviewHunk) -> api.ReviewHunk:
        asked = {"ids": [hunk.id], "since": self._since, "diffs": True, "reveal": True, "max_lines": 5000}
        for found in self._app.call(api.REVIEW, **asked).hunks:
            return found
        raise TurnbackError(ErrorKind.STALE, "the hunk has changed")

    def _finish(self, *, yes: bool) -> None:
        now = {each.id for each in self._fetch().hunks}
        chosen = [each for each, answer in self._answers.items() if answer == "t"]
        unchanged, kept = [each for each in chosen if each in now], [*self._answers.values()].count("k")
        note("", f"Kept {plural(kept, 'hunk')}; {len(now) - len(unchanged):,} left for the next review.")
        if edited := len(chosen) - len(unchanged):
            note(f"Not taken back, since someone has edited there meanwhile: {plural(edited, 'hunk')}.")
        if unchanged:
            take_back(self._app, unchanged, self._since, yes=yes)


def take_back(app: Invocation, ids: Sequence[str], since: str | None, *, yes: bool) -> None:
    params: dict[str, Any] = {"ids": ids, "since": since}
    if not yes and not (plan := request_plan(app, api.REVIEW_UNDO, params | {"dry_run": True})).stops:
        params["plan_id"] = plan.plan_id
        with_diffs = params | {"dry_run": True, "diffs": True, "reveal": True}
        note(*plan_lines(api.REVIEW_UNDO, plan))
        confirm(
            f"{tally(plan, 'to change')}. Go ahead?",
            show_diff=lambda: note(*diff_lines(request_plan(app, api.REVIEW_UNDO, with_diffs))),
        )
    apply_plan(app, api.REVIEW_UNDO, params, listed=yes)


def _edit(path: str, line: int) -> None:
    """As git does, it lets the shell read `$EDITOR`, which may have arguments."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    at_line = [f"+{line}"] if os.path.basename(editor.split()[0]) in _TAKE_A_LINE else []
    subprocess.run(f"{editor} {shlex.join([*at_line, path])}", shell=True, check=False)
