"""How many tests a run says that it ran. Pure."""

import re
from collections.abc import Callable

from turnbackd.checks.output import Output

# Each finds a runner's summary. The numbers that `_RAN` finds in it are added up, so none means no test.
_SUMMARIES = re.compile(
    r"""^(?:=+\ )?(?:no\ tests\ (?:ran|collected)|\d+(?:/\d+)?\ (?:passed|failed|skipped|deselected|xfailed
            |xpassed|tests?\ collected)\b).*\bin\ \d+\.\d+s\b.*     # pytest
    |^Ran\ \d+\ tests?\ in\ \d.*                                    # unittest
    |^Tests:\ +.*\d+\ total$|^No\ tests\ found\b.*                  # Jest
    |^\ +Tests\ \ (?:\d+\ \w+.*|no\ tests)$|^No\ test\ files\ found\b.*  # Vitest
    |^\ +\d+\ (?:passing\ \(\d+m?s\)|failing)$                      # Mocha
    |^[\#\u2139]\ (?:pass|fail)\ \d+$                                    # node --test
    |^test\ result:\ (?:ok|FAILED)\.\ .*                            # cargo test
    |^(?:ok\ +|\?\ +)\t\S+\t.*\[no\ (?:tests\ to\ run|test\ files)\]$  # go test
    """,
    re.MULTILINE | re.VERBOSE,
)
_RAN = re.compile(r"(\d+) (?:passed|failed|passing|failing)\b|(?:^Ran|^. pass|^. fail) (\d+)")
# `go test` gives no total, and names its tests only with `-v`.
_GO_PACKAGE = re.compile(r"^(?:ok +|FAIL)\t\S+\t(?!.*\[no tests to run\])", re.MULTILINE)
_GO_START = re.compile(r"^=== RUN ", re.MULTILINE)
_GO_TEST = re.compile(r"^--- (?:PASS|FAIL): ", re.MULTILINE)


class CheckOutput(Output):
    """Counts as the output comes, since the middle of a long one is not kept."""

    def __init__(self, limit: int, on_text: Callable[[str], None] = lambda text: None) -> None:
        super().__init__(limit, self._count)
        self._pass_on = on_text
        self._tests = 0
        self._has_summary = self._has_go_package = self._is_go_verbose = False

    @property
    def tests(self) -> int | None:
        """The tests that passed or failed, or None if the runner does not tell."""
        if self._has_go_package and not self._is_go_verbose:
            return None
        return self._tests if self._has_summary or self._is_go_verbose else None

    def _count(self, text: str) -> None:
        lines = text.replace("\r\n", "\n")
        for summary in _SUMMARIES.findall(lines):
            self._has_summary = True
            self._tests += sum(int(first or second) for first, second in _RAN.findall(summary))
        self._has_go_package |= bool(_GO_PACKAGE.search(lines))
        self._is_go_verbose |= bool(_GO_START.search(lines))
        self._tests += len(_GO_TEST.findall(lines)) if self._is_go_verbose else 0
        self._pass_on(text)
