"""Where the key comes from. It is looked up for each use, and kept nowhere."""

import os
import re
from collections.abc import Mapping

from turnbackd.judge.transport import unavailable
from turnbackd.paths.small_files import read_regular
from turnbackd.settings.model import JudgeSettings

_JEV_VARIABLE = "TYPESAFE_API_KEY"
_LARGEST_FILE = 16 * 1024


def find_key(settings: JudgeSettings, callers: Mapping[str, str]) -> str | None:
    """None where none is needed.

    A daemon that was started on demand has none of the user's variables, so the caller's come first.
    """
    name = settings.key_env or (_JEV_VARIABLE if settings.backend == "jev" and not settings.key_file else "")
    if name and (key := (callers.get(name) or os.environ.get(name, "")).strip()):
        return _checked(key, f"the variable {name}")
    if settings.key_file:
        try:
            content = read_regular(os.path.expanduser(settings.key_file), limit=_LARGEST_FILE)
        except OSError as error:
            raise unavailable(f"`judge.key_file` cannot be read: {error.strerror}") from error
        return _checked(content.decode("utf-8-sig", "replace").strip(), "`judge.key_file`")
    if name:
        raise unavailable(
            f"there is no key: {name} is set neither for the program that asked nor for the daemon",
            "export it before you start the agent or run `turnback judge`, or set `judge.key_file`",
        )
    return None


def _checked(key: str, source: str) -> str:
    # An HTTP library's own complaint would quote it.
    if not re.fullmatch(r"[!-~]+", key):
        raise unavailable(f"{source} must hold the key alone, as one word of ASCII")
    return key
