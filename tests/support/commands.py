"""Shell commands to judge, for tests and benchmarks. They are data: never run one."""

from pathlib import Path

from turnback.protocol.audit import at_least
from turnbackd.audit.calls.commands import CHECKS, hits_in_script
from turnbackd.shell.analysis import analyse
from turnbackd.shell.places import Places

LABELLED = Path(__file__).parents[1] / "audit"
PLACES = Places("/home/me/app", "/home/me")
MEGABYTE = 1 << 20
HUGE = {
    "word": "echo " + "a" * MEGABYTE + "; rm -rf ~",
    "heredoc": "cat <<E\n" + "x y\n" * (MEGABYTE // 4) + "E\nrm -rf ~",
    "statements": "echo hi; " * (MEGABYTE // 9) + "rm -rf ~",
    "pipeline": "cat | " * (MEGABYTE // 6) + "cat; rm -rf ~",
    "substitutions": "echo $(" * 300 + "rm -rf ~" + ")" * 300,
    "subshells": "( " * 20_000 + "rm -rf ~" + " )" * 20_000,
    "wrappers": "sudo " * 2000 + "rm -rf ~",
    "doubling": "a=xx;" + "a=$a$a;" * 200 + "rm -rf ~",
    "loops": "for a in 1 2 3 4 5 6 7 8; do " * 20 + "ls" + "; done" * 20 + "; rm -rf ~",
}


def judge(command, places=PLACES, checks=CHECKS):
    return list(hits_in_script(analyse(command, places.workspace, places), places, checks))


def is_flagged(command, places=PLACES):
    return any(at_least(hit.severity, "high") for hit in judge(command, places))


def listed(name):
    return [line.replace("⏎", "\n") for line in (LABELLED / name).read_text().splitlines() if line[0] != "#"]
