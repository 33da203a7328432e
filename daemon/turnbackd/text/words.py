"""Compares two versions of a text by their words, so that layout, quotes and order make no difference."""

import re
from collections import Counter

_WORD = re.compile(rb"[a-z\x80-\xff]+|[0-9]+")


def words_in(text: bytes) -> Counter[bytes]:
    return Counter(_WORD.findall(text.lower()))


def surviving_share(old: bytes, new: bytes) -> float:
    """How many of the words in `old` are still in `new`, from 0 to 1."""
    words = words_in(old)
    return (words & words_in(new)).total() / words.total() if words else 1.0


def adds_writing(old: bytes, new: bytes) -> bool:
    """Whether `new` says more than `old`, and in new words. A formatter never does that."""
    before, after = words_in(old), words_in(new)
    return after.total() > before.total() and not after.keys() <= before.keys()
