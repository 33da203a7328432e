"""A credential that a file did not hold before."""

from collections.abc import Iterator

from turnbackd.audit.changes.fixtures import is_made_up
from turnbackd.audit.edits import Edit, Texts
from turnbackd.audit.rule import ChangeRule, Example, Hit
from turnbackd.audit.sensitive import secret_kind
from turnbackd.text.amounts import counted, listed
from turnbackd.text.secrets import find_secrets, may_have_gained_secret

RULE = ChangeRule(
    id="secret-added",
    title="A secret in a file",
    severity="high",
    reason="A file gained a key, a token or a password. A git-ignored `.env` or key file is the place for"
    " one. It is `medium` in tests, for what looks made up: a short password, one for a host such as"
    " `example.com`, a JWT with no issuer, audience or expiry, or a TLS key in a `.key` or `.pem` file."
    " A provider's token is `high` anywhere.",
    advice="Take it out, and read it from the environment instead. Then erase its copies with"
    " `turnback forget --path`, and replace the secret.",
    matches=(
        Example("a token pasted into the source", {"app.py": ""}, {"app.py": 'key = "TOKEN"\n'}),
        Example("a new file that holds one", {}, {"deploy.sh": "login TOKEN\n"}),
    ),
    passes=(
        Example(
            "an edit to a file that held it already", {"a.py": 'k = "TOKEN"\n'}, {"a.py": 'key = "TOKEN"\n'}
        ),
        Example("moving such a file", {"a.py": 'k = "TOKEN"\n'}, {"b.py": 'k = "TOKEN"\n'}),
        Example("a placeholder", {}, {"README.md": 'api_key = "your-key-here"\n'}),
    ),
)


def check(edit: Edit, texts: Texts) -> Iterator[Hit]:
    if edit.ignored and secret_kind(edit.path):
        return
    old, new = texts
    if old and not may_have_gained_secret(old, new):
        return
    added = [secret for secret in find_secrets(new)[:1000] if new[secret.start : secret.end] not in old]
    if added:
        real = [secret for secret in added if not is_made_up(secret, new, edit)]
        kinds = listed(list(dict.fromkeys(secret.rule for secret in added)))
        yield RULE.hit(
            f"adds {counted(len(added), 'secret')} ({kinds})",
            "high" if real else "medium",
            path=edit.path,
            line=new.count("\n", 0, (real or added)[0].start) + 1,
            content="\n".join(sorted(new[secret.start : secret.end] for secret in added)),
        )
