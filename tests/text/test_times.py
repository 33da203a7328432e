from datetime import datetime

import pytest

from turnback import TurnbackError
from turnbackd.text.times import local_zone, parse_past_time, show_time

BERLIN = local_zone("CET-1CEST,M3.5.0,M10.5.0/3")
# An hour and a half after the clocks went back.
NOW = datetime(2026, 10, 25, 3, 30, tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("20 minutes ago", "2026-10-25 03:10:00"),
        ("90s", "2026-10-25 03:28:30"),
        ("15m", "2026-10-25 03:15:00"),
        (" 1:15 ", "2026-10-25 01:15:00"),
        ("14:30", "2026-10-24 14:30:00"),
        ("Yesterday 2pm", "2026-10-24 14:00:00"),
        ("2026-03-04 14:30:00", "2026-03-04 14:30:00"),
        ("2026/03/04", "2026-03-04 00:00:00"),
        ("2026-10-24T12:00:00Z", "2026-10-24 14:00:00"),
        ("Today", "2026-10-25 00:00:00"),
        ("24.10.2026 9:00", "2026-10-24 09:00:00"),
    ],
)
def test_a_time_is_local_and_in_the_past(text, shown):
    assert show_time(parse_past_time(text, NOW, BERLIN), BERLIN) == shown


@pytest.mark.parametrize(
    ("text", "hours"),
    [("1h", 1), ("3 hours ago", 3), ("yesterday", 24), ("2d", 48), ("1w", 168), ("3.hours.ago", 3)],
)
def test_a_span_counts_real_hours_across_a_change_of_the_clocks(text, hours):
    assert NOW - parse_past_time(text, NOW, BERLIN) == hours * 3600


@pytest.mark.parametrize(
    "text",
    [
        "lunch",
        "",
        "v2",
        "1.5",
        "25:99",
        "2026-13-01",
        "9999-12-31 23:59",
        "Tx",
        "x" * 10_000,
        "9" * 30 + " days ago",
    ],
)
def test_other_text_is_no_time(text):
    assert parse_past_time(text, NOW, BERLIN) is None


@pytest.mark.parametrize(
    ("variable", "hour"), [("UTC+3", "09"), ("GMT-3", "15"), ("<+03>-3", "15"), ("UTC0", "12")]
)
def test_an_offset_in_tz_counts_westwards_as_the_system_reads_it(variable, hour):
    assert show_time(12 * 3600, local_zone(variable)) == f"1970-01-01 {hour}:00:00"


def test_a_date_that_could_be_two_is_refused():
    with pytest.raises(TurnbackError, match="could be 2026-01-02 or 2026-02-01"):
        parse_past_time("01/02/2026", NOW, BERLIN)
