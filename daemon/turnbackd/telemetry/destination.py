"""Where spans go, and how: the user's `[telemetry]`, over the `OTEL_*` variables."""

import re
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.settings.model import Telemetry

_PREFIX = "OTEL_EXPORTER_OTLP_"
_TRACES_PATH = "/v1/traces"
_EXPORTER = "opentelemetry-exporter-otlp-proto-http"
_INHERITED = re.compile(r"OTEL_\w+|(?i:https?_proxy|no_proxy)|REQUESTS_CA_BUNDLE")
_DEFAULT_TIMEOUT_MS = 10_000
_LONGEST_TIMEOUT_S = 600


@dataclass(frozen=True)
class Destination:
    # Both may hold credentials.
    url: str = field(repr=False)
    # The whole environment of the process that sends.
    variables: Mapping[str, str] = field(repr=False)
    timeout_s: float
    protocol: str

    @property
    def shown(self) -> str:
        """Without the parts of the address where a key may be."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def take_variables(environment: MutableMapping[str, str]) -> dict[str, str]:
    """Those for the exporter. Its own are removed, so that no check or agent inherits the collector's key."""
    taken = {name: value for name, value in environment.items() if _INHERITED.fullmatch(name)}
    for name in taken:
        if name.startswith("OTEL_"):
            del environment[name]
    return taken


def destination_of(settings: Telemetry, inherited: Mapping[str, str]) -> Destination:
    """Raises an error that says why nothing can be sent. No value is quoted in it."""
    _require_valid_tables(settings)
    # A variable's `TRACES_` form wins over its plain one, but an inherited one must not win over the file.
    overruled = {name.replace(_PREFIX, f"{_PREFIX}TRACES_") for name in settings.env}
    given = {name: value for name, value in inherited.items() if name not in overruled} | settings.env
    variables = {name: value.strip() for name, value in given.items() if value.strip()}

    def option(name: str) -> str:
        return variables.get(f"{_PREFIX}TRACES_{name}") or variables.get(_PREFIX + name, "")

    for name, value in (("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")):
        if variables.get(name, "").lower() == value:
            raise _unusable(f"{name} is {value}", "restart the daemon without it, or turn `[telemetry]` off")
    _require_exporter()
    protocol = option("PROTOCOL").lower() or "http/protobuf"
    if protocol == "http/json":
        variables[f"{_PREFIX}TRACES_COMPRESSION"] = "none"  # The JSON is made from the exporter's request.
    elif protocol != "http/protobuf":
        raise _unusable(
            f"{_PREFIX}PROTOCOL asks for another protocol than http/protobuf or http/json",
            f'set {_PREFIX}TRACES_PROTOCOL = "http/protobuf" under `[telemetry.env]`,'
            " and `endpoint` to the collector's HTTP port, which is usually 4318",
        )
    own_headers = (f"{name}={quote(value.strip())}" for name, value in settings.headers.items())
    variables[f"{_PREFIX}TRACES_HEADERS"] = ",".join(filter(None, [option("HEADERS"), *own_headers]))
    return Destination(_url(settings.endpoint, variables), variables, _timeout_s(option("TIMEOUT")), protocol)


def _require_valid_tables(settings: Telemetry) -> None:
    if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in settings.headers):
        hint = 'write them as `headers = { Authorization = "Bearer KEY" }`'
        raise _unusable("a key of `telemetry.headers` is not the name of a header", hint)
    if not all(value.isascii() and value.strip().isprintable() for value in settings.headers.values()):
        raise _unusable("a value of `telemetry.headers` is not one line of ASCII", "type or paste it again")
    if any(not name.isidentifier() or "\0" in value for name, value in settings.env.items()):
        raise _unusable("`telemetry.env` has something that is no variable", 'write each as `NAME = "value"`')


def _url(configured: str | None, variables: Mapping[str, str]) -> str:
    """There is no default: a daemon that a hook started lacks the variables, and must wait for them."""
    base = (configured or variables.get(f"{_PREFIX}ENDPOINT", "")).strip()
    exact = "" if configured else variables.get(f"{_PREFIX}TRACES_ENDPOINT")
    hint = 'set `endpoint` under `[telemetry]`, such as "https://collector.example.com:4318"'
    if not (exact or base):
        raise _unusable(f"it has no endpoint, and the daemon was not given {_PREFIX}ENDPOINT", hint)
    try:
        parts = urlsplit(exact or base)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise _unusable("its endpoint is no http:// or https:// address", hint)
    path = parts.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
    return exact or parts._replace(path=path).geturl()


def _timeout_s(text: str) -> float:
    if text and not re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        raise _unusable(f"{_PREFIX}TIMEOUT is no number", "give it in milliseconds, such as 10000")
    number = float(text or _DEFAULT_TIMEOUT_MS) or _LONGEST_TIMEOUT_S * 1000
    # The specification counts milliseconds, but Python's own exporters read it as seconds.
    return min(number if number < 100 else number / 1000, _LONGEST_TIMEOUT_S)


def _require_exporter() -> None:
    from importlib import metadata  # Start-up need not pay for it.

    try:
        metadata.distribution(_EXPORTER)
    except metadata.PackageNotFoundError:
        hint = f"run `pipx inject turnback {_EXPORTER}`, or install Turnback as `turnback[telemetry]`"
        raise _unusable("OpenTelemetry's exporter is not installed", hint) from None


def _unusable(cause: str, hint: str) -> TurnbackError:
    return TurnbackError(ErrorKind.BAD_CONFIG, cause, hint)
