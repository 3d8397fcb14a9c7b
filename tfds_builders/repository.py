"""Reads files and their dates from a git clone, which may be bare."""

import io
import subprocess
import tarfile
from pathlib import Path

from lpn_tf.core.errors import LpnError


def run_git(clone: Path, *arguments: str) -> bytes:
    """Return the standard output of a git command in `clone`."""
    try:
        return subprocess.run(
            ["git", "-C", clone, *arguments], capture_output=True, check=True
        ).stdout
    except FileNotFoundError as error:
        raise LpnError(f"reading {clone} needs git, which is not installed") from error
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise LpnError(f"`git {' '.join(arguments)}` failed in {clone}: {reason}") from error


def read_files(clone: Path, directory: str, suffix: str, revision: str = "HEAD") -> dict[str, str]:
    """Return the text of each file under `directory` at `revision` whose name ends in `suffix`."""
    archive = run_git(clone, "archive", f"--prefix={directory}/", f"{revision}:{directory}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {
            member.name: file.read().decode(errors="replace")
            for member in tar
            if member.name.endswith(suffix) and (file := tar.extractfile(member))
        }


def read_added_dates(clone: Path, directory: str) -> dict[str, str]:
    """Return the ISO date of the first commit that added each path under `directory`."""
    if run_git(clone, "rev-parse", "--is-shallow-repository").strip() == b"true":
        raise LpnError(f"{clone} is a shallow clone, but the split by date needs its history")
    options = ("--no-renames", "--diff-filter=A", "--format=%x00%cs", "--name-only")
    commits = run_git(clone, "log", *options, "--", directory).decode().split("\0")[1:]
    return {
        path: date
        for date, *paths in sorted(map(str.split, commits), reverse=True)
        for path in paths
    }
