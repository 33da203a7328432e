"""A check's output, redacted as it comes, and kept within a limit."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Sequence

from turnbackd.text.secrets import MASK, redact

# Colours are taken out first, or one in the middle of a secret would hide it.
TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_KEY_MARK = re.compile(r"(BEGIN|END) [A-Z0-9 ]{0,40}PRIVATE KEY")
_LONGEST_SECRET = 64 * 1024


class Output:
    def __init__(self, limit: int, on_text: Callable[[str], None], secrets: Sequence[str] = ()) -> None:
        """`secrets` are masked wherever they stand, whatever they look like."""
        self._secrets = secrets
        self.redactions: Counter[str] = Counter()
        self._limit = limit
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._waiting = self._head = self._tail = ""
        self._length = 0

    def feed(self, data: bytes) -> None:
        self._waiting += self._decoder.decode(data)
        self._release(self._safe_length())

    def finish(self) -> str:
        """The whole output or, past the limit, its start and more of its end, where the summary is."""
        self._waiting += self._decoder.decode(b"", final=True)
        self._release(len(self._waiting))
        if self._length <= self._limit:
            return self._tail
        mark = f"\n[… cut here; {self._length:,} characters in all …]\n"
        room = self._limit - len(mark)
        return self._head[: room // 4] + mark + self._tail[-(room - room // 4) :]

    def _safe_length(self) -> int:
        """How much can be released without splitting a secret: whole lines, and whole private keys."""
        text = self._waiting
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        marks = list(_KEY_MARK.finditer(text, 0, end))
        if marks and marks[-1][1] == "BEGIN" and len(text) - marks[-1].start() < _LONGEST_SECRET:
            return text.rfind("\n", 0, marks[-1].start()) + 1
        if len(text) - end > 16 * _LONGEST_SECRET:
            return text.rfind(" ", len(text) - _LONGEST_SECRET) + 1 or len(text)
        return end

    def _release(self, length: int) -> None:
        if not length:
            return
        text = TERMINAL_CODE.sub("", self._waiting[:length])
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        text, counts = redact(text)
        self._waiting = self._waiting[length:]
        self.redactions.update(counts)
        self._length += len(text)
        self._head += text[: self._limit - len(self._head)]
        self._tail = (self._tail + text)[-self._limit :]
        self._on_text(text)
