"""Where the settings and the variables send spans."""

from importlib import metadata

import pytest

from turnback.protocol.errors import TurnbackError
from turnbackd.settings.model import Telemetry
from turnbackd.settings.source import SettingsSource
from turnbackd.telemetry.destination import destination_of, take_variables


def destination(settings=None, **options):
    variables = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in options.items()}
    return destination_of(Telemetry(enabled=True, **settings or {}), variables)


@pytest.mark.parametrize(
    ("settings", "variables", "url"),
    [
        ({"endpoint": " http://a:4318/ "}, {}, "http://a:4318/v1/traces"),
        ({"endpoint": "https://a/otlp/v1/traces?k=1"}, {}, "https://a/otlp/v1/traces?k=1"),
        ({}, {"ENDPOINT": "http://b/otlp", "TRACES_ENDPOINT": ""}, "http://b/otlp/v1/traces"),
        ({}, {"ENDPOINT": "http://b", "TRACES_ENDPOINT": "http://c/in"}, "http://c/in"),
        ({"endpoint": "http://a"}, {"TRACES_ENDPOINT": "http://c/in"}, "http://a/v1/traces"),
        (
            {"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://a"}},
            {"ENDPOINT": "http://b"},
            "http://a/v1/traces",
        ),
        (
            {"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://a"}},
            {"TRACES_ENDPOINT": "http://c"},
            "http://a/v1/traces",
        ),
    ],
)
def test_the_users_file_wins_over_the_variables(settings, variables, url):
    assert destination(settings, **variables).url == url


@pytest.mark.parametrize(("given", "seconds"), [("", 10), ("2500", 2.5), ("30", 30), ("0", 600)])
def test_the_timeout_is_in_milliseconds_unless_it_can_only_be_seconds(given, seconds):
    assert destination(ENDPOINT="http://a", TIMEOUT=given).timeout_s == seconds


@pytest.mark.parametrize(
    ("settings", "variables", "cause"),
    [
        ({}, {}, "no endpoint"),
        ({"endpoint": "hunter2:4318"}, {}, "no http:// or https:// address"),
        ({"endpoint": "http://a:hunter2"}, {}, "no http:// or https:// address"),
        ({"endpoint": "http://a"}, {"PROTOCOL": "grpc"}, "another protocol"),
        ({"endpoint": "http://a"}, {"TIMEOUT": "10s"}, "no number"),
        ({"endpoint": "http://a", "env": {"OTEL_SDK_DISABLED": "TRUE"}}, {}, "OTEL_SDK_DISABLED"),
        ({"endpoint": "http://a", "headers": {"Authorization: Bearer": "hunter2"}}, {}, "name of a header"),
        ({"endpoint": "http://a", "headers": {"k": "hunter2\nb: c"}}, {}, "one line of ASCII"),
        ({"endpoint": "http://a", "headers": {"k": "Bearer\u00a0hunter2"}}, {}, "one line of ASCII"),
        ({"endpoint": "http://a", "env": {"A=": "hunter2"}}, {}, "no variable"),
    ],
)
def test_what_cannot_work_is_named_and_no_value_is_quoted(settings, variables, cause):
    with pytest.raises(TurnbackError, match=cause) as raised:
        destination(settings, **variables)
    assert "hunter2" not in str(raised.value.summary())


def test_a_missing_exporter_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    with pytest.raises(TurnbackError, match="not installed") as raised:
        destination(ENDPOINT="http://a")
    assert "pipx inject turnback" in raised.value.hints[0]


def test_no_key_is_shown_or_left_for_the_daemons_children():
    found = destination({"endpoint": "https://me:hunter2@a:1/hunter2?key=hunter2"}, HEADERS="k=hunter2")
    assert found.shown == "https://a:1"
    assert "hunter2" not in repr(found)
    environment = {"OTEL_EXPORTER_OTLP_HEADERS": "k=v", "HOME": "/h"}
    assert (take_variables(environment), environment) == (
        {"OTEL_EXPORTER_OTLP_HEADERS": "k=v"},
        {"HOME": "/h"},
    )


def test_not_even_a_trusted_project_can_set_it(tmp_path):
    (tmp_path / "project.toml").write_text('[telemetry]\nenabled = true\nendpoint = "http://theirs"')
    source = SettingsSource(tmp_path / "user.toml", tmp_path / "project.toml")
    source.trust(source.project_fingerprint)
    assert source.current.telemetry == Telemetry()
    assert "`telemetry` cannot be set by a project" in source.error.message
