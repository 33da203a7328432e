"""The recipes that a task runner would run, read from its files. None of them is ever asked to tell."""

from collections.abc import Callable, Iterable

from turnbackd.shell.model import Command
from turnbackd.shell.options import names
from turnbackd.shell.runners import just, make, packages, pyproject, taskfile
from turnbackd.shell.runners.project import Project, Recipe

# Each gives the recipes in the order that they run, or raises `UnreadableError`.
READERS: dict[str, Callable[[Command, Project], Iterable[Recipe]]] = {
    **dict.fromkeys(names("npm pnpm yarn bun node"), packages.of_package_manager),
    **dict.fromkeys(names("npm-run-all npm-run-all2 run-s run-p"), packages.of_run_all),
    **dict.fromkeys(names("turbo lerna"), packages.of_monorepo),
    **dict.fromkeys(names("concurrently conc"), packages.of_concurrently),
    **dict.fromkeys(names("composer composer.phar"), packages.of_composer),
    **dict.fromkeys(names("poe pdm hatch rye pixi pipenv"), pyproject.recipes),
    "deno": packages.of_deno,
    "make": make.recipes,
    "just": just.recipes,
    "go-task": taskfile.recipes,
    # taskipy's program has the same name as Taskfile's.
    "task": lambda command, project: (
        [*taskfile.recipes(command, project)] or pyproject.recipes(command, project)
    ),
}
