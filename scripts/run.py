"""Sets up `.venv` if need be, and then runs a task in it. It needs only Python and pip.

python3 scripts/run.py demo          Writes a new card's code, and shows where it came from.
python3 scripts/run.py test [ARGS]   Runs the tests. ARGS go to pytest.
python3 scripts/run.py install       Only sets up.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"

CARD = {
    "name": "Ember Drake",
    "type": "Minion",
    "class": "Mage",
    "race": "Dragon",
    "rarity": "Rare",
    "cost": "5",
    "attack": "4",
    "health": "6",
    "description": "Taunt",
}


def python(*arguments: str | Path) -> None:
    """Runs the environment's Python, and stops here if it fails."""
    if status := subprocess.run([PYTHON, *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def install() -> None:
    """Installs the project, unless its requirements are as they were last time."""
    files = (ROOT / name for name in ("setup.py", "constraints.txt"))
    wanted = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    stamp = ENVIRONMENT / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing into .venv, which takes a few minutes.", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        python("-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", ".[dev]")
        stamp.write_text(wanted)


def demo() -> None:
    """Explains the zoo's code for a card that Hearthstone does not have."""
    fields = (f"--field={name}={value}" for name, value in CARD.items())
    python("-m", "lpn_cli", "explain", "hearthstone", *fields)


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in ("demo", "test", "install"):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("lpn-tf needs Python 3.11 or later")
    install()
    if task == "demo":
        demo()
    elif task == "test":
        python("-m", "pytest", *arguments)


if __name__ == "__main__":
    main()
