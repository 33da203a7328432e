"""How far a workspace's journal has been sent, and the next spans from there."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnbackd.history.records import Expired
from turnbackd.history.timeline import Timeline
from turnbackd.settings.model import Telemetry
from turnbackd.storage import codec
from turnbackd.storage.journal import JournalReader
from turnbackd.telemetry.spans import Span, Translator

FILE_NAME = "telemetry.json"
_BATCH_SPANS = 256


class Cursor(Struct, frozen=True):
    # When the export was turned on. Nothing earlier is sent.
    since: str
    # The last record that is dealt with. If that `seq` has another time, the journal has started over.
    seq: int = 0
    at: str = ""
    # For `Translator`, since a resumed turn may end in a later batch.
    resumed: dict[TurnId, str] = {}


class Batch(NamedTuple):
    spans: list[Span]
    # Before these spans, and after them.
    start: Cursor
    end: Cursor
    is_last: bool
    # Retention dropped records before they were sent.
    has_gap: bool


_decode: codec.Decoder[Cursor] = codec.Decoder(Cursor)


def load(directory: Path, since: str) -> Cursor:
    """One that is lost or damaged costs only a repeat."""
    try:
        cursor = _decode((directory / FILE_NAME).read_bytes())
    except (FileNotFoundError, ValueError):
        return Cursor(since)
    return cursor if cursor.since == since else Cursor(since)


def next_batch(
    cursor: Cursor, journal: JournalReader, timeline: Timeline, root: str, home: str, settings: Telemetry
) -> Batch:
    history = timeline.history
    if not cursor.at or cursor.seq > journal.head.seq:
        # The index spares reading all the history from before.
        earlier = next(history.turns(before=history.first_number_from(cursor.since)), None)
        cursor = Cursor(cursor.since, earlier.seq if earlier else 0)
    resumed, indexed = dict(cursor.resumed), history.last_seq()
    translator = Translator(root, home, timeline, settings, resumed)
    spans, end, is_last, has_gap = list[Span](), cursor, True, False
    for logged in journal.records(max(cursor.seq - 1, 0)):
        if logged.seq == cursor.seq and cursor.at not in ("", logged.at):
            return next_batch(Cursor(cursor.since), journal, timeline, root, home, settings)
        if logged.seq > indexed or len(spans) >= _BATCH_SPANS:
            is_last = False
            break
        end = replace(end, seq=logged.seq, at=logged.at)
        if logged.seq > cursor.seq and logged.at >= cursor.since:
            spans += filter(None, [translator.span_of(logged)])
            if isinstance(expired := logged.record, Expired) and expired.cause == "retention":
                has_gap |= bool(cursor.at) and expired.through > cursor.seq
    return Batch(spans, cursor, replace(end, resumed=resumed), is_last, has_gap)
