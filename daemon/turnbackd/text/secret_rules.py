"""What secrets look like.

Every rule runs in linear time: a long stretch that it reads is consumed, or cannot be started on again.
"""

import re
from enum import StrEnum
from functools import cache
from typing import NamedTuple


class Category(StrEnum):
    PRIVATE_KEY = "private_key"
    BEARER_TOKEN = "bearer_token"
    NPM_TOKEN = "npm_token"
    CREDENTIAL_ASSIGNMENT = "credential_assignment"
    KNOWN_TOKEN_FORMAT = "known_token_format"


class Rule(NamedTuple):
    name: str
    category: Category
    # The secret is the last group that matched, or else the whole match.
    expression: str
    # Lower-case text, one of which every match holds. Looking for it is far cheaper than matching.
    clues: tuple[str, ...]
    # The match goes by the words around the value, so the value may be a placeholder or a piece of code.
    by_context: bool = False

    @property
    def pattern(self) -> re.Pattern[str]:
        return _compiled(self.expression)


@cache
def _compiled(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.ASCII)


def _token(name: str, prefixes: str, rest: str, category: Category = Category.KNOWN_TOKEN_FORMAT) -> Rule:
    """A rule for tokens with these prefixes. The look-behind follows the prefix, so searching is fast."""
    starts = "|".join(
        rf"{prefix}(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix}))"
        for prefix in map(re.escape, prefixes.split())
    )
    return Rule(name, category, f"(?:{starts}){rest}", tuple(prefixes.lower().split()))


def _contextual(
    name: str, expression: str, clues: str, category: Category = Category.CREDENTIAL_ASSIGNMENT
) -> Rule:
    return Rule(name, category, expression, tuple(clues.split()), by_context=True)


_SECRET_WORD = (
    r"(?i:pass(?:word|wd|phrase)|(?<![a-z])pass|(?<=_)pwd|(?<=_)pat|secret|token|credentials?"
    r"|(?:api|access|secret|private|signing|encryption|account|master|auth|license|app|client)[_-]?key"
    r"|secret_key_base|(?<=_)auth)|(?<=_)KEY"
)
_SECRET_CLUES = "pass pwd _pat secret token credential key _auth"
_VALUE = r"""(?:\\?"((?:[^"\\\n]|\\[^"\n]|\\"(?=\w))++)|'([^'\n]++)|([^\s"'`=>\\][^\s"'`;&|]*+))"""
_OF_ONE_COMMAND = r"\b[^\n|;&]{0,200}?\s"
_READS_A_SECRET = r"--password-stdin|--with-token|\bsudo -k?S|\bchpasswd|\bsecret (?:set|put)"


def _after_option(name: str, programs: str, option: str) -> Rule:
    """A short option that takes a secret in these programs, and means something else in others."""
    any_program = "|".join(programs.split())
    return _contextual(name, rf"\b(?:{any_program}){_OF_ONE_COMMAND}{option}[ \t]*+{_VALUE}", programs)


_KEY_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"

