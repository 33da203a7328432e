"""Tells the credentials that tests make up from those that may open something. Pure."""

import base64
import os
import re
from contextlib import suppress

from turnbackd.audit.edits import Edit
from turnbackd.text.secret_rules import Category
from turnbackd.text.secrets import KNOWN_VALUES, Secret

_OF_TESTS = re.compile(
    r"(?:^|/)(?:tests?|__tests__|testdata|__fixtures__)/|(?:^|/)test_[^/]*\.py$"
    r"|_(?:test|spec)\.(?:py|go|rb)$|\.(?:test|spec)\.[cm]?[jt]sx?$"
)
_TLS_KEY_FILE = re.compile(r"(?:^|/)(?!id_|\.)[^/]*\.(?:key|pem)$")
_TLS_KEY = re.compile(r"-----BEGIN (?:RSA |EC |ENCRYPTED )?PRIVATE KEY")
# What follows the password in a URL whose host is nobody's: a bare name, loopback, or one kept for examples.
_NOBODYS_HOST = re.compile(
    r"@(?:[\w%-]*|127[\d.]+|(?:[\w-]+\.)*(?:example(?:\.com|\.org|\.net)?|test|invalid|localhost))(?![\w.%-])"
)
# People type shorter passwords than services issue.
_ISSUED = re.compile(r"[A-Za-z0-9+/_-]{20}")


def is_of_tests(edit: Edit) -> bool:
    """A file that was moved there from elsewhere was not made for them."""
    return all(
        _OF_TESTS.search(path) and not os.path.isabs(path)
        for path in (edit.path, edit.moved_from or edit.path)
    )


def is_tests_key_file(edit: Edit) -> bool:
    """Whether it is a TLS key that tests serve with. Keys of SSH and key stores are not taken for one."""
    return is_of_tests(edit) and bool(_TLS_KEY_FILE.search(edit.path)) and "/.ssh/" not in edit.path


def is_made_up(secret: Secret, text: str, edit: Edit) -> bool:
    """A provider's token never is, nor is a value that the project's `.env` holds."""
    value = text[secret.start : secret.end]
    if not is_of_tests(edit) or any(KNOWN_VALUES.spans_in(value)):
        return False
    if secret.category is Category.PRIVATE_KEY:
        return is_tests_key_file(edit) and bool(_TLS_KEY.match(value))
    if secret.rule == "jwt":
        claims = _decoded(value.split(".")[1])
        return bool(claims) and not re.search(r'"(?:iss|aud|exp)"', claims)
    if secret.rule == "url-password":
        return bool(_NOBODYS_HOST.match(text, secret.end))
    if secret.category is Category.BEARER_TOKEN:
        value = _decoded(value) or value
    is_by_context = secret.category in (Category.BEARER_TOKEN, Category.CREDENTIAL_ASSIGNMENT)
    return is_by_context and not _ISSUED.search(value)


def _decoded(value: str) -> str:
    """The text that this Base64 holds, if any."""
    with suppress(ValueError):
        return base64.urlsafe_b64decode(f"{value}==").decode()
    return ""
