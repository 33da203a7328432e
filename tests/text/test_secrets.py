"""Secrets here are made at random when the tests run, so that no scanner finds one in this file."""

import random
import string

import pytest

from tests.support.rig import Rig
from turnbackd.text.secret_rules import RULES
from turnbackd.text.secrets import find_secrets, redact, redact_arguments


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def hexadecimal(length):
    return noise(length, "0123456789abcdef")


CAPITALS = string.ascii_uppercase + "234567"
KEY_LABEL = "OPENSSH PRIVATE KEY-----"
TOKENS = {
    "private-key": f"-----BEGIN {KEY_LABEL}\n{noise(70)}\n{noise(64)}\n-----END {KEY_LABEL}",
    "age-key": "AGE-SECRET-KEY-1" + noise(58, CAPITALS),
    "npm-token": "npm_" + noise(36),
    "aws-access-key-id": "AKIA" + noise(16, CAPITALS),
    "github-token": "ghp_" + noise(36),
    "gitlab-token": "glpat-" + noise(20),
    "anthropic-key": "sk-ant-api03-" + noise(95),
    "openai-key": "sk-proj-" + noise(120),
    "stripe-key": "sk_live_" + noise(24),
    "slack-token": "xoxb-1234567890-" + noise(24),
    "slack-webhook": "hooks.slack.com/services/T0A/B0B/" + noise(24),
    "discord-webhook": "discord.com/api/webhooks/1234/" + noise(68),
    "google-api-key": "AIza" + noise(35),
    "google-oauth": "GOCSPX-" + noise(28),
    "pypi-token": "pypi-AgE" + noise(150),
    "rubygems-key": "rubygems_" + hexadecimal(48),
    "hugging-face-token": "hf_" + noise(34),
    "model-provider-key": "gsk_" + noise(52),
    "sendgrid-key": f"SG.{noise(22)}.{noise(43)}",
    "twilio-key": "SK" + hexadecimal(32),
    "digitalocean-token": "dop_v1_" + hexadecimal(64),
    "shopify-token": "shpat_" + hexadecimal(32),
    "docker-token": "dckr_pat_" + noise(27),
    "vault-token": "hvs." + noise(90),
    "databricks-token": "dapi" + hexadecimal(32),
    "doppler-token": "dp.pt." + noise(43),
    "grafana-token": "glsa_" + noise(41),
    "linear-key": "lin_api_" + noise(40),
    "notion-token": "ntn_" + noise(46),
    "postman-key": f"PMAK-{hexadecimal(24)}-{hexadecimal(34)}",
    "sentry-token": "sntryu_" + hexadecimal(64),
    "supabase-key": "sbp_" + hexadecimal(40),
    "tailscale-key": "tskey-auth-" + noise(40),
    "atlassian-token": "ATATT3" + noise(180),
    "jwt": f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}",
}


@pytest.mark.parametrize("rule", [rule for rule in RULES if not rule.by_context], ids=lambda rule: rule.name)
def test_a_known_format_is_found_wherever_it_stands(rule):
    token = TOKENS[rule.name]
    for text in (token, f"use {token} now", f'{{"a":"x\\n{token}"}}', f"TOKEN={token}"):
        assert [secret.rule for secret in find_secrets(text)] == [rule.name]
        masked, counts = redact(text)
        assert token[-12:] not in masked
        assert counts == {rule.category: 1}


@pytest.mark.parametrize(
    ("template", "category"),
    [
        ("export DB_PASSWORD=% && make", "credential_assignment"),
        ("PGPASSWORD='%' psql", "credential_assignment"),
        ("STRIPE_KEY=%", "credential_assignment"),
        ('{"apiKey": "%", "n": 1}', "credential_assignment"),
        ('-d "{\\"password\\":\\"%\\"}"', "credential_assignment"),
        ("client_secret: %\nother: 1", "credential_assignment"),
        ('password: str = "%"', "credential_assignment"),
        ("os.environ['API_TOKEN'] = '%'", "credential_assignment"),
        ("https://h.test/?access_token=%&page=2", "credential_assignment"),
        ("postgres://me:%@db.test/app", "credential_assignment"),
        ("deploy --api-key % --fast", "credential_assignment"),
        ("deploy --password=%", "credential_assignment"),
        ("curl -s -u me:% h.test", "credential_assignment"),
        ("mysql -u root -p% app", "credential_assignment"),
        ("docker login -u me -p % h.test", "credential_assignment"),
        ("aws configure set aws_secret_access_key %", "credential_assignment"),
        ("the password is % so log in", "credential_assignment"),
        ("curl -H 'X-Api-Key: %'", "credential_assignment"),
        ("curl -H 'Authorization: Bearer %' h.test", "bearer_token"),
        ('{"Authorization": "Basic %"}', "bearer_token"),
        ("//h.test/:_authToken=%", "npm_token"),
    ],
)
def test_a_value_that_its_surroundings_call_secret_is_masked_once(template, category):
    masked = template.replace("%", "[redacted]")
    assert redact(template.replace("%", "hunter2!x" if category != "bearer_token" else "aHVudA==")) == (
        masked,
        {category: 1},
    )
    assert redact(masked) == (masked, {})