# Where two rules overlap, the earlier names the secret.
RULES = (
    Rule(
        "private-key",
        Category.PRIVATE_KEY,
        rf"(?s)-----BEGIN {_KEY_LABEL}.*?(?:-----END {_KEY_LABEL}|\Z)",
        ("private key",),
    ),
    _token("age-key", "AGE-SECRET-KEY-1", r"[0-9A-Z]{50,}+", Category.PRIVATE_KEY),
    _token("npm-token", "npm_", r"[A-Za-z0-9]{30,}+", Category.NPM_TOKEN),
    _contextual("npmrc-token", rf"_authToken[ \t]*+[= ][ \t]*+{_VALUE}", "_authtoken", Category.NPM_TOKEN),
    _token("aws-access-key-id", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _token("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{30,}+"),
    _token("gitlab-token", "glpat- gldt- glrt- glptt- glcbt-", r"[\w.-]{20,}+"),
    _token("anthropic-key", "sk-ant-", r"[\w-]{20,}+"),
    _token("openai-key", "sk-", r"(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}+|[A-Za-z0-9]{20,}+)"),
    _token("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}+"),
    _token("slack-token", "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[\w-]{10,}+"),
    _token("slack-webhook", "hooks.slack.com/", r"(?:services|workflows|triggers)/[\w/]{20,}+"),
    _token("discord-webhook", "discord.com/api/webhooks/", r"\d++/[\w-]{30,}+"),
    _token("google-api-key", "AIza", r"[\w-]{35,}+"),
    _token("google-oauth", "ya29. GOCSPX-", r"[\w.-]{24,}+"),
    _token("pypi-token", "pypi-AgE", r"[\w-]{40,}+"),
    _token("rubygems-key", "rubygems_", r"[0-9a-f]{48}"),
    _token("hugging-face-token", "hf_", r"[A-Za-z0-9]{30,}+"),
    _token("model-provider-key", "gsk_ xai- pplx- r8_", r"[A-Za-z0-9]{36,}+"),
    _token("sendgrid-key", "SG.", r"[\w-]{20,24}\.[\w-]{39,}+"),
    _token("twilio-key", "SK", r"[0-9a-f]{32}\b"),
    _token("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", r"[0-9a-f]{64}"),
    _token("shopify-token", "shpat_ shpca_ shppa_ shpss_", r"[0-9a-fA-F]{32}"),
    _token("docker-token", "dckr_pat_ dckr_oat_", r"[\w-]{24,}+"),
    _token("vault-token", "hvs. hvb.", r"[\w-]{24,}+"),
    _token("databricks-token", "dapi", r"[0-9a-f]{32}"),
    _token("doppler-token", "dp.pt. dp.st.", r"[\w.-]{40,}+"),
    _token("grafana-token", "glsa_ glc_", r"[\w+/=]{32,}+"),
    _token("linear-key", "lin_api_", r"[A-Za-z0-9]{32,}+"),
    _token("notion-token", "ntn_", r"[A-Za-z0-9]{40,}+"),
    _token("postman-key", "PMAK-", r"[0-9a-f-]{50,}+"),
    _token("sentry-token", "sntrys_ sntryu_", r"[\w+/=]{40,}+"),
    _token("supabase-key", "sbp_ sb_secret_", r"[\w-]{30,}+"),
    _token("tailscale-key", "tskey-", r"[\w-]{24,}+"),
    _token("atlassian-token", "ATATT3", r"[\w=-]{40,}+"),
    Rule(
        "jwt",
        Category.KNOWN_TOKEN_FORMAT,
        r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nrt]eyJ))[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+",
        ("eyj",),
    ),
    _contextual(
        "authorization-header",
        r"""(?i)authorization\\?["']?[ \t]*+[:=][ \t]*+\\?["']?"""
        r"""(?:bearer|basic|token|bot)[ \t]++([\w.~+/=-]++)""",
        "authorization",
        Category.BEARER_TOKEN,
    ),
    _contextual("bearer-token", r"(?i)\bbearer[ \t]++([\w.~+/=-]{16,}+)", "bearer", Category.BEARER_TOKEN),
    _contextual("url-password", r"""://[^\s:/@"']*+:([^\s/"']{1,256})@""", "://"),
    _contextual("cookie-header", r"""(?i)\bcookie:[ \t]*+([\w.-]++=[^\n"']++)""", "cookie:"),
    _contextual(
        "assignment",
        rf"""(?:{_SECRET_WORD})\\?["']?\]?[ \t]*+"""
        rf"""(?::=|=>|:[ \t]*+str(?:ing)?[ \t]*+=|=|:(?!:))[ \t]*+{_VALUE}""",
        _SECRET_CLUES,
    ),
    _contextual(
        "option",
        rf"(?<![\w-])--?[\w-]{{0,40}}?(?:{_SECRET_WORD})[ \t]++(?!-){_VALUE}",
        _SECRET_CLUES,
    ),
    _contextual(
        "curl-user", rf"""\bcurl{_OF_ONE_COMMAND}(?:-u|--user)[ =]?["']?[^\s:]{{0,100}}:([^\s"']++)""", "curl"
    ),
    _contextual(
        "mysql-password", rf"\b(?:mysql\w{{0,8}}|mariadb){_OF_ONE_COMMAND}-p{_VALUE}", "mysql mariadb"
    ),
    _after_option("login-password", "sshpass login twine mongosh mongo mongodump mongorestore", "-p"),
    _after_option("redis-password", "redis-cli valkey-cli keydb-cli", "-a"),
    _after_option("archive-password", "zip unzip sqlcmd", "-P"),
    _after_option("api-key-option", "nuget", "-k"),
    _contextual(
        "sql-password",
        r"(?i)\b(?:password|identified(?: with \w{1,40})? by(?: password)?)[ \t(]{1,20}+[EN]?"
        r"""(?:\\?'|\\?"|'\\''|'"'"'){1,2}((?:[^'"\\\n]|''(?=\w))++)""",
        "password identified",
    ),
    _contextual(
        "oracle-password", r"""(?i)\bidentified by[ \t]++(?!password\b|random\b)([\w#$]++)""", "identified"
    ),
    _contextual(
        "htpasswd",
        rf"""\bhtpasswd(?=[^\n|;&]{{0,100}}? -[a-zA-Z]{{0,8}}b)(?: ++(?:-[a-zA-Z]*C ++\d++|-\w++)){{1,8}}+"""
        rf"""(?: ++[^\s|;&>]{{1,200}}+){{1,2}} ++{_VALUE}""",
        "htpasswd",
    ),
    _contextual(
        "netrc-password",
        r"""(?:(?:\b|(?<=\\n))(?:machine|login)[ \t]++[^\s\\]{1,200}+(?:[ \t]|\\[nt]){1,20}+"""
        r"""|(?<![^\n])[ \t]{0,20}+)"""
        r"""password[ \t]++([^\s"'\\=:][^\s"'\\]*+)(?=[ \t]*+(?:$|["'\\>\r\n]|login|machine|account))""",
        "password",
    ),
    _contextual("one-time-password", rf"--otp[ =]{_VALUE}", "--otp"),
    _contextual("secret-body", rf"\bsecret set{_OF_ONE_COMMAND}(?:-b|--body)[ =]{_VALUE}", "secret"),
    _contextual(
        "piped-password",
        rf"""\b(?:echo|printf)(?: -n| ["']?%s(?:\\n)?["']?)? {_VALUE}["']? *+\|"""
        rf"[^\n|;&]{{0,200}}?(?:{_READS_A_SECRET})",
        "-stdin --with-token sudo chpasswd secret",
    ),
    _contextual("aws-configure", rf"\baws_(?:secret_access_key|session_token)[ \t]++{_VALUE}", "aws_"),
    _contextual(
        "stated-password",
        r"""(?i)\b(?:password|passphrase|api key|token|secret) is:? ["'`]?"""
        r"""(?=[^\s\d]{0,64}\d)([^\s"'`]{6,}+)""",
        "pass key token secret",
    ),
)
