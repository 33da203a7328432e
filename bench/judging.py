"""How long a shell command takes to judge, and how the labelled ones come out. None is ever run."""

import statistics

from bench.measuring import seconds, throwaway
from tests.support.commands import HUGE, PLACES, is_flagged, listed
from tests.support.hooked import HookedAgent
from turnback.hook import PATIENCE_S
from turnbackd.audit.calls.verdict import ProposedCall, decide, hits_on
from turnbackd.audit.policy import Policy
from turnbackd.settings.model import Audit
from turnbackd.shell.analysis import analyse


def main() -> None:
    risky, harmless = listed("risky.txt"), listed("harmless.txt")
    for label, commands in (("risky", risky), ("harmless", harmless)):
        print(f"{label}: {sum(map(is_flagged, commands))} of {len(commands)} flagged high or critical")

    policy = Policy(Audit(), PLACES)

    def judge(command):
        script = analyse(command, PLACES.workspace, PLACES)
        return decide(hits_on(ProposedCall("Bash", "shell", [], script), policy), policy)

    times = [seconds(lambda command=command: judge(command)) * 1000 for command in (risky + harmless) * 5]
    print(f"median {statistics.median(times):.2f} ms, p99 {statistics.quantiles(times, n=100)[-1]:.2f} ms")

    print(f"through the hook, which waits {PATIENCE_S:.0f} s:")
    with throwaway() as box, HookedAgent(box.watch()) as agent:
        agent.prompt()
        for shape, command in HUGE.items():
            took = seconds(lambda command=command: agent.begin("Bash", {"command": command}))
            print(f"  {shape}, {len(command):,} characters: {took:.2f} s")
        assert len(box.call("show")["calls"]) == len(HUGE)


if __name__ == "__main__":
    main()
