"""Which spellings of a file name mean the same file. Pure; `watching/names.py` finds a volume's rules."""

import unicodedata
from collections.abc import Set
from typing import NamedTuple, cast

from turnbackd.paths import AnyPath


class NameRules(NamedTuple):
    ignores_case: bool = False
    # Whether `é` is the same as one character (NFC) and as `e` with an accent after it (NFD).
    ignores_form: bool = False

    @property
    def is_exact(self) -> bool:
        return not (self.ignores_case or self.ignores_form)

    def key(self, path: AnyPath) -> AnyPath:
        """Equal for two paths if they mean the same file."""
        return cast(AnyPath, self._folded(path))

    def keys(self, paths: Set[AnyPath]) -> Set[AnyPath]:
        return paths if self.is_exact else set(map(self.key, paths))

    def _folded(self, path: str) -> str:
        if path.isascii():
            return path.lower() if self.ignores_case else path
        if self.ignores_form:
            decomposed = unicodedata.normalize("NFD", path)
            return unicodedata.normalize("NFC", decomposed.casefold() if self.ignores_case else decomposed)
        # FAT and NTFS map letter to letter, so `ß` is not `ss` there.
        return "".join(map(_lower_letter, path)) if self.ignores_case else path


EXACT = NameRules()
# Names with different keys under these rules are different on every volume.
LOOSEST = NameRules(ignores_case=True, ignores_form=True)


def _lower_letter(letter: str) -> str:
    return lower if len(lower := letter.lower()) == 1 else letter
