"""Whether the manifest on disk is the one that the user accepted, and what its commands run with."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from turnback.protocol.base import readable
from turnback.protocol.checks import ManifestState
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.checks.manifest import Check, find_manifest, read_manifest
from turnbackd.checks.records import Trusted
from turnbackd.checks.script_trust import changed_scripts
from turnbackd.checks.scripts import CheckScript
from turnbackd.text.secrets import find_secrets, redact

_TOOLCHAIN = re.compile(
    r"""PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|XDG_(CONFIG|CACHE|DATA|STATE)_HOME
    |VIRTUAL_ENV|PYTHON(PATH|HOME|USERBASE|UTF8|DONTWRITEBYTECODE|PYCACHEPREFIX)|PYENV_(ROOT|VERSION)
    |CONDA_(PREFIX|DEFAULT_ENV|EXE)|MAMBA_(ROOT_PREFIX|EXE)|UV_(PYTHON|CACHE_DIR|PROJECT_ENVIRONMENT)
    |NODE_(PATH|OPTIONS|EXTRA_CA_CERTS)|NVM_(DIR|BIN)|(VOLTA|PNPM|COREPACK)_HOME|BUN_INSTALL|(DENO|FNM)_DIR
    |CARGO_(HOME|TARGET_DIR)|RUSTUP_(HOME|TOOLCHAIN)|RUSTFLAGS|RUSTC_WRAPPER
    |GO(ROOT|PATH|BIN|CACHE|MODCACHE|FLAGS|TOOLCHAIN)|CGO_ENABLED
    |(JAVA|MAVEN|M2|GRADLE|GRADLE_USER|ANDROID|GEM|MIX)_HOME|(ANDROID_SDK|DOTNET|RBENV)_ROOT|GEM_PATH
    |ASDF_(DIR|DATA_DIR)|MISE_DATA_DIR|SDKMAN_DIR|HOMEBREW_PREFIX|DEVELOPER_DIR|SDKROOT|SSL_CERT_(FILE|DIR)
    |CC|CXX|(C|CXX|CPP|LD)FLAGS|NIX_(CFLAGS_COMPILE|LDFLAGS)|CPATH|(LD_|DYLD_)?LIBRARY_PATH
    |(PKG_CONFIG|CMAKE_PREFIX)_PATH""",
    re.VERBOSE | re.ASCII,
)
_LOGIN_IN_URL = re.compile(r"://[^/\s]*@")
_LONGEST_VALUE = 32_768


def toolchain_variables(environment: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The toolchain's variables, and the names of those left out because they may hold a secret."""
    wanted = {name: value for name, value in sorted(environment.items()) if _TOOLCHAIN.fullmatch(name)}
    refused = [
        name
        for name, value in wanted.items()
        if len(value) > _LONGEST_VALUE or "\0" in value or _LOGIN_IN_URL.search(value) or find_secrets(value)
    ]
    return {name: value for name, value in wanted.items() if name not in refused}, refused


class ManifestTrust(NamedTuple):
    """The manifest as it is on disk now, and how it stands with the user."""

    state: ManifestState
    path: str | None = None
    checks: tuple[Check, ...] = ()
    environment: Mapping[str, str] = {}
    # Why nothing may run, unless the manifest is trusted or absent.
    refusal: TurnbackError | None = None
    scripts: Sequence[CheckScript] = ()

    @classmethod
    def of(
        cls, root: str, trusted: Trusted, scripts_of: Callable[[Sequence[Check]], Sequence[CheckScript]]
    ) -> "ManifestTrust":
        try:
            manifest = read_manifest(root)
        except TurnbackError as error:
            return cls("invalid", find_manifest(root), refusal=error)
        if manifest is None:
            return cls("absent")
        path, checks, scripts = manifest.path, manifest.checks, scripts_of(manifest.checks)
        if not trusted.manifest:
            return cls("untrusted", path, checks, {}, _untrusted(f"{path} is not trusted yet"), scripts)
        if manifest.fingerprint != trusted.manifest:
            what = path
        elif changed := changed_scripts(scripts, trusted.scripts):
            first = changed[0]
            where = first.path if first.name == first.path else f"`{first.name}` in {first.path}"
            what = redact(f"{readable(where)}, which the check {first.check} runs,").text
        else:
            return cls("trusted", path, checks, trusted.environment, None, scripts)
        return cls(
            "changed", path, checks, {}, _untrusted(f"{what} has changed since it was trusted"), scripts
        )

    @property
    def limitation(self) -> str | None:
        if self.refusal:
            return f"{self.refusal.message}; {self.refusal.hints[0]}"
        if self.state == "absent":
            return "this project has no checks; `turnback init` proposes some"
        return None if self.checks else f"{self.path} lists no check"


def _untrusted(why: str) -> TurnbackError:
    return TurnbackError(ErrorKind.UNTRUSTED, f"{why}, so no check runs", "review it with `turnback trust`")
