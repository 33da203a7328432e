"""Matches the paths that a shell command writes, and the caches and reports that tests and linters leave."""

import re
from functools import lru_cache

from turnbackd.paths import ancestors, is_within

_GLOB_PART = re.compile(r"(\*\*/|\*|\?|\[[^/\]]+\])")
_CACHES_AND_REPORTS = re.compile(
    r"(?:.*/)?(?:__pycache__|node_modules|\.[\w-]*cache|\.(?:hypothesis|tox|nox|nyc_output|gradle|venv)"
    r"|htmlcov|coverage|target|test-results|playwright-report|TestResults|[^/]*\.egg-info)(?:/.*)?"
    r"|(?:.*/)?(?:\.coverage(?:\.[^/]*)?|coverage\.(?:xml|json|lcov|out)|lcov\.info|(?:junit|TEST-)[^/]*\.xml"
    r"|[^/]*\.(?:py[co]|tsbuildinfo|log))",
    re.IGNORECASE | re.DOTALL,
)


def is_cache_or_report(path: str) -> bool:
    return bool(_CACHES_AND_REPORTS.fullmatch(path))


def is_glob(pattern: str) -> bool:
    return bool(_GLOB_PART.search(pattern))


def covers(pattern: str, path: str, *, is_directory: bool) -> bool:
    """A pattern also covers what is below its paths, and the folders that are made to reach them.

    Whether it was quoted is not known, so `[id].tsx` counts both as a name and as a glob.
    """
    if is_within(path, pattern) or (is_directory and path in ancestors(pattern)):
        return True
    return is_glob(pattern) and bool(_as_regex(pattern).match(path))


@lru_cache(maxsize=256)
def _as_regex(glob: str) -> re.Pattern[str]:
    parts = _GLOB_PART.split(glob)
    # So many wildcards would be slow to match, so everything below the fixed start counts.
    if sum("*" in part for part in parts[1::2]) > 4:
        return re.compile(re.escape(parts[0]))
    # A glob with `**` was made from a `find`, whose `*` also matches a slash.
    anything = ".*" if "**/" in parts else "[^/]*"
    wildcards = {"**/": "(?:.*/)?", "*": anything}
    regex = "".join(
        wildcards.get(part, "[^/]") if number % 2 else re.escape(part) for number, part in enumerate(parts)
    )
    return re.compile(f"{regex}(?:/|$)", re.IGNORECASE | re.DOTALL)
