"""Times as people type them: `1h`, `20 minutes ago`, `14:30`, `yesterday`, `2026-12-24 14:30:00`."""

import re
from datetime import MAXYEAR, MINYEAR, datetime, timedelta, tzinfo

from turnback.protocol.errors import ErrorKind, TurnbackError

FORMS = "write a time such as `1h`, `20 minutes ago`, `14:30`, `yesterday` or `2026-12-24 14:30:00`"
_LONGEST = 80
_YEAR_FIRST = re.compile(r"\d{4}\b")
# The library would take `1.5` or `v2` for a date, and a lone letter or word of three for a weekday or month.
_NO_TIME = re.compile(r"\d+[.,]?\d*|[a-z]\d+|\D{1,2}", re.IGNORECASE)

# What the library lacks or misreads: git's `2.hours.ago`, `1w`, and `today`, which it takes for now.
_RESPELLINGS = (
    (r"^(\d+)\.([a-z]+)\.ago$", r"\1 \2 ago"),
    (r"(?<=\d)w\b", " weeks"),
    (r"^today$", "00:00"),
)
_ISO_DATE = re.compile(r"\d{4}-(\d\d?)-")
_POSIX_OFFSET = re.compile(r"^(?:UTC|GMT|<[^>]*>)(?=[+-]?\d)")


def local_zone(variable: str | None) -> tzinfo | None:
    """The zone that a value of `TZ` names. With none, the daemon's own."""
    from dateutil import tz

    if not variable:
        return tz.tzlocal()
    # In `TZ`, `UTC+3` lies west of Greenwich. The library reads it so only under another name.
    return tz.gettz(_POSIX_OFFSET.sub("LOCAL", variable))


def parse_past_time(text: str, now: float, zone: tzinfo | None) -> float | None:
    """In seconds since the epoch. None if it is no time at all; it raises if it could be two."""
    if len(text := text.strip()) > _LONGEST or _NO_TIME.fullmatch(text):
        return None
    # The library would swap the month and the day.
    if (date := _ISO_DATE.match(text)) and int(date[1]) > 12:
        return None
    for spelling, known in _RESPELLINGS:
        text = re.sub(spelling, known, text, flags=re.IGNORECASE)
    base = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    orders = ["YMD"] if _YEAR_FIRST.match(text) else ["DMY", "MDY"]
    readings = {reading for order in orders if (reading := _parse(text, base, order))}
    if len(readings) > 1:
        dates = " or ".join(f"{reading:%Y-%m-%d}" for reading in sorted(readings))
        raise TurnbackError(ErrorKind.INVALID_PARAMS, f"{text!r} is unclear: it could be {dates}", FORMS)
    if not readings:
        return None
    (reading,) = readings
    if not MINYEAR < reading.year < MAXYEAR:  # In another zone it may be off the calendar.
        return None
    # A span counts real seconds, even across a change to or from summer time.
    second = timedelta(seconds=1)
    if reading.tzinfo is None and any(
        _parse(text, base + second, order) == reading + second for order in orders
    ):
        return now - (base - reading).total_seconds()
    return (reading if reading.tzinfo else reading.replace(tzinfo=zone)).timestamp()


def show_time(seconds: float, zone: tzinfo | None) -> str:
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S}"


def _parse(text: str, base: datetime, order: str) -> datetime | None:
    import dateparser  # It takes a fifth of a second, so only whoever names a time pays.

    settings = {"RELATIVE_BASE": base, "DATE_ORDER": order, "PREFER_DATES_FROM": "past", "TIMEZONE": "UTC"}
    try:
        if _YEAR_FIRST.match(text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    try:
        parsed: datetime | None = dateparser.parse(text, languages=["en"], settings=settings)
    except (OverflowError, ValueError):
        return None
    return parsed
