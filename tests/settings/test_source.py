import os

import pytest

from turnbackd.settings.model import GIB, MIB, Settings
from turnbackd.settings.source import SettingsSource

SAMPLE = """\
turn_gap_ms = 0
max_file_size = "1.5 MiB"  # a comment
exclude = ["données/"]
[retention]
max_size = "2GB"
[audit.rules]
dangerous-shell = "ask"
[agents.mine]
command = ["my-agent", "{prompt}"]
"""


@pytest.fixture
def user(tmp_path):
    return tmp_path / "user.toml"


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project.toml"


def test_without_files_the_defaults_apply(user, project):
    source = SettingsSource(user, project)
    assert (source.current, source.error, source.project_fingerprint) == (Settings(), None, None)
    assert (source.current.max_file_size, source.current.retention.max_size) == (100 * MIB, 5 * GIB)


@pytest.mark.parametrize("text", [SAMPLE, "\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), SAMPLE.rstrip()])
def test_a_file_reads_the_same_however_it_was_saved(user, text):
    user.write_bytes(text.encode())
    settings = SettingsSource(user).current
    assert (settings.turn_gap_ms, settings.max_file_size, settings.exclude) == (0, 1.5 * MIB, ("données/",))
    assert (settings.retention.max_size, settings.retention.days) == (2 * 10**9, 30)
    assert settings.audit.rules == {"dangerous-shell": "ask"}
    assert settings.agents["mine"].command == ("my-agent", "{prompt}")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"turn_gap = 1", "`turn_gap` is not a setting; did you mean `turn_gap_ms`?"),
        (b"[retention]\nexclude = []", "`retention.exclude` is not a setting; it belongs at the top"),
        (b'turn_gap_ms = "5"', "`turn_gap_ms` is wrong: expected a whole number, got a string"),
        (b"turn_gap_ms = -1", "`turn_gap_ms` is wrong: expected a whole number >= 0"),
        (b'exclude = "*.log"', "`exclude` is wrong: expected a list, got a string"),
        (b'watcher = "poll"', '`watcher` must be one of "auto", "scan"'),
        (b'max_file_size = "1,5 MB"', "`max_file_size` must be a size"),
        (b"max_file_size = true", "`max_file_size` is wrong"),
        (b"full_scan_minutes = nan", "`full_scan_minutes` is wrong"),
        (b"retention = 3", "`retention` must be a table"),
        (b"[audit.rules]\nexfiltration = []", "`audit.rules.exfiltration` must be one of"),
        (b'[audit.rules]\ndangerous_shell = "deny"', "did you mean `dangerous-shell`?"),
        (b'[[audit.allow]]\nrule = "Dangerous_shell"', "did you mean `dangerous-shell`?"),
        (
            b'[audit]\ncustom = [{id = "no-curl", command = "curl"}]\nallow = [{rule = "nocurl"}]',
            "`no-curl`?",
        ),
        (b'[[audit.custom]]\nid = "a"', "the rule a needs `paths`, `command` or `added`"),
        (b'[[audit.custom]]\nid = "a"\nadded = "("', "no regular expression"),
        (b'[[audit.custom]]\nid = "a"\ncommand = "git push"', "put the rest in `args`"),
        (b'[[audit.allow]]\nrule = "a"\npath = ["b"]', "unknown field `path`"),
        (b"[agents.mine]", "`agents.mine.command` is missing"),
        (b"\n\nwatcher = scan", "is not valid TOML: Invalid value (at line 3"),
        ("\r\nwatcher =\u00a0'scan'".encode(), "no-break space (U+00A0)"),
        ("watcher = \u201cscan\u201d".encode(), "left double quotation mark"),
        (b"watcher = 'scan'\rexclude = []", "U+000D"),
        (b"a = " + b"[" * 5000, "is not valid TOML"),
        ("watcher = 'scan'".encode("utf-16"), "is not UTF-8"),
        (b"#" * (MIB + 1), "is larger than"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_cause_and_the_last_good_settings_stay(user, content, expected):
    user.write_text("turn_gap_ms = 7")
    source = SettingsSource(user)
    user.write_bytes(content)
    assert not source.refresh()
    assert source.error.message.startswith(f"{user}: ")
    assert expected in source.error.message
    assert source.current.turn_gap_ms == 7

    user.write_text("turn_gap_ms = 8")
    assert source.refresh()
    assert (source.error, source.current.turn_gap_ms) == (None, 8)


def test_a_fifo_is_refused_rather_than_waited_on(user, project):
    os.mkfifo(project)
    assert "not a regular file" in SettingsSource(user, project).error.message


@pytest.mark.parametrize(
    "line",
    [
        'max_file_size = "1GiB"',
        'include = ["dist/"]',
        "retention.days = 90",
        'audit.protected_paths = ["migrations/"]',
        'audit.rules.exfiltration = "deny"',
        'verification.mode = "hold"',
    ],
)
def test_a_project_can_be_stricter_at_once(user, project, line):
    project.write_text(line)
    source = SettingsSource(user, project)
    assert source.withheld == []
    assert source.current == SettingsSource(project).current != Settings()


@pytest.mark.parametrize(
    "line",
    [
        "max_file_size = 1",
        'exclude = ["src/"]',
        'include = ["!dist/"]',
        "retention.days = 1",
        "audit.enabled = false",
        'audit.log_path = "x"',
        'audit.protected_paths = ["!migrations/"]',
        'audit.rules.exfiltration = "off"',
        'audit.rules.unsaved-loss = "record"',
        'audit.rules.remote-irreversible = "record"',
        'tools.run_anything = "read"',
        'verification.mode = "off"',
    ],
)
def test_lowering_protection_waits_for_trust_and_an_edit_ends_that_trust(user, project, line):
    project.write_text(line)
    source = SettingsSource(user, project)
    assert (source.current, source.withheld) == (Settings(), [line.split()[0]])

    assert source.trust(source.project_fingerprint)
    project.write_text(f"# only a comment\r\n{line}\r\n")
    assert not source.refresh()
    assert (source.current, source.withheld) == (SettingsSource(project).current, [])

    project.write_text(f"{line}\nretention.max_size = 1")
    assert source.refresh()
    assert source.current == Settings()


@pytest.mark.parametrize("rule", ["dangerous-shell", "remote-irreversible"])
def test_a_project_cannot_get_past_the_users_denial_of_losses_by_another_rule(user, project, rule):
    user.write_text('audit.rules.unsaved-loss = "deny"')
    project.write_text(f'audit.rules.{rule} = "ask"')
    assert SettingsSource(user, project).withheld == [f"audit.rules.{rule}"]

    project.write_text(f'audit.rules.{rule} = "deny"')
    assert SettingsSource(user, project).withheld == []


def test_a_projects_patterns_add_to_the_users_and_cannot_undo_an_exclusion(user, project):
    user.write_text('exclude = ["private/"]\naudit.protected_paths = ["a"]')
    project.write_text('include = ["private/"]\naudit.protected_paths = ["b"]')
    source = SettingsSource(user, project)
    assert (source.current.audit.protected_paths, source.current.include) == (("a", "b"), ())
    assert source.withheld == ["include"]


def test_a_project_cannot_define_an_agent(user, project):
    project.write_text('[agents.x]\ncommand = ["x"]')
    source = SettingsSource(user, project)
    source.trust(source.project_fingerprint)
    assert "`agents` cannot be set by a project" in source.error.message
    assert source.current.agents == {}
