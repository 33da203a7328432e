"""The timeline's search: words, and terms such as `since:1h`."""

import re
from typing import Any

from turnback import api
from turnback.console.visit import Visit
from turnback.protocol.errors import ErrorKind, TurnbackError

_TERM = re.compile(r"""(?<!\S)(since|until|agent|path):(?:"([^"]*)"|(\S*))""")
_MAY_BE_A_TIME = re.compile(r"\d|(?:today|yesterday)\b", re.IGNORECASE)
_PARAMS = {"path": "path_part"}


def matching_turns(visit: Visit, query: str, page: dict[str, Any]) -> api.LogResult:
    """Searches the log. If the words match nothing and are a time, they are read as `since:`."""
    terms = {}
    for name, quoted, bare in _TERM.findall(query):
        if not (quoted or bare):
            message = f"`{name}:` needs a value, with no space before it"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message)
        terms[_PARAMS.get(name, name)] = quoted or bare
    words = " ".join(filter(None, map(str.strip, _TERM.sub("\0", query).split("\0"))))
    words = words[1:-1] if re.fullmatch(r'"[^"]+"', words) else words
    log = visit.call(api.LOG, **page, **terms, search=words)
    if not log.turns and "since" not in terms and _MAY_BE_A_TIME.match(words):
        return visit.attempt(api.LOG, **page, **terms, since=words)[0] or log
    return log
