"""Turnback as a user gets it: installed by pip, with no compiler, away from this checkout."""

import platform
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import psutil
import pytest
from packaging.specifiers import SpecifierSet

from tests.support import service_manager
from tests.support.conda import conda_install
from tests.support.git_oracle import Git
from tests.support.sandbox import PROGRAMS

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PYTHONS = [each.split()[-1] for each in PROJECT["classifiers"] if "Python :: 3." in each]
UV_PIP = [PROGRAMS / "uv", "--no-python-downloads", "pip"]
MAIN_JOB = """
    git init -q; seq 30 > a; echo ignored > .gitignore; git add .; git commit -qm first
    echo untracked > notes; echo precious > ignored
    turnback watch
    turnback run -- sh -c 'seq 2 30 > a; git clean -qfdx'
    echo mine >> a
    turnback undo --yes
    turnback hooks install pi --yes
    turnback service install --no-start --yes
"""

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def oldest_platform(system, processor, python):
    """The oldest that we state, as uv names it. For macOS, uv assumes the oldest that it supports itself."""
    glibc = "2_39" if python == "3.15" else "2_28"
    return f"{processor}-apple-darwin" if system == "macos" else f"{processor}-manylinux_{glibc}"


def test_pip_and_the_bootstrap_accept_the_pythons_that_are_stated():
    candidates = [f"3.{minor}" for minor in range(6, 30)]
    assert list(SpecifierSet(PROJECT["requires-python"]).filter(candidates)) == PYTHONS
    for python in candidates:
        pretend = f"import runpy, sys; sys.version_info = (3, {python[2:]}, 0)"
        start = f"{pretend}; runpy.run_path('scripts/bootstrap.py', run_name='__main__')"
        done = subprocess.run([sys.executable, "-Ic", start], cwd=CHECKOUT, capture_output=True, text=True)
        is_refused = f"needs Python {PYTHONS[0]} to {PYTHONS[-1]}" in done.stderr
        assert is_refused == bool(done.returncode) == (python not in PYTHONS), done.stderr


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("system", ["macos", "linux"])
def test_every_dependency_has_a_wheel(tmp_path, system, processor):
    ranges = "\n".join(chain(PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()))
    for python in PYTHONS:
        target = ["--python-version", python, "--python-platform", oldest_platform(system, processor, python)]
        # pip takes the newest version in each range, whether or not that has a wheel.
        newest = tmp_path / f"newest-{python}.txt"
        newest.write_text(run(*UV_PIP, "compile", *target, "-", input=ranges))
        install = [*UV_PIP, "install", "--dry-run", "--target", tmp_path / "empty", *target]
        for pins in (newest, CHECKOUT / "requirements.txt", CHECKOUT / "requirements-dev.txt"):
            run(*install, "--python", sys.executable, "--only-binary", ":all:", "--requirements", pins)


def source_copy(folder):
    """A repository of what is in the checkout now, committed or not."""
    git = Git.init(folder)
    for name in Git(CHECKOUT, git.home)(
        "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard"
    ).split(b"\0"):
        if (file := CHECKOUT / name.decode()).is_file():
            (git.root / name.decode()).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, git.root / name.decode())
    git("add", ".")
    git("commit", "-m", "source")
    return git.root


def new_venv(folder, python):
    run(conda_install(f"python={python}") / "python", "-m", "venv", "--without-pip", folder)
    # pip refuses orjson's wheel for Python 3.15 on a glibc older than its tag says, though it loads there.
    if python == "3.15" and sys.platform == "linux":
        target = ["--python-platform", oldest_platform("linux", platform.machine(), python)]
        run(*UV_PIP, "install", "--python", folder, *target, "orjson")


@pytest.mark.parametrize("python", [PYTHONS[0], PYTHONS[-1]])
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job_and_passes_its_self_test(own_sandbox, tmp_path, origin, python):
    box, source, venv = own_sandbox, source_copy(tmp_path / "source"), tmp_path / "a venv"
    if origin == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", box.out, cwd=source)
        [requirement] = box.out.glob("turnback-*.whl")
    else:
        requirement = f"git+{source.as_uri()}"
    new_venv(venv, python)
    pip = [conda_install(f"python={python}") / "python", "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", "--only-binary", ":all:", requirement)
    shutil.rmtree(source)

    box.env["PATH"] = box.env["PATH"].replace(str(PROGRAMS), str(venv / "bin"))
    service_manager.install(box)
    box.bash(MAIN_JOB)
    assert box.read("a").split() == [*map(str, range(1, 31)), "mine"]
    assert (box.read("notes"), box.read("ignored")) == ("untracked\n", "precious\n")
    if sys.platform == "linux":
        assert [each["extent"] for each in box.journal() if each["type"] == "observe"] == ["whole"]
    assert psutil.Process(box.user.daemon_pid).cmdline()[0].startswith(str(venv))
    assert list(venv.glob("lib/*/site-packages/turnback/data/launchd/*.plist"))
    assert list(venv.glob("lib/*/site-packages/turnback/console/templates/base.html"))
    assert "Take back" in box.bash("turnback --help").stdout
    report = box.bash("turnback doctor --self-test").stdout
    assert (f"Python {python}." in report, report.count(" came back")) == (True, 5), report
