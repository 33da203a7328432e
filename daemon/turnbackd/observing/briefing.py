"""What an observer is told at its start, so that most calls pass without a word to the daemon."""

import os
from collections.abc import Iterable
from itertools import islice

from turnback.protocol.observing import ObserveBeginResult, Zone
from turnbackd.paths import ancestors, disk_path, is_within
from turnbackd.recording.holding.targets import may_be_work
from turnbackd.recording.observations import Trail
from turnbackd.shell.options import names
from turnbackd.shell.places import CACHE_NAMES, TEMPORARY_FOLDERS
from turnbackd.storage.entries import Reason
from turnbackd.workspace.writer import WorkspaceWriter

_SYSTEM = names("/dev /proc /sys /run /var/run /var/cache /var/log /var/lib/apt /var/lib/dpkg")
# In the home folder. A tool fetches all of it again.
_PACKAGE_STORES = names(
    ".npm .yarn .pnpm-store .bun/install .nvm .cargo/registry .cargo/git .rustup go/pkg .m2/repository"
    " .gradle .ivy2 .nuget .gem .pyenv .conda/pkgs .ccache .local/share/pnpm .local/share/uv"
    " .local/share/virtualenvs .config/go/telemetry"
)
# Hidden in the home folder like a program's state, but they are the user's, and decide what runs.
_USERS_OWN = names(
    ".bashrc .bash_profile .bash_aliases .profile .zshrc .zshenv .zprofile .gitconfig .ssh .local/bin"
    " .config/git .config/fish .config/autostart .config/systemd"
)
# These only start other programs, each of which is judged, or only change files, which is seen directly.
_STARTERS = names("sh bash dash zsh env nice nohup timeout time xargs make gmake just npx perl pytest")
# Builds start these thousands of times.
_INERT = names(
    "cc c++ gcc g++ clang clang++ cc1 cc1plus as ld collect2 ar ranlib rustc compile asm link cat sed grep"
    " awk expr tr cut head tail wc sort uname dirname basename mkdir touch ls date sleep true false test echo"
)
_MOST_UNCOVERED = 5000
_PASSED = (Reason.DERIVED, Reason.TURNBACK, Reason.SPECIAL, Reason.EXCLUDED)


def briefing(workspace: WorkspaceWriter, trail: Trail, other_roots: Iterable[str] = ()) -> ObserveBeginResult:
    home, has_own_rules = str(workspace.shared.home.resolve()), bool(workspace.auditing.policy().own_rules)
    return ObserveBeginResult(
        trail=str(trail.path),
        workspace=workspace.root,
        owner=trail.observation.owner,
        home=home,
        zones={
            **_machine_zones(workspace, home),
            **dict.fromkeys(other_roots, "covered"),
            **_own_zones(workspace),
        },
        cache_names=sorted({*CACHE_NAMES, "site-packages"}),
        # The user's own rules may name any program.
        unjudged_programs=[] if has_own_rules else sorted(_STARTERS | _INERT),
    )


def _machine_zones(workspace: WorkspaceWriter, home: str) -> dict[str, Zone]:
    passed = [*_SYSTEM, *TEMPORARY_FOLDERS, *(f"{home}/{each}" for each in _PACKAGE_STORES)]
    # A temporary folder that holds the workspace or the home folder holds the user's work.
    with_work = [
        folder
        for path in (home, workspace.root)
        for folder in (path, *ancestors(path))
        if os.path.dirname(folder) in TEMPORARY_FOLDERS
    ]
    locations = workspace.shared.locations
    uncovered = [
        *with_work,
        home,
        "/run/media",
        str(locations.worktrees_dir),
        *(f"{home}/{each}" for each in _USERS_OWN),
    ]
    return {
        **dict.fromkeys(passed, "passed"),
        **dict.fromkeys(uncovered, "uncovered"),
        str(locations.state_dir): "store",
    }


def _own_zones(workspace: WorkspaceWriter) -> dict[str, Zone]:
    root, capture = workspace.root, workspace.capture
    left_out = dict(islice(capture.tree.unprotected.items(), _MOST_UNCOVERED + 1))
    if not capture.coverage.covers_a_tree:
        return {}
    zones: dict[str, Zone] = {
        root: "covered" if capture.has_tree and len(left_out) <= _MOST_UNCOVERED else "uncovered"
    }
    for path, entry in left_out.items():
        absolute = disk_path(root, path)
        if entry.reason != Reason.GIT and not is_within(absolute, str(workspace.shared.locations.state_dir)):
            is_output = entry.reason == Reason.DERIVED and may_be_work(absolute, workspace.auditing.places)
            zones[absolute] = "output" if is_output else "passed" if entry.reason in _PASSED else "uncovered"
    return zones | dict.fromkeys(
        (disk_path(root, each) for each in workspace.recorder.repositories.pieces), "git"
    )
