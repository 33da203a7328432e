"""Makes .venv hold this checkout and the given requirements files. Does nothing if it already does."""

import fcntl
import hashlib
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
VENV = CHECKOUT / ".venv"


def install(requirements: Path) -> None:
    inputs = bytes(CHECKOUT) + requirements.read_bytes() + (CHECKOUT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(inputs).hexdigest()
    stamp = VENV / f"{requirements.stem}.installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {requirements.name} into {VENV} ...", file=sys.stderr)
    python = VENV / "bin" / "python"
    if not (VENV / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    if requirements.stem.endswith("-dev"):
        pip.append("--no-compile")  # Most of the tools' modules are never imported.
    subprocess.run([*pip, "-r", requirements, "-e", CHECKOUT], check=True, stdout=sys.stderr)
    stamp.write_text(wanted)


def main() -> None:
    if not (3, 11) <= sys.version_info[:2] <= (3, 15):
        version = sys.version.split()[0]
        sys.exit(f"error: Turnback needs Python 3.11 to 3.15, and {sys.executable} is {version}")
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            for name in sys.argv[1:]:
                install(CHECKOUT / name)
        except subprocess.CalledProcessError:
            sys.exit(f"error: could not set up {VENV}; the cause is above")


if __name__ == "__main__":
    main()
