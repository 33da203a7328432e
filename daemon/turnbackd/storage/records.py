"""What every journal record has in common. Each package declares its own types with `record_type`."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

from turnbackd.storage.codec import Decoder
from turnbackd.storage.entries import Digest
from turnbackd.storage.kept_files import KeptFile


class Record(Struct, kw_only=True, omit_defaults=True):
    """Fields must not be called `v`, `seq`, `at`, `type`, `prev` or `more`: the line has those."""

    TYPE: ClassVar[str]
    ANNOUNCED: ClassVar[bool]
    BULK: ClassVar[bool]

    def object_names(self) -> Iterable[Digest]:
        """The objects that must be kept for as long as this record is."""
        return ()

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        """Likewise for files that are kept whole, each with the path by which `forget` finds it, if any."""
        return ()

    def subject(self) -> str | None:
        """The id of the turn, finding or task that it belongs to.

        The record outlives its segment for as long as that turn does, or `Tables.keep` names that id.
        """
        return getattr(self, "turn", None)

    def state_key(self) -> str | None:
        """Set on a record of current state, such as trust. The latest record of each key never expires."""
        return None


R = TypeVar("R", bound=Record, covariant=True)
_Declared = TypeVar("_Declared", bound=Record)

DECODERS: dict[str, Decoder[Record]] = {}


def record_type(
    name: str, *, announced: bool = False, bulk: bool = False
) -> Callable[[type[_Declared]], type[_Declared]]:
    """Subscribers are told of `announced` records. `bulk` ones come in thousands, and are indexed in runs."""

    def declare(declared: type[_Declared]) -> type[_Declared]:
        declared.TYPE = name
        declared.ANNOUNCED = announced
        declared.BULK = bulk
        DECODERS[name] = Decoder(declared)
        return declared

    return declare


class Logged(NamedTuple, Generic[R]):
    """A record, with its place in the journal."""

    seq: int
    at: str
    record: R


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