@pytest.mark.parametrize(
    "text",
    [
        "fix the token parser and reset the password form",
        "git checkout 3f786850e387550fdab836ed7e6dc881de23001b",
        'curl -H "Authorization: Bearer $TOKEN" https://h.test:8080/a@b',
        "API_KEY=${API_KEY} PASSWORD=$(pass show db) make",
        "docker login --password-stdin && mkdir -p build",
        "pytest -k task-runs-until-the-checks-pass --max-tokens 100",
        "open AbstractHttp2ConnectionHandlerBuilderTest.java 2026-12-25T16-00-00Z_backup_of_v2_Data",
        "resume 550e8400-E29B-41d4-a716-446655440000 toolu_01A09q90qw90lq917835lq9",
        "if token == other: use secret::Thing",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == (text, {})


def test_an_unknown_vendors_token_is_masked_but_is_no_finding():
    texts = [f"use acme_{noise(length)} now" for length in range(40, 80)]
    assert {redact(text).text for text in texts} == {"use [redacted] now"}
    assert not any(map(find_secrets, texts))


def test_code_and_placeholders_are_not_findings():
    code = 'password = form.cleaned_data["password1"]\ntoken = self.token_v2\nAPI_KEY = "your-key-here-123"\n'
    code += "def sign(private_key: ed25519.Ed25519PrivateKey): İ\n"
    assert find_secrets(code + f"-----BEGIN {KEY_LABEL}") == []
    assert [secret.rule for secret in find_secrets(f'{code}SECRET_KEY = "{noise(40)}"')] == ["assignment"]


def test_no_cut_leaves_a_piece_of_a_secret():
    token = TOKENS["github-token"]
    text = f"a {TOKENS['private-key']} b {token} c"
    for limit in range(1, len(text) + 2):
        masked = redact(text, limit).text
        assert len(masked) <= limit
        assert "a [redacted] b [redacted] c".startswith(masked.removesuffix("…"))


def test_arguments_are_masked_within_and_across_words():
    arguments = ["sh", "-c", "login --token 'a b'", "--password", "it's mine", "DB_PASSWORD=two words"]
    masked, counts = redact_arguments(arguments)
    assert masked == """sh -c "login --token '[redacted]'" --password "[redacted]" 'DB_PASSWORD=[redacted]'"""
    assert counts == {"credential_assignment": 3}
    assert redact_arguments(["sh", "-c", "TOKEN=abc make"]).text == "sh -c 'TOKEN=[redacted] make'"


def test_repetitive_input_does_not_take_quadratic_time():
    """At this size, quadratic time would outlast the test's timeout."""
    for unit in (
        "token",
        'token="',
        "eyJ-",
        "sk-",
        "://a:",
        "curl ",
        "--token-",
        "-----BEGIN PRIVATE KEY-----",
        "bearer ",
    ):
        assert len(redact(unit * (200_000 // len(unit))).text) > 0


@pytest.mark.parametrize(
    "template",
    [
        "psql -c \"ALTER USER app WITH ENCRYPTED PASSWORD '%'\"",
        "mysql -e \"CREATE USER a IDENTIFIED WITH mysql_native_password BY '%'\"",
        "mysql -e \"SET PASSWORD FOR a = PASSWORD('%')\"",
        "CREATE USER a IDENTIFIED BY %;",
        "htpasswd -b .htpasswd bob %",
        "htpasswd -c -bB -C 10 .htpasswd bob % && ls",
        "htpasswd -nb bob % > file",
        'echo "machine h login me password %" >> .netrc',
        "printf 'machine h\\nlogin me\\npassword %\\n'",
        "machine h\n  login me\n  password %\n",
    ],
)
def test_passwords_in_sql_htpasswd_and_netrc_are_masked(template):
    assert redact(template.replace("%", "Sw0rdfish71")).text == template.replace("%", "[redacted]")


@pytest.mark.parametrize(
    "text", ["fix the login password form", "htpasswd -c .htpasswd bob", "password reset fails"]
)
def test_words_about_passwords_are_not_masked(text):
    assert redact(text).text == text


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("DB_PASSWORD=%\n", "utf-8"),
        ('export API_TOKEN="%" # mine\r\n', "utf-8-sig"),
        ("SECRET_KEY = '%'\r\n", "utf-16"),
        ("URL=postgres://me:%@host/db", "utf-8"),
    ],
)
def test_a_value_from_the_workspaces_env_file_is_masked_wherever_it_appears(tmp_path, line, encoding):
    value, rig = f"plum{len(line)}tree", Rig(tmp_path / "disk", 'exclude = [".env"]')
    (rig.root / ".env").write_text(
        "PG_PASSWORD=postgres\nNAME=orchard\n" + line.replace("%", value), encoding
    )
    rig.start().command(f"deploy postgres orchard {value}", runs="true")
    journal = "".join(path.read_text() for path in rig.workspace.journal.directory.iterdir())
    assert "deploy postgres orchard [redacted]" in journal
    assert value not in journal
    rig.stop()
