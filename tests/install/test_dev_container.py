"""The Dev Container Feature, whose own files run here in namespaces."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.containers import (
    FEATURE,
    METADATA,
    VOLUME,
    copy_of,
    install_feature,
    new_image,
    running,
)
from tests.support.debian import install_unless
from tests.support.sandbox import wait_for
from tests.test_packaging import source_copy
from turnback.protocol.agents import KNOWN_AGENTS

pytestmark = [
    pytest.mark.full,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="it needs root on Linux"),
]

# The words of the lost-work cases, with each event going to the hook that is in Claude Code's settings.
WORDS = (
    (Path(__file__).parents[1] / "support/lost_work.sh").read_text()
    + """
trap 'echo "failed: $BASH_COMMAND"' ERR; SCRATCH=$(mktemp -d)
hook=$(python3 -Ic 'import json, sys
print(json.load(sys.stdin)["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"])' < ~/.claude/settings.json)
turnback() { if [ "$1" = hook ]; then sh -c "$hook"; else command turnback "$@"; fi; }
"""
)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """One is built from a wheel. The other is a rebuild, from a git URL and with its Python elsewhere."""
    install_unless(lambda: list(Path("/usr/lib").glob("python3*/ensurepip")), "python3-venv")
    base = tmp_path_factory.mktemp("images")
    feature = shutil.copytree(FEATURE, base / "feature")
    source = source_copy(base / "source")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", feature]
    subprocess.run(build, cwd=source, check=True)
    shutil.move(source, feature / "clone")
    first = new_image(base / "first", "/opt/old/python3")
    install_feature(first, feature, python="/opt/old/python3")
    second = new_image(base / "second", "/opt/new/python3")
    url = "file:///tmp/feature/clone"
    install_feature(second, feature, python="/opt/new/python3", source=url, agents="claude,pi")
    yield first, second
    shutil.rmtree(base)


def folder(path, uid=0, **files):
    path.mkdir()
    for name, text in files.items():
        (path / name).write_text(text)
    subprocess.run(["chown", "-R", f"{uid}:{uid}", path], check=True)
    return path


def container(image, root, project, volume, more=None, **user):
    mounts = {"/workspaces/project": project, VOLUME["target"]: volume, **(more or {})}
    return running(copy_of(image, root), mounts, **user)


@contextmanager
def file_sharing(source, mount_point):
    """As with Docker Desktop, the container gets no events for what the host writes to `source`."""
    install_unless(lambda: shutil.which("bindfs"), "bindfs")
    subprocess.run(["bindfs", source, folder(mount_point)], check=True)
    try:
        yield mount_point
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_the_history_outlasts_a_kill_and_a_rebuild_that_changes_everything_else(images, tmp_path):
    project = folder(tmp_path / "project", 1000, a="one\n", notes="only copy\n", draft="unsaved\n")
    volume = folder(tmp_path / "volume")
    with container(images[0], tmp_path / "first", project, volume) as first:
        first.run("head -c 30M /dev/urandom > large; sha256sum large > sum")
        first.start()
        assert first.run("turnback hooks status").count(" installed ") == len(KNOWN_AGENTS)
        work = "prompt tidy; shell 'echo two >> a; rm notes large'; stop; prompt more; begin make"
        script = f"{WORDS}{work}; echo $$ > /tmp/agent; sleep infinity"
        agent = subprocess.Popen(first.command(script))
        agent_pid = wait_for(lambda: first.run("cat /tmp/agent 2>/dev/null || true").strip())
    agent.wait()
    time.sleep(3)  # Two processes with one pid are told apart by their start, and no rebuild is quicker.
    state = volume / "home/state"
    daemon_pid = (state / "daemon.lock").read_text().strip()
    assert (state / "turnback.sock").is_socket()

    (project / "draft").unlink()  # With no container running, this becomes T3.
    # The copy has other inodes, and the share has another device.
    subprocess.run(["cp", "-a", project, tmp_path / "copy"], check=True)
    subprocess.run(["chown", "-R", "1234:1234", tmp_path / "copy"], check=True)
    with (
        file_sharing(tmp_path / "copy", tmp_path / "share") as share,
        container(images[1], tmp_path / "second", share, volume, uid=1234, home="/home/new") as second,
    ):
        # The old daemon's pid goes to a bystander, and the old agent's to the user's shell.
        (tmp_path / "second/tmp/user.sh").write_text(
            "until [ -e /tmp/go ]; do sleep 0.1; done\n"
            "turnback undo T1 T3 --yes && turnback stop; echo $? > /tmp/status"
        )
        second.run(
            "take() { until (exit $((BASHPID < $1 - 1))); do :; done; }\n"
            f"take {daemon_pid}; sleep infinity &>/dev/null & [ $! = {daemon_pid} ]\n"
            f"take {agent_pid}; bash /tmp/user.sh &>/tmp/said & [ $! = {agent_pid} ]"
        )
        second.start()
        assert second.run("turnback hooks status").count("not installed") == len(KNOWN_AGENTS) - 2
        second.run(
            "touch /tmp/go; until [ -s /tmp/status ]; do sleep 0.1; done; cat /tmp/said; exit $(</tmp/status)"
        )
        assert second.run("cat a notes draft; sha256sum -c sum") == "one\nonly copy\nunsaved\nlarge: OK\n"
        second.run(f"kill -0 {daemon_pid}; turnback fsck")
        second.run(f"{WORDS}S=new; prompt again; shell 'rm notes'; stop; undo; [ $RC = 0 ]; [ -e notes ]")
        assert "tidy" in second.run("env -u TURNBACK_HOME turnback log")


def test_what_the_host_edits_without_an_event_stays_the_users(images, tmp_path):
    project = folder(tmp_path / "project", 1000, a="one\n", b="old\n")
    with (
        file_sharing(project, tmp_path / "share") as share,
        container(
            images[1], tmp_path / "root", share, folder(tmp_path / "volume"), {"/tmp/host": project}
        ) as dev,
    ):
        dev.start()
        dev.run(
            f"{WORDS}prompt first; stop; cat a b; echo mine >> /tmp/host/a; echo new > /tmp/host/b\n"
            "echo added > /tmp/host/c; prompt second; shell 'rm a b c'; stop; undo; [ $RC = 0 ]"
        )
    assert [(project / name).read_text() for name in "abc"] == ["one\nmine\n", "new\n", "added\n"]


def test_two_projects_at_one_path_have_a_history_each_also_with_no_root_at_the_start(images, tmp_path):
    @contextmanager
    def started(name):
        # Docker fills a new volume from the image.
        volume = tmp_path / VOLUME["source"].replace("${devcontainerId}", name)
        subprocess.run(["cp", "-a", f"{images[1]}{VOLUME['target']}", volume], check=True)
        project = folder(tmp_path / name, 1000, a=name)
        with container(images[1], tmp_path / f"{name}-root", project, volume) as dev:
            dev.start(as_root=False)
            dev.run(f"{WORDS}prompt 'work on {name}'; shell 'rm a'; stop")
            yield dev

    with started("shop") as shop, started("blog") as blog:
        assert "blog" not in shop.run("turnback log; turnback undo --yes; turnback stop")
        assert (shop.run("cat a"), blog.run("ls")) == ("shop", "")
        assert "came back" in blog.run("turnback undo --yes; turnback doctor --self-test")
        assert blog.run("cat a") == "blog"


def test_settings_that_are_mounted_from_the_host_keep_working_there(images, own_sandbox, tmp_path):
    host = own_sandbox
    host.turnback("hooks", "install", "claude", "pi", "--yes")
    extension = host.user.home / ".pi/agent/extensions/turnback.js"
    before = extension.read_text()
    mounts = {f"/home/dev/{name}": host.user.home / name for name in (".claude", ".pi")}
    subprocess.run(["chown", "-R", "1000:1000", *mounts.values()], check=True)
    project, volume = folder(tmp_path / "inside", 1000), folder(tmp_path / "volume")
    with container(images[1], tmp_path / "root", project, volume, mounts) as dev:
        assert dev.start().count("another machine") == 2
        assert "inside" in dev.run(f"{WORDS}prompt inside; turnback log")
    assert extension.read_text() == before
    assert "outside" in host.bash(f"{WORDS}prompt outside; turnback log", env={"TMPDIR": host.out}).stdout
    host.turnback("uninstall", "--yes")
    assert not host.json("hooks", "status", "claude")["agents"][0]["installed"]


def test_a_volume_that_the_user_cannot_have_is_named_with_its_cure(images, tmp_path):
    project, volume = folder(tmp_path / "project", 1000), folder(tmp_path / "volume")
    with container(images[1], tmp_path / "root", project, volume) as dev:
        assert METADATA["entrypoint"] in dev.run(METADATA["postStartCommand"], status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "put its wheel in the feature's folder"),
        ({"source": "turnback"}, "there is no ./turnback"),
        ({"python": "python2"}, "needs Python 3.11"),
    ],
)
def test_a_build_that_cannot_work_says_why(images, tmp_path, options, message):
    feature = shutil.copytree(FEATURE, tmp_path / "feature")
    assert message in install_feature(new_image(tmp_path / "image", "/opt/python3"), feature, 1, **options)
