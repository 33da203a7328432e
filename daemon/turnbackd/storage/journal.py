"""A workspace's journal: hash-chained JSON Lines, in segments named after their first `seq`."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage import carried, codec
from turnbackd.storage.carried import Carried
from turnbackd.storage.disk import Disk, newer_format, trying_to
from turnbackd.storage.records import DECODERS, Logged, Record, parse_time

FORMAT = 1
SEGMENT_BYTES = 4 * 1024 * 1024
_OBJECT_NAME = re.compile("[0-9a-f]{64}")


class Header(Struct, omit_defaults=True):
    v: int
    seq: int
    at: str
    type: str
    prev: str | None
    # More records of the same atomic write follow. Without the last of them, this one does not count.
    more: bool = False


class _Version(Struct):
    v: int


class Position(NamedTuple):
    """A line of the journal. Its hash covers all earlier lines too, through the chain."""

    seq: int = 0
    sha256: str | None = None


class Damage(NamedTuple):
    segment: Path
    line: int
    # The last good record before the damage.
    after_seq: int
    problem: str

    def __str__(self) -> str:
        return f"{self.segment}, line {self.line}: {self.problem}"


class Line(NamedTuple):
    position: Position
    header: Header
    text: bytes

    def decode(self) -> Logged[Record] | None:
        """None for a type that this version does not know. Raises ValueError if the fields are wrong."""
        decoder = DECODERS.get(self.header.type)
        if decoder is None:
            return None
        record = decoder(self.text)
        if not all(map(_OBJECT_NAME.fullmatch, record.object_names())):
            raise ValueError("it names content by something that is no SHA-256")
        return Logged(self.header.seq, self.header.at, record)


_decode_header: codec.Decoder[Header] = codec.Decoder(Header)
_decode_version: codec.Decoder[_Version] = codec.Decoder(_Version)


class JournalReader(Protocol):
    """What any thread may do with a `Journal`."""

    directory: Path
    damage: set[Damage]

    @property
    def start(self) -> Position: ...
    @property
    def head(self) -> Position: ...
    @property
    def carried_checksum(self) -> str: ...
    def is_missing(self) -> bool: ...
    def segments(self) -> list[Path]: ...
    def ends_at(self, segment: Path) -> Line | None: ...
    def lines(self, after: int = 0) -> Iterator[Line]: ...
    def records(self, after: int = 0) -> Iterator[Logged[Record]]: ...
    def decode(self, line: Line) -> Logged[Record] | None: ...


class Journal:
    """One thread appends; any may read. Opening sets a torn end aside, in `<segment>.torn`."""

    def __init__(self, directory: Path, disk: Disk) -> None:
        self.directory = directory
        self.head = Position()
        # The damage that reading has found so far.
        self.damage: set[Damage] = set()
        self._disk = disk
        self._segment: Path | None = None
        self._size = 0
        self._day = ""
        self._name_is_durable = False
        self._unfinished: tuple[Path, int] | None = None
        self._carried_file = directory / carried.FILE_NAME
        with trying_to(f"open the journal in {directory}"):
            disk.make_dir_durably(directory)
            self._adopt(Carried.read(self._carried_file))
            self.head = self.start
            self._find_head()
            with suppress(OSError):  # Reading skips what is left over, and a full disk must not stop us.
                self.remove_dropped()

    def segments(self) -> list[Path]:
        return sorted(path for path in self.directory.glob("*.jsonl") if path.stem.isdecimal())

    def is_missing(self) -> bool:
        """Whether someone has deleted the file that it appends to. For any thread."""
        segment = self._segment
        return not os.path.exists(segment or self.directory) and segment is self._segment

    def append(self, records: Sequence[Logged[Record]], *, atomic: bool = False) -> None:
        """Durable on return. After a crash a prefix of `records` may remain, unless `atomic`."""
        head, lines = self.head, []
        for seq, at, record in records:
            header = Header(FORMAT, seq, at, record.TYPE, head.sha256, atomic and seq != records[-1].seq)
            fields = encode_record(record)[1:]
            lines.append(codec.encode(header)[:-1] + (fields if fields == b"}" else b"," + fields))
            head = Position(seq, hashlib.sha256(lines[-1]).hexdigest())
        data = b"\n".join(lines) + b"\n"

        # A segment holds one day at most, so that retention can drop history by age.
        day = records[0].at[:10]
        segment, size = self._segment, self._size
        if segment is None or size >= SEGMENT_BYTES or day != self._day:
            segment, size = self.directory / f"{records[0].seq:012}.jsonl", 0
            self._name_is_durable = False
        if self.is_missing():
            raise TurnbackError(ErrorKind.NOT_FOUND, f"the journal in {self.directory} has been deleted")
        with trying_to("write the journal"):
            self._write(segment, size, data)
        self.head, self._segment, self._size, self._day = head, segment, size + len(data), day

    def start_new_segment(self) -> None:
        self._segment = None

    def drop(self, left: Carried) -> None:
        """Replaces all records up to `left.through`, which must lie before the newest segment."""
        with trying_to("drop old history"):
            try:
                self._disk.replace_durably(self._carried_file, left.encode())
            finally:
                # A failure may have come after the rename.
                self._adopt(Carried.read(self._carried_file))
            self.remove_dropped()

    def remove_dropped(self) -> None:
        """Finishes a `drop`, also one that a crash cut short."""
        through = self.start.seq
        names = [*self.segments(), *self.directory.glob("*.torn")]
        if not (dropped := [path for path in names if path.stem.isdecimal() and int(path.stem) <= through]):
            return
        self._disk.sync(self.directory)
        following = self.directory / f"{through + 1:012}.jsonl"
        last = max((path for path in dropped if path.suffix == ".jsonl"), default=None)
        if last and not following.exists():
            texts = last.read_bytes().split(b"\n")
            seqs = (line.header.seq if (line := _parse(last, text)) else 0 for text in texts)
            if (first := next((n for n, seq in enumerate(seqs) if seq > through), None)) is not None:
                self._disk.replace_durably(following, b"\n".join(texts[first:]))
        for path in dropped:
            self._disk.remove(path)
        self._disk.sync(self.directory)
        replaced = [*dropped, self._carried_file]
        self.damage = {damage for damage in self.damage.copy() if damage.segment not in replaced}

    def lines(self, after: int = 0) -> Iterator[Line]:
        """The readable lines whose `seq` is above `after`. Notes damage in `damage`, and reads on."""
        head, start = self.head, self.start
        segments = self.segments()
        if after < start.seq or after == 0:
            yield from (line for line in self._carried_lines() if line.header.seq > after)
        after = max(after, start.seq)
        first = max((n for n, segment in enumerate(segments) if int(segment.stem) <= after + 1), default=0)
        previous = start if first == 0 and segments and int(segments[0].stem) > start.seq else None
        for segment in segments[first:]:
            with trying_to("read the journal"), suppress(FileNotFoundError), segment.open("rb") as file:
                last_seq = previous.seq if previous else int(segment.stem) - 1
                for number, raw in enumerate(file, start=1):
                    if last_seq >= head.seq:
                        return  # The rest is still being appended.
                    line = _parse(segment, raw.removesuffix(b"\n"))
                    if line is None or not last_seq < line.header.seq <= head.seq:
                        self.damage.add(Damage(segment, number, last_seq, "not a valid record"))
                        previous = None
                        continue
                    # A `drop` since we began leaves a gap that is no damage.
                    if previous and line.header.prev != previous.sha256 and start == self.start:
                        problem = "the hash chain is broken: the record before it was altered or removed"
                        self.damage.add(Damage(segment, number, last_seq, problem))
                    previous, last_seq = line.position, line.header.seq
                    if last_seq > after:
                        yield line

    def ends_at(self, segment: Path) -> Line | None:
        """The last whole record of a segment."""
        with trying_to("read the journal"):
            return _intact_part(segment, segment.read_bytes())[1]

    def records(self, after: int = 0) -> Iterator[Logged[Record]]:
        for line in self.lines(after):
            if logged := self.decode(line):
                yield logged

    def decode(self, line: Line) -> Logged[Record] | None:
        try:
            return line.decode()
        except ValueError as error:
            self.note_damage(line.header.seq, str(error))
            return None

    def note_damage(self, seq: int, problem: str) -> None:
        begun = [segment for segment in self.segments() if int(segment.stem) <= seq]
        where = (begun[-1], seq - int(begun[-1].stem) + 1) if begun else (self._carried_file, 1)
        self.damage.add(Damage(*where, seq - 1, problem))

    def _adopt(self, left: Carried) -> None:
        # The last record that was dropped.
        self.start = Position(left.through, left.sha256)
        self.carried_checksum = left.checksum

    def _carried_lines(self) -> Iterator[Line]:
        with trying_to("read the journal"):
            left = Carried.read(self._carried_file)
        if left.is_damaged or (self.start.seq and not left.through):
            self.damage.add(Damage(self._carried_file, 1, 0, "it was altered or removed"))
        # If it is not known what was dropped, carried lines count only up to the first segment.
        end = (
            left.through + 1 if left.through else min((int(path.stem) for path in self.segments()), default=0)
        )
        last_seq = 0
        for text in left.body.split(b"\n"):
            if (line := _parse(self._carried_file, text)) and last_seq < line.header.seq < end:
                last_seq = line.header.seq
                yield line

    def _write(self, segment: Path, size: int, data: bytes) -> None:
        self._take_back_unfinished()
        self._unfinished = (segment, size)
        try:
            self._disk.append(segment, data)
            self._disk.sync(segment)
            if not self._name_is_durable:
                self._disk.sync(self.directory)
                self._name_is_durable = True
        except OSError:
            with suppress(OSError):
                self._take_back_unfinished()
            raise
        self._unfinished = None

    def _take_back_unfinished(self) -> None:
        if self._unfinished and self._unfinished[0].exists():
            self._cut(*self._unfinished)
        self._unfinished = None

    def _cut(self, segment: Path, size: int) -> None:
        if size:
            self._disk.truncate(segment, size)
            self._disk.sync(segment)
        else:
            self._disk.remove(segment)
            self._disk.sync(self.directory)

    def _find_head(self) -> None:
        for segment in reversed(self.segments()):
            data = segment.read_bytes()
            size, last = _intact_part(segment, data)
            if size < len(data):
                self._disk.append(segment.with_suffix(".torn"), data[size:] + b"\n")
            if size < len(data) or last is None:
                self._cut(segment, size)
            if last is not None:
                # A daemon that was killed may have written it without syncing.
                self._disk.sync(segment)
                self.head, self._day = last.position, last.header.at[:10]
                self._segment, self._size = segment, size
                return


def _intact_part(segment: Path, data: bytes) -> tuple[int, Line | None]:
    """The length up to the last record that ends a write, and that record."""
    end = data.rfind(b"\n") + 1
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        line = _parse(segment, data[start : end - 1])
        if line and not line.header.more:
            return end, line
        end = start
    return 0, None


def _parse(segment: Path, text: bytes) -> Line | None:
    try:
        header = _decode_header(text)
        version = header.v
        parse_time(header.at)
    except ValueError:
        try:
            header, version = None, _decode_version(text).v
        except ValueError:
            return None
    if version > FORMAT:
        raise newer_format(segment, version, FORMAT)
    return Line(Position(header.seq, hashlib.sha256(text).hexdigest()), header, text) if header else None


def encode_record(record: Record) -> bytes:
    try:
        return codec.encode(record)
    except (ValueError, TypeError, OverflowError) as error:
        message = f"a `{record.TYPE}` record cannot be written as JSON, and was not recorded: {error}"
        raise TurnbackError(ErrorKind.FAILED, message) from error
