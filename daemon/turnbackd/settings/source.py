"""The settings in force: the user's file, then the project's, followed as they change."""

import hashlib
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from turnback.protocol.errors import TurnbackError
from turnbackd.paths.small_files import StrPath, stamp
from turnbackd.settings.document import Values, bad_config, read_toml, settings_from, values_in
from turnbackd.settings.last_good import LastGood
from turnbackd.settings.model import USERS_OWN_TABLES, Settings
from turnbackd.settings.trust import EXTENDED_LISTS, applies_at_once
from turnbackd.settings.warnings import warnings_about


class _File:
    """Keeps its last good values while the file is broken."""

    def __init__(self, path: Path, copy: LastGood | None, *, is_project: bool) -> None:
        self._path = path
        self._copy = copy
        self._is_project = is_project
        self._stamp: object = None
        self.values: Values = {}
        self.error: TurnbackError | None = None

    def refresh(self) -> bool:
        previous, self._stamp = self._stamp, stamp(self._path)
        if previous == self._stamp:
            return False
        try:
            document = read_toml(self._path)
            self.values, self.error = self._checked(document), None
        except TurnbackError as error:
            self.error = error
            if self._copy and previous is None:  # Broken from the start, so no values are in memory.
                with suppress(TurnbackError):
                    self.values = self._checked(self._copy.recall())
        else:
            if self._copy:
                # That table may hold a key, and nothing is sent while the file is broken anyway.
                self._copy.keep({name: each for name, each in document.items() if name != "telemetry"})
        return True

    def warnings(self, rules: Collection[str]) -> list[TurnbackError]:
        hint = "correct it; the rest of the file applies"
        return [bad_config(self._path, warning, hint) for warning in warnings_about(self.values, rules)]

    def _checked(self, document: dict[str, Any]) -> Values:
        if self._is_project:
            for table in USERS_OWN_TABLES:
                if document.get(table):
                    problem = f"`{table}` cannot be set by a project"
                    raise bad_config(self._path, problem, "move it to your own config.toml")
        return values_in(document, self._path)


class SettingsSource:
    def __init__(
        self,
        user_file: StrPath,
        project_file: StrPath | None = None,
        *,
        user_copy: LastGood | None = None,
        project_copy: LastGood | None = None,
    ) -> None:
        self._user = _File(Path(user_file), user_copy, is_project=False)
        self._project = _File(Path(project_file), project_copy, is_project=True) if project_file else None
        self._lock = threading.Lock()
        self._trusted: str | None = None
        self.current = Settings()
        # The project's keys that wait for trust, dotted.
        self.withheld: list[str] = []
        self.warnings: list[TurnbackError] = []
        self.refresh()

    @property
    def error(self) -> TurnbackError | None:
        return self._user.error or (self._project.error if self._project else None)

    @property
    def custom_rules(self) -> list[str]:
        """The ids of those in both files."""
        files = filter(None, (self._user, self._project))
        return [rule.id for file in files for rule in file.values.get(("audit", "custom"), ())]

    @property
    def project_values(self) -> dict[str, object]:
        """What the project's file sets, by dotted key."""
        return {".".join(key): value for key, value in self._project.values.items()} if self._project else {}

    @property
    def project_fingerprint(self) -> str | None:
        """Changes with the project's values, not with their layout or comments. None if it sets nothing."""
        values = self.project_values
        return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest() if values else None

    def trust(self, fingerprint: str | None) -> bool:
        """Applies the project's values while they have this fingerprint. Returns whether that changed any."""
        with self._lock:
            self._trusted = fingerprint
            return self._combine()

    def refresh(self) -> bool:
        """Returns whether `current` changed. For any thread."""
        with self._lock:
            reread = [file.refresh() for file in (self._user, self._project) if file]
            if any(reread):
                files = filter(None, (self._user, self._project))
                self.warnings = [each for file in files for each in file.warnings(self.custom_rules)]
            return any(reread) and self._combine()

    def _combine(self) -> bool:
        values = dict(self._user.values)
        user = settings_from(values)
        if user.judge.is_on:
            values.setdefault(("judge", "mode"), user.verification.mode)
        trusted = self._trusted == self.project_fingerprint
        withheld = []
        if self._project:
            for key, value in self._project.values.items():
                if trusted or applies_at_once(key, value, user):
                    values[key] = values.get(key, ()) + value if key in EXTENDED_LISTS else value
                elif value != values.get(key):
                    withheld.append(".".join(key))
        previous, self.current, self.withheld = self.current, settings_from(values), withheld
        return previous != self.current
