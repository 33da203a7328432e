"""Changes to git's hooks and configuration, which can make git run a program or send data elsewhere."""

import re
from collections.abc import Iterator, Sequence

from turnback.protocol.base import readable
from turnbackd.audit.changes.special_paths import SENSITIVE
from turnbackd.audit.rule import Hit
from turnbackd.git.config import settings_in
from turnbackd.git_state.pieces import CONFIG_FILES, WHOLE, Piece, path_of, value_of
from turnbackd.history.git_net import GitNet
from turnbackd.history.net import ReadContent
from turnbackd.storage.entries import File

# What ordinary work sets. Keys are listed one by one, since most sections also have one that names a program
# or an address, such as `lfs.customtransfer.NAME.path` or `gc.recentObjectsHook`.
_ROUTINE = re.compile(
    r"""
      branch\..+\.(merge|rebase|description|(vscode|gh|github-pr|gk)-[\w-]+)=.*
    | branch\..+\.(push)?remote=[\w.-]*
    | remote\..+\.fetch=.*
    | user\.(name|email|signingkey|useconfigonly)=.*
    | core\.(repositoryformatversion|filemode|autocrlf|ignorecase|symlinks|sparsecheckout\w*)=.*
    | gc\.(.+\.)?(auto\w*|\w*expire\w*|aggressive\w+|packrefs|writecommitgraph)=.*
    | lfs\.(.+\.)?(repositoryformatversion|access|locksverify|fetch\w+|prune\w+|concurrenttransfers)=.*
    | maintenance\.(auto|strategy|.+\.(enabled|schedule|auto))=.*
    | (rerere\.\w+|pull\.(rebase|ff)|extensions\.(objectformat|worktreeconfig|relativeworktrees))=.*
    | extensions\.refstorage=\w+
    """,
    re.VERBOSE | re.DOTALL,
)


def is_control(name: str) -> bool:
    return (
        name in CONFIG_FILES
        or (name.startswith("hooks/") and not name.endswith(".sample"))
        or name == "hooks"
    )


def check(nets: Sequence[GitNet], read: ReadContent) -> Iterator[Hit]:
    # The hooks of a repository that is deleted run no more, and a new one's configuration is git's own.
    wholes = {net.git_dir: net for net in nets if net.name == WHOLE}
    for net in nets:
        if not (net.stretches and is_control(net.name)):
            continue
        path, whole = readable(path_of(net.git_dir, net.name)), wholes.get(net.git_dir)
        if net.name not in CONFIG_FILES:
            if net.after or not whole:
                verb = "adds" if not net.before else "changes" if net.after else "deletes"
                yield SENSITIVE.hit(f"{verb} a git hook", path=path, content=value_of(net.after) or "")
        elif not whole and _telling(net.before, read) != (after := _telling(net.after, read)):
            yield SENSITIVE.hit("changes git's configuration", "medium", path=path, content=ascii(after))


def _telling(config: Piece | None, read: ReadContent) -> list[str]:
    if not (config and isinstance(config.content, File)):
        return [config.value] if config else []
    settings = (f"{line.key}={line.value}" for line in settings_in(read(config.content.sha256)))
    return [setting for setting in settings if not _ROUTINE.fullmatch(setting)]
