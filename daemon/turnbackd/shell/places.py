"""What a path is to the user: the workspace, their home, scratch space, the system."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase

from turnbackd.paths import is_within
from turnbackd.shell.model import UNKNOWN, shown
from turnbackd.shell.options import names


class Zone(Enum):
    UNKNOWN = auto()
    # The workspace or the home directory itself, all that is in it, or a directory above it.
    WORKSPACE = auto()
    HOME = auto()
    INSIDE = auto()
    SCRATCH = auto()
    DISK = auto()
    SYSTEM = auto()
    OUTSIDE = auto()


_EVERYTHING = re.compile(r"(?:/(?:\*{1,2}|\.\*|\*\.\*|\.\[[!^]\.\]\*|\.\?\?\*|\.\.\?\*)){1,4}$")
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_TEMPORARY = re.compile(
    r"(?:/private)?(?:/tmp|/var/tmp|/dev/shm|/run/user/\d+|/var/folders/[^/]+/[^/]+/T)/[^/]+"
)
_DISK = re.compile(
    r"/dev/(?:[shv]d[a-z*?\[]|xvd|nvme|mmcblk|r?disk|md\d|dm-|mapper/|loop|k?mem$|vg|nbd|\w*\*)"
)
_SYSTEM = names(
    "bin boot dev etc lib lib32 lib64 opt proc root run sbin srv sys usr var home mnt media snap nix private"
    " Applications Library System Users Volumes"
)
# Tools make these again by themselves.
CACHE_NAMES = names(
    "node_modules __pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .tox .nox .next .nuxt .turbo"
    " .parcel-cache .venv venv _cacache _npx DerivedData .DS_Store htmlcov"
)
# Anywhere else, a folder of that name may be somebody's work.
_TOOLS_CACHES = re.compile(r"/(?:Library|\.[^/]+)/[Cc]aches(?:/|$)")
_BUILD_OUTPUT = names("build dist target out coverage")
_SURELY_DERIVED = CACHE_NAMES | names(
    "bower_components Pods zig-out .zig-cache .svelte-kit .vite .angular .gradle .dart_tool .eggs .hypothesis"
    " .nyc_output .pnpm-store .stack-work _build .eslintcache .coverage"
)
_SURELY_DERIVED_NAME = re.compile(
    r".*\.(?:py[co]|[kl]?o|class|gcda|gcno|tsbuildinfo|sw[k-p]|pid|sock|egg-info)"
)
_DERIVED_FILE = re.compile(r".*\.(?:py[co]|o|class|tmp|swp|pid|sock|lock|egg-info)")
_SYSTEM_CACHES = ("/var/cache", "/var/lib/apt/lists")


@dataclass(frozen=True)
class Places:
    """The workspace and the home directory, as absolute paths."""

    workspace: str
    home: str

    def zone(self, path: str) -> Zone:
        """`path` is absolute, and may be a glob."""
        if path.startswith(UNKNOWN):
            return Zone.UNKNOWN
        if _DISK.match(path):
            return Zone.DISK
        path = whole_directory(path)
        if _covers(path, self.home):
            return Zone.HOME
        if _covers(path, self.workspace):
            return Zone.WORKSPACE
        if is_within(path, self.workspace) and self.workspace != self.home:
            return Zone.INSIDE
        if is_within(path, self.home):
            return Zone.OUTSIDE
        if temporary := _TEMPORARY.match(path):
            # A temporary folder that holds the workspace or the home directory holds the user's work.
            holds_work = is_within(self.workspace, temporary[0]) or is_within(self.home, temporary[0])
            return Zone.OUTSIDE if holds_work else Zone.SCRATCH
        if path.startswith("/dev/"):
            return Zone.SCRATCH
        _, top, *below = path.split("/")
        holds_user_data = (
            top in ("home", "Users", "mnt", "media", "Volumes", "srv", "opt", "root") and below[1:]
        )
        return Zone.SYSTEM if top in _SYSTEM and not holds_user_data else Zone.OUTSIDE

    def is_derived(self, path: str) -> bool:
        """Probably a cache, a dependency or a build's output."""
        base = next((base for base in (self.workspace, self.home) if is_within(path, base)), "")
        *folders, name = parts = whole_directory(path)[len(base) :].split("/")
        if self.zone(path) is Zone.SYSTEM:
            return path.startswith(_SYSTEM_CACHES)
        # Straight under the home directory, a folder called `build` may be anything.
        in_project = parts[1:] if base == self.workspace != self.home else parts[2:]
        is_output = not _BUILD_OUTPUT.isdisjoint(in_project)
        is_cache = not CACHE_NAMES.isdisjoint([*folders, name]) or _TOOLS_CACHES.search(path[len(base) :])
        return bool(is_output or is_cache or _DERIVED_FILE.fullmatch(name))

    def is_surely_derived(self, path: str) -> bool:
        """Only a tool uses such a name. `out`, `build`, `logs` and `*.obj` may also be somebody's work."""
        base = next((base for base in (self.workspace, self.home) if is_within(path, base)), "")
        parts = whole_directory(path)[len(base) :].split("/")
        return not _SURELY_DERIVED.isdisjoint(parts) or bool(_SURELY_DERIVED_NAME.fullmatch(parts[-1]))

    def is_disposable(self, path: str) -> bool:
        """Not worth saving outside the workspace."""
        if self.zone(path) in (Zone.SCRATCH, Zone.DISK) or path.startswith(
            ("/proc/", "/sys/", *_SYSTEM_CACHES)
        ):
            return True
        start = len(self.home) if is_within(path, self.home) else 0
        return not CACHE_NAMES.isdisjoint(path[start:].split("/")) or bool(_TOOLS_CACHES.search(path[start:]))

    def relative(self, path: str) -> str:
        """As findings give paths: relative to the workspace, and absolute outside it."""
        if not is_within(path, self.workspace):
            return shown(path)
        return shown(path[len(self.workspace) + 1 :]) or "."


def whole_directory(path: str) -> str:
    """`dir` for a glob such as `dir/*`, and any other path as it is."""
    return _EVERYTHING.sub("", path[:4096]) or "/"


def real_spellings(path: str) -> tuple[str, str]:
    """The path with the symlinks in its folder resolved, and with a symlink at its end resolved too."""
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name), os.path.realpath(path)


def _covers(glob: str, path: str) -> bool:
    if is_within(path, glob):
        return True
    if "*" not in glob and "?" not in glob:
        return False
    patterns, parts = glob.split("/"), path.split("/")
    return len(patterns) <= len(parts) and all(map(fnmatchcase, parts, patterns))
