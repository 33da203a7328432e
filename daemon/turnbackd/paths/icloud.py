"""Files whose content macOS has moved to iCloud. To read, clone or list one would fetch it, and may hang."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial

_SF_DATALESS = 0x40000000
# The arguments of `setiopolicy_np`, from <sys/resource.h>.
_MATERIALIZE_DATALESS_FILES, _SCOPE_PROCESS, _OFF, _ON = 3, 0, 1, 2


def is_dataless(stat: os.stat_result) -> bool:
    return bool(getattr(stat, "st_flags", 0) & _SF_DATALESS)


def forbid_fetching() -> None:
    """From now on every read of such a file fails at once, in this process and in those that it starts."""
    if forbid := _policy_setter(_OFF):
        forbid()


def allowing_fetches() -> Callable[[], object] | None:
    """The `preexec_fn` for a program of the user's, which should read files as it does in their shell."""
    return _policy_setter(_ON)


def _policy_setter(policy: int) -> Callable[[], object] | None:
    if sys.platform == "darwin":
        return partial(ctypes.CDLL(None).setiopolicy_np, _MATERIALIZE_DATALESS_FILES, _SCOPE_PROCESS, policy)
    return None
