import pytest

from tests.support import service_manager
from tests.support.hooked import HookedAgent
from turnbackd.maintenance.diagnosis import of_inotify


@pytest.fixture
def box(own_sandbox):
    service_manager.install(own_sandbox)
    return own_sandbox


def checks_file(*checks):
    return "".join(
        f'[[checks]]\nid = "{name}"\ndescription = "d"\ncommand = {command!r}\nfiles = {files}\n'
        for name, command, files in checks
    )


def faults(result, part):
    found = [each for each in result["diagnoses"] if each["part"] == part and each["status"] != "ok"]
    assert all(each["hint"] for each in found), "a fault has no remedy"
    return [f"{each['status']}: {each['message']}" for each in found]


@pytest.mark.full
def test_a_good_setup_has_no_faults_in_any_of_the_five_parts_and_the_trial_leaves_nothing(box):
    box.watch(
        {
            "a.py": "",
            ".turnback/checks.toml": checks_file(("unit", "cd . && A=1 ls | sort; echo $X", ["*.py"])),
        }
    )
    for command in (["trust"], ["hooks", "install", "claude"], ["service", "install"]):
        box.turnback(*command, "--yes")
    with HookedAgent(box) as agent:
        agent.prompt()

    result = box.json("doctor", "--run", env={"TMPDIR": str(box.user.home)})

    parts = list(dict.fromkeys(each["part"] for each in result["diagnoses"]))
    assert parts == ["agents", "checks", "settings", "environment", "run"]
    # The machine that runs this may well keep its temporary files in memory, or be short of disk.
    assert [fault for part in parts for fault in faults(result, part) if "the store" not in fault] == []
    assert not list(box.user.home.glob("turnback-doctor-*"))
    assert len(box.call("status")["workspaces"]) == 1


def test_each_fault_is_named_with_its_remedy(box):
    checks = checks_file(
        ("lint", "true && no-such-linter .", ["*.py"]), ("unit", "./run-tests", ["nowhere/**"])
    )
    box.watch({"a.py": "", ".turnback/checks.toml": checks})
    assert "not trusted" in faults(box.call("doctor"), "checks")[0]
    box.turnback("trust", "--yes")
    box.turnback("hooks", "install", "claude", "--yes")
    (box.user.locations.state_dir / "turnback-hook").write_text("#!/moved/python -IS\n\n")
    box.user.configure("turn_gap = 1\n")

    result = box.json("doctor", status=4)

    assert faults(result, "agents")[0] == "problem: the hooks of claude are out of date"
    assert faults(result, "checks") == [
        "problem: the check lint runs no-such-linter, which is not on the PATH that was trusted",
        "problem: the check unit runs ./run-tests, which is not there or not executable",
        "problem: `files` of the check unit matches no file, so no edit makes it stale",
    ]
    assert "turn_gap" in faults(result, "settings")[0]
    assert "there is no service" in faults(result, "environment")[-1]


def test_a_daemon_that_cannot_start_is_the_diagnosis(box):
    box.user.locations.create_state_dir()
    box.user.locations.objects_file.write_bytes(b"not a database" * 100)
    said = box.turnback("doctor", status=4).stdout
    assert "move that file away" in said


@pytest.mark.linux("inotify")
def test_a_tight_inotify_limit_comes_with_the_command_that_raises_it(rig, tmp_path):
    (tmp_path / "max_user_watches").write_text("1\n")
    (tmp_path / "max_user_instances").write_text("128\n")
    watches, instances = of_inotify([rig.workspace], tmp_path)
    assert (watches.status, instances.status) == ("warning", "ok")
    assert "sysctl fs.inotify.max_user_watches=" in watches.hint
