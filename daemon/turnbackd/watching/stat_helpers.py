"""Spreads the stats of a large tree over the cores.

Threads would spend longer passing the interpreter lock than in the kernel, so these are processes. They
keep nothing and last for one call, which costs a few milliseconds each and leaves nothing to supervise.
"""

import logging
import marshal
import os
import sys
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE, Popen

from turnbackd.watching import stamps
from turnbackd.watching.stamps import Expected, mismatches

log = logging.getLogger(__name__)

CORES = min(os.cpu_count() or 1, 8)
# With fewer, a helper takes longer to start than it saves.
_PATHS_PER_PROCESS = 10_000


def shared_mismatches(root: int, directories: list[Expected], cores: int) -> list[list[str]]:
    """`mismatches`, shared among several processes if there are enough paths."""
    paths = sum(len(expected) for _, _, expected in directories)
    processes = min(cores, paths // _PATHS_PER_PROCESS)
    if processes > 1:
        try:
            return _with_helpers(root, _divide(directories, paths / processes))
        except (OSError, EOFError, ValueError) as error:
            log.warning("a scan goes on without its helper processes: %s", error)
    return mismatches(root, directories)


def _divide(directories: list[Expected], paths_each: float) -> list[list[Expected]]:
    shares: dict[int, list[Expected]] = {}
    paths_so_far = 0
    for directory in directories:
        shares.setdefault(int(paths_so_far / paths_each), []).append(directory)
        paths_so_far += len(directory[2])
    return list(shares.values())


def _with_helpers(root: int, shares: list[list[Expected]]) -> list[list[str]]:
    own, *others = shares
    command = [sys.executable, "-I", "-S", stamps.__file__, str(root)]
    with ExitStack() as running:
        helpers = [
            running.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, pass_fds=[root]))
            for _ in others
        ]
        for helper, share in zip(helpers, others, strict=True):
            assert helper.stdin
            with helper.stdin:
                helper.stdin.write(marshal.dumps(share))
        found = mismatches(root, own)
        for helper in helpers:
            assert helper.stdout
            found += marshal.loads(helper.stdout.read())
    return found
