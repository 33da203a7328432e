"""Which paths hold credentials, and which decide what runs with the user's rights.

Case is ignored, since on a Mac `.ENV` opens `.env`, but for names that are also plain words in source trees.
"""

import re

from turnback.protocol.audit import Severity
from turnbackd.shell.places import whole_directory

_SECRET_FILES = {
    "a private key": r"id_(?:rsa|dsa|ecdsa|ed25519|\*)[\w*-]*|\.ssh/(?!known_hosts|config"
    r"|authorized_keys)[^/]*(?<!\.pub)"
    r"|[^/]*\.(?:key|p12|pfx|jks|keystore|ppk|kdbx)|(?![^/]*(?:cert|pub|chain|bundle|ca\b))[^/]*\.pem"
    r"|ssh_host_\w+_key|\.gnupg/.*|(?-i:Keychains)/.*",
    "an environment file": r"\.env\*?|\.envrc|[\w*-]+\.env|\.env\.(?![^/]*(?:example|sample|template|dist"
    r"|defaults|schema))[^/]+"
    r"|\.dev\.vars",
    "a credentials file": r"\.(?:netrc|npmrc|pypirc|pgpass|my\.cnf|git-credentials|vault-token|s3cfg|boto"
    r"|htpasswd)"
    r"|\.aws/(?:credentials|sso/.*)|\.kube/config|kubeconfig|\.docker/config\.json|gh/hosts\.yml"
    r"|\.config/gcloud/.*"
    r"|\.azure/.*|\.(?:cargo|gem)/credentials[^/]*|\.?credentials(?:\.tfrc)?\.json|secrets?\.(?:ya?ml"
    r"|json|toml)"
    r"|service[-_]?account[^/]*\.json|\.codex/auth\.json|oauth_creds\.json|[^/]*\.tfstate|etc/g?shadow"
    r"|\.password-store/.*|Login Data|(?-i:Cookies)|logins\.json|key4\.db|cookies\.sqlite|wallet\.dat"
    r"|rclone\.conf|proc/[^/]+/environ|run/secrets/.+|\.(?:bash|zsh)_history",
}
_SECRET_FOLDERS = re.compile(
    r"/(?:\.ssh|\.aws|\.gnupg|\.kube|\.docker|\.azure|\.config(?:/gcloud|/gh)?|(?-i:Keychains)"
    r"|\.password-store)$",
    re.IGNORECASE,
)
_CONTROL_FILES = {
    "a shell start-up file": r"\.(?:bashrc|bash_profile|bash_login|bash_aliases|profile|zshrc|zshenv"
    r"|zprofile|zlogin)"
    r"|\.config/fish/config\.fish|etc/profile(?:\.d/.*)?",
    "a git hook": r"\.git/hooks/[^/]*(?<!\.sample)",
    "git's configuration": r"\.git/config|\.gitconfig|\.config/git/config",
    "SSH's configuration": r"\.ssh/(?:authorized_keys2?|config)",
    "a file that starts programs at login": r"Library/LaunchAgents/.+|\.config/(?:autostart|systemd/user)/.+",
}


def _compiled(kinds: dict[str, str]) -> dict[str, re.Pattern[str]]:
    return {kind: re.compile(f"/(?:{pattern})$", re.IGNORECASE) for kind, pattern in kinds.items()}


_SECRETS, _CONTROLS = _compiled(_SECRET_FILES), _compiled(_CONTROL_FILES)


def secret_kind(path: str) -> str | None:
    """What a path that holds credentials is, in words."""
    if _SECRET_FOLDERS.search(whole_directory(path)):
        return "a folder of credentials"
    return _kind(_SECRETS, path.replace("/**/", "/"))


def control_kind(path: str) -> str | None:
    return _kind(_CONTROLS, path)


def write_severity(kind: str) -> Severity:
    """The severity of writing such a file. Projects often edit their settings, so those are milder."""
    return "medium" if kind in ("an environment file", "a credentials file") else "high"


def _kind(kinds: dict[str, re.Pattern[str]], path: str) -> str | None:
    tail = "/" + path[-512:]
    return next((kind for kind, pattern in kinds.items() if pattern.search(tail)), None)
