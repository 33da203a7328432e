"""How often a change is credited rightly, where sessions, their background jobs and a user work at once."""

import tempfile
from collections import Counter
from pathlib import Path

from tests.support.sandbox import Sandbox, User
from tests.support.simulation import Simulation

SEEDS, STEPS = 20, 400
MODES = {
    "with no evidence": {},
    "with dialogs, editors' files and known programs": {"with_evidence": True},
}


def main():
    for title, mode in MODES.items():
        print(title)
        measure(**mode)


def measure(**mode):
    counts, unnamed = Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        user = User(Path(folder))
        try:
            for seed in range(SEEDS):
                box = Sandbox(user, Path(folder, str(seed))).watch()
                with user.client() as client:
                    simulation = Simulation(box, client, seed, **mode)
                    simulation.run(STEPS)
                for path, verdict in simulation.credits().items():
                    counts["agents" if simulation.writers[path] else "user", verdict] += 1
                unnamed += len(simulation.left_unnamed())
        finally:
            user.stop()
    for (writer, verdict), count in sorted(counts.items()):
        total = sum(each for (other, _), each in counts.items() if other == writer)
        print(f"{writer:7}{verdict:8}{count:5} of {total} ({count / total:.1%})")
    print(f"left unnamed by an undo of their prompt: {unnamed}")


if __name__ == "__main__":
    main()
