"""Every test has a throwaway home. Those that need a daemon take one of the sandboxes."""

import shutil
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

from tests.support.cloning_volume import mounted_xfs
from tests.support.debian import install_unless
from tests.support.exfat import mounted_exfat
from tests.support.sandbox import Sandbox, User
from turnback import TurnbackError
from turnback.launch import is_running

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A background job ignores SIGINT, and one under `nohup` SIGHUP. The programs that tests send these to would
# inherit that. A handler that does nothing is not inherited.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

WATCHERS = {"inotify": "", "scan": 'watcher = "scan"\n'}
MAC_SETTINGS = f"{WATCHERS['scan']}observe = false\n"


def pytest_collection_modifyitems(items):
    for item in items:
        if (marker := item.get_closest_marker("linux")) and sys.platform != "linux":
            item.add_marker(pytest.mark.skip(f"only Linux has {marker.args[0]}"))


@pytest.fixture(autouse=True, scope="session")
def no_daemon_is_left(tmp_path_factory):
    yield
    ours = f"{tmp_path_factory.getbasetemp()}/"
    commands = {each: " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])}
    daemons = [each for each, command in commands.items() if "-m turnbackd" in command and ours in command]
    _, left = psutil.wait_procs(daemons, timeout=5)
    for daemon in left:
        daemon.terminate()
    assert [commands[daemon] for daemon in left] == []


@pytest.fixture(autouse=True)
def throwaway_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.getbasetemp() / "unused-home"
    home.mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TURNBACK_HOME", str(home / "turnback"))
    for name in ("CONFIG_HOME", "STATE_HOME", "CACHE_HOME", "DATA_HOME", "RUNTIME_DIR"):
        monkeypatch.delenv(f"XDG_{name}", raising=False)


@pytest.fixture(scope="session")
def shared_users(tmp_path_factory):
    """Starting a daemon takes longer than most tests do."""
    users = {name: User(tmp_path_factory.mktemp(name), config) for name, config in WATCHERS.items()}
    yield users
    for user in users.values():
        user.stop()


@pytest.fixture
def sandbox(shared_users, tmp_path):
    """On a daemon that other tests share: do not stop it, or change its user's settings or home."""
    with _sandbox_of(shared_users["inotify"], tmp_path) as box:
        yield box


@pytest.fixture(params=["inotify", pytest.param("scan", marks=pytest.mark.full)])
def each_watcher(request, shared_users, tmp_path):
    """Like `sandbox`, once with each watcher."""
    with _sandbox_of(shared_users[request.param], tmp_path) as box:
        yield box


@pytest.fixture
def own_sandbox(tmp_path):
    """With a user of its own, whose daemon starts on first use."""
    yield from _own_sandbox_of(User(tmp_path / "user"), tmp_path)


@pytest.fixture(scope="session")
def exfat_volume(tmp_path_factory):
    with mounted_exfat(tmp_path_factory.mktemp("volume")) as mount_point:
        yield mount_point


@pytest.fixture(scope="session")
def cloning_volume(tmp_path_factory):
    with mounted_xfs(tmp_path_factory.mktemp("volume")) as mount_point:
        yield mount_point


@pytest.fixture
def cloning_folder(cloning_volume):
    """An empty folder on a volume with clones. Mark the test `full`."""
    return Path(tempfile.mkdtemp(dir=cloning_volume))


@pytest.fixture
def exfat_folder(exfat_volume):
    """An empty folder on a disk that ignores case. Mark the test `full`."""
    return Path(tempfile.mkdtemp(dir=exfat_volume))


@pytest.fixture
def exfat_sandbox(shared_users, tmp_path, exfat_folder):
    """Like `sandbox`, with only the workspace on that disk."""
    with _sandbox_of(shared_users["inotify"], tmp_path, exfat_folder / "Project") as box:
        yield box


@pytest.fixture(scope="session")
def shared_mac_user(cloning_volume):
    user = _mac_user(Path(tempfile.mkdtemp(dir=cloning_volume)))
    yield user
    user.stop()


@pytest.fixture
def mac_sandbox(shared_mac_user, cloning_folder):
    """Like `sandbox`, and as near to a Mac as Linux comes. Mark the test `full`."""
    with _sandbox_of(shared_mac_user, cloning_folder) as box:
        yield box


@pytest.fixture
def mac_exfat_sandbox(shared_mac_user, tmp_path, exfat_folder):
    """Like `mac_sandbox`, on a disk that ignores case. Linux has none that also has clones."""
    with _sandbox_of(shared_mac_user, tmp_path, exfat_folder / "Project") as box:
        yield box


@pytest.fixture
def own_mac_sandbox(cloning_folder):
    """Like `mac_sandbox`, with a user of its own."""
    yield from _own_sandbox_of(_mac_user(cloning_folder / "user"), cloning_folder)


def _own_sandbox_of(user, base):
    with _sandbox_of(user, base) as box:
        try:
            yield box
        finally:
            user.stop()


def _mac_user(base):
    """Has no inotify and no observer, zsh as the agent's shell, and a space in the state folder's path."""
    install_unless(lambda: shutil.which("zsh"), "zsh")
    user = User(base, MAC_SETTINGS, turnback_home="Application Support/turnback")
    user.env["SHELL"] = user.env["AGENT_SHELL"] = shutil.which("zsh")
    return user


@contextmanager
def _sandbox_of(user, base, root=None):
    logged = len(user.log())
    yield Sandbox(user, base, root)
    if is_running(user.locations):
        with user.client() as client:
            for workspace in client.call("status")["workspaces"]:
                with suppress(TurnbackError):
                    client.call("unwatch", workspace=workspace["root"])
    assert "Traceback" not in user.log()[logged:], user.log()[logged:]
